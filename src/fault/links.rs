//! Cuts or delays the links between some members and the others.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Fault, FaultContext, FaultSpec, Nodes, Requires};
use crate::link::{Change, Rule};
use crate::mongo::Args;
use crate::problem::Result;

struct LinkFault {
    members: String,
    rule: Arc<Rule>,
}

pub fn parse_partition(args: &mut Args) -> Result<FaultSpec> {
    let nodes = Nodes::parse(args)?;
    let is_silent = args.fields("options", &["silent"])?.take("silent")?.unwrap_or(false);
    Ok(spec(nodes, if is_silent { Change::Silence } else { Change::Close }))
}

pub fn parse_delay(args: &mut Args) -> Result<FaultSpec> {
    Ok(spec(Nodes::parse(args)?, Change::Delay(args.required::<Duration>("ms")?)))
}

fn spec(nodes: Nodes, change: Change) -> FaultSpec {
    let spec = FaultSpec::new(async move |faults, place| {
        let chosen = nodes.resolve(&faults.context.deployment).await?;
        faults.inject(Rc::new(LinkFault { members: chosen.name, rule: Rule::new(chosen.members, change) }), place).await
    });
    spec.requiring(Requires::Links)
}

#[async_trait(?Send)]
impl Fault for LinkFault {
    fn describe(&self) -> String {
        match self.rule.change {
            Change::Close => format!("cut off {}", self.members),
            Change::Silence => format!("cut off {} in silence", self.members),
            Change::Delay(time) => format!("add {} between {} and the others", crate::text::span(time), self.members),
        }
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        context.deployment.links.as_ref().ok_or_else(|| Requires::Links.missing())?.add(&self.rule);
        Ok(())
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        let deployment = &context.deployment;
        let Some(links) = &deployment.links else { return Ok(()) };
        links.remove(&self.rule);
        // The old primary may have stepped down with nobody elected yet.
        let can_agree = !links.is_cut() && deployment.nodes.iter().all(|node| node.down.get().is_none());
        if can_agree { deployment.settle().await } else { Ok(()) }
    }

    fn has_fired(&self) -> bool {
        self.rule.has_acted()
    }
}
