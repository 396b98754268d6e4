//! Any of the server's fail points, on some members.

use std::rc::Rc;

use async_trait::async_trait;
use bson::{Document, doc};

use super::firings::Firings;
use super::{Chosen, Fault, FaultContext, FaultSpec, Nodes};
use crate::mongo::Args;
use crate::problem::Result;

struct FailPoint {
    on: Chosen,
    name: String,
    data: Document,
    firings: Firings,
}

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let nodes = Nodes::parse(args)?;
    let name: String = args.required("name")?;
    let data = args.optional("data")?.unwrap_or_default();
    Ok(FaultSpec::new(async move |faults, place| {
        let deployment = &faults.context.deployment;
        deployment.require_faults("failPoint")?;
        let fault = FailPoint { on: nodes.resolve(deployment).await?, firings: Firings::of(&name), name, data };
        faults.inject(Rc::new(fault), place).await
    }))
}

#[async_trait(?Send)]
impl Fault for FailPoint {
    fn describe(&self) -> String {
        format!("fail point {} on {}", self.name, self.on.name)
    }

    /// A member that is killed forgets it.
    async fn apply(&self, context: &FaultContext) -> Result<()> {
        self.look(context).await;
        let on = doc! { "configureFailPoint": &self.name, "mode": "alwaysOn", "data": &self.data };
        for &member in &self.on.members {
            context.journal.note_command(member, self.firings.off())?;
            context.send(member, on.clone()).await.map_err(|failure| self.firings.refusal(context, failure))?;
        }
        Ok(())
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        for &member in &self.on.members {
            // If this fails, the journal's copy of it is tried again and reports the failure.
            let _ = context.send(member, self.firings.off()).await;
        }
        self.look(context).await;
        Ok(())
    }

    async fn look(&self, context: &FaultContext) {
        for &member in &self.on.members {
            self.firings.count(context, member).await;
        }
    }

    fn has_fired(&self) -> bool {
        self.firings.total() > 0
    }
}
