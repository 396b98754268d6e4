//! Whether runs with no fault can stand as the measure of others.

use itertools::Itertools;

use super::{Reference, who_waits};
use crate::results::StepKind;
use crate::text::listed;
use crate::trace::Trace;
use crate::trace::step::{Concern, Step};

const MOST_WARNINGS: usize = 10;

/// What went wrong in a call that had no fault, if anything did.
pub fn failure(trace: &Trace) -> Option<String> {
    let what = match trace.first_end().answer() {
        _ if trace.has_lost_a_service => "the service ended".to_owned(),
        Some(answer) if answer.failure.is_none() => return None,
        Some(answer) if answer.exit.is_none() => format!("the request {}", answer.text),
        Some(answer) => format!("the program {}", answer.text),
        None => "the program ran past --timeout".to_owned(),
    };
    Some(match trace.steps.iter().find(|step| step.request.is_stray) {
        Some(it) => format!("{what}; it sent `{}` without the session while a transaction was open", it.request.target),
        None => what,
    })
}

/// The same for actors one after another, which may fail but must end.
pub fn breakdown(trace: &Trace, names: &[String]) -> Option<String> {
    if trace.has_hung() {
        Some(format!("{}, past --timeout", who_waits(trace, names)))
    } else {
        trace.has_lost_a_service.then(|| "a service ended".to_owned())
    }
}

fn own_steps(serials: &[Reference]) -> impl Iterator<Item = (&Trace, &Step)> {
    let traces = serials.iter().map(|serial| &serial.first);
    traces.flat_map(|trace| trace.steps.iter().filter(|step| !step.is_background).map(move |step| (trace, step)))
}

/// Whether in some order an actor both succeeds and changes the data.
pub fn has_a_change(serials: &[Reference]) -> bool {
    let has_succeeded = |trace: &Trace, actor| trace.ends.get(&actor).is_some_and(|end| end.has_succeeded());
    own_steps(serials).any(|(trace, step)| step.has_written() && has_succeeded(trace, step.actor))
}

/// Why no order of the actors' steps can matter, if none can.
pub fn lack_of_a_contest(serials: &[Reference], names: &[String]) -> Option<String> {
    if !has_a_change(serials) {
        let alone = serials.iter().find(|serial| serial.order == [0])?;
        return Some(format!("no actor both succeeds and writes ({} {})", names[0], alone.first.first_end().text()));
    }
    let is_silent = |actor: &usize| own_steps(serials).all(|(_, step)| step.actor != *actor);
    let silent = (0..names.len()).filter(is_silent).map(|actor| &names[actor]).collect_vec();
    (names.len() - silent.len() < 2).then(|| format!("{} sent no command that lab can hold", listed(&silent)))
}

/// What these steps of a clean run do that is likely a mistake, each with what shows why.
pub fn warnings(steps: &[&Step]) -> Vec<String> {
    let stray = steps.iter().filter(|step| step.request.is_stray).map(|step| {
        let write = &step.request.target;
        format!(
            "`{write}` was sent without the session while a transaction was open, so an abort does not undo it. The fault aborted-commit shows it"
        )
    });
    let is_below_majority =
        |step: &&&Step| step.request.kind == StepKind::Commit && step.request.concern == Concern::BelowMajority;
    let below_majority =
        steps.iter().filter(is_below_majority).filter_map(|step| step.point.as_ref()).map(|(_, commit)| {
            format!(
                "the {commit} does not wait for a majority, so a failover can undo it. This shows it: lab run rollback"
            )
        });
    stray.unique().take(MOST_WARNINGS).chain(below_majority.unique().take(MOST_WARNINGS)).collect()
}
