//! Bytes between any two parties, delayed or cut.

mod conditions;
mod probe;
mod punctual;
mod relay;

use std::time::Duration;

pub use conditions::{Change, Rule};
pub use probe::Probe;
pub use relay::{Callers, Relay};

/// The round trips to add. Where there is none, the bytes pass no relay.
#[derive(Clone, Copy, Default)]
pub struct RoundTrips {
    pub client: Option<Duration>,
    pub member: Option<Duration>,
}
