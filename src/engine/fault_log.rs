//! Saves the trials of faults.

use std::ops::Range;
use std::time::Instant;

use super::faults::Case;
use super::findings::Sighting;
use super::{Attempt, Batch, Findings, RunRecord, Tried};
use crate::coverage::State;
use crate::problem::Result;
use crate::results::{
    self, AppTrial, CALLER_LANE, FAULT_LANE, Figure, Routes, RunWriter, StepOutcome, Summary, Verdict,
};
use crate::trace::faults;
use crate::trace::step::{Fate, Step};
use crate::trace::{Trace, When};

/// On each side of the fault.
const MOST_STEPS: usize = 150;

pub(super) fn timeline(attempt: &Attempt, trace: &Trace) -> Vec<results::Step> {
    let ends = || trace.ends.values().chain(trace.repeats.iter().map(|repeat| &repeat.end));
    let requests = || ends().filter_map(|end| end.answer()).flat_map(|answer| answer.requests.iter().take(MOST_STEPS));
    let starts = requests().map(|it| it.time.start).chain(trace.steps.iter().map(|it| it.time.start));
    let began = starts.min().unwrap_or_else(Instant::now);
    let row = |session: &str, step: String, time: &Range<Instant>| {
        results::Step::new(attempt.number, began, session, step, time)
    };
    let fault = trace.steps.iter().position(|step| step.fate != Fate::Deliver).unwrap_or(0);
    let mut rows = Vec::new();
    for (at, step) in trace.steps.iter().enumerate().take(fault + MOST_STEPS).skip(fault.saturating_sub(MOST_STEPS)) {
        for repeat in trace.repeats.iter().filter(|repeat| repeat.steps_before == at) {
            let text = if repeat.when == When::ADayLater { "called again, a day later" } else { "called again" };
            rows.push(row(CALLER_LANE, text.to_owned(), &(step.time.start..step.time.start)));
        }
        if let Fate::Fault(fault) = step.fate {
            rows.push(row(FAULT_LANE, format!("{fault} at {}", step.request.target), &step.time));
        }
        let session = step.request.session.map(|number| format!("session {number}")).unwrap_or_default();
        let error = step.reply.as_ref().and_then(|reply| reply.error.as_ref());
        rows.push(results::Step {
            outcome: if error.is_some() { StepOutcome::Error } else { StepOutcome::Ok },
            code: error.and_then(|error| error.code),
            labels: error.map(|error| error.labels.clone()).unwrap_or_default(),
            location: step.source.as_ref().map(|source| source.location.to_string()).unwrap_or_default(),
            ..row(if step.is_background { "background" } else { &session }, with_note(step), &step.time)
        });
    }
    let status = |status: Option<u16>| status.map_or("no answer".to_owned(), |status| status.to_string());
    rows.extend(requests().map(|it| row(CALLER_LANE, format!("{} → {}", it.line, status(it.status)), &it.time)));
    rows
}

fn with_note(step: &Step) -> String {
    match step.fate {
        Fate::Deliver => step.request.text.clone(),
        Fate::Fault(fault) | Fate::Again(fault) => format!("{}: {}", step.request.target, faults::row(fault).note),
    }
}

impl Batch {
    /// Saves the trials that have run and that `is_wanted`, and settles their tickets. `measured` is what all share.
    pub fn save(
        &mut self,
        record: &mut RunRecord,
        measured: &Summary,
        is_wanted: impl Fn(&Tried) -> bool,
    ) -> Result<()> {
        let mut tried = std::mem::take(&mut self.tried);
        for (number, (case, ticket)) in std::mem::take(&mut self.tickets) {
            let Case { routes, rank, gap, .. } = &self.cases[case];
            if let Some(gap) = gap {
                record.coverage.settle(ticket, State::Gap(gap.clone()));
                continue;
            }
            // One that was cut off while it was a suspect has shown nothing.
            let Some(tried) = tried.remove(&number).filter(|_| !self.suspects.contains_key(&number)) else { continue };
            record.coverage.settle(ticket, State::Tried);
            let findings = &mut *record.findings.borrow_mut();
            if !is_wanted(&tried) || !findings.policy.wants(routes, Some(tried.attempt.fault()), &tried.judgement) {
                continue;
            }
            let (log, mut summary) = record.log.begin_trial(number, 1, measured.variant.clone());
            summary.figures = measured.figures;
            summary.verdict = save_fault(&tried, (routes, *rank), findings, &record.log.writer);
            summary[Figure::Seconds] = Some((tried.time.end - tried.time.start).as_secs_f64());
            if let Some(warning) = tried.judgement.warning {
                record.log.warn(warning);
            }
            record.log.end_trial(&log, summary, Ok(()))?;
        }
        Ok(())
    }
}

/// Gives what the trial means for the run.
fn save_fault(tried: &Tried, (route, rank): (&Routes, usize), findings: &mut Findings, writer: &RunWriter) -> Verdict {
    let Tried { attempt, judgement, .. } = tried;
    let Sighting { id, verdict, culprit, .. } =
        findings.add((route, rank), Some(attempt.fault()), judgement, tried.story.clone());
    for step in &tried.timeline {
        writer.add(step);
    }
    for difference in judgement.saved_differences(attempt.number, &id, "") {
        writer.add(&difference);
    }
    writer.add(&AppTrial {
        trial: attempt.number,
        fault: attempt.fault(),
        target: attempt.place(),
        exit_code: tried.exit,
        outcome: judgement.outcome,
        detail: judgement.detail.clone(),
        cause: judgement.cause(),
        evidence: judgement.remedy.as_ref().map(|remedy| remedy.evidence.clone()).unwrap_or_default(),
        answer: tried.answer.clone(),
        note: if tried.has_lost_a_service {
            "the service died, and was started again".to_owned()
        } else {
            String::new()
        },
        route: route.to_string(),
        finding: id,
        culprit,
    });
    verdict
}
