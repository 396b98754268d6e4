//! The checks and observed values of several runs, side by side.

use super::side::varying_within;
use super::{Finding, Group, Side};
use crate::problem::Result;
use crate::results::{AppTrial, Check, RunKind, Status, Verdict};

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
    let mut rows: Vec<CheckRow> = Vec::new();
    for (index, side) in sides.iter().enumerate() {
        let Some(run) = &side.saved else { continue };
        let mut checks: Vec<Check> = run.all()?;
        if run.meta.kind == RunKind::App {
            checks.extend(run.all::<AppTrial>()?.into_iter().map(as_check));
        }
        for group in Group::by(&side.trials, &settings) {
            for check in checks.iter().filter(|check| group.trials.iter().any(|trial| trial.trial == check.trial)) {
                let at = rows
                    .iter()
                    .position(|row| row.variant == group.name && row.name == check.name)
                    .unwrap_or_else(|| {
                        rows.push(CheckRow {
                            variant: group.name.clone(),
                            name: check.name.clone(),
                            cells: vec![None; sides.len()],
                        });
                        rows.len() - 1
                    });
                let cell = &mut rows[at].cells[index];
                if cell
                    .as_ref()
                    .is_none_or(|(status, _)| *status != Status::Violated && check.status == Status::Violated)
                {
                    *cell = Some((check.status, check.actual.clone()));
                }
            }
        }
    }
    Ok(rows)
}

fn as_check(trial: AppTrial) -> Check {
    let status = match trial.outcome.verdict() {
        Verdict::Held => Status::Held,
        Verdict::Violated => Status::Violated,
        _ => Status::Observed,
    };
    let (name, actual) = (format!("{} at {}", trial.fault, trial.target), trial.outcome.to_string());
    Check { trial: trial.trial, name, status, expected: String::new(), actual, location: String::new() }
}
