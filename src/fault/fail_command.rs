//! The server's `failCommand` fail point, for the trial's connections only.

use std::rc::Rc;

use async_trait::async_trait;
use bson::{Document, doc};

use super::FaultSpec;
use super::firings::Firings;
use super::{Fault, FaultContext, Faults, When};
use crate::cluster::Down;
use crate::mongo::Args;
use crate::mongo::value::{Style, render_document};
use crate::problem::{Problem, Result};

#[rustfmt::skip]
const DATA: &[&str] = &[
    "failCommands", "errorCode", "errorLabels", "errorExtraInfo", "closeConnection", "writeConcernError",
    "blockConnection", "blockTimeMS", "namespace", "threadName", "failInternalCommands", "failLocalClients",
];

pub struct FailCommand {
    data: Document,
    when: When,
    firings: Firings,
}

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let data = args.fields("data", DATA)?.rest();
    if !data.get_array("failCommands").is_ok_and(|commands| !commands.is_empty()) {
        return Err(Problem::mistake("failCommand: `data` needs failCommands, an array of command names"));
    }
    let fault = Rc::new(FailCommand { data, when: When::parse(args)?, firings: Firings::of("failCommand") });
    Ok(FaultSpec::new(async |faults, place| {
        faults.context.deployment.require_faults("failCommand")?;
        if faults.fail_command.borrow().is_some() {
            return Err(
                Problem::mistake("the server has room for one failCommand at a time").help("undo the first one")
            );
        }
        let number = faults.inject(fault.clone(), place).await?;
        faults.fail_command.replace(Some((fault, number)));
        Ok(number)
    }))
}

/// Each member counts `times` for itself, so a spent one would fire again on a new primary.
pub async fn retire_if_spent(faults: &Rc<Faults>) -> Result<()> {
    let Some((last, number)) = faults.fail_command.take() else { return Ok(()) };
    if last.is_active(&faults.context) && !last.is_spent(&faults.context).await {
        faults.fail_command.replace(Some((last, number)));
        return Ok(());
    }
    faults.undo(number).await
}

impl FailCommand {
    fn order(&self, context: &FaultContext) -> Document {
        let mode = match self.when {
            When::Times(times) => doc! { "times": times.min(i32::MAX as u64) as i32 },
            When::Probability(probability) => doc! { "activationProbability": probability },
        };
        let mut data = self.data.clone();
        data.insert("appName", &context.app_name);
        doc! { "configureFailPoint": "failCommand", "mode": mode, "data": data }
    }

    /// Whether it will fire no more, so that the next may take the server's one `failCommand`.
    async fn is_spent(&self, context: &FaultContext) -> bool {
        self.look(context).await;
        matches!(self.when, When::Times(times) if self.firings.total() >= times)
    }

    fn is_active(&self, context: &FaultContext) -> bool {
        context.settings.borrow().iter().any(|(_, order)| *order == self.order(context))
    }
}

#[async_trait(?Send)]
impl Fault for FailCommand {
    fn describe(&self) -> String {
        format!("failCommand {}, {}", render_document(&self.data, Style::Shell, 120), self.when)
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        // Firings from before this fault are not its own.
        self.look(context).await;
        context.keep_in_force(context.deployment.entries(), &self.order(context));
        for member in context.deployment.entries() {
            if context.deployment.nodes[member].down.get() == Some(Down::Killed) {
                self.firings.start_from_zero(member);
            }
            context.journal.note_command(member, self.firings.off())?;
            context
                .send(member, self.order(context))
                .await
                .map_err(|failure| self.firings.refusal(context, failure))?;
        }
        Ok(())
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        context.withdraw(&self.order(context));
        for member in context.deployment.entries() {
            // If this fails, the journal's copy of it is tried again and reports the failure.
            let _ = context.send(member, self.firings.off()).await;
        }
        self.look(context).await;
        Ok(())
    }

    fn has_fired(&self) -> bool {
        self.firings.total() > 0
    }

    async fn look(&self, context: &FaultContext) {
        for member in context.deployment.entries() {
            self.firings.count(context, member).await;
        }
    }
}
