//! An actor whose commands go through a lane: a scenario's function, a program, or a call of a service.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use tokio_util::task::AbortOnDropHandle;

use super::actor::{Actor, Status};
use crate::cluster::{Deployment, Waiting};
use crate::problem::{Context, Result};
use crate::proxy::{Lane, Mode};
use crate::trace::step::{Reply, Request};
use crate::trace::{Answer, End};

/// Between two questions to the server about a command that has not been answered.
const GLANCE: Duration = Duration::from_millis(5);
/// How long a command waits to see whether its call sends another at the same time.
const GATHERING: Duration = Duration::from_millis(60);
/// Of a long run, only so many steps wait for that.
const MOST_GATHERED: usize = 40;

/// It does nothing until it is polled.
pub type Call = LocalBoxFuture<'static, Result<Answer>>;

#[derive(Clone, Copy)]
pub struct Pace<'a> {
    /// For a service: how long after the reply, and after each command since, more work of the call may come.
    pub linger: Option<Duration>,
    pub gathering: Gathering,
    /// For the shapes that have been sent at the same time as others, how many commands there were.
    pub together: &'a RefCell<HashMap<u64, usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Gathering {
    /// Every command waits for others.
    Always,
    /// Only those do that have had company before.
    AsLearnt,
}

pub struct Live<'a> {
    lane: Rc<Lane>,
    deployment: &'a Deployment,
    pace: Pace<'a>,
    mode: Mode,
    call: Option<Call>,
    running: Option<AbortOnDropHandle<Result<Answer>>>,
    answer: Option<Rc<Answer>>,
    steps: usize,
}

impl<'a> Live<'a> {
    /// `mode` is what the lane does with its commands.
    pub fn new(lane: &Rc<Lane>, deployment: &'a Deployment, pace: Pace<'a>, mode: Mode, call: Call) -> Self {
        Self { lane: lane.clone(), deployment, pace, mode, call: Some(call), running: None, answer: None, steps: 0 }
    }

    /// For one whose commands are not held.
    pub async fn run_to_its_end(mut self, limit: Duration) -> Result<End> {
        Ok(match self.status(limit, Instant::now() + limit).await? {
            Some(Status::Ended(answer)) => End::Answered(answer),
            _ => self.answer.take().map_or(End::Silent, End::Answered),
        })
    }

    /// What the server says of each command that is under way.
    async fn waiting(&self) -> Result<Vec<Option<Waiting>>> {
        let ask = async |session: Option<bson::Bson>| match session {
            Some(session) => self.deployment.waiting(&session).await,
            None => Ok(None),
        };
        futures_util::future::try_join_all(self.lane.unanswered().into_iter().map(ask)).await
    }

    /// How long the commands that are held wait for others that the call may be sending at the same time.
    fn time_to_gather(&self, held: &[Rc<Request>]) -> Duration {
        let mut together = self.pace.together.borrow_mut();
        if held.len() > 1 {
            for request in held.iter() {
                together.entry(request.shape).or_insert(held.len());
            }
        }
        match held.iter().filter_map(|request| together.get(&request.shape)).max() {
            Some(&count) if held.len() < count => 4 * GATHERING,
            _ if self.pace.gathering == Gathering::Always && self.steps < MOST_GATHERED => GATHERING,
            _ => Duration::ZERO,
        }
    }

    /// How long after the caller's end, or its last command, the call is over.
    fn time_to_linger(&self) -> Duration {
        match self.pace.linger {
            // A service may reply first, and finish its transaction afterwards.
            Some(_) if self.lane.has_live_transaction() => self.lane.wire.longest_loss,
            linger => linger.unwrap_or_default(),
        }
    }

    async fn finish(&mut self, answer: Rc<Answer>) -> Status {
        self.rest();
        self.lane.abort_transactions().await;
        Status::Ended(answer)
    }

    /// What is not held is still watched until the trial ends.
    fn rest(&self) {
        self.lane.is_called.set(false);
        if self.mode == Mode::Holding {
            self.lane.mode.set(if self.pace.linger.is_some() { Mode::Idle } else { Mode::Open });
        }
    }
}

impl Actor for Live<'_> {
    async fn status(&mut self, patience: Duration, deadline: Instant) -> Result<Option<Status>> {
        self.start();
        let lane = self.lane.clone();
        let mut first_seen = Vec::<Option<Waiting>>::new();
        let mut since = Instant::now();
        let mut activity = None;
        loop {
            let held = lane.held();
            let is_busy = !lane.unanswered().is_empty();
            let now = Instant::now();
            let latest = Some((held.len(), is_busy, self.answer.is_some(), lane.steps.get()));
            if std::mem::replace(&mut activity, latest) != latest {
                since = now;
                first_seen.clear();
            }
            let (wait, status) = match (held.first(), &self.answer) {
                _ if is_busy => (if self.mode == Mode::Holding { GLANCE } else { patience }, None),
                (Some(request), _) => (self.time_to_gather(&held), Some(Status::Before(request.clone()))),
                (None, Some(answer)) => (self.time_to_linger(), Some(Status::Ended(answer.clone()))),
                (None, None) => (patience, Some(Status::Silent)),
            };
            let until = if is_busy { now } else { since } + wait;
            match status {
                Some(Status::Ended(answer)) if now >= until.min(deadline) => {
                    return Ok(Some(self.finish(answer).await));
                }
                Some(status) if now >= until.min(deadline) => return Ok(Some(status)),
                None if now >= deadline => return Ok(None),
                _ => {}
            }
            tokio::select! {
                biased;
                ended = self.running.as_mut().expect("it has been started"), if self.answer.is_none() => {
                    self.answer = Some(Rc::new(ended.or_trouble("an actor failed")??));
                    lane.is_called.set(false);
                }
                () = lane.changed.notified() => {}
                () = tokio::time::sleep_until(until.min(deadline).into()) => if is_busy && self.mode == Mode::Holding {
                    let seen = self.waiting().await?;
                    let is_still = |(now, first): (&Option<Waiting>, &Option<Waiting>)| now.zip(*first).is_some_and(|(now, first)| now.goes_on_since(first));
                    if !seen.is_empty() && [lane.unanswered().len(), first_seen.len()] == [seen.len(); 2] && seen.iter().zip(&first_seen).all(is_still) {
                        return Ok(Some(lane.held().into_iter().next().map_or(Status::Blocked, Status::Before)));
                    }
                    if first_seen.is_empty() || first_seen.iter().chain(&seen).any(Option::is_none) {
                        first_seen = seen;
                    }
                }
            }
        }
    }

    fn start(&mut self) {
        if let Some(call) = self.call.take() {
            self.lane.mode.set(self.mode);
            self.lane.is_called.set(true);
            self.running = Some(AbortOnDropHandle::new(tokio::task::spawn_local(call)));
        }
    }

    fn release(&mut self, request: &Rc<Request>) {
        self.steps += 1;
        self.lane.release(request);
    }

    fn reply_to(&self, request: &Rc<Request>) -> Option<Rc<Reply>> {
        self.lane.wire.steps().iter().rfind(|step| Rc::ptr_eq(&step.request, request))?.reply.clone()
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        self.rest();
        self.lane.drop_held();
    }
}
