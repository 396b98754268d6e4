//! A session, owned by a task of its own. The script sends it orders, and may stop waiting for them
//! without cutting a driver call short.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use bson::{Bson, Document};
use mongodb::error::Error;
use mongodb::options::{SessionOptions, TransactionOptions};
use mongodb::{ClientSession, Database};
use tokio::sync::{mpsc, oneshot};

use super::SessionCall;
use super::TrialContext;
use super::timeline::{OpenStep, Timeline};
use crate::mongo::{Connection, Failure, Output, Watch};
use crate::problem::{Context, Place, Result};
use crate::results::{HELPER_STEP, START_STEP};

const COMMIT: &str = "commitTransaction";

pub type Reply = Result<Output, Failure>;

pub struct SessionHandle {
    pub name: String,
    pub session_id: Document,
    pub watch: Watch,
    pub opened: bson::DateTime,
    in_transaction: Rc<Cell<bool>>,
    orders: mpsc::UnboundedSender<Order>,
    /// Closed when the task has ended.
    ended: oneshot::Receiver<()>,
}

enum Order {
    Send(SessionCall, Option<OpenStep>, oneshot::Sender<Reply>),
    WithTransaction(Box<TransactionOptions>, Option<Place>, oneshot::Sender<Turn>),
    BodyEnded(Result<(), Option<Box<Failure>>>, oneshot::Sender<Turn>),
}

/// What the driver's helper wants next.
pub enum Turn {
    RunBody,
    /// An error is the helper's own. If the body threw, the script has that error already.
    Done(Option<Failure>),
}

impl SessionCall {
    fn method(&self) -> &'static str {
        match self {
            Self::Operate(operation) => operation.method.name,
            Self::Start(_) => START_STEP,
            Self::Commit => COMMIT,
            Self::Abort => "abortTransaction",
        }
    }

    pub(super) fn describe(&self) -> String {
        if let Self::Operate(operation) = self { operation.describe() } else { self.method().to_owned() }
    }

    pub(super) async fn admitted(self, context: &TrialContext) -> Result<Self> {
        if let Self::Operate(operation) = &self
            && let Some(reach) = operation.reach()
        {
            context.admit(&reach).await?;
        }
        Ok(self)
    }
}

impl SessionHandle {
    /// The steps of the driver's helper go on `timeline`.
    pub async fn open(
        database: &Database,
        name: String,
        options: SessionOptions,
        timeline: Option<Rc<Timeline>>,
    ) -> Result<Self> {
        let session = database.client().start_session().with_options(options).await;
        let mut session = session.map_err(Failure::from).or_trouble("cannot start a session")?;
        let (orders, inbox) = mpsc::unbounded_channel();
        let watch = Watch::default();
        let in_transaction = Rc::default();
        let (end, ended) = oneshot::channel();
        let handle = Self {
            ended,
            name: name.clone(),
            session_id: session.id().clone(),
            watch: watch.clone(),
            opened: bson::DateTime::now(),
            in_transaction: Rc::clone(&in_transaction),
            orders,
        };
        let mut task = SessionTask { database: database.clone(), watch, in_transaction, name, timeline, inbox };
        tokio::task::spawn_local(handle.watch.over(async move {
            task.serve(&mut session).await;
            if task.in_transaction.get() {
                let _ = session.abort_transaction().await;
            }
            drop::<oneshot::Sender<()>>(end);
        }));
        Ok(handle)
    }

    /// Returns when a transaction that it left open has been aborted.
    pub async fn end(self) {
        drop(self.orders);
        let _ = self.ended.await;
    }

    pub fn is_in_transaction(&self) -> bool {
        self.in_transaction.get()
    }

    fn order<T, F: FnOnce(oneshot::Sender<T>) -> Order>(&self, order: F) -> impl Future<Output = T> + use<T, F> {
        let (reply, replied) = oneshot::channel();
        let _ = self.orders.send(order(reply));
        async { replied.await.expect("the task answers every order") }
    }

    /// Sends at once, whether or not the reply is waited for.
    pub fn send(&self, command: SessionCall, step: Option<OpenStep>) -> impl Future<Output = Reply> + use<> {
        self.order(|reply| Order::Send(command, step, reply))
    }

    pub async fn with_transaction(&self, options: Box<TransactionOptions>, place: Option<Place>) -> Turn {
        self.order(|reply| Order::WithTransaction(options, place, reply)).await
    }

    pub async fn body_ended(&self, result: Result<(), Option<Box<Failure>>>) -> Turn {
        self.order(|reply| Order::BodyEnded(result, reply)).await
    }
}

struct SessionTask {
    database: Database,
    watch: Watch,
    in_transaction: Rc<Cell<bool>>,
    name: String,
    timeline: Option<Rc<Timeline>>,
    inbox: mpsc::UnboundedReceiver<Order>,
}

type BodyEnd = (Result<(), Option<Box<Failure>>>, oneshot::Sender<Turn>);

impl SessionTask {
    /// Carries out orders until the body of a transaction ends, or the lane is dropped.
    async fn serve(&mut self, session: &mut ClientSession) -> Option<BodyEnd> {
        loop {
            match self.inbox.recv().await? {
                Order::Send(command, step, reply) => drop(reply.send(self.send(session, command, step).await)),
                Order::WithTransaction(options, place, reply) => {
                    Box::pin(self.with_transaction(session, *options, place, reply)).await
                }
                Order::BodyEnded(result, reply) => return Some((result, reply)),
            }
        }
    }

    async fn send(&self, session: &mut ClientSession, command: SessionCall, step: Option<OpenStep>) -> Reply {
        let method = command.method();
        let retries = self.watch.commit_retries();
        let nothing = |result: mongodb::error::Result<()>| Ok(result.map(|()| Output::Value(Bson::Undefined))?);
        let is_repeat = self.watch.has_sent_commit();
        let in_transaction = self.in_transaction.get();
        let reply = match command {
            SessionCall::Operate(operation) => {
                let connection = Connection { database: &self.database, session, in_transaction };
                operation.run(connection).await.map(|done| done.output)
            }
            SessionCall::Start(options) => {
                nothing(session.start_transaction().with_options(*options).await.inspect(|()| {
                    self.watch.take();
                    self.in_transaction.set(true);
                }))
            }
            SessionCall::Commit => {
                self.in_transaction.set(false);
                nothing(session.commit_transaction().await)
            }
            SessionCall::Abort => {
                self.in_transaction.set(false);
                nothing(session.abort_transaction().await)
            }
        };
        if let Some(step) = step {
            if self.watch.commit_retries() - retries > u64::from(is_repeat) {
                step.append(" (the driver sent it twice)");
            }
            step.finish(reply.as_ref().err().map(|failure| (method, failure)));
        }
        reply
    }

    async fn with_transaction(
        &mut self,
        session: &mut ClientSession,
        options: TransactionOptions,
        place: Option<Place>,
        reply: oneshot::Sender<Turn>,
    ) {
        let mut reply = Some(reply);
        let mut attempts = 0;
        let mut threw = false;
        let result = session.start_transaction().with_options(options).and_run2(async |session| {
            self.record_commits(attempts > 0, place.as_ref());
            attempts += 1;
            self.in_transaction.set(true);
            self.record(
                format!("{HELPER_STEP}, attempt {attempts}"),
                Instant::now()..Instant::now(),
                place.as_ref(),
                None,
            );
            reply.take().map(|reply| reply.send(Turn::RunBody));
            let (result, next) = self.serve(session).await.ok_or_else(|| Error::custom(()))?;
            reply = Some(next);
            threw = result.is_err();
            self.in_transaction.set(false);
            result.map_err(|failure| failure.map_or_else(|| Error::custom(()), |failure| failure.into_driver_error()))
        });
        let failure = result.await.err().filter(|_| !threw).map(Failure::from);
        self.record_commits(attempts > 0, place.as_ref());
        reply.map(|reply| reply.send(Turn::Done(failure)));
    }

    /// The helper's commits are seen only on the wire.
    fn record_commits(&self, are_helpers: bool, place: Option<&Place>) {
        for commit in self.watch.take().commits.into_iter().filter(|_| are_helpers) {
            if let Some((end, result)) = commit.end {
                self.record(COMMIT.to_owned(), commit.sent..end, place, result.as_ref().err());
            }
        }
    }

    fn record(&self, what: String, time: std::ops::Range<Instant>, place: Option<&Place>, failure: Option<&Failure>) {
        if let Some(timeline) = &self.timeline {
            timeline.record(&self.name, what, time, place, failure.map(|failure| (COMMIT, failure)));
        }
    }
}
