//! Tries faults, one trial for each, and makes sure that each outcome is that trial's own.
//!
//! A service lives on from one trial to the next. A fault may damage what it remembers, or make it write seconds later.
//! Waiting for that in every trial would be slow. So the trials run quickly, the service is then checked and watched
//! once, and only if that shows something are the trials that may be to blame run again, each by itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::chance::{Experiment, rule_out_chance};
use super::{Clean, Run, Start, Subject, Trial, TrialEngine, Wait, World, fault_log};
use crate::coverage::{Coverage, Gap, State, Ticket};
use crate::explore::points::{self, Target};
use crate::explore::{Habits, Order, Plan};
use crate::oracle::{self, FaultOracle, Judgement, has_reached_the_program};
use crate::results::{AppFault, Routes, Step, TrialOutcome, WorkKind};
use crate::trace::Trace;

/// If a value is one of two by chance, the odds are one in a million that so many runs all have the same.
const RUNS_FOR_CHANCE: usize = 20;

/// A call that gets faults.
pub struct Case {
    pub routes: Routes,
    pub clean: Clean,
    /// It has stopped going as it did, so its trials show nothing.
    pub gap: Option<Gap>,
}

#[derive(Clone)]
pub struct Attempt {
    /// Its place among the batch's cases.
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
    /// With the routes of its case.
    Ended(&'e Routes, &'e Tried),
}

#[derive(Default)]
pub struct Batch {
    pub cases: Vec<Case>,
    waiting: Vec<Attempt>,
    /// Of the trials that are not saved yet: by number, each with its case.
    pub(super) tickets: BTreeMap<u32, (usize, Ticket)>,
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

    fn plan(&self) -> Plan {
        Plan { order: Order::Alone(0), strikes: self.targets.iter().map(|it| it.strike).collect() }
    }

    fn kills(&self) -> bool {
        self.targets.iter().any(|target| target.strike.fault == AppFault::Crash)
    }
}

impl Tried {
    fn kind(&self) -> (usize, TrialOutcome, Vec<String>) {
        (
            self.attempt.case,
            self.judgement.outcome,
            self.judgement.collections().into_iter().map(String::from).collect(),
        )
    }
}

impl Batch {
    /// Gives its place.
    pub fn add_case(&mut self, routes: Routes, clean: Clean) -> usize {
        self.cases.push(Case { routes, clean, gap: None });
        self.cases.len() - 1
    }

    /// Plans a trial for the next [`Self::run`], unless there is a reason to leave it out.
    pub fn plan(&mut self, attempt: Attempt, why_not: Option<String>, coverage: &mut Coverage) {
        let routes = self.cases[attempt.case].routes.clone();
        match why_not {
            Some(reason) => coverage.add(routes, WorkKind::Fault, 1, State::LeftOut(reason)),
            None => {
                self.tickets.insert(attempt.number, (attempt.case, coverage.plan(routes, WorkKind::Fault)));
                self.waiting.push(attempt);
            }
        }
    }

    pub fn planned(&self) -> usize {
        self.waiting.len()
    }

    pub fn has_failed_verify(&self) -> bool {
        self.cases.iter().any(|case| case.clean.failed_verify.is_some())
    }

    /// What is done stays in `tried`, also if this is cut short.
    pub async fn run(&mut self, engine: &mut TrialEngine<'_, impl World>, mut tell: impl FnMut(Event)) -> Run<()> {
        let lives_on = engine.world.lives_on();
        let wait = if lives_on { Wait::AsLearnt } else { Wait::ForLateWrites };
        // These come last, since they would hide what the others have done to the service.
        let (crashes, others): (Vec<_>, Vec<_>) = self.waiting.drain(..).partition(|it| lives_on && it.kills());
        for (attempts, is_checked) in [(others, lives_on), (crashes, false)] {
            engine.world.take_late_work();
            for attempt in &attempts {
                if self.has_failed_verify() {
                    return Ok(());
                }
                tell(Event::Begins(attempt));
                self.try_once(engine, attempt, Start::AsLeft, wait).await?;
                if let Some(tried) = self.tried.get(&attempt.number) {
                    tell(Event::Ended(&self.cases[attempt.case].routes, tried));
                }
            }
            if is_checked && !attempts.is_empty() {
                self.check_the_service(engine, &attempts).await?;
            }
            self.try_the_suspects(engine).await?;
        }
        Ok(())
    }

    /// A case that stops working gets its gap and loses its trials, and the others go on.
    fn confine(&mut self, case: usize, result: Run<()>) -> Run<()> {
        if let Err(stop) = result {
            self.cases[case].gap = Some(stop.into_gap(&self.cases[case].routes)?);
            self.tried.retain(|_, tried| tried.attempt.case != case);
        }
        Ok(())
    }

    async fn try_once(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        start: Start,
        wait: Wait,
    ) -> Run<()> {
        if self.cases[attempt.case].gap.is_some() {
            return Ok(());
        }
        let result = self.try_surely(engine, attempt, start, wait).await;
        self.confine(attempt.case, result)
    }

    async fn try_surely(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        start: Start,
        wait: Wait,
    ) -> Run<()> {
        let began = Instant::now();
        let mut trace = self.run_trial(engine, attempt, start, wait).await?;
        let mut time = began..Instant::now();
        if start == Start::AsLeft
            && engine.world.subject() == Subject::Service
            && oracle::is_refused_before_a_fault(&trace)
        {
            // The service has stopped working, perhaps only for a while. The control shows whether a fault is to blame.
            self.suspects.entry(attempt.number).or_default();
            self.check(engine, attempt.case).await?;
        }
        let fields = (attempt.case, self.judge(attempt, &trace).fields());
        if !fields.1.is_empty() && !self.confirmed.contains(&fields) {
            self.check(engine, attempt.case).await?;
            let mut repeats = Repeats { batch: self, engine, attempt, wait, next_call: None };
            if repeats.may_be_chance(&trace) {
                trace = rule_out_chance(&mut repeats, trace).await?;
                time.end = Instant::now();
            }
            self.confirmed.insert((attempt.case, self.judge(attempt, &trace).fields()));
        }
        let judgement = self.judge(attempt, &trace);

        self.keep(attempt.clone(), &trace, judgement, time.clone());
        if engine.world.take_late_work() {
            self.suspect_late_work(time.start - engine.world.waits().late..time.end);
        }
        Ok(())
    }

    async fn run_trial(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        start: Start,
        wait: Wait,
    ) -> Run<Trace> {
        let clean = &self.cases[attempt.case].clean;
        let name = format!("trial-{}", attempt.number);
        let plan = attempt.plan();
        let oracle = FaultOracle { strikes: &plan.strikes, ..clean.oracle() };
        let earlier = &clean.reference.first.left.snapshot;
        let usual = Duration::from_millis((earlier.span.end - earlier.span.start).unsigned_abs());
        let timeout = engine.world.waits().timeout;
        let may_hold_a_lease = clean.standard.compares_data() && attempt.fault() != AppFault::Resend;
        let trial = Trial {
            start,
            wait,
            earlier: Some(earlier),
            short_limit: may_hold_a_lease.then(|| (timeout / 6).max(3 * usual).min(timeout)),
            is_verified: true,
            ..Trial::new(clean.scene, &name, &plan)
        };
        let next_action = |trace: &Trace, may_wait| oracle.next_action(trace, may_wait);
        let (trace, _) = engine.run(trial, &mut Habits::default(), next_action).await?;
        self.since_its_start.push(attempt.number);
        Ok(trace)
    }

    fn judge(&self, attempt: &Attempt, trace: &Trace) -> Judgement {
        FaultOracle { strikes: &attempt.plan().strikes, ..self.cases[attempt.case].clean.oracle() }.judge(trace)
    }

    fn keep(&mut self, attempt: Attempt, trace: &Trace, judgement: Judgement, time: Range<Instant>) {
        let counts = &self.cases[attempt.case].clean.counts;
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
    async fn check(&mut self, engine: &mut TrialEngine<'_, impl World>, case: usize) -> Run<()> {
        let clean = &mut self.cases[case].clean;
        if !engine.world.lives_on() {
            return clean.repeat(engine).await;
        }
        let used = clean.run(engine, Start::AsLeft).await?;
        if clean.oracle().is_like_a_clean_run(&used) {
            return Ok(());
        }
        for _ in 0..RUNS_FOR_CHANCE {
            clean.repeat(engine).await?;
            if !clean.oracle().may_be_chance(&used) {
                break;
            }
        }
        let blamed = std::mem::take(&mut self.since_its_start);
        if !clean.oracle().is_like_a_clean_run(&used) {
            self.suspects.extend(blamed.into_iter().map(|number| (number, Some(case))));
        }
        Ok(())
    }

    async fn check_the_service(&mut self, engine: &mut TrialEngine<'_, impl World>, attempts: &[Attempt]) -> Run<()> {
        let late = engine.world.waits().late;
        let tried = attempts.iter().filter_map(|it| self.tried.get(&it.number));
        let found = tried.filter(|it| !it.judgement.has_held() && it.judgement.outcome != TrialOutcome::Hung);
        let found =
            found.unique_by(|it| it.kind()).map(|it| (it.attempt.clone(), it.kind(), it.time.clone())).collect_vec();
        for (attempt, kind, time) in found {
            self.try_once(engine, &attempt, Start::AsLeft, Wait::AsLearnt).await?;
            if self.tried.get(&attempt.number).is_some_and(|again| again.kind() != kind) {
                self.suspects.entry(attempt.number).or_default();
                self.suspect_late_work(time.start - late..time.end);
            }
        }
        for case in attempts.iter().map(|it| it.case).unique() {
            if self.cases[case].gap.is_none() {
                let result = self.check(engine, case).await;
                self.confine(case, result)?;
            }
        }
        if let Some(last) = self.tried.values().filter(|it| it.has_reached_the_program).map(|it| it.time.end).max() {
            tokio::time::sleep_until((last + late).into()).await;
            if engine.world.take_late_work() {
                self.suspect_late_work(last - 2 * late..Instant::now());
            }
        }
        Ok(())
    }

    /// A late write may be that of any trial which ended in `time`, and may be behind any finding.
    fn suspect_late_work(&mut self, time: Range<Instant>) {
        let may_be_to_blame = |it: &Tried| it.has_reached_the_program && (time.start..=time.end).contains(&it.time.end);
        for (number, _) in self.tried.iter().filter(|(_, it)| may_be_to_blame(it) || !it.judgement.has_held()) {
            self.suspects.entry(*number).or_default();
        }
    }

    async fn try_the_suspects(&mut self, engine: &mut TrialEngine<'_, impl World>) -> Run<()> {
        let suspects = std::mem::take(&mut self.suspects);
        // Until it has run again, a suspect shows nothing.
        let take_back = |(number, damaged)| Some((self.tried.remove(&number)?.attempt, damaged));
        let suspects = suspects.into_iter().filter_map(take_back).collect_vec();
        if !suspects.is_empty() {
            let count = crate::text::counted(suspects.len() as u64, "trial");
            let news =
                format!("one trial has left its mark on another; running {count} again, each on a fresh service");
            engine.user.say(news);
        }
        for (attempt, damaged) in suspects {
            self.try_once(engine, &attempt, Start::Fresh, Wait::ForLateWrites).await?;
            if let Some(case) = damaged.filter(|case| self.cases[*case].gap.is_none()) {
                let result = self.try_the_next_call(engine, &attempt, case).await;
                self.confine(case, result)?;
            }
        }
        self.suspects.clear();
        Ok(())
    }

    /// A trial that has held is to blame all the same if the call of `case` after it goes wrong.
    async fn try_the_next_call(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        case: usize,
    ) -> Run<()> {
        if !self.tried.get(&attempt.number).is_some_and(|tried| tried.judgement.has_held()) {
            return Ok(());
        }
        let next = self.cases[case].clean.run(engine, Start::AsLeft).await?;
        let mut repeats = Repeats { batch: self, engine, attempt, wait: Wait::AsLearnt, next_call: Some(case) };
        let next = rule_out_chance(&mut repeats, next).await?;
        if let Some(judgement) = self.cases[case].clean.oracle().judge_next_call(&next)
            && let Some(tried) = self.tried.get_mut(&attempt.number)
        {
            tried.judgement = judgement;
        }
        Ok(())
    }
}

/// One trial, and the clean run that it is held against.
struct Repeats<'r, 'e, W> {
    batch: &'r mut Batch,
    engine: &'r mut TrialEngine<'e, W>,
    attempt: &'r Attempt,
    wait: Wait,
    /// It is not the trial that is judged, but a call of this case after it.
    next_call: Option<usize>,
}

impl<W> Repeats<'_, '_, W> {
    fn case(&self) -> usize {
        self.next_call.unwrap_or(self.attempt.case)
    }
}

impl<W: World> Experiment for Repeats<'_, '_, W> {
    type Result = Trace;

    fn clean_runs(&self) -> usize {
        self.batch.cases[self.case()].clean.reference.counts.len()
    }

    async fn repeat_clean(&mut self) -> Run<()> {
        match self.next_call {
            Some(case) => self.batch.cases[case].clean.repeat(self.engine).await,
            None => self.batch.check(self.engine, self.attempt.case).await,
        }
    }

    async fn repeat(&mut self, start: Start) -> Run<Trace> {
        let Some(case) = self.next_call else {
            return self.batch.run_trial(self.engine, self.attempt, start, self.wait).await;
        };
        self.batch.run_trial(self.engine, self.attempt, Start::Fresh, self.wait).await?;
        self.batch.cases[case].clean.run(self.engine, Start::AsLeft).await
    }

    fn may_be_chance(&self, trace: &Trace) -> bool {
        let strikes = if self.next_call.is_some() { Vec::new() } else { self.attempt.plan().strikes };
        FaultOracle { strikes: &strikes, ..self.batch.cases[self.case()].clean.oracle() }.may_be_chance(trace)
    }
}
