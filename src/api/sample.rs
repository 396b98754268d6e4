//! One recorded request that can be sent again.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::aim::Known;
use super::edge::Growth;
use super::order::Outline;
use super::recording::Place;
use super::users::User;
use super::values::Values;
use crate::data::Moment;
use crate::hook::Test;
use crate::oracle::conflicts::Commands;
use crate::processes::Signs;
use crate::proxy::http::Message;

/// A request, with all that is needed to send it again.
#[derive(Clone)]
pub struct Sample {
    pub position: usize,
    pub test: Option<Test>,
    /// Only where the tests call the app in their own process.
    pub place: Option<Place>,
    pub route: String,
    pub request: Rc<Message>,
    pub status: u16,
    /// Until its answer had ended.
    pub duration: Duration,
    pub signs: Signs,
    pub before: Moment,
    pub values: Values,
    pub user: Option<User>,
    pub growth: Option<Growth>,
    pub commands: Rc<Commands>,
    pub outline: Outline,
    /// The collections whose data it changed, without their databases, since each test may have its own.
    pub changed: BTreeSet<String>,
    /// With those in which it wrote what was there.
    pub written: BTreeSet<String>,
    /// With those that it read, or tried to write.
    pub touched: BTreeSet<String>,
    /// Those in which it did more than add a line or a count.
    pub edited: BTreeSet<String>,
    /// It went on after its reply.
    pub works_late: bool,
}

impl Sample {
    pub fn known(&self) -> Known<'_> {
        Known { user: self.user, values: &self.values, position: self.position }
    }

    /// Any other is sent again for its writes.
    pub fn is_a_refusal(&self) -> bool {
        self.written.is_empty()
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.written.is_disjoint(&other.touched) || !other.written.is_disjoint(&self.touched)
    }
}
