//! Collects what `--junit`, `--markdown` and `--sarif` report, and writes it however the command ends.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::problem::{Context, Problem, Result};
use crate::results::SavedRun;

#[derive(Default)]
pub struct Files {
    pub junit: Option<PathBuf>,
    pub markdown: Option<PathBuf>,
    pub sarif: Option<PathBuf>,
}

#[derive(Default)]
pub struct Reports {
    pub runs: Vec<PathBuf>,
    /// What kept a run from being made or finished.
    pub problems: Vec<Problem>,
    pub skipped: Vec<String>,
}

impl Reports {
    /// What stands in the file until the command ends, so that a crash cannot leave an earlier pass there.
    pub fn unfinished() -> Self {
        Self { problems: vec![Problem::trouble("lab did not finish")], ..Self::default() }
    }

    fn saved_runs(&self) -> Result<Vec<SavedRun>> {
        self.runs.iter().map(|folder| SavedRun::open(folder)).collect()
    }

    /// Adds the Markdown to what its file has, within what GitHub takes for one step.
    pub fn append(&self, files: &Files) -> Result<()> {
        let Some(path) = &files.markdown else { return Ok(()) };
        let runs = self.saved_runs()?;
        let used = path.metadata().map_or(0, |file| file.len() as usize);
        let text = crate::report::summary(&runs, &self.problems, used)?;
        let file = std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| File::options().create(true).append(true).open(path));
        file.and_then(|mut file| file.write_all(text.as_bytes())).or_trouble(format!("cannot write {}", path.display()))
    }

    /// Writes the other files anew.
    pub fn replace(&self, files: &Files) -> Result<()> {
        if let Some(path) = &files.junit {
            write(path, &crate::report::junit(&self.saved_runs()?, &self.problems, &self.skipped)?)?;
        }
        if let Some(path) = &files.sarif {
            write(path, &crate::report::sarif(&self.saved_runs()?, &self.problems)?)?;
        }
        Ok(())
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(path, text));
    written.or_trouble(format!("cannot write {}", path.display()))
}
