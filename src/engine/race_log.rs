//! Saves the schedules of a race.

use std::collections::HashSet;

use super::Findings;
use super::findings::Sighting;
use super::scheduled::Scheduled;
use super::story::Story;
use crate::explore::written;
use crate::results::{RaceRow, RaceStep, Routes, RunWriter, StepKind, TrialOutcome};
use crate::trace::step::{Fate, Step};
use crate::trace::{When, faults};

const MOST_SAVED_STEPS: usize = 300;

/// An outcome, with its finding and the checks that failed.
pub(super) type Shown = (TrialOutcome, String, Vec<String>);

/// Only the first schedule of each kind of result gets its steps saved. `subject` has the routes and the rank of its race.
pub(super) fn save_schedule(
    scheduled: &Scheduled,
    trial: u32,
    names: &[String],
    subject: (&Routes, usize),
    findings: &mut Findings,
    shown: &mut HashSet<Shown>,
    writer: &RunWriter,
) -> Sighting {
    let Scheduled { trace, judgement, switches, .. } = scheduled;
    let schedule = written(&scheduled.schedule);
    let story = findings.would_speak(subject, scheduled.fault(), judgement).then(|| {
        let mut story = Story::new(trial, judgement, trace, names);
        story.schedule = schedule.clone();
        story
    });
    let sighting = findings.add(subject, scheduled.fault(), judgement, story);
    let row = RaceRow {
        trial,
        schedule,
        switches: *switches,
        outcome: judgement.outcome,
        detail: judgement.detail.clone(),
        cause: judgement.cause(),
        evidence: judgement.remedy.as_ref().map(|remedy| remedy.evidence.clone()).unwrap_or_default(),
        fault: scheduled.fault.as_ref().map(|(fault, place)| format!("{fault} at {place}")).unwrap_or_default(),
        finding: sighting.id.clone(),
        culprit: sighting.culprit.clone(),
    };
    let failed_checks = trace.checks.violated().map(|check| check.name.clone()).collect();
    let is_the_first = shown.insert((row.outcome, row.finding.clone(), failed_checks));
    if is_the_first {
        for step in steps(scheduled, &row, names).iter() {
            writer.add(step);
        }
    }
    if is_the_first || sighting.speaks {
        for difference in judgement.saved_differences(trial, &row.finding, &row.schedule) {
            writer.add(&difference);
        }
    }
    writer.add(&row);
    sighting
}

/// With a row for each actor's end.
fn steps(Scheduled { trace, .. }: &Scheduled, of: &RaceRow, names: &[String]) -> Vec<RaceStep> {
    let row = |actor: usize, result: String| RaceStep {
        trial: of.trial,
        schedule: of.schedule.clone(),
        step: None,
        actor: names[actor].clone(),
        kind: StepKind::End,
        collection: String::new(),
        in_transaction: false,
        command: String::new(),
        result,
        fault: of.fault.clone(),
    };
    let step = |(step, number): (&Step, u32)| {
        let result = match (step.fate, &step.reply, step.waited_for) {
            (Fate::Fault(fault) | Fate::Again(fault), ..) => faults::row(fault).note.to_owned(),
            (_, None, _) => "waits".to_owned(),
            (_, Some(reply), None) => reply.text.clone(),
            (_, Some(reply), Some(other)) => {
                format!("waits until step {other}; {}", reply.text).trim_end_matches("; ").to_owned()
            }
        };
        let request = &step.request;
        let collection = request.collection().to_owned();
        let command = request.text.clone();
        RaceStep {
            step: Some(number),
            kind: request.kind,
            collection,
            in_transaction: request.transaction.is_some(),
            command,
            ..row(step.actor, result)
        }
    };
    let again = |actor: usize| {
        let is_struck = trace.faults.first().is_some_and(|(struck, _)| *struck == actor);
        let when = |when| if when == When::ADayLater { " a day later" } else { "" };
        trace
            .repeats
            .iter()
            .filter(|_| is_struck)
            .map(|it| format!("; called again{}, {}", when(it.when), it.end.text()))
            .collect::<String>()
    };
    let ends = trace.ends.iter().map(|(&actor, end)| row(actor, end.text().to_owned() + &again(actor)));
    trace.steps.iter().zip(1..).take(MOST_SAVED_STEPS).map(step).chain(ends).collect()
}
