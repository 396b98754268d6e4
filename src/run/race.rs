//! A scenario's actors.

use std::rc::Rc;

use bson::Document;
use futures_util::FutureExt;
use mongodb::Database;

use crate::data::{Ignored, Keep, Mark};
use crate::engine::{Actors, Stage, Start, TRANSACTION_LIFETIME, Trial};
use crate::explore::Call;
use crate::problem::{Problem, Result};
use crate::proxy::{Proxy, Wire};
use crate::scenario::{HookRunner, Scenario};
use crate::script::{Hook, TrialContext};
use crate::trace::{Checks, End, Observed, Trace};

/// An actor waits for as long as the others take. The race itself ends one that hangs.
const ACTOR_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(86_400);

pub struct ScenarioActors<'a> {
    scenario: &'a Scenario,
    params: &'a Document,
    context: Rc<TrialContext>,
    hooks: HookRunner,
    names: Vec<String>,
    wire: Rc<Wire>,
    ways: Vec<(Proxy, Database)>,
    mark: Mark,
    began: bson::DateTime,
    /// The trial's own, while its log collects those of one schedule.
    checks: Option<Checks>,
}

impl<'a> ScenarioActors<'a> {
    /// `ways` lead to the trial's database, each through a lane of `stage`.
    pub async fn new(
        scenario: &'a Scenario,
        params: &'a Document,
        context: &TrialContext,
        hooks: HookRunner,
        stage: &Stage<'_>,
        ways: Vec<(Proxy, Database)>,
    ) -> Result<Self> {
        let deployment = &context.deployment;
        if deployment.is_own() {
            context.journal.set_parameter(TRANSACTION_LIFETIME.0, TRANSACTION_LIFETIME.1).await?;
        }
        let oplog = deployment.oplog().await.map_err(Problem::inconclusive)?;
        let mark = Mark::new(&deployment.client, oplog, Some(context.database.clone()), Ignored::default()).await?;
        let context = Rc::new(TrialContext { timeout: ACTOR_TIMEOUT, ..context.clone() });
        Ok(Self {
            scenario,
            params,
            context,
            hooks,
            names: stage.names.clone(),
            wire: stage.wire.clone(),
            ways,
            mark,
            began: bson::DateTime::now(),
            checks: None,
        })
    }

    fn take_checks(&mut self) -> Checks {
        self.checks.take().map(|own| self.context.log.swap_checks(own)).unwrap_or_default()
    }
}

impl Drop for ScenarioActors<'_> {
    fn drop(&mut self) {
        self.take_checks();
    }
}

impl Actors for ScenarioActors<'_> {
    async fn reset(&mut self, _: &Trial<'_>, _: Start) -> Result<()> {
        self.mark.restore(if self.wire.saw_other_command() { Keep::Nothing } else { Keep::Additions }).await?;
        self.began = bson::DateTime::now();
        let earlier = self.context.log.swap_checks(Checks::default());
        self.checks.get_or_insert(earlier);
        Ok(())
    }

    fn mark(&mut self) -> &mut Mark {
        &mut self.mark
    }

    fn call(&mut self, actor: usize) -> Result<Call> {
        Ok(self.scenario.actor(actor, self.params, self.context.clone(), &self.ways[actor].1)?.boxed_local())
    }

    async fn recover(&mut self, _: usize, _: &End) -> Result<bool> {
        match self.wire.written_databases().iter().find(|name| **name != self.context.database) {
            Some(other) => Err(Problem::inconclusive(format!(
                "an actor wrote to the database {other}, and a race compares only the trial's own"
            ))),
            None => Ok(false),
        }
    }

    async fn observe(&mut self) -> Result<Observed> {
        self.mark.poll().await?;
        let mut snapshot = self.mark.snapshot().await?;
        snapshot.span = self.began.timestamp_millis()..bson::DateTime::now().timestamp_millis();
        Ok(Observed { snapshot, counts: self.mark.counts().clone() })
    }

    async fn verify(&mut self, trace: &Trace) -> Result<Checks> {
        if self.scenario.description.has(Hook::Verify) && !trace.has_hung() {
            let results = trace.ends.values().filter_map(End::answer).map(|answer| answer.result.clone().into());
            self.context.log.take_judged();
            self.hooks.verify_race(&self.names.iter().cloned().zip(results).collect()).await?;
            if !self.context.log.take_judged() {
                return Err(
                    Problem::inconclusive("`verify` checked nothing").help("call check() in it, for every result")
                );
            }
        }
        Ok(self.take_checks())
    }

    fn hint(&self, _: usize) -> String {
        String::new()
    }
}
