//! One actor's way to the cluster. It makes steps of the actor's commands, holds them, and puts faults on them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use async_trait::async_trait;
use bson::{Bson, RawDocument};
use tokio::sync::{Notify, oneshot};

use super::strikes::Strikes;
use super::tracker::Tracker;
use super::{Command, OnReply, OnRequest, Tap, Wire, shape};
use crate::mongo::value::raw_field;
use crate::results::StepKind;
use crate::trace::faults::Strike;
use crate::trace::step::{Fate, Reply, Request, Step};

/// Later steps are kept without their documents, so that a long test suite needs little memory.
const MOST_DETAILED: usize = 2000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    /// `lab` is starting the service or asking it something, and what it sends means nothing.
    #[default]
    Open,
    /// Nobody calls.
    Idle,
    /// Its commands are steps, and pass at once.
    Watching,
    /// Its commands are steps, and each waits to be released.
    Holding,
}

pub struct Lane {
    pub actor: usize,
    pub wire: Rc<Wire>,
    pub mode: Cell<Mode>,
    /// Its caller has not ended yet.
    pub is_called: Cell<bool>,
    pub changed: Notify,
    /// How many its calls have made.
    pub steps: Cell<u64>,
    pub(super) tracker: RefCell<Tracker>,
    pub(super) strikes: RefCell<Strikes>,
    /// Ends the actor's program or service.
    pub kill: RefCell<Box<dyn Fn()>>,
    held: RefCell<Vec<(Rc<Request>, oneshot::Sender<()>)>>,
    /// By where the command's bytes are, which tells it from any other in the proxy.
    under_way: RefCell<HashMap<usize, Sent>>,
    /// Those that have been released, and have not gone on yet.
    released: Cell<usize>,
    /// The poll whose find the service is working on.
    following_up: Cell<Option<u64>>,
}

struct Sent {
    request: Rc<Request>,
    role: Role,
    session: Option<Bson>,
    /// Its place among the steps.
    step: Option<usize>,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Call,
    Background,
    /// It came while nobody called, and is not known as background work.
    Unexplained,
    /// It is background work that comes too seldom to be waited for.
    SetAside,
    Unwatched,
}

impl Lane {
    pub fn new(actor: usize, wire: &Rc<Wire>) -> Rc<Self> {
        let kill = RefCell::new(Box::new(|| ()) as Box<dyn Fn()>);
        Rc::new(Self {
            actor,
            wire: wire.clone(),
            mode: Default::default(),
            is_called: Default::default(),
            changed: Default::default(),
            steps: 0.into(),
            tracker: Default::default(),
            strikes: Default::default(),
            kill,
            held: Default::default(),
            under_way: Default::default(),
            released: Default::default(),
            following_up: Default::default(),
        })
    }

    pub fn begin_trial(&self, strikes: &[Strike]) {
        self.tracker.borrow_mut().begin_trial();
        self.strikes.replace(Strikes::new(strikes.iter().filter(|strike| strike.actor == self.actor)));
        for sent in self.under_way.borrow_mut().values_mut() {
            sent.step = None;
        }
    }

    /// A second call meets none of the first one's faults.
    pub fn end_faults(&self) {
        self.strikes.borrow_mut().end();
    }

    /// The commands that wait, in a fixed order.
    pub fn held(&self) -> Vec<Rc<Request>> {
        let mut held = self.held.borrow_mut();
        held.sort_by_key(|(request, _)| (request.shape, request.identity));
        held.iter().map(|(request, _)| request.clone()).collect()
    }

    pub fn release(&self, request: &Rc<Request>) {
        for (_, release) in self.held.borrow_mut().extract_if(.., |(each, _)| Rc::ptr_eq(each, request)) {
            self.released.update(|count| count + usize::from(release.send(()).is_ok()));
        }
    }

    /// Closes the connections of the commands that wait.
    pub fn drop_held(&self) {
        self.held.take();
    }

    /// The sessions of the call's commands that the server has not answered.
    pub fn unanswered(&self) -> Vec<Option<Bson>> {
        let under_way = self.under_way.borrow();
        let sent = under_way.values().filter(|sent| sent.role == Role::Call && sent.step.is_some());
        sent.map(|sent| sent.session.clone()).chain(std::iter::repeat_n(None, self.released.get())).collect()
    }

    pub fn has_live_transaction(&self) -> bool {
        self.tracker.borrow().has_live_transaction()
    }

    /// A transaction that an actor leaves open would hold its documents for ever.
    pub async fn abort_transactions(&self) {
        let aborts = self.tracker.borrow_mut().take_aborts();
        futures_util::future::join_all(aborts).await;
    }

    pub fn has_under_way(&self, command: &Command) -> bool {
        self.under_way.borrow().contains_key(&address(command))
    }

    /// Whether the command would be a step of a call.
    pub fn takes_for_a_calls(&self, command: &Command) -> bool {
        let shape = shape::shape(command, &self.wire.facts.borrow().target(command));
        !command.is_housekeeping() && self.role(command, shape) == Role::Call
    }

    fn role(&self, command: &Command, shape: u64) -> Role {
        let background = self.wire.background.borrow();
        let mode = self.mode.get();
        let is_follow_up = self.following_up.get().is_some() && !self.is_called.get();
        let begins_background = background.has(shape) || is_follow_up && !self.wire.own.borrow().contains(&shape);
        match mode {
            _ if background.is_set_aside(shape) && mode != Mode::Open => Role::SetAside,
            _ if self.tracker.borrow().continues_background(command).unwrap_or(begins_background) => Role::Background,
            Mode::Open => Role::Unwatched,
            Mode::Idle => Role::Unexplained,
            Mode::Watching | Mode::Holding => Role::Call,
        }
    }

    /// Notes what the command says about background work.
    fn listen(&self, command: &Command, request: &Request, role: Role) {
        let mut background = self.wire.background.borrow_mut();
        let shape = request.shape;
        self.following_up.update(|poll| poll.filter(|poll| *poll != shape));
        if command.is_write() && [Role::Unexplained, Role::SetAside].contains(&role) {
            let facts = self.wire.facts.borrow();
            let counted = request.written_namespaces().iter().filter(|name| !facts.ignored.has_any_part(name));
            background.written.extend(counted.cloned());
        }
        match role {
            _ if command.ends_transaction() => {}
            Role::Unwatched | Role::SetAside => {}
            Role::Background if background.is_poll(shape) => background.hear(request, Instant::now()),
            Role::Background if !self.is_called.get() => background.add_follow_up(shape, &request.text),
            Role::Background if command.is_write() => {
                self.wire.carried.borrow_mut().insert(shape, request.text.clone());
            }
            Role::Background => {}
            // A poller may have found the call's work before the call has replied. A later call shows whose this is.
            _ if self.is_called.get()
                && self.following_up.get().is_some_and(|poll| background.is_about(poll, request.namespace())) => {}
            _ if self.is_called.get() => {
                self.wire.own.borrow_mut().insert(shape);
            }
            _ => background.hear(request, Instant::now()),
        }
    }

    /// False if the actor has been given up on.
    async fn wait_for_release(&self, request: &Rc<Request>) -> bool {
        let (release, released) = oneshot::channel();
        self.held.borrow_mut().push((request.clone(), release));
        self.changed.notify_one();
        released.await.is_ok()
    }

    fn add_step(&self, request: &Rc<Request>, is_background: bool) -> usize {
        let mut steps = self.wire.steps.borrow_mut();
        let now = Instant::now();
        let actor = self.actor;
        let request = request.clone();
        let fate = Fate::Deliver;
        steps.push(Step {
            actor,
            request,
            reply: Default::default(),
            point: Default::default(),
            fate,
            time: now..now,
            waited_for: Default::default(),
            is_background,
            source: None,
        });
        self.steps.update(|count| count + u64::from(!is_background));
        steps.len() - 1
    }

    pub(super) fn edit_step(&self, at: usize, edit: impl FnOnce(&mut Step)) {
        if let Some(step) = self.wire.steps.borrow_mut().get_mut(at) {
            step.time.end = Instant::now();
            edit(step);
        }
    }

    /// Of a poll, only one that changes something is a step.
    fn is_step(&self, sent: &Sent, reply: Option<&Reply>) -> bool {
        let is_poll = self.wire.background.borrow().is_poll(sent.request.shape) || sent.request.transaction.is_some();
        let has_changed = reply.is_some_and(|reply| reply.has_written);
        sent.role == Role::Background && self.watches_background() && (has_changed || !is_poll)
    }

    /// It goes on while `lab` asks the service something.
    fn watches_background(&self) -> bool {
        matches!(self.mode.get(), Mode::Watching | Mode::Open)
    }
}

fn address(command: &Command) -> usize {
    command.body.as_bytes().as_ptr().addr()
}

#[async_trait(?Send)]
impl Tap for Lane {
    async fn request(&self, command: &Command) -> OnRequest {
        self.wire.saw_change_stream.update(|saw| saw || command.has_stage(&["$changeStream"]));
        if command.is_housekeeping() {
            return OnRequest::Send;
        }

        let (role, mut request) = {
            let facts = self.wire.facts.borrow();
            let target = facts.target(command);
            let shape = shape::shape(command, &target);
            let role = self.role(command, shape);
            let is_background = matches!(role, Role::Background | Role::SetAside);
            (role, self.tracker.borrow_mut().request(command, target, shape, &facts, is_background))
        };
        if self.wire.steps.borrow().len() >= MOST_DETAILED {
            request.statements.clear();
            request.lacks_statements = true;
            request.arguments.clear();
        }
        let request = Rc::new(request);
        self.wire.note(command, &request);
        self.listen(command, &request, role);
        let is_held = role == Role::Call && self.mode.get() == Mode::Holding;
        if is_held && !self.wait_for_release(&request).await {
            return OnRequest::LOSE;
        }
        let session = command.body.get_document("lsid").ok().and_then(|id| raw_field(id, "id"));
        let step = (role == Role::Call).then(|| self.add_step(&request, false));
        let mut sent = Sent { request, role, session, step, fate: Fate::Deliver };
        let mut handling = OnRequest::Send;
        if step.is_some() || role == Role::Background && self.watches_background() {
            let point;
            (sent.fate, handling, point) = self.strike_request(command, &sent.request, role == Role::Background).await;
            if sent.fate != Fate::Deliver {
                let at = *sent.step.get_or_insert_with(|| self.add_step(&sent.request, true));
                self.edit_step(at, |step| (step.fate, step.point) = (sent.fate, point));
            }
        }
        if !matches!(handling, OnRequest::Lose { .. }) {
            self.under_way.borrow_mut().insert(address(command), sent);
        }
        self.released.update(|count| count - usize::from(is_held));
        self.changed.notify_one();
        handling
    }

    async fn reply(&self, command: &Command, reply: Option<&RawDocument>) -> OnReply {
        let Some(sent) = self.under_way.borrow_mut().remove(&address(command)) else { return OnReply::Pass };
        self.changed.notify_one();
        let request = &sent.request;
        let wire = &self.wire;
        let mut reply = match reply {
            Some(reply) => self.tracker.borrow_mut().reply(command, reply),
            None if command.expects_reply => return OnReply::Pass,
            None => Reply { text: "no reply".to_owned(), has_written: command.is_write(), ..Reply::default() },
        };
        let is_ignored = request.namespaces.iter().all(|name| wire.facts.borrow().ignored.has_any_part(name));
        let is_a_calls = wire.own.borrow().contains(&request.shape) && !command.ends_transaction();
        wire.saw_late_work
            .update(|saw| saw || sent.role == Role::Unexplained && (reply.has_written && !is_ignored || is_a_calls));
        wire.was_disturbed.update(|was| was || sent.role == Role::SetAside && reply.has_written && !is_ignored);
        let is_poll = wire.background.borrow().is_poll(request.shape);
        let is_empty = reply.is_empty || request.kind == StepKind::Other;
        if is_poll && wire.background.borrow_mut().has_found_work(request.shape, is_empty) {
            self.following_up.set(Some(request.shape));
            wire.saw_a_find.set(true);
        }
        let Some(at) = sent.step.or_else(|| self.is_step(&sent, Some(&reply)).then(|| self.add_step(request, true)))
        else {
            return OnReply::Pass;
        };
        reply.documents.retain(|_| at < MOST_DETAILED);
        let count = wire.steps.borrow().len();
        let is_held = self.mode.get() == Mode::Holding;
        let (fate, handling, point) = match sent.fate {
            Fate::Deliver => self.strike_reply(command, request, &reply),
            fate => (fate, OnReply::Pass, None),
        };
        self.edit_step(at, |step| {
            step.reply = Some(reply.into());
            step.fate = fate;
            step.waited_for = (is_held && at + 1 < count).then_some(count);
            step.point = step.point.take().or(point);
        });
        handling
    }
}
