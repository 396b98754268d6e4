//! The one engine: it runs plans in a world, has each trace judged, and makes sure of what it finds.

mod clean;
mod fault_log;
mod faults;
mod findings;
mod not_tried;
mod options;
mod progress;
mod race;
mod race_log;
mod runner;
mod serial;
mod world;

pub use clean::{Clean, VERIFY_CHECK};
pub use fault_log::save_fault;
pub use faults::{Attempt, Batch, Event, Tried};
pub use findings::{Accepted, Findings, Policy, could_give};
pub use not_tried::{left_out_of_faults, left_out_of_races};
pub use options::{RaceOptions, Switches, TRANSACTION_LIFETIME};
pub use progress::Progress;
pub use race::{Flow, Racer, Scheduled};
pub use race_log::{Examination, save_schedule};
pub use runner::{TrialEngine, Wait};
pub use serial::Serials;
pub use world::{Stage, Start, Subject, World};
