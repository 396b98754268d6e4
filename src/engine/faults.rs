//! Tries faults, one trial for each, and makes sure that each outcome is that trial's own.
//!
//! A service lives on from one trial to the next. A fault may damage what it remembers, or make it write seconds later.
//! Waiting for that in every trial would be slow. So the trials run quickly, the service is then checked and watched
//! once, and only if that shows something are the trials that may be to blame run again, each by itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::runner::Trial;
use super::{Clean, Start, Subject, TrialEngine, Wait, World, fault_log};
use crate::explore::points::{self, Target};
use crate::explore::{Habits, Order, Plan};
use crate::oracle::{FaultOracle, Judgement, has_reached_the_program};
use crate::problem::{Kind, Result};
use crate::results::{AppFault, Step, TrialOutcome, Verdict};
use crate::trace::Trace;

#[derive(Clone)]
pub struct Attempt {
    /// Its place among the batch's clean runs.
    pub case: usize,
    pub number: u32,
    /// One, or two at `--depth 2`.
    pub targets: Vec<Target>,
}

/// What is kept of a trial.
pub struct Tried {
    pub attempt: Attempt,
    pub judgement: Judgement,
    pub exit: Option<i32>,
    pub answer: String,
    pub timeline: Vec<Step>,
    pub time: Range<Instant>,
    pub has_lost_a_service: bool,
    /// Where a second fault could be put.
    pub further: Vec<Target>,
    /// The commands that no clean run sends.
    pub new_commands: Vec<String>,
    pub has_reached_the_program: bool,
}

pub enum Event<'e> {
    Begins(&'e Attempt),
    Ended(&'e Tried),
}

#[derive(Default)]
pub struct Batch {
    pub cleans: Vec<Clean>,
    /// By number.
    pub tried: BTreeMap<u32, Tried>,
    /// For each case, the sets of fields that a further clean run has shown not to vary by themselves.
    confirmed: HashSet<(usize, BTreeSet<(String, String)>)>,
    /// The trials that the service has been through since it started.
    since_its_start: Vec<u32>,
    /// The trials to run again by themselves, each with the case that then went wrong with no fault.
    suspects: BTreeMap<u32, Option<usize>>,
}

impl Attempt {
    pub fn fault(&self) -> AppFault {
        self.targets[0].strike.fault
    }

    /// "insert app.orders, then lost-write at update app.wallets"
    pub fn place(&self) -> String {
        let second = self.targets[1..].iter().map(|it| format!(", then {} at {}", it.strike.fault, it.name));
        [self.targets[0].name.clone()].into_iter().chain(second).collect()
    }

    fn kills(&self) -> bool {
        self.targets.iter().any(|target| target.strike.fault == AppFault::Crash)
    }
}

impl Tried {
    fn has_held(&self) -> bool {
        self.judgement.outcome.verdict(&[]) == Verdict::Held
    }

    fn kind(&self) -> (usize, TrialOutcome, Vec<String>) {
        (
            self.attempt.case,
            self.judgement.outcome,
            self.judgement.collections().into_iter().map(String::from).collect(),
        )
    }
}

impl Batch {
    pub fn has_failed_verify(&self) -> bool {
        self.cleans.iter().any(|clean| clean.failed_verify.is_some())
    }

    /// What is done stays in `tried`, also if this is cut short.
    pub async fn run(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempts: Vec<Attempt>,
        mut tell: impl FnMut(Event),
    ) -> Result<()> {
        let lives_on = engine.stage.lives_on();
        // These come last, since they would hide what the others have done to the service.
        let (crashes, others): (Vec<_>, Vec<_>) = attempts.into_iter().partition(|it| lives_on && it.kills());
        for (attempts, is_checked) in [(others, lives_on), (crashes, false)] {
            engine.stage.wire.saw_late_work.set(false);
            for attempt in attempts.iter().cloned() {
                if self.cleans[attempt.case].lapsed.is_some() {
                    continue;
                }
                tell(Event::Begins(&attempt));
                let number = attempt.number;
                self.try_once(
                    engine,
                    attempt,
                    Start::AsLeft,
                    if lives_on { Wait::AsLearnt } else { Wait::ForLateWrites },
                )
                .await?;
                if self.has_failed_verify() {
                    return Ok(());
                }
                if let Some(it) = self.tried.get(&number).filter(|it| self.cleans[it.attempt.case].lapsed.is_none()) {
                    tell(Event::Ended(it));
                }
            }
            if is_checked && !attempts.is_empty() {
                self.check_the_service(engine, &attempts).await?;
            }
            self.try_the_suspects(engine).await?;
        }
        self.tried.retain(|_, tried| self.cleans[tried.attempt.case].lapsed.is_none());
        Ok(())
    }

    async fn try_once(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: Attempt,
        start: Start,
        wait: Wait,
    ) -> Result<()> {
        let began = Instant::now();
        let clean = &self.cleans[attempt.case];
        let name = format!("trial-{}", attempt.number);
        let plan = Plan { order: Order::Alone(0), strikes: attempt.targets.iter().map(|it| it.strike).collect() };
        let earlier = &clean.reference.first.left.snapshot;
        let oracle = FaultOracle { strikes: &plan.strikes, ..clean.oracle() };
        let usual = Duration::from_millis((earlier.span.end - earlier.span.start).unsigned_abs());
        let may_hold_a_lease = clean.standard.compares_data() && attempt.fault() != AppFault::Resend;
        let short_limit = may_hold_a_lease.then(|| (engine.stage.timeout / 6).max(3 * usual).min(engine.stage.timeout));
        let trial = Trial { start, wait, earlier: Some(earlier), short_limit, ..Trial::new(clean.scene, &name, &plan) };
        let (mut trace, _) =
            engine.run(trial, &mut Habits::default(), |trace, may_wait| oracle.next_action(trace, may_wait)).await?;
        trace.checks = engine.world.verify(&trace).await?;
        let time = began..Instant::now();
        let mut judgement = oracle.judge(&trace);
        self.since_its_start.push(attempt.number);

        let fields = judgement.fields();
        if !fields.is_empty() && self.confirmed.insert((attempt.case, fields)) {
            self.check(engine, attempt.case).await?;
            judgement = FaultOracle { strikes: &plan.strikes, ..self.cleans[attempt.case].oracle() }.judge(&trace);
        }
        self.keep(attempt, &trace, judgement, time.clone());
        if engine.stage.wire.saw_late_work.take() {
            self.suspect_late_work(time.start - engine.late()..time.end);
        }
        Ok(())
    }

    fn keep(&mut self, attempt: Attempt, trace: &Trace, judgement: Judgement, time: Range<Instant>) {
        let counts = &self.cleans[attempt.case].counts;
        let first = trace.first_end();
        let is_new = |step: &&crate::trace::step::Step| {
            step.point.as_ref().is_some_and(|(it, _)| !counts.contains_key(&(it.at, it.shape)))
        };
        let tried = Tried {
            exit: first.answer().and_then(|answer| answer.exit),
            answer: first.text().to_owned(),
            timeline: fault_log::timeline(&attempt, trace),
            has_lost_a_service: trace.has_lost_a_service,
            further: points::after_the_fault(trace, 0, counts),
            new_commands: trace
                .first_calls_steps()
                .iter()
                .filter(is_new)
                .map(|it| it.request.text.clone())
                .take(5)
                .collect(),
            has_reached_the_program: has_reached_the_program(trace),
            attempt,
            judgement,
            time,
        };
        self.tried.insert(tried.attempt.number, tried);
    }

    /// One more call with no fault. If that goes otherwise than before, a fresh service shows whether it varies by itself.
    async fn check(&mut self, engine: &mut TrialEngine<'_, impl World>, case: usize) -> Result<()> {
        let Some(clean) = self.cleans.get_mut(case).filter(|clean| clean.lapsed.is_none()) else { return Ok(()) };
        let used = if engine.stage.lives_on() { Some(clean.run(engine, Start::AsLeft).await?) } else { None };
        if used.as_ref().is_some_and(|used| clean.is_like(used)) {
            return Ok(());
        }
        match clean.repeat(engine).await {
            // The other routes can still be tried.
            Err(problem) if problem.kind == Kind::Inconclusive && engine.stage.subject == Subject::Api => {
                clean.lapsed = Some(problem.message)
            }
            repeated => repeated?,
        }
        if let Some(used) = used.filter(|_| clean.lapsed.is_none()) {
            let blamed = std::mem::take(&mut self.since_its_start).into_iter().filter(|_| !clean.is_like(&used));
            self.suspects.extend(blamed.map(|number| (number, Some(case))));
        }
        Ok(())
    }

    async fn check_the_service(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempts: &[Attempt],
    ) -> Result<()> {
        let found = attempts
            .iter()
            .filter(|it| self.cleans[it.case].lapsed.is_none())
            .map(|it| &self.tried[&it.number])
            .filter(|it| !it.has_held() && it.judgement.outcome != TrialOutcome::Hung);
        let found =
            found.unique_by(|it| it.kind()).map(|it| (it.attempt.clone(), it.kind(), it.time.clone())).collect_vec();
        for (attempt, kind, time) in found {
            let number = attempt.number;
            self.try_once(engine, attempt, Start::AsLeft, Wait::AsLearnt).await?;
            if self.tried[&number].kind() != kind {
                self.suspects.entry(number).or_default();
                self.suspect_late_work(time.start - engine.late()..time.end);
            }
        }
        for case in attempts.iter().map(|it| it.case).unique() {
            self.check(engine, case).await?;
        }
        if let Some(last) = self.tried.values().filter(|it| it.has_reached_the_program).map(|it| it.time.end).max() {
            tokio::time::sleep_until((last + engine.late()).into()).await;
            if engine.stage.wire.saw_late_work.take() {
                self.suspect_late_work(last - 2 * engine.late()..Instant::now());
            }
        }
        Ok(())
    }

    /// A late write may be that of any trial which ended in `time`, and may be behind any finding.
    fn suspect_late_work(&mut self, time: Range<Instant>) {
        let may_be_to_blame = |it: &Tried| it.has_reached_the_program && (time.start..=time.end).contains(&it.time.end);
        for (number, _) in self.tried.iter().filter(|(_, it)| may_be_to_blame(it) || !it.has_held()) {
            self.suspects.entry(*number).or_default();
        }
    }

    async fn try_the_suspects(&mut self, engine: &mut TrialEngine<'_, impl World>) -> Result<()> {
        let suspects = std::mem::take(&mut self.suspects);
        if !suspects.is_empty() {
            let count = crate::text::counted(suspects.len() as u64, "trial");
            engine
                .user
                .say(format!("one trial has left its mark on another; running {count} again, each on a fresh service"));
        }
        for (number, damaged) in suspects {
            self.try_once(engine, self.tried[&number].attempt.clone(), Start::Fresh, Wait::ForLateWrites).await?;
            let Some(case) = damaged.filter(|_| self.tried[&number].has_held()) else { continue };
            let next = self.cleans[case].run(engine, Start::AsLeft).await?;
            if let Some(tried) = self.tried.get_mut(&number).filter(|_| !self.cleans[case].is_like(&next)) {
                let found = self.cleans[case].oracle().judge(&next);
                let detail = format!("the next call, with no fault, goes wrong: {}", found.detail);
                tried.judgement =
                    Judgement { differences: found.differences, ..Judgement::new(TrialOutcome::WrongData, detail) };
            }
        }
        self.suspects.clear();
        Ok(())
    }
}
