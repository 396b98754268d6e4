//! Takes one fault from the program's first call to its saved outcome.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::time::Instant;

use super::cause::{self, Clues};
use super::clean::Clean;
use super::faults::Action;
use super::judge::{self, Calls, Judgement};
use super::points::Target;
use super::subject::{Round, Subject};
use crate::problem::Result;
use crate::results::{AppOutcome, AppTrial, Difference, EFFECTS};
use crate::trial::TrialLog;
use crate::world::Observed;

const MOST_DIFFERENCES: usize = 100;

pub struct Trials<'a> {
    subject: Subject<'a>,
    pub clean: Clean,
    clean_log: Rc<TrialLog>,
    /// The sets of fields for which a further clean run has shown that they do not vary by themselves.
    confirmed: HashSet<BTreeSet<(String, String)>>,
}

/// What happened in a trial.
struct Story {
    first_exit: Option<i32>,
    calls: Calls,
    first: Option<Observed>,
    last: Observed,
    has_fired: bool,
}

impl<'a> Trials<'a> {
    pub fn new(subject: Subject<'a>, clean: Clean, clean_log: Rc<TrialLog>) -> Self {
        Self { subject, clean, clean_log, confirmed: HashSet::new() }
    }

    /// `None` if `--verify` failed on a further clean run.
    pub async fn run(&mut self, target: &Target, log: &Rc<TrialLog>) -> Result<Option<AppOutcome>> {
        let mut round = self.subject.begin(&format!("trial-{}", log.trial)).await?;
        log.start_clock();
        self.subject.tap.begin(Some(target.clone()), Some(log.clone()));
        let story = self.play(target, &mut round).await;
        self.subject.tap.end();
        let (story, verified, was_restarted) =
            (story?, self.subject.site.verify(&round.output).await?, round.was_restarted);
        self.subject.end(round);

        let mut judgement = self.judge(&story);
        // A time in whole seconds can have been equal twice by chance.
        let fields: BTreeSet<_> =
            judgement.differences.iter().map(|it| (it.collection.clone(), it.field.clone())).collect();
        if !fields.is_empty() && self.confirmed.insert(fields) {
            if !self.clean.repeat(&mut self.subject, &self.clean_log).await? {
                return Ok(None);
            }
            judgement = self.judge(&story);
        }
        let Judgement { outcome, mut detail, differences } = judgement.with_verify(verified);
        if was_restarted && target.row.action != Action::Kill {
            detail += crate::results::RESTARTED;
        }
        let clues = Clues {
            has_no_transaction: !self.clean.has_transactions(),
            is_at_insert: self.subject.tap.shapes.borrow().last(target.site.1).starts_with("insert"),
            only_effects_differ: !differences.is_empty() && differences.iter().all(|it| it.collection == EFFECTS),
            was_called_again: story.first.is_some(),
        };
        let (trial, fault) = (log.trial, target.row.fault);
        differences.into_iter().take(MOST_DIFFERENCES).for_each(|it| log.writer.add(&Difference { trial, ..it }));
        let cause = cause::of(fault, outcome, clues);
        log.writer.add(&AppTrial {
            trial,
            fault,
            target: target.name.clone(),
            exit_code: story.first_exit,
            outcome,
            detail,
            cause,
        });
        Ok(Some(outcome))
    }

    fn judge(&self, story: &Story) -> Judgement {
        let options = self.subject.options;
        match story.calls.last_exit() {
            // A fault that did not fire explains nothing, but a hang is a hang.
            Some(_) if !story.has_fired => Judgement::new(AppOutcome::NotFired, "the program never reached this point"),
            _ if options.compares_data() => {
                judge::by_data(&self.clean.baseline, story.calls, story.first.as_ref(), &story.last)
            }
            _ => judge::by_exit(story.calls, options.is_test_suite),
        }
    }

    async fn play(&self, target: &Target, round: &mut Round) -> Result<Story> {
        let (subject, action) = (&self.subject, target.row.action);
        let quiet = subject.options.program.settle;
        let exit = subject.call(round, quiet).await?;
        let last = subject.observe(round).await?;
        let mut story = Story { first_exit: exit, calls: Calls::Once(exit), first: None, last, has_fired: false };
        // Only the background work that follows a call can still reach the fault.
        self.wait_for_service(round, &mut story, |story| {
            exit == Some(0) && if action == Action::CallAgain { self.is_late(story) } else { !story.has_fired }
        })
        .await?;
        story.has_fired |= action == Action::CallAgain;
        let again: Option<fn(Option<i32>) -> Calls> = match (action, exit) {
            _ if !story.has_fired || exit.is_none() || subject.options.is_test_suite => None,
            (Action::Kill, _) => Some(Calls::AfterCrash),
            (Action::CallAgain, _) => Some(Calls::Resent),
            (_, Some(0)) => None,
            _ => (!story.last.snapshot.is_empty()).then_some(Calls::AfterFailure),
        };
        if let Some(calls) = again {
            round.output.note("called again on the same data");
            story.calls = calls(subject.call(round, quiet).await?);
            story.first = Some(std::mem::replace(&mut story.last, subject.observe(round).await?));
        }
        self.wait_for_service(round, &mut story, |story| self.is_late(story)).await?;
        Ok(story)
    }

    /// Whether the data is not right yet, and writes that could make it so are missing.
    fn is_late(&self, story: &Story) -> bool {
        let gave_up = story.calls != Calls::Once(Some(0)) && story.last.snapshot.is_empty();
        let is_right = || crate::data::differences(&self.clean.baseline.expected, &story.last.snapshot).is_empty();
        story.calls.last_exit().is_some()
            && !gave_up
            && self.clean.baseline.lacks_writes(&story.last.counts)
            && self.subject.options.compares_data()
            && !is_right()
    }

    /// A poller or a lease may be slow, so a service gets up to `--timeout` while `is_late` says so.
    async fn wait_for_service(
        &self,
        round: &mut Round,
        story: &mut Story,
        is_late: impl Fn(&Story) -> bool,
    ) -> Result<()> {
        let (subject, began) = (&self.subject, Instant::now());
        loop {
            story.has_fired |= subject.tap.has_fired();
            if !subject.is_service() || !is_late(story) || began.elapsed() >= subject.options.program.timeout {
                return Ok(());
            }
            subject.settle(round, subject.options.program.settle.max(super::LEAST_PAUSE)).await?;
            story.last = subject.observe(round).await?;
        }
    }
}
