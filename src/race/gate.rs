//! Holds one actor's commands in the proxy, and lets them go one at a time.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bson::{Bson, RawDocument};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::access::{Access, Context, Names};
use super::actor::{Actor, Ending, Reply, Request, Status};
use super::wire;
use crate::cluster::{Deployment, Waiting};
use crate::data::Mark;
use crate::problem::{Context as _, Result};
use crate::proxy::{self, Command, OnReply, OnRequest, Tap};
use crate::results::StepKind;

/// Between two questions to the server about a command that has not been answered.
const GLANCE: Duration = Duration::from_millis(5);

/// What the gates of one race share.
#[derive(Default)]
pub struct Common {
    /// The collections that are known to be no views.
    collections: Names,
    /// What a service sends while nobody calls it, by shape.
    pub background: RefCell<HashMap<u64, Rc<Request>>>,
    /// What passed during a call because its transaction began like background work, by shape.
    pub carried: RefCell<HashMap<u64, Rc<Request>>>,
    /// An actor has sent a command that may have changed a collection's definition.
    pub saw_other_command: Cell<bool>,
    pub saw_change_stream: Cell<bool>,
    /// Across shards, a transaction's later reads see others' commits.
    is_sharded: bool,
    pub written_databases: RefCell<Names>,
}

impl Common {
    pub fn new(deployment: &Deployment, mark: &Mark) -> Self {
        Self { collections: mark.plain_collections().collect(), is_sharded: deployment.is_sharded, ..Self::default() }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Open,
    /// Commands pass, and their shapes are taken for background work.
    Idle,
    Holding,
}

#[derive(Default)]
pub struct Gate {
    common: Rc<Common>,
    pub mode: Cell<Mode>,
    held: RefCell<VecDeque<(Sent, oneshot::Sender<()>)>>,
    under_way: RefCell<Vec<Sent>>,
    replies: RefCell<Vec<(Rc<Request>, Reply)>>,
    /// The transactions whose first statement was held, by session.
    open: RefCell<HashMap<Vec<u8>, Open>>,
    /// The number of each session's latest transaction that belongs to background work.
    passing: RefCell<HashMap<Vec<u8>, i64>>,
    changed: Notify,
}

struct Sent {
    request: Rc<Request>,
    /// Where its bytes are, which tells it from any other command in the proxy.
    address: usize,
    session: Option<Bson>,
}

struct Open {
    written: Names,
    has_written: bool,
    has_failed: bool,
    abort: Option<LocalBoxFuture<'static, std::io::Result<()>>>,
}

fn address(command: &Command) -> usize {
    command.body.as_bytes().as_ptr().addr()
}

impl Gate {
    pub fn new(common: &Rc<Common>) -> Rc<Self> {
        Rc::new(Self { common: common.clone(), ..Self::default() })
    }

    fn access(&self, command: &Command, kind: StepKind) -> Access {
        let (mut open, names) = (self.open.borrow_mut(), Names::from_iter(command.namespaces()));
        let session = command.session().filter(|_| command.is_in_transaction());
        let is_first = command.body.get_bool("startTransaction").is_ok();
        if let Some(session) = session.filter(|_| is_first) {
            let abort = Some(proxy::abort(command).boxed_local());
            open.insert(session.to_vec(), Open { written: Names::new(), has_written: false, has_failed: false, abort });
        }
        let transaction = session.and_then(|session| open.get_mut(session));
        let written = transaction.as_ref().map(|it| it.written.clone()).unwrap_or_default();
        let context = match &transaction {
            Some(_) if is_first => Context::Starting,
            Some(_) => Context::Within(&written),
            None => Context::Alone,
        };
        let is_plain = matches!(command.name, "find" | "count" | "distinct") || wire::is_count(command);
        let is_known = |name: &&String| is_plain && self.common.collections.contains(*name);
        let is_across_shards = self.common.is_sharded && transaction.is_some() && !command.ends_transaction();
        let access = match kind {
            StepKind::Read => Access::read(names.first().filter(is_known).map(String::as_str), context),
            StepKind::Commit | StepKind::Abort => Access::end(written, kind == StepKind::Commit),
            StepKind::Other | StepKind::End => {
                self.common.saw_other_command.set(true);
                // What it did to the catalog is published, or taken back, at the end of its transaction.
                transaction.into_iter().for_each(|it| it.written.extend(names.clone()));
                Access::Unknown
            }
            StepKind::Insert | StepKind::Update | StepKind::Delete => {
                transaction.into_iter().for_each(|it| it.written.extend(names.clone()));
                self.common
                    .written_databases
                    .borrow_mut()
                    .extend(names.iter().filter_map(|name| Some(name.split_once('.')?.0.to_owned())));
                Access::write(names, context)
            }
        };
        if is_across_shards { access.across_shards() } else { access }
    }

    /// Whether the command is not the actor's own step.
    fn passes(&self, command: &Command) -> bool {
        if command.is_housekeeping() || self.mode.get() == Mode::Open {
            return true;
        }
        let transaction = command.transaction().filter(|_| command.is_in_transaction());
        let (shape, is_idle) = (wire::shape(command), self.mode.get() == Mode::Idle);
        let note = |shapes: &RefCell<HashMap<u64, Rc<Request>>>| {
            if !command.ends_transaction() {
                shapes
                    .borrow_mut()
                    .entry(shape)
                    .or_insert_with(|| Rc::new(wire::request(command, |_| Access::Unknown)));
            }
        };
        if is_idle {
            note(&self.common.background);
        }
        if let Some((session, number)) = &transaction
            && command.body.get_bool("startTransaction").is_err()
        {
            let is_passing = self.passing.borrow().get(session) == Some(number);
            if is_passing && !is_idle {
                note(&self.common.carried);
            }
            return is_passing || is_idle;
        }
        let passes = self.common.background.borrow().contains_key(&shape);
        self.passing.borrow_mut().extend(transaction.filter(|_| passes));
        passes
    }

    fn has_live_transaction(&self) -> bool {
        self.open.borrow().values().any(|open| open.abort.is_some() && !open.has_failed)
    }
}

#[async_trait(?Send)]
impl Tap for Gate {
    async fn request(&self, command: &Command) -> OnRequest {
        self.common.saw_change_stream.set(self.common.saw_change_stream.get() || command.has_stage(&["$changeStream"]));
        if self.passes(command) {
            return OnRequest::Send;
        }
        let request = Rc::new(wire::request(command, |kind| self.access(command, kind)));
        let session =
            command.body.get_document("lsid").ok().and_then(|id| id.get("id").ok()?).map(crate::mongo::value::parsed);
        let (release, released) = oneshot::channel();
        self.held.borrow_mut().push_back((Sent { request, address: address(command), session }, release));
        self.changed.notify_one();
        released.await.map_or(OnRequest::Lose, |()| OnRequest::Send)
    }

    async fn reply(&self, command: &Command, _: Instant, reply: Option<&RawDocument>) -> OnReply {
        for sent in self.under_way.borrow_mut().extract_if(.., |sent| sent.address == address(command)) {
            let mut reply = wire::reply(command, reply);
            if let Some(open) = self
                .open
                .borrow_mut()
                .get_mut(command.session().unwrap_or_default())
                .filter(|_| command.is_in_transaction())
            {
                open.has_written |= reply.has_written;
                open.has_failed |= reply.has_failed;
                reply.has_written |= open.has_written && command.is_commit() && !reply.has_failed;
                open.abort.take_if(|_| command.ends_transaction());
            }
            self.replies.borrow_mut().push((sent.request, reply));
            self.changed.notify_one();
        }
        OnReply::Pass
    }
}

/// An actor whose commands pass a gate: a scenario's function, or a program.
pub struct Gated<'a> {
    gate: Rc<Gate>,
    deployment: &'a Deployment,
    running: AbortOnDropHandle<Result<Ending>>,
    ending: Option<Ending>,
    /// The gate's mode when the actor has ended.
    afterwards: Mode,
}

impl<'a> Gated<'a> {
    pub fn start(
        gate: &Rc<Gate>,
        deployment: &'a Deployment,
        work: impl Future<Output = Result<Ending>> + 'static,
    ) -> Self {
        let afterwards = gate.mode.replace(Mode::Holding);

        let running = AbortOnDropHandle::new(tokio::task::spawn_local(work));
        Self { gate: gate.clone(), deployment, running, ending: None, afterwards }
    }

    /// What the server says of each command that is under way.
    async fn waiting(&self) -> Result<Vec<Option<Waiting>>> {
        let sessions: Vec<_> = self.gate.under_way.borrow().iter().map(|sent| sent.session.clone()).collect();
        let ask = async |session: &Option<Bson>| match session {
            Some(session) => self.deployment.waiting(session).await,
            None => Ok(None),
        };
        futures_util::future::try_join_all(sessions.iter().map(ask)).await
    }

    /// A transaction that it leaves open would hold its documents for ever.
    async fn finish(&mut self, ending: Ending) -> Status {
        self.gate.mode.set(self.afterwards);
        for abort in self.gate.open.take().into_values().filter_map(|open| open.abort) {
            let _ = abort.await;
        }
        Status::Ended(ending)
    }
}

impl Actor for Gated<'_> {
    async fn status(&mut self, deadline: Instant) -> Result<Option<Status>> {
        let (gate, mut first_seen) = (self.gate.clone(), Vec::<Option<Waiting>>::new());
        loop {
            let next = gate.held.borrow().front().map(|(sent, _)| Status::Before(sent.request.clone()));
            let is_busy = !gate.under_way.borrow().is_empty();
            // A service may reply first and finish its transaction afterwards.
            let goes_on = self.afterwards == Mode::Idle && gate.has_live_transaction() && Instant::now() < deadline;
            match (is_busy, next, self.ending.clone().filter(|_| !goes_on)) {
                (false, Some(next), _) => return Ok(Some(next)),
                (false, None, Some(ending)) => return Ok(Some(self.finish(ending).await)),
                _ if Instant::now() >= deadline => return Ok(None),
                _ => {}
            }
            tokio::select! {
                biased;
                () = gate.changed.notified() => first_seen.clear(),
                ended = &mut self.running, if self.ending.is_none() => self.ending = Some(ended.or_trouble("an actor failed")??),
                () = tokio::time::sleep_until(if is_busy { Instant::now() + GLANCE } else { deadline }.into()) => {
                    let now = self.waiting().await?;
                    let is_still = |(now, first): (&Option<Waiting>, &Option<Waiting>)| now.zip(*first).is_some_and(|(now, first)| now.goes_on_since(first));
                    if is_busy && now.len() == gate.under_way.borrow().len() && now.len() == first_seen.len() && now.iter().zip(&first_seen).all(is_still) {
                        let next = gate.held.borrow().front().map(|(sent, _)| Status::Before(sent.request.clone()));
                        return Ok(next.or(Some(Status::Blocked)));
                    }
                    if first_seen.is_empty() || first_seen.iter().chain(&now).any(Option::is_none) {
                        first_seen = now;
                    }
                }
            }
        }
    }

    fn release(&mut self) {
        if let Some((sent, release)) = self.gate.held.borrow_mut().pop_front() {
            self.gate.under_way.borrow_mut().push(sent);
            let _ = release.send(());
        }
    }

    fn take_replies(&mut self) -> Vec<(Rc<Request>, Reply)> {
        self.gate.replies.take()
    }
}

impl Drop for Gated<'_> {
    fn drop(&mut self) {
        self.gate.mode.set(self.afterwards);
        self.gate.held.take();
    }
}
