//! The checks and observed values of several runs, side by side.

use indexmap::IndexMap;

use super::side::varying_within;
use super::{Finding, Group, Side};
use crate::problem::Result;
use crate::results::{self, AppTrial, Check, Figure, RunKind, Status, Summary, Verdict};

pub struct CheckRow {
    pub variant: String,
    pub name: String,
    /// For each run, the status and the actual value, if it made the check.
    pub cells: Vec<Option<(Status, String)>>,
}

impl CheckRow {
    pub fn differs(&self) -> bool {
        self.cells.iter().any(|cell| *cell != self.cells[0])
    }

    pub fn finding(&self, side: usize) -> Finding {
        let is_violated = |side: usize| self.cells[side].as_ref().map(|(status, _)| *status == Status::Violated);
        match is_violated(0).zip(is_violated(side)) {
            Some((true, false)) => Finding::Better,
            Some((false, true)) => Finding::Worse,
            _ => Finding::CannotTell,
        }
    }
}

/// Of a variant's repeats, the first violation stands for them all, or else the first repeat.
pub fn check_rows(sides: &[Side]) -> Result<Vec<CheckRow>> {
    let settings = varying_within(sides);
    let mut rows: IndexMap<_, Vec<Option<(Status, String)>>> = IndexMap::new();
    for (index, side) in sides.iter().enumerate() {
        let Some(run) = &side.saved else { continue };
        let mut checks: Vec<Check> = run.all()?;
        if run.meta.kind == RunKind::App {
            checks.extend(run.all::<AppTrial>()?.into_iter().map(as_check));
        }
        if run.meta.kind == RunKind::Api {
            let trial = side.trials.first().map_or(0, |it| it.trial);
            let status = Status::Violated;
            let check = |it: results::Finding| Check {
                trial,
                status,
                name: it.finding,
                actual: it.routes.to_string(),
                expected: String::new(),
                location: String::new(),
            };
            checks.extend(run.all()?.into_iter().map(check));
        }
        if run.meta.kind == RunKind::Race {
            checks.extend(side.trials.iter().flat_map(|trial| {
                [Figure::Schedules, Figure::SwitchesCovered].map(|figure| as_observed(trial, figure))
            }));
        }
        let groups = Group::by(&side.trials, &settings);
        for (group, checks) in groups.iter().zip(Group::deal(&groups, checks, |check| check.trial)) {
            for check in checks {
                let cell = &mut rows.entry((group.name.clone(), check.name)).or_insert(vec![None; sides.len()])[index];
                if cell
                    .as_ref()
                    .is_none_or(|(status, _)| *status != Status::Violated && check.status == Status::Violated)
                {
                    *cell = Some((check.status, check.actual));
                }
            }
        }
    }
    Ok(rows.into_iter().map(|((variant, name), cells)| CheckRow { variant, name, cells }).collect())
}

fn as_observed(trial: &Summary, figure: Figure) -> Check {
    Check {
        trial: trial.trial,
        name: figure.name().to_owned(),
        status: Status::Observed,
        expected: Default::default(),
        actual: trial.cell(figure),
        location: Default::default(),
    }
}

fn as_check(trial: AppTrial) -> Check {
    let status = match trial.outcome.verdict(&[]) {
        Verdict::Held => Status::Held,
        Verdict::Violated => Status::Violated,
        _ => Status::Observed,
    };
    let name = format!("{} at {}", trial.fault, trial.target);
    let actual = trial.outcome.to_string();
    Check { trial: trial.trial, name, status, expected: String::new(), actual, location: String::new() }
}
