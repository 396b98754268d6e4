//! The flags of a race.

use crate::explore::written;
use crate::problem::{Problem, Result};
use crate::results::AppFault;
use crate::trace::MOST_ACTORS;

/// Longer than any schedule, so that holding a command cannot end its transaction.
pub const TRANSACTION_LIFETIME: (&str, i32) = ("transactionLifetimeLimitSeconds", 86_400);

/// What is `None` was not given.
#[derive(Clone, Default)]
pub struct RaceOptions {
    pub switches: Option<Switches>,
    pub max_schedules: Option<u32>,
    pub keep_going: bool,
    /// Actors, from 0.
    pub schedule: Option<Vec<usize>>,
    /// Each schedule is also run with one of these.
    pub faults: Vec<AppFault>,
}

#[derive(Clone, Copy, strum::Display)]
pub enum Switches {
    #[strum(to_string = "{0}")]
    AtMost(u32),
    #[strum(to_string = "all")]
    All,
}

impl RaceOptions {
    /// Those that were given, as they would be typed.
    pub fn given(&self) -> Vec<(&'static str, String)> {
        let faults: Vec<String> = self.faults.iter().map(AppFault::to_string).collect();
        let flags = [
            ("switches", self.switches.map(|switches| switches.to_string())),
            ("max-schedules", self.max_schedules.map(|most| most.to_string())),
            ("keep-going", self.keep_going.then(|| true.to_string())),
            ("schedule", self.schedule.as_deref().map(written)),
            ("faults", (!faults.is_empty()).then(|| faults.join(","))),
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
