//! What one trial records, and what that adds up to.

mod checks;
mod judgement;
mod log;
pub mod verdict;

pub use judgement::{Judgement, LONGEST_VALUE};
pub use log::{Finding, TrialLog, Warning};
