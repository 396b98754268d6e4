//! What a run has left out, each with the flag that would try it.

use itertools::Itertools;

use super::{Batch, Racer, Subject, TrialEngine, World};
use crate::explore::LEAST_ROUNDS;
use crate::explore::points::MOST_OF_A_FAULT;
use crate::oracle::Reference;
use crate::results::AppFault;
use crate::text::{counted, listed, span};

const MOST_NAMED: usize = 4;

fn some_of(texts: impl Iterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut texts = texts.map(|text| text.as_ref().to_owned()).unique().collect_vec();
    if let more @ 1.. = texts.len().saturating_sub(MOST_NAMED) {
        texts.splice(MOST_NAMED.., [format!("{more} more")]);
    }
    (!texts.is_empty()).then(|| listed(&texts))
}

fn erratic_answers<'a>(mut references: impl Iterator<Item = &'a Reference>) -> Option<String> {
    let how = references.find_map(|reference| reference.erratic_answers.as_ref())?;
    Some(format!("answers that differ with no fault: {how} (--ignore-answer leaves that out, and compares the rest)"))
}

/// `faults` are those that were asked for, and `depth` how many of them one trial had at most.
pub fn left_out_of_faults(
    batch: &Batch,
    engine: &TrialEngine<'_, impl World>,
    faults: &[AppFault],
    depth: u8,
) -> Vec<String> {
    let targets =
        batch.cleans.iter().flat_map(|clean| clean.targets(engine)).filter(|it| faults.contains(&it.strike.fault));
    let unsampled = targets.filter(|target| !target.is_sampled).count() as u64;
    let app = if engine.stage.subject == Subject::Api { "lab app " } else { "" };
    let tried = || batch.tried.values();
    let sampling = format!(
        "of the commands of one shape, the first, the middle and the last get a fault, and each fault is tried at most {MOST_OF_A_FAULT} times"
    );
    let after_a_fault = match some_of(tried().flat_map(|it| &it.new_commands)) {
        _ if depth > 1 => None,
        Some(commands) => {
            Some(format!("a second fault, on what is sent only after a first: {commands} ({app}--depth 2)"))
        }
        None => {
            tried().any(|it| !it.further.is_empty()).then(|| format!("a second fault, on a retry ({app}--depth 2)"))
        }
    };
    let polls = some_of(engine.stage.wire.background.borrow().texts().into_iter());
    let has_watched = engine.stage.is_served() && tried().any(|it| it.has_reached_the_program);
    let lines = [
        (unsampled > 0)
            .then(|| format!("{} at commands that repeat: {sampling} ({app}--trial N)", counted(unsampled, "fault"))),
        after_a_fault,
        polls.map(|polls| format!("faults on background commands that change nothing: {polls}")),
        has_watched.then(|| {
            format!(
                "writes that come more than {} after a fault (--settle, of which it is six times)",
                span(engine.late())
            )
        }),
        erratic_answers(batch.cleans.iter().map(|clean| &clean.reference)),
    ];
    lines.into_iter().flatten().collect()
}

pub fn left_out_of_races(racer: &Racer, engine: &TrialEngine<'_, impl World>) -> Vec<String> {
    let background = some_of(engine.stage.wire.background.borrow().texts().into_iter());
    let is_cut = engine.stage.subject != Subject::Scenario
        && racer.covered.switches().is_some_and(f64::is_finite)
        && !racer.was_stopped;
    let lines = [
        racer.bound.filter(|_| is_cut).map(|most| format!("orders with more switches than {most} (--switches all)")),
        (racer.habits.waits.count() > 0).then(|| {
            format!("orders in which an actor that waits goes round again before another moves; each wait was first followed for at least {LEAST_ROUNDS} rounds")
        }),
        racer.habits.has_outside_lock.then(|| format!("orders that need an actor which sent nothing for {}, as behind a lock outside MongoDB", span(std::time::Duration::from_millis(racer.habits.patience.as_millis() as u64)))),
        (!engine.together.borrow().is_empty()).then(|| "other orders of the commands that one call sends at the same time".to_owned()),
        background.map(|texts| format!("orders of what is sent in the background, and so never held: {texts}")),
        erratic_answers(racer.serials.all.iter()),
    ];
    lines.into_iter().flatten().collect()
}
