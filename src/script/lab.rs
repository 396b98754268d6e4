//! Answers the calls of `lab`, while `script` or `meanwhile` runs.

use std::rc::Rc;

use bson::{Bson, Document};
use mongodb::Database;

use super::background::Background;
use super::server_log::ServerLog;
use super::sessions::Sessions;
use super::timeline::Timeline;
use super::waits::CallLimit;
use super::{Answer, Lab, TrialContext, members};
use crate::fault::Faults;

use crate::mongo::oplog::Oplog;
use crate::problem::{Place, Problem, Result};

/// What `lab` is made of.
#[derive(Clone)]
pub struct ScriptResources {
    pub faults: Rc<Faults>,
    /// Or why it cannot be read.
    pub oplog: Result<Oplog, String>,
    /// The trial's database, for calls outside any session.
    pub outside: Database,
    /// The same on a new client, whose session ids nobody else has used.
    pub for_sessions: Database,
}

pub struct LabCalls {
    resources: ScriptResources,
    context: Rc<TrialContext>,
    timeline: Rc<Timeline>,
    backgrounds: Vec<Background>,
    server_log: ServerLog,
}

impl LabCalls {
    pub fn new(resources: ScriptResources, context: Rc<TrialContext>, timeline: Rc<Timeline>) -> Self {
        let server_log = ServerLog::from_now(&context.deployment);
        Self { resources, context, timeline, backgrounds: Vec::new(), server_log }
    }

    pub fn close(self) {
        for background in self.backgrounds.iter().filter(|background| !background.is_joined.get()) {
            if let Some(Err(failure)) = background.reply_now().as_deref() {
                let name = &background.name;
                let at = Place::cell(background.place.as_ref());
                self.context
                    .log
                    .doubt(format!("`{name}` at {at} failed with {}, and nothing joined it", failure.brief()));
            }
        }
    }

    pub async fn answer(
        &mut self,
        call: Lab,
        sessions: &mut Sessions,
        place: Option<&Place>,
        limit: &CallLimit,
    ) -> Result<Answer> {
        let deployment = self.context.deployment.clone();
        let index = |index: usize| Answer::value(index as i64);
        Ok(match call {
            Lab::Version => Answer::value(
                crate::machine::version_numbers(&deployment.version).into_iter().map(i64::from).collect::<Vec<_>>(),
            ),
            Lab::Background(name, id, call) => {
                let what = call.describe();
                let call = call.admitted(&self.context).await?;
                sessions.work.made_a_call |= !limit.is_polling;
                let (session, what) = match id {
                    Some(id) => (sessions.get(id)?, format!("{what} in the background: {name}")),
                    None => (&sessions.new_implicit(&sessions.unused_name(&name)).await?, what),
                };
                let reply = session.send(call, Some(self.timeline.begin(&session.name, what, place)));
                self.backgrounds.push(Background::new(name, place.cloned(), session.session_id.clone(), reply));
                index(self.backgrounds.len() - 1)
            }
            Lab::Blocked(which) => {
                let background = self.background(which)?;
                let step = self.timeline.begin("", format!("is `{}` blocked?", background.name), place);
                let is_blocked = background.is_blocked(&deployment).await?;
                step.append(if is_blocked { " yes" } else { " no" });
                step.finish(None);
                Answer::value(is_blocked)
            }
            Lab::Join(which) => {
                let background = self.background(which)?;
                background.is_joined.set(true);
                Rc::unwrap_or_clone(limit.wait(&format!("`{}`", background.name), background.reply.clone()).await?)
                    .into()
            }
            Lab::Oplog(id) => {
                let oplog = self.resources.oplog.clone().map_err(Problem::inconclusive)?;
                let session = sessions.get(id)?;
                let id = session.session_id.clone();
                let since = sessions.may_share_ids().then_some(session.opened);
                let read = tokio::task::spawn_local(async move { oplog.of_session(&id).await });
                let entries = limit.wait("reading the oplog", read).await?.map_err(|error| error.to_string()).flatten();
                let is_its_own = |entry: &Document| entry.get_datetime("wall").ok().copied() >= since;
                let entries = entries.map_err(Problem::inconclusive)?.into_iter().filter(is_its_own);
                Answer::value(entries.map(Bson::Document).collect::<Vec<_>>())
            }
            Lab::ServerLog(id) => Answer::value(self.server_log.read(&deployment, id).await?),
            Lab::Fault(spec) => index(spec.inject(&self.resources.faults, place.cloned()).await?),
            Lab::Undo(number) => {
                self.resources.faults.undo(number).await?;
                deployment.catch_up().await?;
                Answer::nothing()
            }
            Lab::Reached(number) => Answer::value(self.resources.faults.has_fired(number).await),
            Lab::Shards => Answer::value(deployment.shards.clone()),
            Lab::Member(role, shard) => index(members::find(&deployment, role, shard).await?),
            Lab::MemberSession(member) => {
                let mut options = self.context.client_options();
                deployment.nodes[member].aim(&mut options);
                let client = crate::cluster::connect(options)?;
                let id =
                    sessions.open_on(&client.database(&self.context.database), &deployment.name_of(member)).await?;
                Answer::value(id as i64)
            }
            Lab::IsPrimary(member) => Answer::value(members::is_primary(&deployment, member).await),
            Lab::StepUp(member) => {
                let step = self.timeline.begin("", format!("{} calls an election", deployment.name_of(member)), place);
                sessions.work.made_a_call = true;
                members::step_up(&deployment, member).await?;
                step.finish(None);
                Answer::nothing()
            }
        })
    }

    fn background(&self, which: usize) -> Result<&Background> {
        self.backgrounds.get(which).ok_or_else(|| Problem::mistake("this background call belongs to another function"))
    }
}
