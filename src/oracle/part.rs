//! Which steps, and which of their fields, play a part in a finding.

use std::collections::BTreeSet;

use super::Judgement;
use super::evidence::{document_for, may_meet, only_counts};
use super::race_remedy::top;
use crate::results::{RESULTS, Role, StepKind};
use crate::trace::Trace;
use crate::trace::step::{Fate, Step};

/// Each step is held against all others, so later ones are taken to play no part.
const MOST_WEIGHED: usize = 1000;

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

/// One for each step.
pub fn roles(judgement: &Judgement, trace: &Trace) -> Vec<Role> {
    let collections = collections(judgement);
    let steps = &trace.steps;
    let is_a_write = |step: &Step| step.request.kind.is_write() || step.has_written();
    let is_read_by = |write: &Step, read: &Step| {
        write.request.statements.iter().any(|own| {
            let has_another = !read.documents().is_empty() && document_for(read, own).is_none();
            let is_of_several = read.documents().len() > 1 || own.filter.is_empty();
            (!has_another || is_of_several) && read.request.statements.iter().any(|it| may_meet(it, own))
        })
    };
    // Between two actors, or between a call and its own first try.
    let meet = |read: &Step, write: &Step| {
        let is_a_retry = write.fate != Fate::Deliver && write.time.start < read.time.start;
        is_a_write(write) && (write.actor != read.actor || is_a_retry) && is_read_by(write, read)
    };
    let is_a_read = |step: &Step| step.request.kind == StepKind::Read;
    let is_contested = |write: &Step| steps.iter().any(|read| is_a_read(read) && meet(read, write));
    let matters = |step: &Step| match step.request.kind {
        _ if step.fate != Fate::Deliver || step.reply.as_ref().is_none_or(|it| it.error.is_some()) => true,
        StepKind::Commit | StepKind::Abort => true,
        StepKind::Read => {
            // What a call reads again after the first call's writes may be why it is refused.
            let is_of_a_refused_repeat = !trace.last_end().has_succeeded()
                && trace.first_calls_steps().last().is_some_and(|last| last.time.start < step.time.start);
            let is_news = |write: &Step| {
                meet(step, write)
                    || is_of_a_refused_repeat
                        && write.has_written()
                        && write.time.start < step.time.start
                        && is_read_by(write, step)
            };
            steps.iter().any(|write| is_news(write) && (is_in(write, &collections) || !only_counts(write)))
        }
        _ => is_a_write(step) && (is_in(step, &collections) || is_contested(step) && !only_counts(step)),
    };
    let blamed = blamed_step(judgement, trace);
    let role = |(at, step)| match at {
        _ if Some(at) == blamed => Role::Blamed,
        _ if at < MOST_WEIGHED && matters(step) => Role::Matters,
        _ => Role::None,
    };
    steps.iter().enumerate().map(role).collect()
}
