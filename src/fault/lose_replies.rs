//! Lets the server run a command, and closes the connection in place of its reply.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use bson::RawDocument;
use rand::RngExt;

use super::FaultSpec;
use super::{Fault, FaultContext, Requires, When};
use crate::mongo::Args;
use crate::problem::Result;
use crate::proxy::{Command, OnReply, Tap};
use crate::seed::Generator;

/// The proxy's view of the faults that stand.
pub struct ReplyLosses {
    rules: RefCell<Vec<Rc<Rule>>>,
    random: RefCell<Generator>,
}

struct Rule {
    command: String,
    when: When,
    /// Only a reply that the server really sent counts as lost.
    lost: Cell<u64>,
}

struct LoseReplies {
    wire: Rc<ReplyLosses>,
    rule: Rc<Rule>,
}

impl ReplyLosses {
    pub fn new(random: Generator) -> Self {
        Self { rules: RefCell::default(), random: random.into() }
    }
}

#[async_trait(?Send)]
impl Tap for ReplyLosses {
    async fn reply(&self, command: &Command, reply: Option<&RawDocument>) -> OnReply {
        let fires = |rule: &&Rc<Rule>| match rule.when {
            _ if rule.command != command.name || reply.is_none() => false,
            When::Times(times) => rule.lost.get() < times,
            When::Probability(probability) => self.random.borrow_mut().random_bool(probability),
        };
        self.rules.borrow().iter().find(fires).map_or(OnReply::Pass, |rule| {
            rule.lost.update(|lost| lost + 1);
            OnReply::LOSE
        })
    }
}

pub fn parse(args: &mut Args) -> Result<FaultSpec> {
    let command = args.required("command")?;
    let when = When::parse(args)?;
    let rule = Rc::new(Rule { command, when, lost: Cell::new(0) });
    let spec = FaultSpec::new(async |faults, place| {
        let wire = faults.context.reply_losses.clone().ok_or_else(|| Requires::Proxy.missing())?;
        faults.inject(Rc::new(LoseReplies { wire, rule }), place).await
    });
    Ok(spec.requiring(Requires::Proxy))
}

#[async_trait(?Send)]
impl Fault for LoseReplies {
    fn describe(&self) -> String {
        let Rule { command, when, lost, .. } = &*self.rule;
        format!("lose replies to {command}, {when} ({} lost)", lost.get())
    }

    async fn apply(&self, _: &FaultContext) -> Result<()> {
        self.wire.rules.borrow_mut().push(self.rule.clone());
        Ok(())
    }

    async fn undo(&self, _: &FaultContext) -> Result<()> {
        self.wire.rules.borrow_mut().retain(|rule| !Rc::ptr_eq(rule, &self.rule));
        Ok(())
    }

    fn has_fired(&self) -> bool {
        self.rule.lost.get() > 0
    }
}
