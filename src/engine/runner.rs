//! Takes one plan to its trace.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::{Stage, Start, Subject, World};
use crate::data::Snapshot;
use crate::explore::{Gathering, Habits, Live, Order, Pace, Plan, ScheduleRun, Then, follow, points};
use crate::notice::User;
use crate::oracle::{NextAction, has_reached_the_program};
use crate::problem::Result;
use crate::proxy::Mode;
use crate::results::AppFault;
use crate::trace::step::Fate;
use crate::trace::{End, Observed, Repeat, Trace, When, makers};

/// How long work after a reply, or in the background, may pause, unless the clean runs show longer pauses.
const SETTLE: Duration = Duration::from_millis(500);
/// A first run, and a watch for late writes, last this many times as long.
const LONG: u32 = 6;
const LEAST_FIRST_WAIT: Duration = Duration::from_millis(1050);

pub struct TrialEngine<'a, W> {
    pub world: W,
    pub stage: Stage<'a>,
    pub user: &'a User,
    /// By scene, how long a service may go on working after it has replied.
    pub lingers: HashMap<usize, Duration>,
    pub(super) together: RefCell<HashMap<u64, usize>>,
    has_met_a_fault: bool,
}

/// How long a trial waits when its calls have ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// Long, to learn what a service does after it has replied. No command is held.
    Learning,
    AsLearnt,
    /// Long, if a fault has reached the program.
    ForLateWrites,
}

#[derive(Clone, Copy)]
pub struct Trial<'t> {
    pub scene: usize,
    pub name: &'t str,
    pub plan: &'t Plan,
    pub start: Start,
    pub wait: Wait,
    pub gathering: Gathering,
    /// What a clean run left, which tells the times that do not come from the clock.
    pub earlier: Option<&'t Snapshot>,
    /// How long a call that is made again at once may take, if a day later can still decide.
    pub short_limit: Option<Duration>,
}

impl<'t> Trial<'t> {
    pub fn new(scene: usize, name: &'t str, plan: &'t Plan) -> Self {
        let start = Start::AsLeft;
        let wait = Wait::AsLearnt;
        let gathering = Gathering::AsLearnt;
        Self { scene, name, plan, start, wait, gathering, earlier: None, short_limit: None }
    }
}

impl<'a, W: World> TrialEngine<'a, W> {
    pub fn new(world: W, stage: Stage<'a>, user: &'a User) -> Self {
        Self {
            world,
            stage,
            user,
            lingers: Default::default(),
            together: Default::default(),
            has_met_a_fault: Default::default(),
        }
    }

    /// For how long late writes are watched for.
    pub fn late(&self) -> Duration {
        self.stage.settle.unwrap_or(SETTLE).max(SETTLE) * LONG
    }

    /// `next_action` is asked what must still happen, and is told whether background work may come.
    pub(super) async fn run(
        &mut self,
        trial: Trial<'_>,
        habits: &mut Habits,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<(Trace, ScheduleRun)> {
        let start = if self.has_met_a_fault { trial.start } else { Start::AsLeft };
        self.world.reset(trial.scene, trial.name, start).await?;
        // Moving the stored times does nothing to a service.
        let is_struck = trial.plan.strikes.iter().any(|strike| strike.fault != AppFault::Stall);
        self.has_met_a_fault = self.has_met_a_fault && start == Start::AsLeft || is_struck;
        let wire = self.stage.wire.clone();
        wire.facts.borrow_mut().collections = self.world.mark().plain_collections().collect();
        wire.begin_trial(self.world.mark().time());
        for lane in &self.stage.lanes {
            lane.begin_trial(&trial.plan.strikes);
        }

        let mut trace = Trace::default();
        let run = self.first_calls(trial, habits, &mut trace).await?;
        self.roll_back().await?;
        self.look(trial, &mut trace).await?;
        self.go_on(trial, &mut trace, next_action).await?;
        let mode = if self.stage.is_served() { Mode::Idle } else { Mode::Open };
        for lane in &self.stage.lanes {
            lane.end_faults();
            lane.mode.set(mode);
        }
        trace.has_lost_a_service &= !trace.has_met(AppFault::Crash);
        Ok((trace, run))
    }

    async fn first_calls(&mut self, trial: Trial<'_>, habits: &mut Habits, trace: &mut Trace) -> Result<ScheduleRun> {
        let mut run = ScheduleRun::default();
        match &trial.plan.order {
            Order::Alone(actor) => {
                let end = self.call_unheld(trial, *actor, self.stage.timeout, trace).await?;
                trace.ends.insert(*actor, end);
            }
            Order::Serial(order) => {
                for (done, &actor) in order.iter().enumerate() {
                    if let Some(stall) = trial.plan.strikes.first().filter(|it| it.point.occurrence as usize == done) {
                        self.age(trial).await?;
                        self.stage.wire.fired.borrow_mut().push((stall.actor, stall.fault));
                    }
                    if trial.wait == Wait::Learning {
                        let end = self.call_unheld(trial, actor, self.stage.timeout, trace).await?;
                        trace.ends.insert(actor, end);
                        continue;
                    }
                    let own =
                        self.call_held(trial, &[actor], (&[], Then::ByNumber), &mut Habits::default(), trace).await?;
                    run.longest_rest = run.longest_rest.max(own.longest_rest);
                }
            }
            Order::Schedule(first, then) => {
                let all = (0..self.stage.lanes.len()).collect_vec();
                run = self.call_held(trial, &all, (first, *then), habits, trace).await?;
            }
        }
        Ok(run)
    }

    async fn call_held(
        &mut self,
        trial: Trial<'_>,
        actors: &[usize],
        order: (&[usize], Then),
        habits: &mut Habits,
        trace: &mut Trace,
    ) -> Result<ScheduleRun> {
        let stage = &self.stage;
        let linger = self.linger(trial.scene);
        let pace = Pace { linger, gathering: trial.gathering, together: &self.together };
        let live = |&actor: &usize| {
            Ok(Live::new(&stage.lanes[actor], stage.deployment, pace, Mode::Holding, self.world.call(actor)?))
        };
        let mut live = actors.iter().map(live).collect::<Result<Vec<_>>>()?;
        let mut stall = trial.plan.strikes.iter().find(|it| it.fault == AppFault::Stall && actors.len() > 1);
        let mark = self.world.mark();
        let none = Snapshot::default();
        let before_a_step = async || {
            let Some(stall) = stall.take_if(|it| it.point.occurrence as usize == stage.wire.steps.borrow().len())
            else {
                return Ok(());
            };
            stage.wire.fired.borrow_mut().push((stall.actor, stall.fault));
            mark.age(trial.earlier.unwrap_or(&none)).await
        };
        let run = follow(&mut live, order, habits, stage.timeout, before_a_step).await?;
        drop(live);
        for (&actor, end) in actors.iter().zip(&run.ends) {
            trace.has_lost_a_service |= self.world.recover(actor, end).await?;
            trace.ends.insert(actor, end.clone());
        }
        self.settle().await.map(|()| run)
    }

    async fn call_unheld(&mut self, trial: Trial<'_>, actor: usize, limit: Duration, trace: &mut Trace) -> Result<End> {
        let stage = &self.stage;
        let call = self.world.call(actor)?;
        let pace = Pace { linger: self.linger(trial.scene), gathering: Gathering::AsLearnt, together: &self.together };
        let end =
            Live::new(&stage.lanes[actor], stage.deployment, pace, Mode::Watching, call).run_to_its_end(limit).await?;
        let ended = Instant::now();
        trace.has_lost_a_service |= self.world.recover(actor, &end).await?;
        self.copy_steps(trace);
        match trial.wait {
            _ if !self.stage.is_served() || end.answer().is_none() => {}
            Wait::Learning => self.learn_to_linger(trial.scene, &end, ended).await,
            Wait::ForLateWrites if has_reached_the_program(trace) => tokio::time::sleep(self.late()).await,
            _ => {}
        }
        self.settle().await?;
        if self.stage.is_served() {
            // It may have died after its reply.
            trace.has_lost_a_service |= end.answer().is_some() && self.world.recover(actor, &end).await?;
        }
        Ok(end)
    }

    fn linger(&self, scene: usize) -> Option<Duration> {
        let learnt = self.lingers.get(&scene).copied().unwrap_or_default();
        self.stage.is_served().then(|| learnt.max(self.stage.settle.unwrap_or_default()))
    }

    async fn learn_to_linger(&mut self, scene: usize, end: &End, ended: Instant) {
        let quiet = match (self.stage.settle, self.stage.subject) {
            (Some(settle), Subject::Api) => settle..settle,
            (Some(settle), _) => settle * LONG..settle * LONG,
            (None, Subject::Api) => SETTLE / 2..SETTLE,
            (None, _) => LEAST_FIRST_WAIT..SETTLE * LONG,
        };
        self.stage.wire.listen(quiet, self.stage.timeout).await;
        let replied = end.last_request().map_or(ended, |request| request.time.end);
        let steps = self.stage.wire.steps.borrow();
        let late =
            steps.iter().filter(|step| !step.is_background && step.time.start > replied).map(|step| step.time.start);
        if let Some(gap) =
            [replied].into_iter().chain(late).tuple_windows().map(|(a, b)| b.saturating_duration_since(a)).max()
        {
            let linger = self.lingers.entry(scene).or_default();
            *linger = SETTLE.max(2 * gap).max(*linger);
        }
    }

    /// Waits until background work has stopped changing the data.
    async fn settle(&mut self) -> Result<()> {
        let quiet = match self.stage.settle {
            settle if self.stage.wire.has_background() => settle.unwrap_or(SETTLE),
            Some(settle) if !self.stage.is_served() => settle,
            _ => return Ok(()),
        };
        self.world.mark().settle(quiet, self.stage.timeout).await
    }

    async fn roll_back(&mut self) -> Result<()> {
        if self.stage.wire.steps.borrow().iter().all(|step| step.fate != Fate::Fault(AppFault::Rollback)) {
            return Ok(());
        }
        let steps = self.stage.wire.steps.borrow().clone();
        let durable = points::last_durable(&steps);
        let at_risk = steps[durable.map_or(0, |at| at + 1)..].iter().filter(|step| step.has_written());
        let namespaces = at_risk.flat_map(|step| &step.request.namespaces).map(String::as_str).collect_vec();
        self.world.mark().roll_back(&namespaces, durable.and_then(|at| steps[at].reply.as_ref()?.time)).await
    }

    async fn age(&mut self, trial: Trial<'_>) -> Result<()> {
        self.world.mark().age(trial.earlier.unwrap_or(&Snapshot::default())).await
    }

    fn copy_steps(&self, trace: &mut Trace) {
        trace.steps = self.stage.wire.steps.borrow().clone();
        trace.faults = self.stage.wire.fired.borrow().clone();
    }

    /// Brings the trace up to date, and gives what it had seen of the data before.
    async fn look(&mut self, trial: Trial<'_>, trace: &mut Trace) -> Result<Observed> {
        let mut left = self.world.observe().await?;
        self.copy_steps(trace);
        if !matches!(trial.plan.order, Order::Alone(_)) {
            left.snapshot.makers = makers(&trace.steps, &self.stage.names).into();
        }
        Ok(std::mem::replace(&mut trace.left, left))
    }

    /// Waits, and calls again, for as long as the oracle asks for that.
    async fn go_on(
        &mut self,
        trial: Trial<'_>,
        trace: &mut Trace,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<()> {
        let wire = self.stage.wire.clone();
        let timeout = self.stage.timeout;
        let works_late = wire.has_background() || self.linger(trial.scene).is_some_and(|linger| !linger.is_zero());
        let longest_wait = if self.stage.subject == Subject::Api { wire.longest_loss } else { timeout };
        let mut since = Instant::now();
        while let Some(next) =
            next_action(trace, works_late && !trace.has_met(AppFault::Rollback) && since.elapsed() < longest_wait)
        {
            let NextAction::CallAgain(when) = next else {
                tokio::time::sleep(SETTLE / 5).await;
                self.settle().await?;
                self.look(trial, trace).await?;
                continue;
            };
            let Some(strike) = trial.plan.strikes.last() else { break };
            for lane in &self.stage.lanes {
                lane.end_faults();
            }
            if strike.fault == AppFault::Resend {
                wire.fired.borrow_mut().push((strike.actor, strike.fault));
            }
            if when == When::ADayLater {
                self.age(trial).await?;
            }
            let limit = trial.short_limit.filter(|_| when == When::AtOnce);
            let steps_before = wire.steps.borrow().len();
            let again = Trial { wait: Wait::AsLearnt, ..trial };
            let end = self.call_unheld(again, strike.actor, limit.unwrap_or(timeout), trace).await?;
            let before = self.look(trial, trace).await?;
            trace.repeats.push(Repeat { when, before, steps_before, end });
            since = Instant::now();
        }
        Ok(())
    }
}
