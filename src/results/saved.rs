//! Reads a saved run, also one that a crash cut short.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::meta::FORMAT;
use super::writer::{META_FILE, SOURCE_FOLDER};
use super::{Finding, GapRow, Histogram, Meta, Record, Step, Summary, Verdict, latency, summary, types};
use crate::problem::{Context, Place, Problem, Result};

/// The setting that says whether a run has tried all that its command tries.
pub const IS_WHOLE: &str = "is-whole";
/// The one that has the ids in `lab.toml` which it would have met, were they still true.
pub const LOOKED_FOR: &str = "looked-for";

pub struct SavedRun {
    pub folder: PathBuf,
    pub meta: Meta,
    pub trials: Vec<Summary>,
    /// In a mix, a row for each trial and type.
    pub types: Vec<Summary>,
}

pub(super) fn read_meta(folder: &Path) -> Result<Meta> {
    let path = folder.join(META_FILE);
    let text = fs::read_to_string(&path).or_mistake(format!("cannot read {}", path.display()))?;
    let text = text.trim_start_matches('\u{feff}');
    let broken = |error: serde_json::Error| {
        Problem::mistake(format!("this is not the description of a run: {error}"))
            .at(Place::new(path.display().to_string(), error.line()))
    };
    match serde_json::from_str::<serde_json::Value>(text).map_err(broken)?["format"].as_u64() {
        Some(format) if format > FORMAT.into() => {
            Err(Problem::mistake(format!("{} has format {format}, and this lab reads {FORMAT}", path.display()))
                .help("install a newer lab"))
        }
        _ => serde_json::from_str(text).map(Meta::without_secrets).map_err(broken),
    }
}

/// Without the half line that a crash or a full disk may have left.
fn whole_lines(text: &str) -> &str {
    &text[..text.rfind('\n').map_or(0, |end| end + 1)]
}

impl SavedRun {
    pub fn open(folder: &Path) -> Result<Self> {
        let meta = read_meta(folder)?;
        let path = folder.join(summary::FILE);
        let text = fs::read_to_string(&path).or_mistake(format!("cannot read {}", path.display()))?;
        let text = if meta.is_cut_short() { whole_lines(&text) } else { &text };
        let trials = summary::parse(text, &path.display().to_string())?;
        let types = types::read(&folder.join(types::FILE), &trials, meta.is_cut_short())?;
        Ok(Self { folder: folder.to_owned(), trials, types, meta })
    }

    /// Each trial's row, followed by those of its types.
    pub fn rows(&self) -> Vec<Summary> {
        let mut rows = [&self.trials[..], &self.types].concat();
        rows.sort_by_key(|row| row.trial);
        rows
    }

    /// The label if there is one, else the id.
    pub fn name(&self) -> &str {
        self.meta.label.as_deref().unwrap_or(&self.meta.id)
    }

    /// Streams a table.
    pub fn each<R: Record>(&self, mut visit: impl FnMut(R)) -> Result<()> {
        let path = self.folder.join(R::FILE);
        let mut reader = csv::Reader::from_path(&path).or_mistake(format!("cannot read {}", path.display()))?;
        let mut rows = reader.deserialize().peekable();
        while let Some(row) = rows.next() {
            match row {
                Ok(row) => visit(row),
                Err(_) if self.meta.is_cut_short() && rows.peek().is_none() => {}
                Err(error) => {
                    let line = error.position().map_or(1, |position| position.record() as usize + 1);
                    return Err(Problem::mistake(error.to_string()).at(Place::new(path.display().to_string(), line)));
                }
            }
        }
        Ok(())
    }

    pub fn all<R: Record>(&self) -> Result<Vec<R>> {
        let mut rows = Vec::new();
        self.each(|row| rows.push(row)).map(|()| rows)
    }

    /// For a table that runs from an earlier release do not have.
    pub fn all_if_saved<R: Record>(&self) -> Result<Vec<R>> {
        if self.folder.join(R::FILE).exists() { self.all() } else { Ok(Vec::new()) }
    }

    /// Whether it tried all that its command tries, so that a finding which it lacks is gone.
    pub fn is_whole(&self) -> bool {
        self.has_ended() && self.meta.reasons.is_empty() && self.meta.setting(IS_WHOLE).as_deref() == Some("true")
    }

    fn has_ended(&self) -> bool {
        self.meta.verdict < Verdict::Error && self.meta.setting("part").is_none()
    }

    /// The accepted findings and gaps that it looked for, and no longer met.
    pub fn stale(&self) -> Result<Vec<String>> {
        // An earlier release looked for all of them, or for none.
        let mut ids =
            self.meta.setting_values(if self.is_whole() && !self.has_coverage() { "accepted" } else { LOOKED_FOR });
        let findings = self.all_if_saved::<Finding>()?.into_iter().map(|it| it.finding);
        let met: HashSet<String> =
            findings.chain(self.all_if_saved::<GapRow>()?.into_iter().map(|it| it.gap)).collect();
        ids.retain(|id| self.has_ended() && !met.contains(id));
        Ok(ids)
    }

    /// Whether it has held, or has found a violation.
    pub fn is_decided(&self) -> bool {
        matches!(self.meta.verdict, Verdict::Held | Verdict::Violated)
    }

    /// A scenario's run has none, and neither has one from an earlier release.
    pub fn has_coverage(&self) -> bool {
        self.meta.settings.contains_key(LOOKED_FOR)
    }

    /// The steps of each trial in the order in which they began.
    pub fn steps(&self) -> Result<Vec<Step>> {
        let mut steps: Vec<Step> = self.all()?;
        steps.sort_by(|a, b| a.trial.cmp(&b.trial).then(a.start_ms.total_cmp(&b.start_ms)));
        Ok(steps)
    }

    /// One histogram for each group, of the tags that `groups` puts in it.
    pub fn latencies(&self, groups: &HashMap<String, usize>) -> Result<HashMap<usize, Histogram>> {
        let path = self.folder.join(latency::FILE);
        let doing = format!("cannot read {}", path.display());
        let log = fs::read_to_string(&path).or_mistake(&doing)?;
        latency::merge(whole_lines(&log).as_bytes(), groups).or_mistake(doing)
    }

    /// The saved scenario and its imports, in the order of their names.
    pub fn sources(&self) -> Vec<Vec<u8>> {
        fn below(folder: &Path) -> Vec<Vec<u8>> {
            let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
            entries.sort_by_key(fs::DirEntry::path);
            let read = |entry: fs::DirEntry| match entry.file_type() {
                Ok(kind) if kind.is_dir() => below(&entry.path()),
                _ => fs::read(entry.path()).into_iter().collect(),
            };
            entries.into_iter().flat_map(read).collect()
        }
        below(&self.folder.join(SOURCE_FOLDER))
    }

    /// The saved text of the line that a `location` cell names.
    pub fn source_line(&self, location: &str) -> Option<String> {
        let (file, line) = location.rsplit_once(':')?;
        let root = self.folder.join(SOURCE_FOLDER).canonicalize().ok()?;
        let entry = root.join(&self.meta.file);
        let path = entry.parent()?.join(file).canonicalize().ok().filter(|path| path.starts_with(&root))?;
        let source = fs::read_to_string(path).ok()?;
        Some(source.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?.trim())
            .map(|line| crate::secret::hide_quoted(line).into_owned())
    }
}
