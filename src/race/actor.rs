//! An actor, as the search meets it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use bson::Document;

use super::access::Access;
use crate::problem::Result;
use crate::results::StepKind;

/// How often a command that does nothing may differ in its values before it is taken for a loop.
const LOOSE_REPEATS: u32 = 5;
/// The same for a read, since it is common to look up several things and find none.
const LOOSE_READS: u32 = 50;

pub trait Actor {
    /// Waits until it has stopped before a command, has ended or is blocked. `None` if `deadline` comes first.
    async fn status(&mut self, deadline: Instant) -> Result<Option<Status>>;
    /// Lets the command go that it has stopped before.
    fn release(&mut self);
    /// The commands that have been answered since this was last asked.
    fn take_replies(&mut self) -> Vec<(Rc<Request>, Reply)>;
}

#[derive(Clone)]
pub enum Status {
    Before(Rc<Request>),
    Blocked,
    Ended(Ending),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    pub has_failed: bool,
    /// What it returned, or its exit code.
    pub result: Document,
    /// "returns 5"
    pub text: String,
}

/// One database command.
pub struct Request {
    pub access: Access,
    pub kind: StepKind,
    pub collection: String,
    pub is_in_transaction: bool,
    pub text: String,
    /// The command without its values.
    pub shape: u64,
    /// The command without its times.
    pub identity: u64,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    pub identity: u64,
    pub has_written: bool,
    /// Of `findAndModify`, which does not say whether it changed the document.
    pub shows_document: bool,
    pub has_failed: bool,
    pub is_transient: bool,
}

/// Tells an actor that is going round in a retry loop, or on a spin lock, from one that gets on.
#[derive(Default)]
pub struct Loops {
    identities: HashSet<u64>,
    shapes: HashSet<u64>,
    exchanges: HashSet<(u64, u64)>,
    alike: HashMap<(u64, u64), u32>,
    transient_errors: u32,
    last_write: Option<(u64, u64)>,
}

impl Loops {
    /// Whether the step was one more round, and `next` begins the same again.
    pub fn is_circling(&mut self, request: &Request, reply: &Reply, next: Option<&Request>) -> bool {
        let has_published =
            !reply.has_failed && (request.kind == StepKind::Commit || !request.is_in_transaction) && reply.has_written;
        if has_published {
            let last_write = Some((request.identity, reply.identity));
            let is_test_and_set = reply.shows_document && self.last_write == last_write;
            *self = Self { transient_errors: self.transient_errors, last_write, ..Self::default() };
            return is_test_and_set && next.is_some_and(|next| next.identity == request.identity);
        }
        self.identities.insert(request.identity);
        self.shapes.insert(request.shape);
        self.transient_errors += u32::from(reply.is_transient);
        let is_repeat = !self.exchanges.insert((request.identity, reply.identity));
        let alike = self.alike.entry((request.shape, reply.identity)).or_default();
        *alike += u32::from(!request.is_in_transaction);
        let most_alike = if request.kind == StepKind::Read { LOOSE_READS } else { LOOSE_REPEATS };
        next.is_some_and(|next| {
            reply.is_transient && self.transient_errors > 1
                || is_repeat && self.identities.contains(&next.identity)
                || *alike >= most_alike && self.shapes.contains(&next.shape)
        })
    }
}
