//! Kills members, and starts them again on their data.

use std::rc::Rc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::FaultSpec;
use super::{Chosen, Fault, FaultContext, Nodes};
use crate::cluster::{Down, State};
use crate::mongo::Args;
use crate::problem::Result;

struct Kill(Chosen);

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let nodes = Nodes::parse(args)?;
    Ok(FaultSpec::new(async move |faults, place| {
        let deployment = &faults.context.deployment;
        deployment.members("kill")?;
        faults.inject(Rc::new(Kill(nodes.resolve(deployment).await?)), place).await
    }))
}

#[async_trait(?Send)]
impl Fault for Kill {
    fn describe(&self) -> String {
        format!("kill {}", self.0.name)
    }

    async fn prepare(&self, context: &FaultContext) -> Result<()> {
        context.take_down(&self.0.members, Down::Killed).await
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        let servers = context.deployment.members("kill")?;
        let kill = async |member| {
            servers.kill(member).await?;
            context.sampler.killed(member).await;
            Ok(())
        };
        join_all(self.0.members.iter().copied().map(kill)).await.into_iter().collect()
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        let servers = context.deployment.members("start")?;
        let restart = async |member| {
            if servers.state(member).await? != State::Alive {
                servers.start(member).await?;
            }
            context.restore_member(member).await
        };
        join_all(self.0.members.iter().copied().map(restart)).await.into_iter().collect()
    }
}
