//! Clients, arrivals and strategies. One client loop, whatever the strategy and however many threads.

mod account;
mod arrivals;
mod attempt;
mod audit;
mod backoff;
mod client;
mod clients;
mod conflicts;
mod errors;
mod ledger;
mod meter;
mod outcome;
mod plan;
mod queue;
mod shared;
mod strategy;
mod stream;
mod thread;
pub mod workers;

use bson::RawBson;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use attempt::{Attempt, Ending, FailedCall};
pub use audit::{Audit, audit};
pub use clients::{Clients, Home, Measured};
pub use errors::Errors;
pub use ledger::Ledger;
pub use meter::Tally;
pub use plan::{Plan, Rate, RequestType};
pub use strategy::Strategy;
pub use stream::Streamed;

use crate::problem::Result;
use crate::seed::Generator;

/// One client's copy of the scenario.
pub trait Workload {
    /// `kind` is the index of a type in the plan's mix. The other two calls are about the latest request.
    fn request(&mut self, kind: usize, random: Generator) -> Result<RawBson>;
    fn keys(&mut self, request: &RawBson) -> Result<Vec<String>>;
    async fn transaction(&mut self, request: &RawBson, attempt: &mut Attempt) -> Result<Ending>;
    /// What `request` and `keys` have printed.
    fn take_printed(&mut self) -> Vec<String>;
}

/// All that a thread needs to make its clients' workloads, as plain data.
pub trait Recipe: Clone + Send + Serialize + DeserializeOwned + 'static {
    type Workload: Workload;

    /// Gives what makes one.
    fn prepare(self, plan: &Plan) -> impl Fn() -> Result<Self::Workload>;
}

/// The driver's transaction helper gives up after this long.
pub const HELPER_LIMIT: std::time::Duration = std::time::Duration::from_secs(120);
