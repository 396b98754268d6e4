//! What a trial has measured.

use super::limit::Strain;
use crate::problem::Result;
use crate::results::Summary;
use crate::saving::{RunLog, TrialLog};

pub struct Figures {
    pub summary: Summary,
    /// A row for each type of a mix.
    pub types: Vec<Summary>,
    pub strain: Option<Strain>,
    /// It was ended early, because it could no longer meet its requirements.
    pub was_cut_short: bool,
}

impl From<Summary> for Figures {
    fn from(summary: Summary) -> Self {
        Self { summary, types: Vec::new(), strain: None, was_cut_short: false }
    }
}

impl Figures {
    /// Ends the trial.
    pub fn save(self, run_log: &mut RunLog, log: &TrialLog, stopped: Result<()>) -> Result<()> {
        for row in &self.types {
            run_log.writer.add_type(row);
        }
        run_log.end_trial(log, self.summary, stopped)
    }

    pub fn rows(&self) -> Vec<Summary> {
        [std::slice::from_ref(&self.summary), &self.types].concat()
    }
}
