//! Changes a server parameter on every member.

use std::rc::Rc;

use std::cell::RefCell;

use async_trait::async_trait;
use bson::{Bson, Document, doc};

use super::FaultSpec;
use super::{Fault, FaultContext};
use crate::mongo::Args;
use crate::mongo::value::{Style, render};
use crate::problem::{Problem, Result};

struct SetParameter {
    name: String,
    value: Bson,
    /// The command that restores each member.
    restores: RefCell<Vec<(usize, Document)>>,
}

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let fault =
        SetParameter { name: args.required("name")?, value: args.required("value")?, restores: RefCell::default() };
    Ok(FaultSpec::new(async |faults, place| {
        faults.context.deployment.require_faults("setParameter")?;
        faults.inject(Rc::new(fault), place).await
    }))
}

impl SetParameter {
    fn command(&self, value: &Bson) -> Document {
        doc! { "setParameter": 1, &self.name: value }
    }

    /// Its value on each member that is up.
    async fn read(&self, context: &FaultContext) -> Result<Vec<Option<Bson>>> {
        let mut values = Vec::new();
        for node in context.deployment.data_nodes() {
            if node.down.get().is_some() {
                values.push(None);
                continue;
            }
            let all = node.command(doc! { "getParameter": "*" }).await;
            let mut all = all.map_err(|failure| context.refusal("setParameter", failure))?;
            let value = all.remove(&self.name).ok_or_else(|| {
                let message = format!("this server has no parameter `{}`", self.name);
                let names: Vec<&str> = all.keys().map(String::as_str).collect();
                match crate::text::nearest(&self.name, &names) {
                    _ if !context.deployment.is_own() => Problem::inconclusive(message),
                    Some(nearest) => Problem::mistake(message).help(format!("did you mean `{nearest}`?")),
                    None => {
                        Problem::mistake(message).help("if only some versions have it, test lab.version and skip()")
                    }
                }
            })?;
            values.push(Some(value));
        }
        Ok(values)
    }
}

#[async_trait(?Send)]
impl Fault for SetParameter {
    fn describe(&self) -> String {
        format!("{} = {}", self.name, render(&self.value, Style::Shell, 60))
    }

    async fn apply(&self, context: &FaultContext) -> Result<()> {
        let before = self.read(context).await?;
        let usual =
            before.iter().flatten().next().ok_or_else(|| Problem::inconclusive("setParameter: no member is up"))?;
        for (member, was) in context.deployment.data_members().into_iter().zip(&before) {
            let restore = self.command(was.as_ref().unwrap_or(usual));
            context.journal.note_command(member, restore.clone())?;
            context
                .send(member, self.command(&self.value))
                .await
                .map_err(|failure| context.refusal("setParameter", failure))?;
            self.restores.borrow_mut().push((member, restore));
        }
        context.keep_in_force(context.deployment.data_members(), &self.command(&self.value));
        Ok(())
    }

    async fn undo(&self, context: &FaultContext) -> Result<()> {
        context.withdraw(&self.command(&self.value));
        for (member, restore) in self.restores.take() {
            context.send(member, restore).await.map_err(|failure| context.refusal("restoring a parameter", failure))?;
        }
        Ok(())
    }
}
