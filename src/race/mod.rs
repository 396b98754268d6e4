//! One search for every kind of actor. Choosing the next schedule and judging a result are pure.

mod access;
mod actor;
mod examine;
mod gate;
mod judge;
mod schedule;
mod search;
mod serial;
#[cfg(test)]
mod tests;
mod turns;
mod wire;

use std::time::Duration;

pub use actor::Ending;
pub use examine::examine;
pub use gate::{Common, Gate, Gated, Mode};
pub use turns::MOST_ACTORS;

use crate::data::Snapshot;
use crate::problem::{Problem, Result};

/// Longer than any schedule, so that holding a command cannot end its transaction.
pub const TRANSACTION_LIFETIME: (&str, i32) = ("transactionLifetimeLimitSeconds", 86_400);

/// The flags of a race. What is `None` was not given.
#[derive(Clone, Default)]
pub struct RaceOptions {
    pub switches: Option<Switches>,
    pub max_schedules: Option<u32>,
    pub keep_going: bool,
    /// Actors, from 0.
    pub schedule: Option<Vec<usize>>,
}

#[derive(Clone, Copy, strum::Display)]
pub enum Switches {
    #[strum(to_string = "{0}")]
    AtMost(u32),
    #[strum(to_string = "all")]
    All,
}

/// How one kind of subject is searched and judged.
pub struct Rules {
    pub names: Vec<String>,
    /// Its collections are named without it.
    pub database: String,
    pub default_switches: Switches,
    /// False if only the invariants judge.
    pub compares_results: bool,
    pub timeout: Duration,
    /// What to do about actors that differ from one run to the next.
    pub help_if_erratic: &'static str,
}

/// The actors and their data: a scenario's, or the user's programs.
pub trait Subject<'a> {
    /// Puts the data back as it is before every schedule.
    async fn reset(&mut self) -> Result<()>;
    fn start(&mut self, actor: usize) -> Result<Gated<'a>>;
    /// What has changed since the reset. With `patiently`, slow background work gets more time.
    async fn observe(&mut self, patiently: bool) -> Result<Snapshot>;
    /// Records the invariants as checks of the trial.
    async fn verify(&mut self, endings: &[Ending]) -> Result<()>;
}

impl RaceOptions {
    /// Those that were given, as they would be typed.
    pub fn given(&self) -> Vec<(&'static str, String)> {
        let flags = [
            ("switches", self.switches.map(|switches| switches.to_string())),
            ("max-schedules", self.max_schedules.map(|most| most.to_string())),
            ("keep-going", self.keep_going.then(|| true.to_string())),
            ("schedule", self.schedule.as_deref().map(examine::written)),
        ];
        flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn check(&self, actors: usize) -> Result<()> {
        match self.schedule.iter().flatten().find(|&&actor| actor >= actors) {
            _ if !(2..=MOST_ACTORS).contains(&actors) => {
                Err(Problem::mistake(format!("a race has 2 to {MOST_ACTORS} actors, not {actors}")))
            }
            Some(actor) => {
                Err(Problem::mistake(format!("--schedule names actor {}, and there are {actors}", actor + 1)))
            }
            None => Ok(()),
        }
    }
}
