//! Saves a run as it goes, and adds its trials up to a verdict.

mod notebook;
mod run_log;
mod trial_log;
pub mod verdict;

pub use notebook::Notebook;
pub use run_log::{Ended, RunLog};
pub use trial_log::{Finding, TrialLog, Warning};
