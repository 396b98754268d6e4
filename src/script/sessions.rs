//! The sessions of one function, and its calls outside any session.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use mongodb::Database;
use mongodb::options::SessionOptions;

use super::session::{SessionHandle, Turn};
use super::timeline::Timeline;
use super::waits::CallLimit;
use super::{Answer, SessionCall, SessionId, SessionVerb, TrialContext, Work};
use crate::problem::{Place, Problem, Result};
use crate::results::{FAULT_LANE, HELPER_STEP};

const MOST_SESSIONS: usize = 1000;
/// The lane of calls that belong to no session.
const OUTSIDE: &str = "db";

pub struct Sessions {
    pub timeline: Option<Rc<Timeline>>,
    pub work: Work,
    context: Rc<TrialContext>,
    pub outside: Database,
    for_sessions: Database,
    /// One for all the calls outside a session, so that their cursors can be read on.
    implicit: Option<SessionHandle>,
    open: BTreeMap<SessionId, SessionHandle>,
    opened: u64,
}

impl Sessions {
    pub fn new(
        context: Rc<TrialContext>,
        outside: Database,
        for_sessions: Database,
        timeline: Option<Rc<Timeline>>,
    ) -> Self {
        Self {
            timeline,
            work: Work::default(),
            context,
            outside,
            for_sessions,
            implicit: None,
            open: BTreeMap::new(),
            opened: 0,
        }
    }

    pub fn close(self) -> Work {
        if let Some(timeline) = self.timeline {
            timeline.close();
        }
        let counts = self.open.values().map(|session| session.watch.counts()).chain([self.work.transactions]);
        Work { transactions: counts.sum(), ..self.work }
    }

    /// Ends the sessions one after another, in the order in which they were opened.
    pub async fn end_all(&mut self) {
        for (_, session) in std::mem::take(&mut self.open) {
            session.end().await;
        }
    }

    pub fn get(&self, id: SessionId) -> Result<&SessionHandle> {
        self.open.get(&id).ok_or_else(|| {
            Problem::mistake("this session has ended")
                .help("a session lasts until endSession, or the end of its function")
        })
    }

    /// Whether the driver may have handed out a session's id twice.
    pub fn may_share_ids(&self) -> bool {
        self.opened > self.open.len() as u64
    }

    /// Calls on it are not causally consistent, like those with no session.
    pub async fn new_implicit(&self, name: &str) -> Result<SessionHandle> {
        let options = SessionOptions::builder().causal_consistency(false).build();
        SessionHandle::open(&self.outside, name.to_owned(), options, None).await
    }

    pub async fn send(
        &mut self,
        session: Option<SessionId>,
        call: SessionCall,
        place: Option<&Place>,
        limit: &CallLimit,
    ) -> Result<Answer> {
        let what = call.describe();
        let call = call.admitted(&self.context).await?;
        self.work.made_a_call |= !limit.is_polling;
        let is_sharding = matches!(&call, SessionCall::Operate(operation) if operation.method.name == "shard");
        let session = match (session, &self.implicit) {
            (Some(id), _) => self.get(id)?,
            (None, Some(implicit)) => implicit,
            (None, None) => self.implicit.insert(self.new_implicit(OUTSIDE).await?),
        };
        let timeline = self.timeline.as_ref().filter(|_| !limit.is_polling);
        let reply = session.send(call, timeline.map(|timeline| timeline.begin(&session.name, what.clone(), place)));
        match limit.wait(&what, reply).await? {
            Err(failure) if is_sharding && failure.is_unauthorized() => {
                self.context
                    .log
                    .warn("shard", format!("this user may not do {what}, so that collection is on one shard"));
                Ok(Answer::nothing())
            }
            reply => Ok(reply.into()),
        }
    }

    pub async fn answer(&mut self, verb: SessionVerb, place: Option<&Place>, limit: &CallLimit) -> Result<Answer> {
        match verb {
            SessionVerb::Open(name, options) => self.open(name, *options).await.map(|id| Answer::value(id as i64)),
            SessionVerb::IsInTransaction(id) => {
                Ok(Answer::value(self.open.get(&id).is_some_and(SessionHandle::is_in_transaction)))
            }
            SessionVerb::End(id) => {
                if self.open.get(&id).is_some_and(SessionHandle::is_in_transaction) {
                    self.send(Some(id), SessionCall::Abort, place, limit).await?;
                }
                let ended = self.open.remove(&id).map(|session| session.watch.counts());
                self.work.transactions = ended.into_iter().chain([self.work.transactions]).sum();
                Ok(Answer::nothing())
            }
            SessionVerb::WithTransaction(id, options) => {
                self.helper_turn(id, self.get(id)?.with_transaction(options, place.cloned()), place, limit).await
            }
            SessionVerb::BodyEnded(id, result) => {
                self.helper_turn(id, self.get(id)?.body_ended(result), place, limit).await
            }
        }
    }

    async fn helper_turn(
        &self,
        id: SessionId,
        turn: impl Future<Output = Turn>,
        place: Option<&Place>,
        limit: &CallLimit,
    ) -> Result<Answer> {
        let name = &self.get(id)?.name;
        let step = self.timeline.as_ref().map(|it| it.begin(name, format!("the end of {HELPER_STEP}"), place));
        let turn = limit.wait(&format!("the commit of {HELPER_STEP}"), turn).await?;
        if let Some(step) = step {
            step.cancel();
        }
        Ok(match turn {
            Turn::RunBody => Answer::value(true),
            Turn::Done(failure) => failure.map_or(Answer::value(false), Answer::Failed),
        })
    }

    async fn open(&mut self, name: Option<String>, options: SessionOptions) -> Result<SessionId> {
        self.open_with(&self.for_sessions.clone(), name, options).await
    }

    /// For calls that are made like those with no session, through another client.
    pub async fn open_on(&mut self, database: &Database, name: &str) -> Result<SessionId> {
        self.open_with(database, Some(name.to_owned()), SessionOptions::builder().causal_consistency(false).build())
            .await
    }

    async fn open_with(
        &mut self,
        database: &Database,
        name: Option<String>,
        options: SessionOptions,
    ) -> Result<SessionId> {
        // A module's variable can carry a session into a later function, where it must not name another.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        if self.open.len() >= MOST_SESSIONS {
            return Err(Problem::mistake(format!("a trial can have at most {MOST_SESSIONS} sessions")));
        }
        self.opened += 1;
        let name = self.unused_name(&name.unwrap_or_else(|| format!("session {}", self.opened)));
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        self.open.insert(id, SessionHandle::open(database, name, options, self.timeline.clone()).await?);
        Ok(id)
    }

    /// Two sessions in one lane would be read as one transaction.
    pub fn unused_name(&self, name: &str) -> String {
        let is_free = |name: &String| {
            !["", FAULT_LANE, OUTSIDE].contains(&name.as_str()) && self.open.values().all(|it| it.name != *name)
        };
        let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name} ({number})")));
        names.find(is_free).unwrap_or_default()
    }
}
