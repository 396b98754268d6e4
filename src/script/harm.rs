//! Turns a script's request for a fault into the fault.

use std::rc::Rc;

use super::runtime::ScriptResources;
use crate::fault::{FailCommand, Fault, Kill, LoseReplies, Nodes, Pause, SetParameter, StepDown};
use crate::problem::{Place, Problem, Result};
use crate::scenario::call::FaultSpec;

pub fn needs_proxy() -> Problem {
    Problem::mistake("loseReplies needs the wire proxy").help("add `export const proxy = true;` to the scenario")
}

#[derive(Default)]
pub struct Harms {
    /// The server has one `failCommand`, so a new one takes the place of the last.
    fail_command: Option<(Rc<FailCommand>, usize)>,
}

impl Harms {
    /// Returns the number by which to undo it.
    pub async fn inject(
        &mut self,
        harm: FaultSpec,
        resources: &ScriptResources,
        place: Option<Place>,
    ) -> Result<usize> {
        let (faults, context) = (&resources.faults, &resources.faults.context);
        let deployment = &context.deployment;
        // Each member counts `times` for itself, so a spent one would fire again on a new primary.
        self.fail_command.take_if(|(last, _)| !last.is_active(context));
        if let Some((last, number)) = &self.fail_command
            && last.is_spent(context).await
        {
            faults.undo(*number).await?;
            self.fail_command = None;
        }
        let fault: Rc<dyn Fault> = match harm {
            FaultSpec::Pause(nodes) => {
                deployment.members("pause")?;
                Rc::new(Pause { nodes, members: nodes.resolve(deployment).await? })
            }
            FaultSpec::Kill(nodes) => {
                deployment.members("kill")?;
                Rc::new(Kill { nodes, members: nodes.resolve(deployment).await? })
            }
            FaultSpec::SetParameter(name, value) => {
                deployment.require_faults("setParameter")?;
                Rc::new(SetParameter::new(name, value))
            }
            FaultSpec::LoseReplies(command, when) => {
                Rc::new(LoseReplies::new(resources.wire.clone().ok_or_else(needs_proxy)?, command, when))
            }
            FaultSpec::StepDown => {
                deployment.require_faults("stepDown")?;
                let fault = Rc::new(StepDown { primary: Nodes::Primary.resolve(deployment).await?[0] });
                let number = faults.inject(fault.clone(), place).await?;
                fault.successor(deployment).await?;
                return faults.undo(number).await.map(|()| number);
            }
            FaultSpec::FailCommand(data, when) => {
                deployment.require_faults("failCommand")?;
                if self.fail_command.is_some() {
                    return Err(Problem::mistake("the server has room for one failCommand at a time")
                        .help("undo the first one"));
                }
                let fault = Rc::new(FailCommand::new(data, when));
                let number = faults.inject(fault.clone(), place).await?;
                return Ok(self.fail_command.insert((fault, number)).1);
            }
        };
        faults.inject(fault, place).await
    }
}
