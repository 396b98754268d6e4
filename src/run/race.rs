//! A scenario's actors, as the subject of a race.

use std::rc::Rc;

use bson::Document;
use mongodb::Database;

use crate::data::{Ignored, Mark, Snapshot};
use crate::problem::{Problem, Result};
use crate::proxy::Proxy;
use crate::race::{Common, Ending, Gate, Gated, Rules, Subject, Switches, TRANSACTION_LIFETIME};
use crate::scenario::{HookRunner, Scenario};
use crate::script::{Hook, TrialContext};

/// An actor waits for as long as the others take. The race itself ends one that hangs.
const ACTOR_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(86_400);

pub struct Actors<'a> {
    scenario: &'a Scenario,
    params: &'a Document,
    context: &'a TrialContext,
    for_actors: Rc<TrialContext>,
    hooks: HookRunner,
    names: Vec<String>,
    common: Rc<Common>,
    gates: Vec<(Rc<Gate>, Proxy, Database)>,
    mark: Mark,
    began: bson::DateTime,
}

impl<'a> Actors<'a> {
    /// `connect` gives a new way to the trial's database, through a gate.
    pub async fn new(
        scenario: &'a Scenario,
        params: &'a Document,
        context: &'a TrialContext,
        hooks: HookRunner,
        mut connect: impl AsyncFnMut(Rc<Gate>) -> Result<(Proxy, Database)>,
    ) -> Result<(Self, Rules)> {
        let (deployment, names) = (&context.deployment, scenario.actor_names(params)?);
        if deployment.is_own() {
            context.journal.set_parameter(TRANSACTION_LIFETIME.0, TRANSACTION_LIFETIME.1).await?;
        }
        let oplog = deployment.oplog().await.map_err(Problem::inconclusive)?;
        let mark = Mark::new(&deployment.client, oplog, Some(context.database.clone()), Ignored::default()).await?;
        let common = Rc::new(Common::new(deployment, &mark));
        let mut gates = Vec::new();
        for gate in names.iter().map(|_| Gate::new(&common)) {
            let (proxy, database) = connect(gate.clone()).await?;
            gates.push((gate, proxy, database));
        }
        let rules = Rules {
            names: names.clone(),
            database: context.database.clone(),
            default_switches: Switches::All,
            compares_results: scenario.description.is_serializable,
            timeout: context.timeout,
            help_if_erratic: "an actor must do the same each time; or export `serializable = false`, and judge in `verify`",
        };
        let for_actors = Rc::new(TrialContext { timeout: ACTOR_TIMEOUT, ..context.clone() });
        Ok((
            Self {
                scenario,
                params,
                context,
                for_actors,
                hooks,
                names,
                common,
                gates,
                mark,
                began: bson::DateTime::now(),
            },
            rules,
        ))
    }
}

impl<'a> Subject<'a> for Actors<'a> {
    async fn reset(&mut self) -> Result<()> {
        self.mark.restore(self.common.saw_other_command.get()).await?;
        self.began = bson::DateTime::now();
        Ok(())
    }

    fn start(&mut self, actor: usize) -> Result<Gated<'a>> {
        let (gate, _, database) = &self.gates[actor];
        Ok(Gated::start(
            gate,
            &self.context.deployment,
            self.scenario.actor(actor, self.params, self.for_actors.clone(), database)?,
        ))
    }

    async fn observe(&mut self, _: bool) -> Result<Snapshot> {
        if let Some(other) = self.common.written_databases.borrow().iter().find(|name| **name != self.context.database)
        {
            return Err(Problem::inconclusive(format!(
                "an actor wrote to the database {other}, and a race compares only the trial's own"
            )));
        }
        self.mark.poll().await?;
        let mut snapshot = self.mark.snapshot().await?;
        snapshot.span = self.began.timestamp_millis()..bson::DateTime::now().timestamp_millis();
        Ok(snapshot)
    }

    async fn verify(&mut self, endings: &[Ending]) -> Result<()> {
        if !self.scenario.description.has(Hook::Verify) {
            return Ok(());
        }
        self.context.log.take_judged();
        self.hooks
            .verify_race(&self.names.iter().cloned().zip(endings.iter().map(|it| it.result.clone().into())).collect())
            .await?;
        match self.context.log.take_judged() || self.scenario.description.is_serializable {
            true => Ok(()),
            false => {
                Err(Problem::inconclusive("with `serializable = false` only `verify` judges, and it checked nothing"))
            }
        }
    }
}
