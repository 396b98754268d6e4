//! Tries faults, one trial for each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use super::chance::{Experiment, rule_out_chance};
use super::sources::Sources;
use super::story::Story;
use super::suspects::Repeats;
use super::{Clean, Policy, Run, Start, Subject, Trial, TrialEngine, Wait, World, fault_log};
use crate::coverage::{Coverage, Gap, State, Ticket};
use crate::explore::points::{self, Target};
use crate::explore::{Habits, Order, Plan};
use crate::oracle::{self, FaultOracle, Judgement, has_reached_the_program};
use crate::results::{AppFault, Cause, Routes, Severity, Step, TrialOutcome, WorkKind};
use crate::trace::Trace;

/// A call that gets faults.
pub struct Case {
    pub routes: Routes,
    /// Of two trials that show a finding equally well, the one with the lower rank tells it.
    pub rank: usize,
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
    /// If it shows a finding.
    pub story: Option<Story>,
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
    /// It says which trials show a finding, and so are to be located.
    policy: Policy,
    /// By finding, severity and cause: the case of the trial that may tell it, and where that one's commands came from.
    sources: HashMap<(String, Severity, Option<Cause>), (usize, Sources)>,
    /// The run has other cases too.
    pub is_one_of_many: bool,
    waiting: Vec<Attempt>,
    /// Of the trials that are not saved yet: by number, each with its case.
    pub(super) tickets: BTreeMap<u32, (usize, Ticket)>,
    /// By number.
    pub tried: BTreeMap<u32, Tried>,
    /// For each case, the sets of fields that a further clean run has shown not to vary by themselves.
    confirmed: HashSet<(usize, BTreeSet<(String, String)>)>,
    /// The trials that the service has been through since it started.
    pub(super) since_its_start: Vec<u32>,
    /// The trials to run again by themselves, each with the case that then went wrong with no fault.
    pub(super) suspects: BTreeMap<u32, Option<usize>>,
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

    pub(super) fn plan(&self) -> Plan {
        Plan { order: Order::Alone(0), strikes: self.targets.iter().map(|it| it.strike).collect() }
    }

    fn kills(&self) -> bool {
        self.targets.iter().any(|target| target.strike.fault == AppFault::Crash)
    }
}

impl Tried {
    pub(super) fn kind(&self) -> (usize, TrialOutcome, Vec<String>) {
        (
            self.attempt.case,
            self.judgement.outcome,
            self.judgement.collections().into_iter().map(String::from).collect(),
        )
    }
}

impl Batch {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Gives its place.
    pub fn add_case(&mut self, routes: Routes, rank: usize, clean: Clean) -> usize {
        self.cases.push(Case { routes, rank, clean, gap: None });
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
    pub(super) fn confine(&mut self, case: usize, result: Run<()>) -> Run<()> {
        if let Err(stop) = result {
            let stop = if self.is_one_of_many || self.cases.len() > 1 { stop.confined() } else { stop };
            self.cases[case].gap = Some(stop.into_gap(&self.cases[case].routes)?);
            self.tried.retain(|_, tried| tried.attempt.case != case);
        }
        Ok(())
    }

    pub(super) async fn try_once(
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
        let mut judgement = self.judge(attempt, &trace);
        let fields = (attempt.case, judgement.fields());
        if !fields.1.is_empty() && !self.confirmed.contains(&fields) {
            self.check(engine, attempt.case).await?;
            let mut repeats = Repeats { batch: self, engine, attempt, wait, next_call: None };
            if repeats.may_be_chance(&trace) {
                trace = rule_out_chance(&mut repeats, trace).await?;
                time.end = Instant::now();
            }
            // The clean runs that were added may have shown that a field varies.
            judgement = self.judge(attempt, &trace);
            self.confirmed.insert((attempt.case, judgement.fields()));
        }

        let located = self.locate(engine, attempt, wait, &judgement, &mut trace).await;
        if matches!(located, Ok(true)) {
            time.end = Instant::now();
        }
        judgement.fit_remedy_to_source(&trace);
        self.keep(attempt.clone(), &trace, judgement, time.clone(), engine.world.names());
        located?;
        if engine.world.take_late_work() {
            self.suspect_late_work(time.start - engine.world.waits().late..time.end);
        }
        Ok(())
    }

    /// Gives the steps of a finding their lines of source. True if that took a repeat of the trial.
    async fn locate(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        wait: Wait,
        judgement: &Judgement,
        trace: &mut Trace,
    ) -> Run<bool> {
        let routes = &self.cases[attempt.case].routes;
        let fault = Some(attempt.fault());
        let is_wanted = self.policy.wants(routes, fault, judgement) && engine.world.can_locate() && !trace.has_hung();
        let Some(id) = self.policy.id(routes, fault, judgement).filter(|_| is_wanted) else { return Ok(false) };
        let key = (id, judgement.severity, judgement.cause());
        let rank = |case: usize| self.cases[case].rank;
        let is_new = self.sources.get(&key).is_none_or(|(case, _)| rank(attempt.case) < rank(*case));
        if is_new {
            let located = self.run_as(engine, attempt, Start::AsLeft, wait, true).await?;
            self.sources.insert(key.clone(), (attempt.case, Sources::of(&located)));
        }
        if let Some((_, sources)) = self.sources.get(&key).filter(|(case, _)| *case == attempt.case) {
            sources.put_on(trace);
        }
        Ok(is_new)
    }

    pub(super) async fn run_trial(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        start: Start,
        wait: Wait,
    ) -> Run<Trace> {
        self.run_as(engine, attempt, start, wait, false).await
    }

    async fn run_as(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        start: Start,
        wait: Wait,
        is_located: bool,
    ) -> Run<Trace> {
        let clean = &self.cases[attempt.case].clean;
        let name = format!("trial-{}{}", attempt.number, if is_located { "-located" } else { "" });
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
            is_verified: !is_located,
            is_located,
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

    fn keep(&mut self, attempt: Attempt, trace: &Trace, judgement: Judgement, time: Range<Instant>, names: &[String]) {
        let id = self.policy.id(&self.cases[attempt.case].routes, Some(attempt.fault()), &judgement);
        let counts = &self.cases[attempt.case].clean.counts;
        let first = trace.first_end();
        let is_new = |step: &&crate::trace::step::Step| {
            step.point.as_ref().is_some_and(|(it, _)| !counts.contains_key(&(it.at, it.shape)))
        };
        let tried = Tried {
            exit: first.answer().and_then(|answer| answer.exit),
            answer: first.text().to_owned(),
            timeline: fault_log::timeline(&attempt, trace),
            story: id.map(|_| Story::new(attempt.number, &judgement, trace, names)),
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
}
