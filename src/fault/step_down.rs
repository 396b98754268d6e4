//! Hands the primary's role to another member, in every shard.

use std::rc::Rc;

use async_trait::async_trait;
use bson::{Document, doc};

use super::{Fault, FaultContext, FaultSpec, NodeRole, Nodes};
use crate::cluster::{Deployment, PATIENCE};
use crate::mongo::Args;
use crate::problem::{Problem, Result};

/// The server refuses a period shorter than the ten seconds in which secondaries may catch up.
const STANDS_ASIDE_SECONDS: i32 = 60;

struct StepDown {
    primaries: Vec<usize>,
}

pub fn parse(_: &mut Args) -> Result<FaultSpec> {
    Ok(FaultSpec::new(async |faults, place| {
        let deployment = &faults.context.deployment;
        deployment.require_faults("stepDown")?;
        let fault = Rc::new(StepDown { primaries: Nodes::Role(NodeRole::Primary).resolve(deployment).await?.members });
        let number = faults.inject(fault.clone(), place).await?;
        fault.successors(deployment).await?;
        faults.undo(number).await.map(|()| number)
    }))
}

fn unfreeze() -> Document {
    doc! { "replSetFreeze": 0 }
}

impl StepDown {
    async fn successors(&self, deployment: &Deployment) -> Result<()> {
        for set in deployment.data_sets() {
            let successor = async || deployment.primary(&set).await.filter(|it| !self.primaries.contains(it));
            let elected = crate::wait::until(PATIENCE / 3, successor).await;
            elected.ok_or_else(|| Problem::inconclusive("no other member became primary after the step-down"))?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Fault for StepDown {
    fn describe(&self) -> String {
        "the primary steps down".to_owned()
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        for &primary in &self.primaries {
            context.journal.note_command(primary, unfreeze())?;
            let stepped_down = context.send(primary, doc! { "replSetStepDown": STANDS_ASIDE_SECONDS }).await;
            stepped_down
                .map_err(|failure| Problem::inconclusive(format!("the primary did not step down: {failure}")))?;
        }
        Ok(())
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        for &primary in &self.primaries {
            // Refused if it is primary still, and then there is nothing to undo.
            let _ = context.send(primary, unfreeze()).await;
        }
        Ok(())
    }
}
