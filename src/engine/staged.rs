//! The world of actors on a real cluster: it takes one plan to its trace.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::world::{Noticed, SETTLE};
use super::{Actors, LateWork, Renewal, Stage, Start, Subject, Trial, Wait, Waits, World};
use crate::data::{Session, Snapshot};
use crate::explore::{Gathering, Habits, Live, Order, Pace, ScheduleRun, Then, follow, points};
use crate::oracle::{NextAction, has_reached_the_program, sessions};
use crate::problem::{Problem, Result};
use crate::proxy::Mode;
use crate::results::AppFault;
use crate::trace::step::Fate;
use crate::trace::{Checks, End, Observed, Repeat, Trace, When, makers};

pub struct Staged<'a, A> {
    pub actors: A,
    stage: Stage<'a>,
    pub late_work: Rc<LateWork>,
    together: RefCell<HashMap<u64, usize>>,
    has_met_a_fault: bool,
}

impl<A: Actors> World for Staged<'_, A> {
    fn subject(&self) -> Subject {
        self.stage.subject
    }

    fn names(&self) -> &[String] {
        &self.stage.names
    }

    fn waits(&self) -> &Waits {
        &self.stage.waits
    }

    fn lives_on(&self) -> bool {
        self.stage.is_served() && !self.stage.restarts()
    }

    fn can_start_anew(&self) -> bool {
        self.actors.can_start_anew()
    }

    fn can_locate(&self) -> bool {
        self.stage.locator.as_ref().is_some_and(|locator| locator.has_a_hook())
    }

    async fn may_have_twins(&mut self, namespace: &str, fields: &BTreeSet<String>) -> bool {
        self.actors.may_have_twins(namespace, fields).await
    }

    /// A run in which slow background work has changed the data shows nothing, and is made again.
    async fn run(
        &mut self,
        trial: Trial<'_>,
        habits: &mut Habits,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<(Trace, ScheduleRun)> {
        // It may be the late work of earlier calls, which needs time to end.
        let late = self.stage.waits.late;
        for pause in [Duration::ZERO, Duration::ZERO, late, late] {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            self.stage.wire.take_disturbance();
            let ran = self.run_once(trial, habits, &next_action).await?;
            if !self.stage.wire.take_disturbance() {
                return Ok(ran);
            }
        }
        Err(Problem::inconclusive("background work keeps changing the data during the trials")
            .help("wait for it with --settle, or leave out what it writes with --ignore"))
    }

    async fn verify(&mut self, trace: &Trace) -> Result<Checks> {
        self.actors.verify(trace).await
    }

    fn control(&self, scene: usize, actor: usize) -> Option<usize> {
        self.actors.control(scene, actor)
    }

    async fn renew(&mut self, scene: usize, actor: usize, renewal: Renewal) -> Result<bool> {
        self.actors.renew(scene, actor, renewal).await
    }

    async fn go_on_in(&mut self, scene: usize) -> Result<()> {
        self.actors.go_on_in(scene).await
    }

    async fn watch_until(&mut self, time: Instant) {
        let limit = time.saturating_duration_since(Instant::now());
        crate::wait::until(limit, async || self.is_at_rest().await.then_some(())).await;
    }

    fn take_late_work(&mut self) -> bool {
        self.stage.wire.take_late_work()
    }

    fn noticed(&self) -> Noticed {
        let wire = &self.stage.wire;
        Noticed {
            background: wire.background().texts().into_iter().map(String::from).collect(),
            written_in_the_background: wire.background().written().clone(),
            carried_write: wire.carried_write(),
            sends_together: !self.together.borrow().is_empty(),
            outlasted: wire.outlasted(),
            ignored: wire.facts().ignored.clone(),
        }
    }

    fn hint(&self, actor: usize) -> String {
        self.actors.hint(actor)
    }
}

impl<'a, A: Actors> Staged<'a, A> {
    pub fn new(actors: A, stage: Stage<'a>) -> Self {
        Self { actors, stage, late_work: Rc::default(), together: RefCell::default(), has_met_a_fault: false }
    }

    async fn run_once(
        &mut self,
        trial: Trial<'_>,
        habits: &mut Habits,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<(Trace, ScheduleRun)> {
        let start = if trial.start == Start::Fresh && !self.has_met_a_fault { Start::AsLeft } else { trial.start };
        self.actors.reset(&trial, start).await?;
        // Moving the stored times does nothing to a service.
        let is_struck = trial.plan.strikes.iter().any(|strike| strike.fault != AppFault::Stall);
        self.has_met_a_fault = self.has_met_a_fault && start == Start::AsLeft || is_struck;
        self.stage.wire.begin_trial(self.actors.mark());
        for lane in &self.stage.lanes {
            lane.begin_trial(&trial.plan.strikes);
        }

        let locator = self.stage.locator.clone().filter(|_| trial.is_located);
        let mut trace = Trace::default();
        let calls = self.all_calls(trial, habits, &mut trace, next_action);
        let run = match locator {
            Some(locator) => {
                let (run, located) = locator.during(calls).await;
                located.put_on(&mut trace.steps);
                run?
            }
            None => calls.await?,
        };
        let mode = if self.stage.is_served() { Mode::Idle } else { Mode::Open };
        for lane in &self.stage.lanes {
            lane.end_faults();
            lane.mode.set(mode);
        }
        trace.has_lost_a_service &= !trace.has_met(AppFault::Crash);
        Ok((trace, run))
    }

    async fn all_calls(
        &mut self,
        trial: Trial<'_>,
        habits: &mut Habits,
        trace: &mut Trace,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<ScheduleRun> {
        let run = self.first_calls(trial, habits, trace).await?;
        self.roll_back().await?;
        self.look(trial, trace).await?;
        self.go_on(trial, trace, next_action).await.map(|()| run)
    }

    async fn first_calls(&mut self, trial: Trial<'_>, habits: &mut Habits, trace: &mut Trace) -> Result<ScheduleRun> {
        let mut run = ScheduleRun::default();
        match &trial.plan.order {
            Order::Alone(actor) => {
                let end = self.call_unheld(trial, *actor, self.stage.waits.timeout, trace).await?;
                trace.ends.insert(*actor, end);
            }
            Order::Serial(order) => {
                for (done, &actor) in order.iter().enumerate() {
                    if let Some(stall) = trial.plan.strikes.first().filter(|it| it.point.occurrence as usize == done) {
                        self.age(trial, &[]).await?;
                        self.stage.wire.note_fired(stall);
                    }
                    if trial.wait == Wait::Learning {
                        let end = self.call_unheld(trial, actor, self.stage.waits.timeout, trace).await?;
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
            Ok(Live::new(&stage.lanes[actor], stage.deployment, pace, Mode::Holding, self.actors.call(actor)?))
        };
        let mut live = actors.iter().map(live).collect::<Result<Vec<_>>>()?;
        let mut stall = trial.plan.strikes.iter().find(|it| it.fault == AppFault::Stall && actors.len() > 1);
        let mark = self.actors.mark();
        let none = Snapshot::default();
        let before_a_step = async || {
            let Some(stall) = stall.take_if(|it| it.point.occurrence as usize == stage.wire.steps().len()) else {
                return Ok(());
            };
            stage.wire.note_fired(stall);
            mark.age(trial.earlier.unwrap_or(&none), &[]).await
        };
        let run = follow(&mut live, order, habits, stage.waits.timeout, before_a_step).await?;
        drop(live);
        for (&actor, end) in actors.iter().zip(&run.ends) {
            trace.has_lost_a_service |= self.actors.recover(actor, end).await?;
            trace.ends.insert(actor, end.clone());
        }
        self.settle_if_needed(trial.scene, false).await.map(|()| run)
    }

    async fn call_unheld(&mut self, trial: Trial<'_>, actor: usize, limit: Duration, trace: &mut Trace) -> Result<End> {
        let stage = &self.stage;
        if trial.wait == Wait::Learning {
            stage.wire.listen_afresh();
        }
        let call = self.actors.call(actor)?;
        let pace = Pace { linger: self.linger(trial.scene), gathering: Gathering::AsLearnt, together: &self.together };
        let end =
            Live::new(&stage.lanes[actor], stage.deployment, pace, Mode::Watching, call).run_to_its_end(limit).await?;
        let ended = Instant::now();
        trace.has_lost_a_service |= self.actors.recover(actor, &end).await?;
        self.copy_steps(trace);
        match trial.wait {
            _ if !self.stage.is_served() || end.answer().is_none() => {}
            Wait::Learning => self.learn_to_linger(trial.scene, &end, ended).await,
            Wait::ForLateWrites if has_reached_the_program(trace) => {
                self.watch_until(Instant::now() + self.stage.waits.late).await
            }
            _ => {}
        }
        self.settle_if_needed(trial.scene, has_reached_the_program(trace)).await?;
        if self.stage.is_served() {
            // It may have died after its reply.
            trace.has_lost_a_service |= end.answer().is_some() && self.actors.recover(actor, &end).await?;
        }
        Ok(end)
    }

    /// The scenes in which the calls of this one run alone.
    fn controls(&self, scene: usize) -> Vec<usize> {
        (0..self.stage.names.len()).map(|actor| self.actors.control(scene, actor).unwrap_or(scene)).collect()
    }

    fn linger(&self, scene: usize) -> Option<Duration> {
        // A call lingers in any scene as it does in its own.
        let known = |scene| self.late_work.linger(scene).max(self.actors.linger(scene));
        let learnt = self.controls(scene).into_iter().chain([scene]).map(known).max().unwrap_or_default();
        self.stage.is_served().then(|| learnt.max(self.stage.waits.settle.unwrap_or_default()))
    }

    async fn is_at_rest(&self) -> bool {
        !self.stage.wire.has_background() && self.actors.is_at_rest().await
    }

    async fn learn_to_linger(&mut self, scene: usize, end: &End, ended: Instant) {
        let Waits { after_a_first_call, timeout, .. } = self.stage.waits.clone();
        self.stage.wire.listen(after_a_first_call, timeout, async || self.is_at_rest().await).await;
        let replied = end.last_request().map_or(ended, |request| request.time.end);
        let steps = self.stage.wire.steps();
        let late =
            steps.iter().filter(|step| !step.is_background && step.time.start > replied).map(|step| step.time.start);
        if let Some(gap) =
            [replied].into_iter().chain(late).tuple_windows().map(|(a, b)| b.saturating_duration_since(a)).max()
        {
            self.late_work.note_linger(scene, SETTLE.max(2 * gap));
        }
    }

    /// A poller that has had no work in this scene, and finds none now, needs no more time. `has_had_an_error` says that
    /// the service may have kept something for later.
    async fn settle_if_needed(&mut self, scene: usize, has_had_an_error: bool) -> Result<()> {
        let wire = self.stage.wire.clone();
        let is_needed = !wire.has_background()
            || self.stage.waits.settle.is_some()
            || self.late_work.may_have_background_work(scene, &self.controls(scene))
            || has_had_an_error && wire.background().has_follow_ups()
            || wire.wait_for_polls(self.stage.waits.timeout).await;
        if is_needed {
            self.settle().await?;
            self.late_work.note_background_work(scene, wire.has_had_background_work());
        }
        Ok(())
    }

    /// Waits until background work has come, and has stopped changing the data.
    async fn settle(&mut self) -> Result<()> {
        let quiet = match self.stage.waits.settle {
            settle if self.stage.wire.has_background() => settle.unwrap_or(SETTLE),
            Some(settle) if !self.stage.is_served() => settle,
            _ => return Ok(()),
        };
        self.stage.wire.wait_for_polls(self.stage.waits.timeout).await;
        self.actors.mark().settle(quiet, self.stage.waits.timeout).await
    }

    async fn roll_back(&mut self) -> Result<()> {
        if self.stage.wire.steps().iter().all(|step| step.fate != Fate::Fault(AppFault::Rollback)) {
            return Ok(());
        }
        let steps = self.stage.wire.steps().clone();
        let durable = points::last_durable(&steps);
        let at_risk = steps[durable.map_or(0, |at| at + 1)..].iter().filter(|step| step.has_written());
        let namespaces = at_risk.flat_map(|step| &step.request.namespaces).map(String::as_str).collect_vec();
        self.actors.mark().roll_back(&namespaces, durable.and_then(|at| steps[at].reply.as_ref()?.time)).await
    }

    async fn age(&mut self, trial: Trial<'_>, sessions: &[Session]) -> Result<()> {
        self.actors.mark().age(trial.earlier.unwrap_or(&Snapshot::default()), sessions).await
    }

    fn copy_steps(&self, trace: &mut Trace) {
        trace.steps = self.stage.wire.steps().clone();
        trace.faults = self.stage.wire.fired();
    }

    /// Brings the trace up to date, and gives what it had seen of the data before.
    async fn look(&mut self, trial: Trial<'_>, trace: &mut Trace) -> Result<Observed> {
        let mut left = self.actors.observe().await?;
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
        let timeout = self.stage.waits.timeout;
        let works_late = wire.has_background() || self.linger(trial.scene).is_some_and(|linger| !linger.is_zero());
        let longest_wait = self.stage.waits.for_missing_work;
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
                wire.note_fired(strike);
            }
            if when == When::ADayLater {
                self.age(trial, &sessions(trace)).await?;
            }
            let limit = trial.short_limit.filter(|_| when == When::AtOnce);
            let steps_before = wire.steps().len();
            let again = Trial { wait: Wait::AsLearnt, ..trial };
            let end = self.call_unheld(again, strike.actor, limit.unwrap_or(timeout), trace).await?;
            let before = self.look(trial, trace).await?;
            trace.repeats.push(Repeat { when, before, steps_before, end });
            since = Instant::now();
        }
        Ok(())
    }
}
