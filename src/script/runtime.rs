//! Answers the calls of `lab`, while `script` or `meanwhile` runs.

use std::rc::Rc;

use bson::Bson;
use mongodb::Database;

use super::TrialContext;
use super::background::Background;
use super::harm::Harms;
use super::server_log::ServerLog;
use super::session::{SessionHandle, Turn};
use super::timeline::Timeline;
use super::{CallLimit, OUTSIDE};
use crate::fault::{Faults, ReplyLosses};
use crate::mongo::TransactionCounts;
use crate::mongo::oplog::Oplog;
use crate::problem::{Place, Problem, Result};
use crate::results::{FAULT_LANE, HELPER_STEP};
use crate::scenario::call::{Lab, SessionCall};
use crate::scenario::engine::Answer;

const MOST_SESSIONS: usize = 1000;

/// What `lab` is made of.
#[derive(Clone)]
pub struct ScriptResources {
    pub faults: Rc<Faults>,
    pub wire: Option<Rc<ReplyLosses>>,
    /// Or why it cannot be read.
    pub oplog: Result<Oplog, String>,
    /// The trial's database, for calls outside any session.
    pub outside: Database,
    /// The same on a new client, whose session ids nobody else has used.
    pub for_sessions: Database,
}

pub struct ScriptRuntime {
    pub timeline: Rc<Timeline>,
    resources: ScriptResources,
    context: Rc<TrialContext>,
    sessions: Vec<SessionHandle>,
    backgrounds: Vec<Background>,
    harms: Harms,
    server_log: ServerLog,
    /// Calls inside `until` only watch for a moment, and do not count.
    made_a_call: bool,
}

impl ScriptRuntime {
    pub fn new(resources: ScriptResources, context: Rc<TrialContext>) -> Self {
        let (timeline, server_log) =
            (Rc::new(Timeline::new(context.log.clone())), ServerLog::from_now(&context.deployment));
        let (sessions, backgrounds, harms, made_a_call) = Default::default();
        Self { timeline, resources, context, sessions, backgrounds, harms, server_log, made_a_call }
    }

    pub fn close(self) -> (TransactionCounts, bool) {
        for background in self.backgrounds.iter().filter(|background| !background.is_joined.get()) {
            if let Some(Err(failure)) = background.reply_now().as_deref() {
                let (name, at) = (&background.name, Place::cell(background.place.as_ref()));
                self.context
                    .log
                    .doubt(format!("`{name}` at {at} failed with {}, and nothing joined it", failure.brief()));
            }
        }
        self.timeline.close();
        (self.sessions.iter().map(|lane| lane.watch.counts()).sum(), self.made_a_call)
    }

    /// The session's lane, or one made for this call alone.
    async fn on_lane<T>(
        &mut self,
        session: Option<usize>,
        name: &str,
        send: impl FnOnce(&SessionHandle, &Rc<Timeline>) -> T,
    ) -> Result<T> {
        Ok(match session {
            Some(index) => send(&self.sessions[index], &self.timeline),
            None => send(&SessionHandle::open(&self.resources.outside, name.to_owned(), None).await?, &self.timeline),
        })
    }

    pub async fn send(
        &mut self,
        session: Option<usize>,
        command: SessionCall,
        place: Option<&Place>,
        patience: &CallLimit,
    ) -> Result<Answer> {
        let (what, command) = (command.describe(), command.admitted(&self.context).await?);
        let send = |lane: &SessionHandle, timeline: &Rc<Timeline>| {
            lane.send(command, (!patience.is_polling).then(|| timeline.begin(&lane.name, what.clone(), place)))
        };
        self.made_a_call |= !patience.is_polling;
        let reply = self.on_lane(session, OUTSIDE, send).await?;
        patience.wait(&what, reply).await.map(Answer::from)
    }

    pub async fn answer(&mut self, call: Lab, place: Option<&Place>, patience: &CallLimit) -> Result<Answer> {
        let deployment = self.context.deployment.clone();
        let index = |index: usize| Answer::value(index as i64);
        Ok(match call {
            Lab::Version => Answer::value(
                crate::machine::version_numbers(&deployment.version).into_iter().map(i64::from).collect::<Vec<_>>(),
            ),
            Lab::Session(name) => index(self.open_session(name).await?),
            Lab::Background(name, session, command) => {
                let (what, command) = (command.describe(), command.admitted(&self.context).await?);
                let send = |lane: &SessionHandle, timeline: &Rc<Timeline>| {
                    let what = if session.is_some() { format!("{what} in the background: {name}") } else { what };
                    let reply = lane.send(command, Some(timeline.begin(&lane.name, what, place)));
                    Background::new(name.clone(), place.cloned(), lane.session_id.clone(), reply)
                };
                let background = self.on_lane(session, &self.unused_name(&name), send).await?;
                self.made_a_call |= !patience.is_polling;
                self.backgrounds.push(background);
                index(self.backgrounds.len() - 1)
            }
            Lab::Blocked(which) => {
                let background = &self.backgrounds[which];
                let step = self.timeline.begin("", format!("is `{}` blocked?", background.name), place);
                let is_blocked = background.is_blocked(&deployment).await?;
                step.append(if is_blocked { " yes" } else { " no" });
                step.finish(None);
                Answer::value(is_blocked)
            }
            Lab::Join(which) => {
                let background = &self.backgrounds[which];
                background.is_joined.set(true);
                Rc::unwrap_or_clone(patience.wait(&format!("`{}`", background.name), background.reply.clone()).await?)
                    .into()
            }
            Lab::WithTransaction(session, options) => {
                let turn = self.sessions[session].with_transaction(options, place.cloned());
                self.helper_turn(session, turn, place, patience).await?
            }
            Lab::BodyEnded(session, result) => {
                self.helper_turn(session, self.sessions[session].body_ended(result), place, patience).await?
            }
            Lab::Oplog(session) => {
                let oplog = self.resources.oplog.clone().map_err(Problem::inconclusive)?;
                let id = self.sessions[session].session_id.clone();
                let read = tokio::task::spawn_local(async move { oplog.of_session(&id).await });
                let entries =
                    patience.wait("reading the oplog", read).await?.map_err(|error| error.to_string()).flatten();
                Answer::Value(entries.map_err(Problem::inconclusive)?.into_iter().map(Bson::Document).collect())
            }
            Lab::ServerLog(id) => Answer::value(self.server_log.read(&deployment, id).await?),
            Lab::Fault(harm) => index(self.harms.inject(harm, &self.resources, place.cloned()).await?),
            Lab::Undo(number) => {
                self.resources.faults.undo(number).await?;
                deployment.catch_up().await?;
                Answer::nothing()
            }
        })
    }

    async fn helper_turn(
        &self,
        session: usize,
        turn: impl Future<Output = Turn>,
        place: Option<&Place>,
        patience: &CallLimit,
    ) -> Result<Answer> {
        let step = self.timeline.begin(&self.sessions[session].name, format!("the end of {HELPER_STEP}"), place);
        let turn = patience.wait(&format!("the commit of {HELPER_STEP}"), turn).await?;
        step.cancel();
        Ok(match turn {
            Turn::RunBody => Answer::value("run"),
            Turn::Done(failure) => failure.map_or(Answer::nothing(), Answer::Failed),
        })
    }

    async fn open_session(&mut self, name: String) -> Result<usize> {
        if self.sessions.len() >= MOST_SESSIONS {
            return Err(Problem::mistake(format!("a trial can have at most {MOST_SESSIONS} sessions")));
        }
        let lane =
            SessionHandle::open(&self.resources.for_sessions, self.unused_name(&name), Some(self.timeline.clone()))
                .await?;
        self.sessions.push(lane);
        Ok(self.sessions.len() - 1)
    }

    /// Two sessions in one lane would be read as one transaction.
    fn unused_name(&self, name: &str) -> String {
        let is_free = |name: &String| {
            !["", FAULT_LANE, OUTSIDE].contains(&name.as_str()) && self.sessions.iter().all(|it| it.name != *name)
        };
        let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name} ({number})")));
        names.find(is_free).unwrap_or_default()
    }
}
