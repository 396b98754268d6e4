//! Finds runs in the results folder.

use std::path::{Path, PathBuf};

use super::saved::read_meta;
use super::writer::META_FILE;
use super::{Finding, Meta, Routes, SavedRun};
use crate::problem::{Problem, Result};

/// The results folder.
pub struct ResultsFolder<'a>(pub &'a Path);

impl ResultsFolder<'_> {
    /// Newest first. A folder that is not a readable run is left out; opening it by name says why.
    fn runs(&self) -> Vec<(PathBuf, Meta)> {
        let folders = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut runs: Vec<_> = folders.filter_map(|folder| Some((folder.clone(), read_meta(&folder).ok()?))).collect();
        runs.sort_by_key(|(folder, meta)| std::cmp::Reverse((meta.started, folder.clone())));
        runs
    }

    /// A run by its folder, its id or its label. Of several with one label, the newest.
    pub fn open(&self, name: &str) -> Result<SavedRun> {
        if let Some(folder) = [PathBuf::from(name), self.0.join(name)].iter().find(|at| at.join(META_FILE).exists()) {
            return SavedRun::open(folder);
        }
        let runs = self.runs();
        if let Some((folder, _)) = runs.iter().find(|(_, meta)| meta.label.as_deref() == Some(name) || meta.id == name)
        {
            return SavedRun::open(folder);
        }
        let names: Vec<&str> = runs.iter().take(5).map(|(_, meta)| meta.label.as_deref().unwrap_or(&meta.id)).collect();
        Err(Problem::mistake(format!("`{name}` is not a run's folder, or an id or label in {}", self.0.display()))
            .help(crate::text::suggest(name, &names, "The latest runs")))
    }

    pub fn latest(&self) -> Result<SavedRun> {
        match self.runs().first() {
            Some((folder, _)) => SavedRun::open(folder),
            None => Err(Problem::mistake(format!("there are no runs in {}", self.0.display()))
                .help("make one with `lab run hot-wallets`, or name the folder with --results")),
        }
    }

    /// What a finding is about, from the newest run that has it.
    pub fn routes_of(&self, id: &str) -> Option<Routes> {
        let findings = |(folder, _): (PathBuf, Meta)| SavedRun::open(&folder).ok()?.all_if_saved::<Finding>().ok();
        self.runs().into_iter().filter_map(findings).flatten().find(|it| it.finding == id).map(|it| it.routes)
    }

    /// The run of the same scenario that came before `run`.
    pub fn before(&self, run: &SavedRun) -> Result<SavedRun> {
        let mut older = self.runs().into_iter().skip_while(|(folder, _)| *folder != run.folder).skip(1);
        match older.find(|(_, meta)| meta.scenario == run.meta.scenario) {
            Some((folder, _)) => SavedRun::open(&folder),
            None => Err(Problem::mistake(format!("{} has only one run of {}", self.0.display(), run.meta.scenario))
                .help("run it again with the change that you want to measure, or name the runs to compare")),
        }
    }
}
