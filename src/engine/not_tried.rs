//! What the trials of a run leave out, each with the flag that would try it.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexSet;
use itertools::Itertools;

use super::search::Racer;
use super::world::Noticed;
use super::{Attempt, Batch, Subject, World};
use crate::explore::LEAST_ROUNDS;
use crate::explore::points::MOST_OF_A_FAULT;
use crate::oracle::Reference;
use crate::results::{AppFault, short_name};
use crate::text::{listed, span};
use crate::trace::access::Names;
use crate::trace::faults::{OF_ONE_CALL, left_off};

const MOST_NAMED: usize = 4;

fn some_of(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut texts = texts.into_iter().map(|text| text.as_ref().to_owned()).unique().collect_vec();
    if let more @ 1.. = texts.len().saturating_sub(MOST_NAMED) {
        texts.splice(MOST_NAMED.., [format!("{more} more")]);
    }
    (!texts.is_empty()).then(|| listed(&texts))
}

fn erratic_answers<'a>(mut references: impl Iterator<Item = &'a Reference>) -> Option<String> {
    let how = references.find_map(|reference| reference.erratic_answers.as_ref())?;
    Some(format!("answers that differ with no fault: {how} (--ignore-answer leaves that out, and compares the rest)"))
}

fn patient_driver(longest: Duration) -> String {
    format!(
        "what your code does when a lost command times out: lab let it through, since the driver's timeout does not end in the first {} of the call (--timeout, of which that is three quarters)",
        span(longest)
    )
}

/// It completes "3 faults …". `asked` are the faults of `--faults`. `command` stands before the flags of `lab app`.
pub fn why_not_tried(attempt: &Attempt, asked: &[AppFault], command: &str) -> Option<String> {
    if attempt.targets.iter().any(|target| !asked.contains(&target.strike.fault)) {
        return Some(format!("of the kinds that are off: {} (--faults all)", listed(&left_off(OF_ONE_CALL, asked))));
    }
    attempt.targets.iter().any(|target| !target.is_sampled).then(|| {
        format!(
            "at commands that repeat: of the commands of one shape, the first, the middle and the last get a fault, and each fault is tried at most {MOST_OF_A_FAULT} times ({command}--trial N)"
        )
    })
}

/// What the trials of faults have left out, over any number of batches.
#[derive(Default)]
pub struct LeftOutOfFaults {
    /// The commands that are sent only after a fault.
    new_commands: IndexSet<String>,
    has_retries: bool,
    /// The collections that calls have used after their replies.
    waited_for: Names,
    /// For how long writes were watched for, if a fault has reached a service.
    watch: Option<Duration>,
    erratic_answers: Option<String>,
    /// The time that a driver's timeout is longer than.
    outlasted: Option<Duration>,
    background: BTreeSet<String>,
    written_in_the_background: Names,
}

impl LeftOutOfFaults {
    pub fn add(&mut self, batch: &Batch, world: &impl World) {
        for tried in batch.tried.values() {
            self.new_commands.extend(tried.new_commands.iter().cloned());
            self.has_retries |= !tried.further.is_empty();
            if world.subject() == Subject::Service && tried.has_reached_the_program {
                self.watch = Some(world.waits().late);
            }
        }
        let references = || batch.cases.iter().map(|case| &case.clean.reference);
        let late_steps = references().flat_map(|it| it.first.after_the_reply());
        self.waited_for.extend(late_steps.flat_map(|it| it.request.namespaces.clone()));
        self.erratic_answers = self.erratic_answers.take().or_else(|| erratic_answers(references()));
        let Noticed { background, written_in_the_background, outlasted, .. } = world.noticed();
        self.outlasted = self.outlasted.or(outlasted);
        self.background.extend(background);
        self.written_in_the_background.extend(written_in_the_background);
    }

    /// `depth` is how many faults one trial had at most. `command` stands before the flags of `lab app`.
    pub fn lines(&self, depth: u8, command: &str) -> Vec<String> {
        let after_a_fault = match some_of(&self.new_commands) {
            _ if depth > 1 => None,
            Some(commands) => {
                Some(format!("a second fault, on what is sent only after a first: {commands} ({command}--depth 2)"))
            }
            None => self.has_retries.then(|| format!("a second fault, on a retry ({command}--depth 2)")),
        };
        let unwaited = self.written_in_the_background.difference(&self.waited_for);
        let unwaited = unwaited.map(|name| short_name(name)).collect_vec();
        let polls = some_of(&self.background);
        let lines = [
            (!unwaited.is_empty()).then(|| {
                format!("background work that writes {}, which no trial waited for (--settle)", listed(&unwaited))
            }),
            self.outlasted.map(patient_driver),
            after_a_fault,
            polls.map(|polls| format!("faults on background commands that change nothing: {polls}")),
            self.watch.map(span).map(|late| {
                format!("writes that come more than {late} after a fault (raise --settle to watch for longer)")
            }),
            self.erratic_answers.clone(),
        ];
        lines.into_iter().flatten().collect()
    }
}

pub(super) fn left_out_of_race(racer: &Racer, world: &impl World) -> Vec<String> {
    let noticed = world.noticed();
    let is_cut = world.subject() != Subject::Scenario
        && racer.covered.switches().is_some_and(f64::is_finite)
        && !racer.was_stopped;
    let patience = || span(Duration::from_millis(racer.habits.patience.as_millis() as u64));
    let lines = [
        racer.bound.filter(|_| is_cut).map(|most| format!("orders with more switches than {most} (--switches all)")),
        (racer.habits.waits.count() > 0).then(|| {
            format!("orders in which an actor that waits goes round again before another moves; each wait was first followed for {LEAST_ROUNDS} rounds or more, or until a retry had backed off for long")
        }),
        racer.habits.has_outside_lock.then(|| {
            format!("orders that need an actor which sent nothing for {}, as behind a lock outside MongoDB", patience())
        }),
        noticed.sends_together.then(|| "other orders of the commands that one call sends at the same time".to_owned()),
        some_of(&noticed.background).map(|texts| format!("orders of what is sent in the background, and so never held: {texts}")),
        noticed.outlasted.map(patient_driver),
        erratic_answers(racer.serials.all.iter()),
    ];
    lines.into_iter().flatten().collect()
}
