//! The findings of a run, and which of them have one cause.

use itertools::Itertools;

use super::{Finding, Verdict};

/// The `routes` of a finding that is about all of them.
pub const WHOLE_SERVICE: &str = "the whole service";
/// Between the routes of a race.
pub const AND: &str = " + ";

/// Numbers the causes, and sorts by them. Each finding comes with what is to blame for it.
/// What is new comes first, and of that, what damages data.
pub fn by_cause(findings: Vec<(Finding, String)>) -> Vec<Finding> {
    let findings = findings
        .into_iter()
        .sorted_by_key(|(it, _)| (it.accepted, it.outcome, it.routes.clone(), it.finding.clone()))
        .collect_vec();
    let culprits = findings.iter().map(|(_, culprit)| culprit.clone()).unique().collect_vec();
    let numbered = |(finding, culprit): (Finding, String)| Finding {
        cause: culprits.iter().position(|each| *each == culprit).map_or(0, |at| at as u32 + 1),
        ..finding
    };
    findings.into_iter().map(numbered).sorted_by_key(|finding| finding.cause).collect()
}

impl Finding {
    pub fn routes(&self) -> impl Iterator<Item = &str> {
        self.routes.split(AND)
    }

    /// An outcome that is allowed by default is a finding only under `--fail-on`.
    pub fn verdict(&self) -> Verdict {
        match self.outcome.verdict(&[]) {
            Verdict::Held => Verdict::Violated,
            verdict => verdict,
        }
    }

    /// "POST /orders, twice"
    pub fn what(&self) -> String {
        match self.routes().collect_vec()[..] {
            [first, second] if first == second => format!("{first}, twice"),
            _ => self.routes.clone(),
        }
    }
}
