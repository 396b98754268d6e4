//! Counts how often the servers have entered a fail point.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use bson::{Document, doc};

use super::FaultContext;
use crate::mongo::Failure;
use crate::mongo::value::integer;
use crate::problem::Problem;

const COMMAND_NOT_FOUND: i32 = 59;

pub struct Firings {
    name: String,
    /// The server's count on each member when it was last read. A member's first reading only sets
    /// the mark, since its count runs from its start and not from this fault's.
    counts: RefCell<HashMap<usize, i64>>,
    total: Cell<u64>,
}

impl Firings {
    pub fn of(name: &str) -> Self {
        Self { name: name.to_owned(), counts: RefCell::default(), total: Cell::new(0) }
    }

    pub fn total(&self) -> u64 {
        self.total.get()
    }

    /// The command that switches the fail point off.
    pub fn off(&self) -> Document {
        doc! { "configureFailPoint": &self.name, "mode": "off" }
    }

    /// For a member that is killed, and will count from its next start.
    pub fn start_from_zero(&self, member: usize) {
        self.counts.borrow_mut().insert(member, 0);
    }

    /// Adds the firings on a member since it was last asked.
    pub async fn count(&self, context: &FaultContext, member: usize) {
        let node = &context.deployment.nodes[member];
        let parameter = format!("failpoint.{}", self.name);
        if node.down.get().is_some() {
            return;
        }
        let reply = node.command(doc! { "getParameter": 1, &parameter: 1 }).await.unwrap_or_default();
        let Some(count) = reply.get_document(&parameter).ok().and_then(|it| integer(it.get("timesEntered")?)) else {
            return;
        };
        let before = self.counts.borrow_mut().insert(member, count).unwrap_or(count);
        // A lower count means that the member has restarted.
        self.total.update(|total| total + if count < before { count } else { count - before }.unsigned_abs());
    }

    /// What it means that a server would not switch the fail point on.
    pub fn refusal(&self, context: &FaultContext, failure: Failure) -> Problem {
        match failure.code {
            Some(COMMAND_NOT_FOUND) => {
                Problem::inconclusive(format!("{} needs servers started with enableTestCommands=1", self.name))
            }
            _ => context.refusal(&self.name, failure),
        }
    }
}
