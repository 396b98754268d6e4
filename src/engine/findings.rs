//! Gives each finding its id, and says what it means for the run.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{Scheduled, Serials};
use crate::oracle::Judgement;
use crate::results::{
    self, AppFault, EFFECTS, Finding, RESULTS, RunKind, RunWriter, TrialOutcome, Verdict, WHOLE_SERVICE,
};

/// What counts as a finding, and which findings count.
#[derive(Clone, Default)]
pub struct Policy {
    pub fail_on: Vec<TrialOutcome>,
    pub accepted: Vec<Accepted>,
    /// `--accept`
    pub accepts_all: bool,
    pub only: Option<String>,
    /// All that `rollback` shows is one finding, whatever the route.
    pub joins_rollbacks: bool,
}

/// A finding that the user knows of.
#[derive(Clone)]
pub struct Accepted {
    pub finding: String,
    pub what: Option<String>,
    /// The command that found it, unless that is `api`.
    pub command: Option<RunKind>,
}

#[derive(Default)]
pub struct Findings {
    pub policy: Policy,
    /// By id, each with what is to blame.
    all: IndexMap<String, (Finding, String)>,
}

/// What one trial adds. Without a finding, its id is empty.
pub struct Sighting {
    pub id: String,
    pub verdict: Verdict,
    pub culprit: String,
}

/// "race-3f9a2c"
fn id<'a>(outcome: impl std::fmt::Display, routes: &str, collections: impl IntoIterator<Item = &'a str>) -> String {
    let hash = Sha256::digest(format!("{outcome}\n{routes}\n{}", collections.into_iter().join("\n")));
    format!("{outcome}-{}", crate::text::hex(&hash[..3]))
}

/// Whether these routes could give the finding `wanted`, in some of `written` and at most one of `others`.
pub fn could_give(wanted: &str, routes: &str, written: &BTreeSet<String>, others: &BTreeSet<String>) -> bool {
    let outcome = wanted.rsplit_once('-').map_or("", |(outcome, _)| outcome);
    let others = others.iter().map(String::as_str).chain([RESULTS, EFFECTS]).map(Some).chain([None]).collect_vec();
    let sets = written.iter().map(String::as_str).powerset().take(4096).cartesian_product(others);
    sets.map(|(some, other)| some.into_iter().chain(other).collect::<BTreeSet<_>>())
        .any(|set| id(outcome, routes, set) == wanted)
}

impl Policy {
    pub fn accepts(&self, id: &str) -> bool {
        self.accepts_all || self.accepted.iter().any(|accepted| accepted.finding == id)
    }

    /// The accepted findings that a whole run of `command` on `routes` should meet. The others are other runs' business.
    pub fn accepted_of(&self, command: RunKind, routes: &str) -> Vec<String> {
        let is_a_route =
            |what: &String| what == WHOLE_SERVICE || what.split(' ').nth(1).is_some_and(|path| path.starts_with('/'));
        let is_its_own = |it: &&Accepted| match command {
            RunKind::Api => it.command.map_or(it.what.as_ref().is_none_or(is_a_route), |own| own == command),
            _ => it.command.is_none_or(|own| own == command) && it.what.as_deref() == Some(routes),
        };
        self.accepted.iter().filter(is_its_own).map(|it| it.finding.clone()).collect()
    }

    /// `None` if the trial shows no finding.
    pub fn id(&self, routes: &str, fault: Option<AppFault>, judgement: &Judgement) -> Option<String> {
        match judgement.outcome.verdict(&self.fail_on) {
            Verdict::Held => None,
            _ if self.is_joined(fault, judgement) => Some(id(TrialOutcome::Lost, WHOLE_SERVICE, [])),
            _ => Some(id(judgement.outcome, routes, judgement.collections())),
        }
    }

    fn is_joined(&self, fault: Option<AppFault>, judgement: &Judgement) -> bool {
        self.joins_rollbacks && fault == Some(AppFault::Rollback) && !judgement.differences.is_empty()
    }

    /// With `--only`, a trial that shows another finding is left out.
    pub fn wants(&self, routes: &str, fault: Option<AppFault>, judgement: &Judgement) -> bool {
        self.only.as_ref().zip(self.id(routes, fault, judgement)).is_none_or(|(only, id)| *only == id)
    }

    /// For Not tried.
    pub fn left_out(&self) -> Option<String> {
        self.only.as_ref().map(|_| "whatever gives another finding (leave out --only)".to_owned())
    }

    /// With `--fail-on order-matters`, the serial order that leaves other data than another.
    pub fn order_matters(&self, serials: &Serials, names: &[String]) -> Option<Scheduled> {
        let oracle = self.fail_on.contains(&TrialOutcome::OrderMatters).then(|| serials.oracle(names))?;
        let (judgement, trace) = oracle.order_matters()?;
        let schedule = trace.steps.iter().filter(|step| !step.is_background).map(|step| step.actor).collect();
        Some(Scheduled {
            schedule,
            switches: 0,
            fault: None,
            trace: trace.clone(),
            compared: judgement.outcome,
            judgement,
        })
    }
}

impl Findings {
    pub fn new(policy: Policy) -> Self {
        Self { policy, all: IndexMap::new() }
    }

    pub fn has(&self, id: &str) -> bool {
        self.all.contains_key(id)
    }

    pub fn verdict(&self) -> Verdict {
        self.all.values().filter(|(it, _)| !it.accepted).map(|(it, _)| it.verdict()).max().unwrap_or(Verdict::Held)
    }

    pub fn has_accepted(&self) -> bool {
        self.all.values().any(|(finding, _)| finding.accepted)
    }

    pub(super) fn add(&mut self, routes: &str, fault: Option<AppFault>, judgement: &Judgement) -> Sighting {
        let Some(id) = self.policy.id(routes, fault, judgement) else {
            return Sighting { id: String::new(), verdict: Verdict::Held, culprit: String::new() };
        };
        let accepted = self.policy.accepts(&id);
        let is_joined = self.policy.is_joined(fault, judgement);
        let culprit = if is_joined { AppFault::Rollback.to_string() } else { judgement.culprit() };
        let finding = Finding {
            finding: id.clone(),
            cause: 0,
            outcome: if is_joined { TrialOutcome::Lost } else { judgement.outcome },
            routes: if is_joined { WHOLE_SERVICE } else { routes }.to_owned(),
            fault,
            trials: 0,
            detail: judgement.detail.clone(),
            remedy: judgement
                .remedy
                .as_ref()
                .and_then(|it| results::remedy(Some(it.cause), &it.evidence))
                .unwrap_or_default(),
            accepted,
        };
        let known = self.all.entry(id.clone()).or_insert_with(|| (finding.clone(), culprit.clone()));
        // The simplest trial that shows its cause speaks for it.
        if known.0.remedy.is_empty() && !finding.remedy.is_empty() {
            *known = (Finding { trials: known.0.trials, ..finding }, culprit.clone());
        }
        known.0.trials += 1;
        let verdict = if accepted { Verdict::Held } else { judgement.outcome.verdict(&self.policy.fail_on) };
        Sighting { id, verdict, culprit }
    }

    pub fn save(&self, writer: &RunWriter) {
        for finding in results::by_cause(self.all.values().cloned().collect()).iter() {
            writer.add(finding);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_the_same_in_every_release_and_can_be_traced_to_its_routes() {
        let known = id(TrialOutcome::Race, "POST /a + POST /a", ["app.x", "app.y"]);
        assert_eq!(known, "race-0c1ca9");
        let written = ["app.w", "app.x", "app.y"].map(String::from).into();
        assert!(could_give(&known, "POST /a + POST /a", &written, &BTreeSet::new()));
        assert!(!could_give(&known, "POST /a + POST /b", &written, &BTreeSet::new()));
        assert_ne!(known, id(TrialOutcome::Race, "POST /a + POST /a", ["app.x"]));
    }
}
