//! Takes, restores and compares snapshots of documents. The comparison is pure.

mod age;
mod atom;
mod catalog;
mod compare;
mod expected;
mod flat;
mod ignored;
pub mod import;
mod mark;
mod matching;
mod reading;
mod remains;
mod restore;
mod snapshot;
#[cfg(test)]
mod tests;
mod ties;
mod time;
mod travel;
mod twins;
mod variation;
mod writes;

pub use age::Session;
pub use atom::{ID_IN_TEXT, fingerprint, hash, is_a_time, is_id, value_key};
pub use compare::{MOST_TOLD, differences};
pub use expected::{Expected, describe_varying};
pub use flat::{looks_generated, plain_name};
pub use ignored::{Ignored, without_indexes};
pub use import::DataFile;
pub use mark::{Mark, Moment};
pub use remains::Remains;
pub use restore::{Keep, LOGIN_DATABASES, empty_everything};
pub use snapshot::{Change, Snapshot};
pub use ties::Ties;
pub use writes::{Counts, Writes, overlaps};
