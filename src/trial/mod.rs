//! What one trial records, and what that adds up to.

mod checks;
mod judgement;
mod log;

pub use judgement::Judgement;
pub use log::{TrialLog, Warning};
