//! Hands the primary's role to another member.

use std::rc::Rc;

use async_trait::async_trait;
use bson::{Document, doc};

use super::FaultSpec;
use super::{Fault, FaultContext};
use crate::cluster::{Deployment, PATIENCE};
use crate::mongo::Args;
use crate::problem::{Problem, Result};

/// The server refuses a period shorter than the ten seconds in which secondaries may catch up.
const STANDS_ASIDE_SECONDS: i32 = 60;

struct StepDown {
    primary: usize,
}

pub fn parse(_: &mut Args) -> Result<FaultSpec> {
    Ok(FaultSpec::new(async |faults, place| {
        let deployment = &faults.context.deployment;
        deployment.require_faults("stepDown")?;
        let fault = Rc::new(StepDown { primary: super::Nodes::Primary.resolve(deployment).await?[0] });
        let number = faults.inject(fault.clone(), place).await?;
        fault.successor(deployment).await?;
        faults.undo(number).await.map(|()| number)
    }))
}

fn unfreeze() -> Document {
    doc! { "replSetFreeze": 0 }
}

impl StepDown {
    async fn successor(&self, deployment: &Deployment) -> Result<()> {
        let elected =
            crate::wait::until(PATIENCE / 3, async || deployment.primary().await.filter(|it| *it != self.primary));
        elected
            .await
            .map(drop)
            .ok_or_else(|| Problem::inconclusive("no other member became primary after the step-down"))
    }
}

#[async_trait(?Send)]
impl Fault for StepDown {
    fn describe(&self) -> String {
        "the primary steps down".to_owned()
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        context.journal.note_command(self.primary, unfreeze())?;
        let stepped_down = context.send(self.primary, doc! { "replSetStepDown": STANDS_ASIDE_SECONDS }).await;
        stepped_down
            .map(drop)
            .map_err(|failure| Problem::inconclusive(format!("the primary did not step down: {failure}")))
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        // Refused if it is primary still, and then there is nothing to undo.
        let _ = context.send(self.primary, unfreeze()).await;
        Ok(())
    }
}
