//! The one engine: it runs plans in a world, has each trace judged, and makes sure of what it finds.

mod chance;
mod clean;
mod control;
mod fault_log;
mod faults;
mod findings;
mod late_work;
#[cfg(test)]
pub mod memory;
mod not_tried;
mod options;
mod progress;
mod race;
mod race_log;
mod record;
mod scheduled;
mod search;
mod serial;
mod shown_request;
mod shown_step;
mod sources;
mod stage;
mod staged;
mod stop;
mod story;
mod suspects;
#[cfg(test)]
mod tests;
mod world;

pub use clean::{Clean, VERIFY_CHECK};
pub use control::TrialEngine;
pub use faults::{Attempt, Batch, Event, Tried};
pub use findings::{Accepted, Findings, Only, Policy};
pub use late_work::LateWork;
pub use not_tried::{LeftOutOfFaults, why_not_tried};
pub use options::{RaceOptions, Switches, TRANSACTION_LIFETIME};
pub use progress::{Progress, time_left};
pub use race::{Race, SerialRepeats};
pub use record::RunRecord;
pub use serial::Serials;
pub use stage::{Actors, Stage};
pub use staged::Staged;
pub use stop::{Run, Stop};
pub use world::{Renewal, Start, Subject, Trial, Wait, Waits, World};
