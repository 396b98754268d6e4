//! Freezes members, as a long garbage collection or a stalled disk would.

use std::rc::Rc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::FaultSpec;
use super::{Chosen, Fault, FaultContext, Nodes};
use crate::cluster::Down;
use crate::mongo::Args;
use crate::problem::Result;

struct Pause(Chosen);

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let nodes = Nodes::parse(args)?;
    Ok(FaultSpec::new(async move |faults, place| {
        let deployment = &faults.context.deployment;
        deployment.members("pause")?;
        faults.inject(Rc::new(Pause(nodes.resolve(deployment).await?)), place).await
    }))
}

#[async_trait(?Send)]
impl Fault for Pause {
    fn describe(&self) -> String {
        format!("pause {}", self.0.name)
    }

    async fn prepare(&self, context: &FaultContext) -> Result<()> {
        context.take_down(&self.0.members, Down::Paused).await
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        let servers = context.deployment.members("pause")?;
        join_all(self.0.members.iter().map(|&member| servers.pause(member))).await.into_iter().collect()
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        let servers = context.deployment.members("resume")?;
        let resume = async |member| {
            servers.resume(member).await?;
            context.restore_member(member).await
        };
        join_all(self.0.members.iter().copied().map(resume)).await.into_iter().collect()
    }
}
