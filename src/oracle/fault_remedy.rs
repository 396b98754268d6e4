//! The mistake behind what a fault did, where the trace shows it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::evidence::{changes, fit_a_transaction, only_counts, subject};
use super::refusal::has_failed_open;
use super::{Judgement, Remedy};
use crate::results::AppFault::*;
use crate::results::Cause::{self, *};
use crate::results::TrialOutcome::*;
use crate::results::{EFFECTS, RESULTS, Severity, StepKind};
use crate::text::listed;
use crate::trace::Trace;
use crate::trace::step::{Edit, Fate, Step};

pub fn of(trace: &Trace, clean: &Trace, judgement: &Judgement) -> Option<Remedy> {
    let evidence = Evidence::new(trace, clean, judgement);
    let (cause, step) = evidence.cause()?;
    let Some(step) = step else {
        return Some(Remedy { cause, evidence: String::new(), culprit: Default::default(), step: None });
    };
    // It may be a step of the clean run.
    let own = trace.steps.iter().position(|it| std::ptr::eq(it, step));
    let place = own.or_else(|| trace.steps.iter().position(|it| it.request.shape == step.request.shape));
    let changed = step.request.statements.iter().flat_map(changes).map(|(_, path)| path);
    let namespace = step.request.namespace();
    let fields = changed.filter(|path| !path.is_empty()).collect::<BTreeSet<_>>();
    let evidence = match cause {
        WritesApart => {
            listed(&evidence.usual.iter().map(|step| step.request.method.as_str()).unique().take(5).collect_vec())
        }
        _ => format!("{}, at {}", subject(&fields, namespace), step.request.text),
    };
    Some(Remedy { cause, evidence, culprit: (namespace.to_owned(), fields), step: place })
}

struct Evidence<'a> {
    trace: &'a Trace,
    clean: &'a Trace,
    judgement: &'a Judgement,
    /// The writes that took effect, here and in a clean run.
    landed: Vec<&'a Step>,
    usual: Vec<&'a Step>,
    /// The last step that met a fault, and those after it.
    since: &'a [Step],
}

fn landed(trace: &Trace) -> Vec<&Step> {
    trace.landed().filter(|step| !matches!(step.fate, Fate::Again(_))).collect()
}

fn times(steps: &[&Step], like: &Step) -> usize {
    steps.iter().filter(|step| step.request.shape == like.request.shape).count()
}

impl<'a> Evidence<'a> {
    fn new(trace: &'a Trace, clean: &'a Trace, judgement: &'a Judgement) -> Self {
        let struck = trace.steps.iter().rposition(|step| matches!(step.fate, Fate::Fault(_)));
        let since = &trace.steps[struck.unwrap_or(trace.steps.len())..];
        Self { trace, clean, judgement, landed: landed(trace), usual: landed(clean), since }
    }

    fn differs(&self, step: &Step) -> bool {
        self.judgement.collections().contains(step.request.namespace())
    }

    /// A write that took effect more often than with no fault.
    fn repeated(&self) -> Option<&'a Step> {
        let is_extra = |step: &&Step| self.differs(step) && times(&self.landed, step) > times(&self.usual, step).max(1);
        self.landed.iter().copied().find(is_extra)
    }

    fn missing(&self) -> Option<&'a Step> {
        self.usual
            .iter()
            .copied()
            .find(|step| self.differs(step) && times(&self.landed, step) < times(&self.usual, step))
    }

    /// A write after the fault that no clean run makes.
    fn unusual(&self) -> Option<&'a Step> {
        let is_usual = |step: &Step| self.usual.iter().any(|it| it.request.identity == step.request.identity);
        self.since.iter().find(|step| step.has_written() && self.differs(step) && !is_usual(step))
    }

    /// Of the writes that the failed call has left. A count of its key's uses comes first in every request.
    fn first_of_the_work(&self) -> Option<&'a Step> {
        self.trace.landed_in_first_calls().min_by_key(|step| only_counts(step))
    }

    /// Of a call that also stores a file in GridFS.
    fn write_beside_an_upload(&self) -> Option<&'a Step> {
        let mut inserts = self.usual.iter().filter(|step| step.request.kind == StepKind::Insert);
        let bucket = inserts.find_map(|step| step.request.namespace().strip_suffix(".chunks"))?;
        let is_of_the_file =
            |step: &Step| step.request.namespace().strip_prefix(bucket).is_some_and(|it| it.starts_with('.'));
        self.usual.iter().copied().filter(|step| !is_of_the_file(step)).min_by_key(|step| only_counts(step))
    }

    /// With the command to blame, if it is about one.
    fn cause(&self) -> Option<(Cause, Option<&'a Step>)> {
        let outcome = self.judgement.outcome;
        let struck = self.since.first();
        let fault = self.trace.faults.last()?.1;
        let only = |name: &str| self.judgement.collections().into_iter().eq([name]);
        let is_one_unit =
            self.usual.iter().map(|step| step.transaction()).all_equal_value().is_ok_and(|it| it.is_some());
        let has_only_repeated_an_effect =
            self.judgement.final_differences().iter().all(|it| it.collection == EFFECTS && it.is_surplus())
                && !self.judgement.differences.is_empty();
        // A worker's writes cannot join a call's transaction.
        let own = self.usual.iter().copied().filter(|step| !step.is_background).collect_vec();
        let can_be_one_unit = !is_one_unit && own.len() > 1 && fit_a_transaction(&own);
        // With a key in its filter, an upsert cannot tell its own repeat from another call that creates the document.
        let needs_a_transaction =
            |step: &Step| step.request.transaction.is_some() || step.request.statements.iter().any(|it| it.is_upsert);
        let no_key = |step: &Step| if needs_a_transaction(step) { NoKey } else { NoKeyNoTransaction };
        // The first write of the last attempt.
        let attempt = || self.since.iter().skip(1).find(|it| it.has_written() && it.request.transaction.is_some());
        let (cause, step) = match (outcome, fault) {
            (Safe | GaveUp | TestPassed, _) => return None,
            (Differs, _) => return Some((NotComparable, None)),
            (NotFired, _) => return Some((NotRepeatable, None)),
            (TestFailed, _) => return attempt().is_none().then_some((NoRetry, None)),
            (Hung, _) => return (self.since.len() > 20).then_some((NeverEnds, None)),
            (Duplicated | UnsafeToRepeat | HalfDone, _) if has_only_repeated_an_effect => {
                let is_of_a_callback = self.trace.repeats.is_empty() && struck?.request.transaction.is_some();
                return Some((if is_of_a_callback { EffectRepeated } else { EffectWithoutKey }, None));
            }
            (Lost | HalfDone, _) if only(EFFECTS) => return Some((EffectMissed, None)),
            (_, Rollback) => (BelowMajority, struck?),
            (Lost | WrongData | WrongAnswer | Duplicated, StaleRead) => (ReadFromSecondary, struck?),
            (Lost | WrongData | Duplicated, FailedRead) if has_failed_open(self.trace, self.clean) => {
                (FailsOpen, struck?)
            }
            (Lost | WrongData | WrongAnswer | Duplicated, FailedRead)
                if self.trace.repeats.is_empty() && !self.is_sent_again() =>
            {
                (ReadErrorSwallowed, struck?)
            }
            (HalfDone, _) if can_be_one_unit => (WritesApart, self.first_of_the_work().unwrap_or(own[0])),
            (HalfDone | UnsafeToRepeat, _) if let Some(write) = self.write_beside_an_upload() => {
                (FileBesideWrite, write)
            }
            (UnsafeToRepeat, _) | (Duplicated, Crash | Resend) => self.repeated().map(|step| (no_key(step), step))?,
            (Lost, _) if !self.trace.repeats.is_empty() && can_be_one_unit => (KeyStoredApart, self.missing()?),
            (Duplicated, _) => {
                let step = self.repeated()?;
                let cause = match (struck?.request.transaction, step.request.transaction) {
                    (Some(_), None) => WriteOutsideTransaction,
                    (Some(_), Some(_)) if struck?.has_committed() => CommitRunAgain,
                    (None, None) if step.request.shape != struck?.request.shape => return None,
                    (None, None) if step.request.statements.iter().all(|it| matches!(it.edit, Edit::Insert(_))) => {
                        InsertRepeated
                    }
                    (None, None) => UpdateRepeated,
                    _ => return None,
                };
                (cause, step)
            }
            (Lost, WriteConflict) if attempt().is_none() => (StatementErrorSwallowed, struck?),
            (Lost, LostCommit | AbortedCommit) if attempt().is_none() => (CommitErrorSwallowed, self.missing()?),
            (Lost, LostWrite) if !self.is_sent_again() => (WriteErrorSwallowed, struck?),
            (Lost | WrongData, LostCommitReply | CommitTimeout | LostWriteReply) => {
                (UnknownTakenForFailure, self.unusual()?)
            }
            (WrongAnswer, LostCommitReply | CommitTimeout | LostWriteReply) if !only(RESULTS) => {
                // Only a retry makes such a refusal low.
                let is_of_a_retry = self.judgement.severity == Severity::Low;
                (if is_of_a_retry { RetryRefused } else { ErrorTakenForRefusal }, *self.landed.last()?)
            }
            (WrongData, WriteConflict | AbortedCommit | LostCommit) => {
                (StateKeptAcrossRetries, self.unusual().or_else(attempt)?)
            }
            (WrongAnswer, WriteConflict | AbortedCommit | LostCommit) => (StateKeptAcrossRetries, attempt()?),
            _ => return None,
        };
        Some((cause, Some(step)))
    }

    /// Whether the program itself sent the struck command again.
    fn is_sent_again(&self) -> bool {
        let is_again =
            |step: &Step| step.fate == Fate::Deliver && step.request.identity == self.since[0].request.identity;
        self.since.iter().any(is_again)
    }
}
