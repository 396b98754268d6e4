//! Plain records, and writing and reading a saved run.

mod cause;
mod cell;
mod find;
mod findings;
mod latency;
mod location;
mod merge;
mod meta;
mod metric;
mod numbers;
mod records;
mod require;
mod route_table;
mod routes;
mod saved;
mod sheet;
mod summary;
mod types;
mod words;
mod writer;

pub use cause::{Cause, remedy, remedy_with_its_command};
pub use cell::guarded;
pub use find::ResultsFolder;
pub use findings::{GAP, SEVERITY, by_cause, id};
pub use latency::{Histogram, Latencies, Series, empty_histogram, percentile_ms};
pub use location::Location;
pub use merge::{merge, runs_below};
pub use meta::{Meta, Reason, RunKind, Settings, Verdict, Versions};
pub use metric::Metric;
pub use records::*;
pub use require::Requirement;
pub use route_table::{RouteFacts, save_route_table};
pub use routes::Routes;
pub use saved::{IS_WHOLE, LOOKED_FOR, SavedRun};
pub use sheet::read_summary;
pub use summary::{Figure, MEMBER_RTT, PARAM_PREFIX, RTT, Summary, Variant, parse_cell};
pub use words::{
    AppFault, CoverageState, Outcome, Role, Severity, Status, StepKind, StepOutcome, TrialOutcome, Twice, WorkKind,
};
pub use writer::{OutputFile, RunWriter};

/// Milliseconds, to the microsecond.
pub fn millis(duration: std::time::Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
