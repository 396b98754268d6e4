//! Which steps, and which of their fields, play a part in a finding.

use std::collections::BTreeSet;

use super::Judgement;
use super::evidence::{document_for, may_meet, only_counts};
use super::race_remedy::top;
use crate::results::{RESULTS, StepKind};
use crate::trace::Trace;
use crate::trace::step::{Fate, Statement, Step};

/// The place of the command to change. With no remedy, it is the one that met the fault, or the last write that matters.
pub fn blamed_step(judgement: &Judgement, trace: &Trace) -> Option<usize> {
    let collections = collections(judgement);
    let is_a_write = |step: &Step| step.request.kind.is_write() && is_in(step, &collections);
    (judgement.remedy.as_ref().and_then(|remedy| remedy.step))
        .or_else(|| trace.steps.iter().position(|step| matches!(step.fate, Fate::Fault(_))))
        .or_else(|| trace.steps.iter().rposition(is_a_write))
}

/// Of the documents of one collection, by their keys at the top.
pub fn fields_that_matter(judgement: &Judgement, namespace: &str) -> BTreeSet<String> {
    let differing = judgement.final_differences().iter().filter(|it| it.collection == namespace).map(|it| &it.field);
    let blamed = judgement.remedy.iter().filter(|it| it.culprit.0 == namespace).flat_map(|it| &it.culprit.1);
    differing.chain(blamed).map(|path| top(path)).filter(|key| !key.is_empty()).collect()
}

/// Empty if the finding names none.
fn collections(judgement: &Judgement) -> BTreeSet<&str> {
    let differing = judgement.differences.iter().chain(judgement.final_differences()).map(|it| it.collection.as_str());
    let blamed = judgement.remedy.iter().map(|remedy| remedy.culprit.0.as_str());
    differing.chain(blamed).filter(|name| !["", RESULTS].contains(name)).collect()
}

fn is_in(step: &Step, collections: &BTreeSet<&str>) -> bool {
    collections.is_empty() || step.request.namespaces.iter().any(|name| collections.contains(name.as_str()))
}

/// Whether a step plays a part. `steps` are those of the trace that it is held against.
pub fn matters(step: &Step, steps: &[Step], judgement: &Judgement, trace: &Trace) -> bool {
    let collections = collections(judgement);
    let is_of_the_work = |write: &&Step| is_a_write(write) && (is_in(write, &collections) || !only_counts(write));
    match step.request.kind {
        _ if step.fate != Fate::Deliver || step.reply.as_ref().is_none_or(|it| it.error.is_some()) => true,
        StepKind::Commit | StepKind::Abort => true,
        StepKind::Read => steps.iter().filter(is_of_the_work).any(|write| bears_on(write, step, trace)),
        _ if !step.has_written() && !step.found_nothing() => false,
        _ if is_in(step, &collections) => is_a_write(step),
        _ => is_of_the_work(&step) && steps.iter().any(|read| bears_on(step, read, trace)),
    }
}

fn is_a_write(step: &Step) -> bool {
    step.request.kind.is_write() || step.has_written()
}

/// Whether what the read finds may depend on the write: that of another actor, or of an earlier try of its own call.
fn bears_on(write: &Step, read: &Step, trace: &Trace) -> bool {
    let is_of_a_try = write.fate != Fate::Deliver || !trace.repeats.is_empty();
    let may_refuse_it = is_of_a_try && write.time.start < read.time.start && !trace.last_end().has_succeeded();
    let may_see = |own: &Statement| {
        let is_a_lookup = read.request.asks_for_any_one && !read.documents().is_empty();
        let has_another = is_a_lookup && document_for(read, own).is_none();
        !has_another && read.request.statements.iter().any(|it| may_meet(it, own))
    };
    read.request.kind == StepKind::Read
        && (write.actor != read.actor || may_refuse_it)
        && write.request.statements.iter().any(may_see)
}
