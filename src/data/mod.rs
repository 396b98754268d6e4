//! Takes, restores and compares snapshots of documents. The comparison is pure.

mod catalog;
mod compare;
mod expected;
mod flat;
mod ignored;
pub mod import;
mod mark;
mod restore;
mod snapshot;
mod writes;

pub use compare::differences;
pub use expected::{Expected, describe_varying};
pub use ignored::Ignored;
pub use import::DataFile;
pub use mark::Mark;
pub use restore::empty_everything;
pub use snapshot::Snapshot;
pub use writes::Counts;
