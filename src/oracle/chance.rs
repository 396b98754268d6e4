//! Tells a difference that a trial causes from a value that varies by chance.

use std::collections::HashSet;

use super::Reference;
use super::evidence::{at_path, overtaken};
use crate::data::{fingerprint, overlaps, without_indexes};
use crate::results::{Difference, MISSING, RESULTS};
use crate::trace::Trace;
use crate::trace::step::Edit;

const LONGEST_ODDS: f64 = 1e-6;
/// With as many trials that all show the difference, the odds are just under those.
const LEAST_CLEAN_RUNS: u32 = 12;
/// A trial that misses this much more than twice as often as it shows the difference does not cause it.
const MOST_MISSES: u32 = 10;

/// Of a difference that no clean run has had.
pub struct Odds {
    pub clean_runs: u32,
    /// The runs of the trial that have had it, and those that have not.
    pub shown: u32,
    pub missed: u32,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    RepeatClean,
    RepeatTrial,
    Real,
    Chance,
}

impl Odds {
    pub fn ruling(&self) -> Ruling {
        let trials = self.shown + self.missed;
        // Fisher's exact test: how likely it is that all the runs with the difference are the trial's.
        let all = trials + self.clean_runs;
        let odds: f64 = (0..self.shown).map(|drawn| f64::from(trials - drawn) / f64::from(all - drawn)).product();
        if odds < LONGEST_ODDS {
            Ruling::Real
        } else if self.missed > MOST_MISSES + 2 * self.shown {
            Ruling::Chance
        } else if self.clean_runs < LEAST_CLEAN_RUNS.max(trials) {
            Ruling::RepeatClean
        } else {
            Ruling::RepeatTrial
        }
    }
}

/// Whether no command explains it. A fault explains a value by making a write happen more or less often.
pub(super) fn after_a_fault(difference: &Difference, trace: &Trace, clean: &Reference) -> bool {
    if !is_of_a_value(difference) {
        return false;
    }
    let Difference { collection, field, .. } = difference;
    let usual = &clean.first.left.counts;
    let mut seen = trace.repeats.iter().map(|repeat| &repeat.before).chain([&trace.left]).map(|it| &it.counts);
    let is_explained = if sent(trace, difference).is_subset(&sent(&clean.first, difference)) {
        seen.any(|counts| counts.total(collection) != usual.total(collection))
    } else {
        let field = without_indexes(field);
        is_a_number(difference)
            && seen.any(|it| it.updates_of(collection, &field) != usual.updates_of(collection, &field))
    };
    !is_explained
}

/// Whether no command explains it. A race explains a value by writes that the actors also make alone: one overwrites
/// the other's from a stale read, or there are more or fewer of them than in any order.
pub(super) fn in_a_race(difference: &Difference, trace: &Trace, serials: &[Reference]) -> bool {
    if !is_of_a_value(difference) {
        return false;
    }
    let collection = &difference.collection;
    let field = without_indexes(&difference.field);
    let key = (collection.clone(), field.clone());
    let own = sent(trace, difference);
    let alone = serials.iter().filter(|it| it.order.len() == 1).flat_map(|it| sent(&it.first, difference)).collect();
    let repeats = own.is_subset(&alone) && serials.iter().all(|it| !it.varying_fields().contains(&key));

    let is_an_amount = is_a_number(difference) || difference.actual.starts_with("an array");
    let is_overwritten = overtaken(trace).iter().filter(|it| it.overwrites(collection, &field)).any(|it| {
        let mut read = it.read.documents().iter().filter_map(|document| at_path(document, &difference.field));
        is_an_amount || read.any(|value| own.contains(&fingerprint(value)))
    });
    let updates = |trace: &Trace| trace.left.counts.updates_of(collection, &field);
    let is_miscounted = is_an_amount && serials.iter().all(|it| updates(&it.first) != updates(trace));
    !(repeats && (is_overwritten || is_miscounted))
}

/// Both sides have something there. Of an answer, every difference is one of a value.
fn is_of_a_value(difference: &Difference) -> bool {
    let Difference { collection, field, actual, expected, .. } = difference;
    collection == RESULTS || !field.is_empty() && actual != MISSING && expected != MISSING
}

fn is_a_number(difference: &Difference) -> bool {
    difference.actual.parse::<f64>().is_ok()
}

/// The fingerprints of what the writes of a run have sent for the field that differs.
fn sent(trace: &Trace, difference: &Difference) -> HashSet<u64> {
    let field = without_indexes(&difference.field);
    let statements = trace.landed().flat_map(|step| &step.request.statements);
    let mut values = HashSet::new();
    for statement in statements.filter(|it| it.namespace == difference.collection) {
        match &statement.edit {
            Edit::Insert(document) | Edit::Replace(document) => {
                values.extend(at_path(document, &difference.field).map(fingerprint));
            }
            Edit::Update(operators) => {
                let operands = operators.values().filter_map(|fields| fields.as_document()).flatten();
                let own = operands.filter(|(path, _)| overlaps(&without_indexes(path), &field));
                values.extend(own.map(|(_, value)| fingerprint(value)));
            }
            Edit::None | Edit::Delete => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ruling, with the clean runs and the trials that it took. `shows` is asked about each run of the trial.
    fn ruled(shows: impl Fn(u32) -> bool) -> (Ruling, u32, u32) {
        let mut odds = Odds { clean_runs: 2, shown: 1, missed: 0 };
        loop {
            let trials = odds.shown + odds.missed;
            match odds.ruling() {
                Ruling::RepeatClean => odds.clean_runs += 1,
                Ruling::RepeatTrial if shows(trials) => odds.shown += 1,
                Ruling::RepeatTrial => odds.missed += 1,
                ruling => return (ruling, odds.clean_runs, trials),
            }
        }
    }

    #[test]
    fn a_difference_is_real_if_the_trial_keeps_showing_it_and_no_clean_run_does() {
        assert_eq!(ruled(|_| true), (Ruling::Real, 12, 11));
        assert_eq!(ruled(|trial| trial % 2 == 0).0, Ruling::Real);
        assert_eq!(ruled(|_| false), (Ruling::Chance, 13, 14));
    }
}
