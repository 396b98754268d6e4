//! One of the runs in a comparison: a saved run, or the rows of a `summary.csv` on its own.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::Group;
use crate::problem::{Problem, Result};
use crate::results::{MEMBER_RTT, PARAM_PREFIX, RTT, ResultsFolder, SavedRun, Summary, Verdict, read_summary};

pub struct Side {
    /// What the csv and json formats call it.
    pub id: String,
    /// Its label if it has one.
    pub name: String,
    pub trials: Vec<Summary>,
    pub saved: Option<SavedRun>,
}

impl From<SavedRun> for Side {
    fn from(run: SavedRun) -> Self {
        Self { id: run.meta.id.clone(), name: run.name().to_owned(), trials: run.trials.clone(), saved: Some(run) }
    }
}

impl Side {
    /// A sheet may hold the rows of several runs.
    pub fn open(name: &str, results_folder: &ResultsFolder) -> Result<Vec<Self>> {
        let path = Path::new(name);
        let path =
            if path.is_dir() && !path.join("run.json").exists() { path.join("summary.csv") } else { path.to_owned() };
        if !path.is_file() {
            return Ok(vec![results_folder.open(name)?.into()]);
        }
        let side = |trials: &[Summary]| {
            let id = if trials[0].run.is_empty() { name } else { &trials[0].run }.to_owned();
            Self { name: id.clone(), id, trials: trials.to_vec(), saved: None }
        };
        let sides: Vec<Self> = read_summary(&path)?.chunk_by(|a, b| a.run == b.run).map(side).collect();
        if sides.is_empty() { Err(Problem::mistake(format!("{name} has a header and no trials"))) } else { Ok(sides) }
    }

    /// With a row for each type of a mix, where those were saved.
    pub fn rows(&self) -> Vec<Summary> {
        self.saved.as_ref().map_or_else(|| self.trials.clone(), SavedRun::rows)
    }

    pub fn is_load(&self) -> bool {
        self.trials.iter().any(|trial| !trial.variant.strategy.is_empty())
    }

    pub fn is_violated(&self) -> bool {
        self.trials.iter().any(|trial| trial.verdict == Verdict::Violated)
    }

    /// What its `summary.csv` says, and then what only `run.json` knows.
    fn settings(&self, with_saved: bool) -> Vec<(String, String)> {
        let mut lists: IndexMap<String, IndexSet<String>> = IndexMap::new();
        for trial in &self.trials {
            let fixed = [
                ("scenario", &trial.scenario),
                ("server", &trial.server_version),
                ("strategy", &trial.variant.strategy),
            ];
            for (name, value) in
                fixed.map(|(name, value)| (name.to_owned(), value.clone())).into_iter().chain(trial.variant.settings())
            {
                lists.entry(name).or_default().insert(value);
            }
        }
        let mut settings: Vec<_> = lists.into_iter().map(|(name, values)| (name, values.iter().join(","))).collect();
        if let Some(meta) = self.saved.as_ref().map(|run| &run.meta).filter(|_| with_saved) {
            let is_new = |name: &&String| {
                !name.starts_with(PARAM_PREFIX)
                    && !["strategy", "clients", "rate", RTT, MEMBER_RTT].contains(&name.as_str())
            };
            settings.extend(
                meta.settings.keys().filter(is_new).filter_map(|name| Some((name.clone(), meta.setting(name)?))),
            );
            let machine = format!("{} {}, {} cores", meta.machine.os, meta.machine.arch, meta.machine.cores);
            let others = [
                ("cluster", &meta.deployment),
                ("machine", &machine),
                ("lab", &meta.versions.lab),
                ("driver", &meta.versions.driver),
            ];
            settings.extend(others.map(|(name, value)| (name.to_owned(), value.clone())));
            if self.is_load() {
                settings.push(("seed".to_owned(), meta.seed.to_string()));
            }
        }
        settings
    }
}

/// The settings that vary within any of the runs, on which their variants are matched.
pub(super) fn varying_within(sides: &[Side]) -> Vec<String> {
    unique(sides.iter().flat_map(|side| Group::varying(&side.trials)))
}

fn unique(names: impl Iterator<Item = String>) -> Vec<String> {
    names.unique_by(|name| name.to_lowercase()).collect()
}

/// Each setting that is not the same in all the runs, with its value in each.
pub fn differing_settings(sides: &[Side]) -> Vec<(String, Vec<String>)> {
    let saved: Option<Vec<&SavedRun>> = sides.iter().map(|side| side.saved.as_ref()).collect();
    let all: Vec<_> = sides.iter().map(|side| side.settings(saved.is_some())).collect();
    let row = |name: String| {
        let value = |settings: &Vec<(String, String)>| {
            settings.iter().find(|(each, _)| each.eq_ignore_ascii_case(&name)).map(|it| it.1.clone())
        };
        let values = all.iter().map(|settings| value(settings).unwrap_or_default()).collect();
        (name, values)
    };
    let mut rows: Vec<(String, Vec<String>)> =
        unique(all.iter().flatten().map(|(name, _)| name.clone())).into_iter().map(row).collect();
    let sources: Vec<_> = saved.into_iter().flatten().map(SavedRun::sources).collect();
    let edition = |source| format!("text {}", sources.iter().position(|each| each == source).unwrap_or(0) + 1);
    rows.push(("scenario source".to_owned(), sources.iter().map(edition).collect()));
    rows.retain(|(_, values)| values.iter().any(|value| *value != values[0]));
    rows
}
