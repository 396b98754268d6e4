//! What is kept of the trial that speaks for a finding, to tell it.

use std::rc::Rc;

use super::{shown_request, shown_step};
use crate::oracle::{Judgement, blamed_step, fields_that_matter, harm, matters};
use crate::results::{AppFault, FindingRequest, FindingStep, Role, RunWriter, StepKind};
use crate::trace::step::{Fate, SourceLine, Step};
use crate::trace::{End, Trace, When};

/// On each side of the command to change.
const MOST_STEPS: usize = 150;
/// Of one actor.
const MOST_REQUESTS: usize = 50;

#[derive(Clone)]
pub struct Story {
    pub trial: u32,
    /// Empty unless it is of a race.
    pub schedule: String,
    pub harm: String,
    /// Of the command to change.
    pub source: Option<Rc<SourceLine>>,
    requests: Vec<FindingRequest>,
    steps: Vec<FindingStep>,
}

impl Story {
    /// `names` are those of the actors.
    pub fn new(trial: u32, judgement: &Judgement, trace: &Trace, names: &[String]) -> Self {
        let blamed = blamed_step(judgement, trace);
        Self {
            trial,
            schedule: String::new(),
            harm: harm(judgement, trace),
            source: blamed.and_then(|at| trace.steps[at].source.clone()),
            requests: requests(trace, names),
            steps: steps(judgement, trace, names, blamed),
        }
    }

    /// That of its first request.
    pub fn test(&self) -> String {
        self.requests.first().map(|request| request.test.clone()).unwrap_or_default()
    }

    pub fn save(&self, finding: &str, writer: &RunWriter) {
        for request in &self.requests {
            writer.add(&FindingRequest { finding: finding.to_owned(), ..request.clone() });
        }
        for step in &self.steps {
            writer.add(&FindingStep { finding: finding.to_owned(), ..step.clone() });
        }
    }
}

fn requests(trace: &Trace, names: &[String]) -> Vec<FindingRequest> {
    let mut rows = Vec::new();
    for (&actor, end) in &trace.ends {
        rows.extend(end.requests().iter().take(MOST_REQUESTS).map(|request| FindingRequest {
            finding: String::new(),
            actor: names[actor].clone(),
            request: request.line.clone(),
            headers: shown_request::headers(request),
            body: shown_request::body(request),
            test: request.test.clone(),
            made: request.made.clone(),
        }));
    }
    rows
}

/// With a row for the end of each call, and for each call that is made again.
fn steps(judgement: &Judgement, trace: &Trace, names: &[String], blamed: Option<usize>) -> Vec<FindingStep> {
    let remark = |actor: usize, text: &str| FindingStep {
        finding: String::new(),
        actor: names[actor].clone(),
        kind: StepKind::End,
        role: Role::Matters,
        brief: text.to_owned(),
        command: text.to_owned(),
        result: String::new(),
        location: None,
    };
    let ends = || trace.ends.iter().map(|(&actor, end)| remark(actor, end.text()));
    let struck = trace.faults.first().map_or(0, |(actor, _)| *actor);
    let end_of = |end: &End| remark(struck, end.text());
    let middle = blamed.unwrap_or_default();
    let kept = middle.saturating_sub(MOST_STEPS)..trace.steps.len().min(middle + MOST_STEPS + 1);
    let role = |at: usize, step: &Step| match step.fate {
        _ if Some(at) == blamed => Role::Blamed,
        Fate::Again(fault) if fault != AppFault::Rollback => Role::Resend,
        _ if matters(step, &trace.steps[kept.clone()], judgement, trace) => Role::Matters,
        _ => Role::None,
    };
    let mut rows = Vec::new();
    for at in 0..=trace.steps.len() {
        for (number, repeat) in trace.repeats.iter().enumerate().filter(|(_, it)| it.steps_before == at) {
            match number.checked_sub(1) {
                None => rows.extend(ends()),
                Some(last) => rows.push(end_of(&trace.repeats[last].end)),
            }
            rows.push(remark(
                struck,
                if repeat.when == When::ADayLater { "sent again, a day later" } else { "sent again" },
            ));
        }
        let Some(step) = trace.steps.get(at).filter(|_| kept.contains(&at)) else { continue };
        rows.push(FindingStep {
            kind: step.request.kind,
            role: role(at, step),
            brief: shown_step::brief(step, &fields_that_matter(judgement, step.request.namespace())),
            command: shown_step::command(step),
            result: shown_step::result(step),
            location: step.source.as_ref().map(|source| source.location.clone()),
            ..remark(step.actor, "")
        });
    }
    match trace.repeats.last() {
        Some(last) => rows.push(end_of(&last.end)),
        None => rows.extend(ends()),
    }
    rows
}
