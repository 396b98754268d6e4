//! What a finding does, in a few plain words.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Judgement;
use super::evidence::subject;
use super::race_remedy::top;
use crate::results::Cause::*;
use crate::results::TrialOutcome::*;
use crate::results::{Difference, EFFECTS, RESULTS, Severity};
use crate::text::listed;
use crate::trace::Trace;

/// A longer value is left to the finding's details.
const LONGEST_VALUE: usize = 12;

pub fn harm(judgement: &Judgement, trace: &Trace) -> String {
    let is_low = judgement.severity == Severity::Low;
    let differences = judgement.final_differences();
    let blamed = judgement.remedy.as_ref().map(|remedy| &remedy.culprit.0);
    let main = differences.iter().find(|it| Some(&it.collection) == blamed).or(differences.first());
    let has_failed = trace.ends.values().any(|end| !end.has_succeeded());
    let words = match (judgement.outcome, main) {
        (Hung, _) => "a call never ends",
        (ServerError, _) if trace.has_lost_a_service => "the service dies",
        (ServerError, _) if is_low => "a request gets a 500, and leaves nothing",
        (ServerError, _) => "a request gets a 500, although it has written",
        (TestFailed, _) => "the tests fail after a fault that is to be retried",
        (Differs, _) => "the data differs in a way that lab cannot judge",
        (NotFired, _) => "the call did not reach its fault",
        (Diverged, _) => "the calls did not repeat their commands",
        (GaveUp | Safe | Serial | TestPassed, _) => "a caller gets an error",
        (OrderMatters, _) => "the data depends on which call comes first",
        (_, Some(difference)) => return of_a_difference(difference, judgement, trace),
        _ if trace.checks.violated().next().is_some() => "your invariant fails",
        (WrongData, _) => "the next call goes wrong",
        _ if has_failed && is_low => "a retry is refused by its own first try",
        _ if has_failed => "a call reports failure, although its work is done",
        _ if is_low => "a request succeeds on a deleted document",
        _ => "both succeed, where one must be refused",
    };
    words.to_owned()
}

fn collection(namespace: &str) -> String {
    subject(&BTreeSet::new(), namespace)
}

fn of_a_difference(difference: &Difference, judgement: &Judgement, trace: &Trace) -> String {
    let Difference { collection: namespace, field, actual, expected, .. } = difference;
    let name = collection(namespace);
    let place = subject(&[top(field)].into(), namespace);
    let is_short = |value: &String| value.chars().count() <= LONGEST_VALUE;
    match (judgement.outcome, judgement.cause()) {
        _ if namespace == RESULTS => {
            format!("a caller is told a wrong {}", field.strip_prefix("body.").unwrap_or("answer"))
        }
        _ if namespace == EFFECTS && difference.is_lack() => "an effect outside MongoDB never happens".to_owned(),
        _ if namespace == EFFECTS => "an effect outside MongoDB happens too often".to_owned(),
        (_, Some(FailsOpen)) => {
            let written = trace.landed().last().map_or(name, |step| collection(step.request.namespace()));
            format!("a request that must be refused writes {written}")
        }
        (HalfDone, _) => of_half(judgement, trace),
        (Lost, _) => format!("a write to {name} is lost, although the call succeeds"),
        (Duplicated | UnsafeToRepeat, _) if !field.is_empty() => format!("{place} is changed twice"),
        (_, Some(StaleValue | StaleSave | WrittenBackWhole)) => format!("a change to {place} is lost"),
        (_, Some(UpsertAfterDelete | SaveAfterDelete)) => format!("a deleted document comes back in {name}"),
        (_, Some(ParentDeleted)) => format!("{name} gets a document whose parent is deleted"),
        (_, Some(NoUniqueIndex)) if let Some(remedy) = &judgement.remedy => {
            format!("two documents get the same {}", subject(&remedy.culprit.1, &remedy.culprit.0))
        }
        _ if difference.is_surplus() => format!("{name} gets a document too many"),
        _ if difference.is_lack() => format!("{name} ends with a document too few"),
        _ if top(field) == *field && is_short(actual) && is_short(expected) => {
            format!("{place} ends as {actual}, not {expected}")
        }
        _ => format!("{place} ends wrong"),
    }
}

/// "a failure leaves orders written, but not invoices"
fn of_half(judgement: &Judgement, trace: &Trace) -> String {
    let written = trace.landed_in_first_calls().map(|step| step.request.namespace()).unique().collect_vec();
    let lacking = judgement.collections().into_iter().filter(|name| !written.contains(name) && *name != EFFECTS);
    let names = |namespaces: Vec<&str>| listed(&namespaces.into_iter().take(2).map(collection).collect_vec());
    match (names(lacking.collect()), names(written)) {
        (_, written) if written.is_empty() => "a failure leaves a part of the work".to_owned(),
        (lacking, written) if lacking.is_empty() => format!("a failure leaves {written} half written"),
        (lacking, written) => format!("a failure leaves {written} written, but not {lacking}"),
    }
}
