//! Collects what `--junit` and `--markdown` report, and writes it however the command ends.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::problem::{Context, Problem, Result};
use crate::results::SavedRun;

#[derive(Default)]
pub struct Junit {
    pub runs: Vec<PathBuf>,
    /// What kept a run from being made or finished.
    pub problems: Vec<Problem>,
    pub skipped: Vec<String>,
}

impl Junit {
    /// What stands in the file until the command ends, so that a crash cannot leave an earlier pass there.
    pub fn unfinished() -> Self {
        Self { problems: vec![Problem::trouble("lab did not finish")], ..Self::default() }
    }

    fn saved_runs(&self) -> Result<Vec<SavedRun>> {
        self.runs.iter().map(|folder| SavedRun::open(folder)).collect()
    }

    /// Adds to what the file has, within what GitHub takes for one step.
    pub fn append_markdown(&self, path: &Path) -> Result<()> {
        let runs = self.saved_runs()?;
        let used = path.metadata().map_or(0, |file| file.len() as usize);
        let text = crate::report::summary(&runs, &self.problems, used)?;
        let file = std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| File::options().create(true).append(true).open(path));
        file.and_then(|mut file| file.write_all(text.as_bytes())).or_trouble(format!("cannot write {}", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let runs = self.saved_runs()?;
        let xml = crate::report::junit(&runs, &self.problems, &self.skipped)?;
        let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(path, xml));
        written.or_trouble(format!("cannot write {}", path.display()))
    }
}
