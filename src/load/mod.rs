//! Clients, arrivals and strategies. One client loop, whatever the strategy.

mod account;
mod arrivals;
mod attempt;
mod audit;
mod backoff;
mod client;
mod conflicts;
mod ledger;
mod meter;
mod outcome;
mod queue;
mod shared;
mod strategy;
mod thread;

use std::time::Duration;

use bson::RawBson;
use mongodb::options::TransactionOptions;

pub use attempt::{Attempt, Ending, FailedCall};
pub use audit::{Audit, audit};
pub use ledger::Ledger;
pub use meter::Errors;
pub use strategy::Strategy;
pub use thread::{Clients, Measured};

use crate::problem::Result;
use crate::seed::{Generator, Seed};

/// One client's copy of the scenario.
pub trait Workload {
    fn request(&mut self, random: Generator) -> Result<RawBson>;
    fn keys(&mut self, request: &RawBson) -> Result<Vec<String>>;
    async fn transaction(&mut self, request: &RawBson, attempt: &mut Attempt) -> Result<Ending>;
}

/// The load of one trial.
#[derive(Clone)]
pub struct Plan {
    pub strategy: Strategy,
    pub clients: u32,
    /// Arrivals a second over all clients.
    pub rate: Option<f64>,
    /// For each client. With a duration too, whichever comes first.
    pub requests: Option<u64>,
    pub duration: Option<Duration>,
    pub deadline: Duration,
    pub warmup: Duration,
    pub timeout: Duration,
    pub options: TransactionOptions,
    pub seed: Seed,
}

/// The driver's transaction helper gives up after this long.
pub const HELPER_LIMIT: Duration = Duration::from_secs(120);
