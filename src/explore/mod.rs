//! Which plan is next, and the loop that follows one. Choosing a plan is pure.

mod actor;
mod follow;
mod live;
pub mod points;
mod search;
#[cfg(test)]
mod tests;
mod turns;
mod waits;

use itertools::Itertools;

#[cfg(test)]
pub use actor::{Actor, Status};
pub use follow::{Habits, ScheduleRun, Then, follow};
pub use live::{Call, Gathering, Live, Pace};
pub use search::{Covered, Search, estimate};
pub use waits::LEAST_ROUNDS;

use crate::trace::faults::Strike;

/// Who moves when, and what fails.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Plan {
    pub order: Order,
    pub strikes: Vec<Strike>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Order {
    /// One actor, whose commands are not held.
    Alone(usize),
    /// These actors, one after another.
    Serial(Vec<usize>),
    /// All the actors. They make their first steps in this order.
    Schedule(Vec<usize>, Then),
}

impl Order {
    /// How many of the first actors must be there for it, of `all`.
    pub fn seats(&self, all: usize) -> usize {
        if let Self::Alone(actor) = self { actor + 1 } else { all }
    }
}

impl From<Order> for Plan {
    fn from(order: Order) -> Self {
        Self { order, strikes: Vec::new() }
    }
}

/// "1,2,2,1"
pub fn written(schedule: &[usize]) -> String {
    schedule.iter().map(|actor| actor + 1).join(",")
}
