//! Repeats a trial and its clean runs, until a difference is known to be the trial's or to come by chance.

use super::{Run, Start};
use crate::oracle::{Odds, Ruling};

/// A trial with the clean runs that it is held against.
pub(super) trait Experiment {
    type Result;

    fn clean_runs(&self) -> usize;
    /// Learns from one more.
    async fn repeat_clean(&mut self) -> Run<()>;
    async fn repeat(&mut self, start: Start) -> Run<Self::Result>;
    /// Whether it has a difference that the commands do not explain, in view of all that has been learnt.
    fn may_be_chance(&self, result: &Self::Result) -> bool;
}

/// Gives the result that stands for the trial. A difference that this still has is real.
pub(super) async fn rule_out_chance<E: Experiment>(experiment: &mut E, first: E::Result) -> Run<E::Result> {
    let mut odds = Odds { clean_runs: experiment.clean_runs() as u32, shown: 1, missed: 0 };
    let mut without_it = None;
    while experiment.may_be_chance(&first) {
        match odds.ruling() {
            Ruling::Real => break,
            Ruling::Chance => return Ok(without_it.unwrap_or(first)),
            Ruling::RepeatClean => {
                experiment.repeat_clean().await?;
                odds.clean_runs += 1;
            }
            Ruling::RepeatTrial => {
                // A service may go wrong only at its first fault.
                let again = experiment.repeat(if odds.missed > 0 { Start::Fresh } else { Start::AsLeft }).await?;
                if experiment.may_be_chance(&again) {
                    odds.shown += 1;
                } else {
                    odds.missed += 1;
                    without_it = Some(again);
                }
            }
        }
    }
    Ok(first)
}
