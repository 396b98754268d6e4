//! What one trial records, and what that adds up to.

pub mod access;
mod checks;
pub mod faults;
mod judgement;
mod log;
mod notebook;
mod recording;
pub mod step;
pub mod trace;
pub mod verdict;

pub use checks::Checks;
pub use judgement::{Judgement, LONGEST_VALUE};
pub use log::{Finding, TrialLog, Warning};
pub use notebook::Notebook;
pub use recording::{Ended, Recording};

pub const MOST_ACTORS: usize = 4;
