//! What one trial records, and what that adds up to.

mod checks;
mod judgement;
mod log;
mod notebook;
pub mod verdict;

pub use judgement::{Judgement, LONGEST_VALUE};
pub use log::{Finding, TrialLog, Warning};
pub use notebook::Notebook;
