//! From a trace to an outcome and its remedy. It is all pure.

mod chance;
pub mod clean;
pub mod conflicts;
mod contact;
mod counter;
mod evidence;
mod fault_remedy;
mod faults;
mod harm;
mod leftover;
mod part;
mod race;
mod race_checks;
mod race_remedy;
mod reference;
mod refusal;
mod remedy;
mod severity;
mod stale_answer;

use std::collections::BTreeSet;

use itertools::Itertools;

pub use chance::{Odds, Ruling};
pub use contact::{Seen, Touch, have_contact};
pub use evidence::has_reached_the_program;
pub use faults::{FaultOracle, Standard, describe};
pub use harm::harm;
pub use part::{blamed_step, fields_that_matter, matters};
pub use race::{Answers, RaceOracle, named, who_waits};
pub use reference::Reference;
pub use refusal::{is_refused_before_a_fault, refused, sessions};
pub use remedy::Remedy;

use crate::results::{APP_DATABASE, Difference, Severity, TrialOutcome, Verdict};
use crate::text::counted;
use crate::trace::When;

const MOST_SAVED_DIFFERENCES: usize = 100;

#[derive(Clone, Debug)]
pub struct Judgement {
    pub outcome: TrialOutcome,
    pub detail: String,
    pub severity: Severity,
    /// They decide the outcome, and the id of its finding.
    pub differences: Vec<Difference>,
    /// Of a call that was left half-done: what still differs when it has been sent again.
    pub after_resending: Option<Vec<Difference>>,
    pub remedy: Option<Remedy>,
    pub warning: Option<String>,
}

/// What must still happen in a trial before it can be judged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextAction {
    /// Background work may yet do what is missing.
    Wait,
    CallAgain(When),
}

impl Judgement {
    pub fn new(outcome: TrialOutcome, detail: impl Into<String>) -> Self {
        Self {
            outcome,
            detail: detail.into(),
            severity: Severity::High,
            differences: Vec::new(),
            after_resending: None,
            remedy: None,
            warning: None,
        }
    }

    /// How the data differs in the end.
    pub fn final_differences(&self) -> &[Difference] {
        self.after_resending.as_ref().unwrap_or(&self.differences)
    }

    /// `before` and `after` stand around the first few differences.
    fn of_differences(outcome: TrialOutcome, before: &str, differences: Vec<Difference>, after: Vec<String>) -> Self {
        let at_least = if differences.len() < crate::data::MOST_TOLD { "" } else { "at least " };
        let more = (differences.len() > 3).then(|| counted(differences.len() as u64 - 3, "more difference"));
        let more = more.map(|more| format!("{at_least}{more}"));
        let parts = differences.iter().take(3).map(Difference::to_string).chain(more).chain(after).join("; ");
        Self { differences, ..Self::new(outcome, format!("{before}{parts}")) }
    }

    pub fn has_held(&self) -> bool {
        self.outcome.verdict(&[]) == Verdict::Held
    }

    /// Whether some collection differs only in ways of which `is_unexplained` holds. Otherwise chance cannot change what
    /// the finding is.
    fn may_be_chance(&self, is_unexplained: impl Fn(&Difference) -> bool) -> bool {
        let by_collection = self.differences.iter().into_group_map_by(|it| &it.collection);
        by_collection.into_values().any(|differences| differences.into_iter().all(&is_unexplained))
    }

    /// Names the collections without `database`, which is drawn at random for a scenario.
    pub fn leave_out(&mut self, database: &str) {
        if database != APP_DATABASE {
            let prefix = format!("{database}.");
            self.detail = self.detail.replace(&prefix, "");
            for it in &mut self.differences {
                it.collection = it.collection.replace(&prefix, "");
            }
            if let Some(it) = &mut self.remedy {
                it.culprit.0 = it.culprit.0.replace(&prefix, "");
            }
        }
    }

    pub fn saved_differences(&self, trial: u32, finding: &str, schedule: &str) -> impl Iterator<Item = Difference> {
        let saved = move |it: &Difference| Difference {
            trial,
            finding: finding.to_owned(),
            schedule: schedule.to_owned(),
            ..it.clone()
        };
        self.final_differences().iter().take(MOST_SAVED_DIFFERENCES).map(saved)
    }

    /// The fields that differ, each with its collection.
    pub fn fields(&self) -> BTreeSet<(String, String)> {
        self.differences.iter().map(|it| (it.collection.clone(), it.field.clone())).collect()
    }

    /// The collections that it is about.
    pub fn collections(&self) -> BTreeSet<&str> {
        self.differences.iter().map(|it| it.collection.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::data::Snapshot;
    use crate::trace::{Observed, Trace};

    #[test]
    fn differences_that_were_not_all_counted_are_a_lower_bound() {
        let detail = |count: i32| {
            let left = |n: i32| {
                let change =
                    |all: Snapshot, id| all.with("app.a", doc! { "_id": id, "n": 0 }, doc! { "_id": id, "n": n });
                Observed { snapshot: (0..count).fold(Snapshot::default(), change), ..Observed::default() }
            };
            let differences =
                Reference::new(vec![0], Trace { left: left(1), ..Trace::default() }).differences(&left(2));
            Judgement::of_differences(TrialOutcome::Race, "", differences, Vec::new()).detail
        };
        assert!(detail(5).ends_with("; 2 more differences"));
        assert!(detail(500).ends_with("; at least 97 more differences"));
    }
}
