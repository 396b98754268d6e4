//! `lab api`: from a recording of a test suite's requests to routes, links and pairs, and their trials.

mod aim;
mod examine;
mod limits;
mod pairs;
mod pattern;
mod record;
mod replay;
mod routes;
mod slots;
mod tally;
mod values;
mod work;

use std::time::Duration;

pub use examine::examine;
pub use pattern::Pattern;
pub use work::Part;

use crate::engine::RaceOptions;
use crate::processes::ProgramOptions;
use crate::results::AppFault;

pub struct ApiOptions {
    pub program: ProgramOptions,
    /// The suite and its arguments.
    pub command: Vec<String>,
    pub routes: Vec<Pattern>,
    pub skipped: Vec<Pattern>,
    pub idempotent: Vec<Pattern>,
    pub faults: Vec<AppFault>,
    pub search: RaceOptions,
    pub budget: Option<Duration>,
    pub part: Option<Part>,
}
