//! The server's `failCommand` fail point, for the trial's connections only.

use std::rc::Rc;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use async_trait::async_trait;
use bson::{Document, doc};

use super::FaultSpec;
use super::{Fault, FaultContext, Faults, When};
use crate::cluster::Down;
use crate::mongo::Args;
use crate::mongo::value::{Style, integer, render_document};
use crate::problem::{Problem, Result};

#[rustfmt::skip]
const DATA: &[&str] = &[
    "failCommands", "errorCode", "errorLabels", "errorExtraInfo", "closeConnection", "writeConcernError",
    "blockConnection", "blockTimeMS", "namespace", "threadName", "failInternalCommands", "failLocalClients",
];
const COMMAND_NOT_FOUND: i32 = 59;

pub struct FailCommand {
    data: Document,
    when: When,
    /// The server's count of firings on each member when it was last read. A member's first
    /// reading only sets the mark, since its count runs from its start and not from this fault's.
    counts: RefCell<HashMap<usize, i64>>,
    fired: Cell<u64>,
}

fn off() -> Document {
    doc! { "configureFailPoint": "failCommand", "mode": "off" }
}

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let data = args.fields("data", DATA)?.rest();
    if !data.get_array("failCommands").is_ok_and(|commands| !commands.is_empty()) {
        return Err(Problem::mistake("failCommand: `data` needs failCommands, an array of command names"));
    }
    let fault =
        Rc::new(FailCommand { data, when: When::parse(args)?, counts: RefCell::default(), fired: Cell::new(0) });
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

    /// Adds the firings on a member since it was last asked.
    async fn count(&self, context: &FaultContext, member: usize) {
        let node = &context.deployment.nodes[member];
        if node.down.get().is_some() {
            return;
        }
        let reply = node.command(doc! { "getParameter": 1, "failpoint.failCommand": 1 }).await.unwrap_or_default();
        let Some(count) =
            reply.get_document("failpoint.failCommand").ok().and_then(|it| integer(it.get("timesEntered")?))
        else {
            return;
        };
        let before = self.counts.borrow_mut().insert(member, count).unwrap_or(count);
        // A lower count means that the member has restarted.
        self.fired.update(|fired| fired + if count < before { count } else { count - before }.unsigned_abs());
    }

    /// Whether it will fire no more, so that the next may take the server's one `failCommand`.
    async fn is_spent(&self, context: &FaultContext) -> bool {
        for member in context.all_members() {
            self.count(context, member).await;
        }
        matches!(self.when, When::Times(times) if self.fired.get() >= times)
    }

    fn is_active(&self, context: &FaultContext) -> bool {
        context.settings.borrow().contains(&self.order(context))
    }
}

#[async_trait(?Send)]
impl Fault for FailCommand {
    fn describe(&self) -> String {
        format!("failCommand {}, {}", render_document(&self.data, Style::Shell, 120), self.when)
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        // Firings from before this fault are not its own.
        self.is_spent(context).await;
        let killed =
            context.all_members().filter(|&member| context.deployment.nodes[member].down.get() == Some(Down::Killed));
        self.counts.borrow_mut().extend(killed.map(|member| (member, 0)));
        context.settings.borrow_mut().push(self.order(context));
        for member in context.all_members() {
            context.journal.note_command(member, off())?;
            context.send(member, self.order(context)).await.map_err(|failure| match failure.code {
                Some(COMMAND_NOT_FOUND) => {
                    Problem::inconclusive("failCommand needs servers started with enableTestCommands=1")
                }
                _ => context.refusal("failCommand", failure),
            })?;
        }
        Ok(())
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        context.withdraw(&self.order(context));
        for member in context.all_members() {
            // If this fails, the journal's copy of it is tried again and reports the failure.
            let _ = context.send(member, off()).await;
            self.count(context, member).await;
        }
        Ok(())
    }

    fn has_fired(&self) -> bool {
        self.fired.get() > 0
    }

    async fn before_member_goes_down(&self, context: &FaultContext, member: usize) {
        self.count(context, member).await;
    }
}
