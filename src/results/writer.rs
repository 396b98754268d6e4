//! Writes a run as it goes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;

use super::records::*;
use super::{Latencies, Meta, RunKind, Summary, latency, summary, types};
use crate::problem::{Context, Problem, Result};
use crate::secret;

pub const META_FILE: &str = "run.json";
pub const SOURCE_FOLDER: &str = "scenario";
pub const OUTPUT_FOLDER: &str = "output";
const LEAST_DISK: ByteSize = ByteSize::mib(1);

/// A failed write is remembered and reported by [`RunWriter::flush`], so that recording cannot fail.
pub struct RunWriter {
    folder: PathBuf,
    tables: RefCell<HashMap<&'static str, csv::Writer<File>>>,
    latencies: File,
    failure: RefCell<Option<String>>,
    /// Each with the number of secrets that were known when it was made.
    outputs: RefCell<HashMap<PathBuf, usize>>,
}

pub struct OutputFile {
    pub path: PathBuf,
    file: File,
}

impl OutputFile {
    /// It must be whole lines, or a secret could be cut in two. A full disk is reported when a table is next written.
    pub fn append(&mut self, lines: &[u8]) {
        let _ = self.file.write_all(secret::hide_quoted(&String::from_utf8_lossy(lines)).as_bytes());
    }
}

impl RunWriter {
    /// Finds out, before any work is done, whether a run can be saved in `results`. Gives the free space.
    pub fn check(results: &Path) -> Result<ByteSize> {
        let probe = fs::create_dir_all(results).and_then(|()| tempfile::tempfile_in(results));
        probe
            .or_trouble(format!("cannot write to the results folder {}", results.display()))
            .map_err(|problem| problem.help("choose another with --results"))?;
        crate::machine::require_disk(results, LEAST_DISK, "--results")
    }

    /// Makes the run's folder, whose name becomes `meta.id`.
    pub fn create(results: &Path, meta: &mut Meta, params: &[String]) -> Result<Self> {
        Self::try_create(results, meta, params).or_trouble(format!("cannot save a run in {}", results.display()))
    }

    fn try_create(results: &Path, meta: &mut Meta, params: &[String]) -> io::Result<Self> {
        let name = meta.scenario.replace(|each: char| !each.is_alphanumeric() && !"-_.".contains(each), "-");
        let stem = format!("{}-{name}", meta.started.strftime("%Y-%m-%dT%H-%M-%SZ"));
        for number in 1.. {
            meta.id = if number == 1 { stem.clone() } else { format!("{stem}-{number}") };
            match fs::create_dir(results.join(&meta.id)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => {
                    created?;
                    break;
                }
            }
        }
        let folder = results.join(&meta.id);
        let latencies = File::create(folder.join(latency::FILE))?;
        writeln!(&latencies, "#[Histogram log format version 1.3]")?;
        // Without these, a reader starts at the first interval, and drops those of later trials that begin earlier.
        for mark in ["StartTime", "BaseTime"] {
            writeln!(&latencies, "#[{mark}: {}.000 (seconds since epoch)]", meta.started.as_second())?;
        }
        writeln!(&latencies, r#""StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram""#)?;
        let writer = Self {
            folder,
            tables: Default::default(),
            latencies,
            failure: Default::default(),
            outputs: Default::default(),
        };
        writer.open(summary::FILE, &Summary::header(params))?;
        writer.open(AttemptRow::FILE, AttemptRow::COLUMNS)?;
        writer.open(ErrorCount::FILE, ErrorCount::COLUMNS)?;
        writer.open(Conflict::FILE, Conflict::COLUMNS)?;
        writer.open(Check::FILE, Check::COLUMNS)?;
        writer.open(Step::FILE, Step::COLUMNS)?;
        writer.open(Sample::FILE, Sample::COLUMNS)?;
        if meta.settings.contains_key("mix") {
            writer.open(types::FILE, &types::header())?;
        }
        if meta.settings.contains_key("find-rate") {
            writer.open(RateRow::FILE, RateRow::COLUMNS)?;
        }
        if meta.kind == RunKind::Api {
            writer.open(RouteRow::FILE, RouteRow::COLUMNS)?;
            writer.open(PairRow::FILE, PairRow::COLUMNS)?;
        }
        if matches!(meta.kind, RunKind::App | RunKind::Api) {
            writer.open(AppTrial::FILE, AppTrial::COLUMNS)?;
        }
        if matches!(meta.kind, RunKind::Race | RunKind::Api) {
            writer.open(RaceRow::FILE, RaceRow::COLUMNS)?;
            writer.open(RaceStep::FILE, RaceStep::COLUMNS)?;
        }
        if matches!(meta.kind, RunKind::App | RunKind::Race | RunKind::Api) {
            writer.open(Difference::FILE, Difference::COLUMNS)?;
            writer.open(NotTried::FILE, NotTried::COLUMNS)?;
            writer.open(Finding::FILE, Finding::COLUMNS)?;
            writer.open(FindingRequest::FILE, FindingRequest::COLUMNS)?;
            writer.open(FindingStep::FILE, FindingStep::COLUMNS)?;
        }
        // A scenario has checks of its own in their place.
        if matches!(meta.kind, RunKind::App | RunKind::Race | RunKind::Api) && meta.file.is_empty() {
            writer.open(CoverageRow::FILE, CoverageRow::COLUMNS)?;
            writer.open(GapRow::FILE, GapRow::COLUMNS)?;
        }
        writer.write_meta(meta)?;
        Ok(writer)
    }

    fn open(&self, file: &'static str, header: &[impl AsRef<str>]) -> io::Result<()> {
        let mut table = csv::WriterBuilder::new()
            .has_headers(false)
            .terminator(csv::Terminator::CRLF)
            .from_path(self.folder.join(file))?;
        // A column may have the name of one of Rust's keywords.
        table.write_record(header.iter().map(|name| name.as_ref().trim_start_matches("r#")))?;
        table.flush()?;
        self.tables.borrow_mut().insert(file, table);
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn add<R: Record>(&self, record: &R) {
        self.append(R::FILE, |table| table.serialize(record));
    }

    pub fn add_summary(&self, row: &Summary) {
        self.append(summary::FILE, |table| table.write_record(row.cells()));
    }

    pub fn add_type(&self, row: &Summary) {
        self.append(types::FILE, |table| table.write_record(types::cells(row)));
    }

    fn append(&self, file: &str, write: impl FnOnce(&mut csv::Writer<File>) -> csv::Result<()>) {
        // After a failed write a table may end in half a row, which must stay its last.
        if self.failure.borrow().is_none() {
            self.note(write(self.tables.borrow_mut().get_mut(file).expect("every table is opened with the run")));
        }
    }

    pub fn add_latencies(&self, trial: u32, now: Duration, latencies: &mut Latencies) {
        self.note(latencies.write_interval(trial, now, &mut io::LineWriter::new(&self.latencies)));
    }

    pub fn save_source(&self, path: &Path, text: &str) -> Result<()> {
        self.note(self.create_file(&Path::new(SOURCE_FOLDER).join(path))?.write_all(text.as_bytes()));
        self.flush()
    }

    /// A file for what a program prints.
    pub fn create_output(&self, name: &str) -> Result<OutputFile> {
        let path = Path::new(OUTPUT_FOLDER).join(format!("{name}.log"));
        let output = OutputFile { file: self.create_file(&path)?, path: self.folder.join(path) };
        self.outputs.borrow_mut().insert(output.path.clone(), secret::count());
        Ok(output)
    }

    /// A program may print a secret before anything shows that it is one.
    pub fn hide_late_secrets(&self) {
        for (path, _) in self.outputs.take().into_iter().filter(|(_, known)| *known < secret::count()) {
            self.note(
                fs::read_to_string(&path).and_then(|text| fs::write(&path, secret::hide_quoted(&text).as_bytes())),
            );
        }
    }

    /// Creates a file of the run that is not a table, with the folders above it.
    fn create_file(&self, path: &Path) -> Result<File> {
        let path = self.folder.join(path);
        let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
        created.or_trouble(format!("cannot write {}", path.display()))
    }

    fn note(&self, result: Result<(), impl ToString>) {
        if let Err(error) = result {
            self.failure.borrow_mut().get_or_insert(error.to_string());
        }
    }

    pub fn flush(&self) -> Result<()> {
        if self.failure.borrow().is_none() {
            self.note(self.tables.borrow_mut().values_mut().try_for_each(csv::Writer::flush));
        }
        match &*self.failure.borrow() {
            Some(error) => Err(Problem::trouble(format!("cannot write to {}: {error}", self.folder.display()))
                .help("free some disk space, or choose another folder with --results")),
            None => Ok(()),
        }
    }

    pub fn save_meta(&self, meta: &Meta) -> Result<()> {
        self.note(self.write_meta(meta));
        self.flush()
    }

    fn write_meta(&self, meta: &Meta) -> io::Result<()> {
        let draft = self.folder.join("run.json.part");
        fs::write(&draft, serde_json::to_string_pretty(&meta.clone().without_secrets())? + "\n")?;
        fs::rename(draft, self.folder.join(META_FILE))
    }
}
