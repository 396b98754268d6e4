//! Turns the user's program into trials, and saves them: `lab app` and `lab race`.

mod faults;
mod race;

use std::collections::BTreeSet;

pub use self::faults::{AppOptions, examine};
pub use self::race::{RacingOptions, race};
use crate::engine::{Policy, could_give};
use crate::problem::{Problem, Result};
use crate::trace::Trace;

/// Refuses an id for `--only` that these routes cannot have, given their clean runs.
fn check_only<'a>(
    policy: &Policy,
    routes: &str,
    clean: impl Iterator<Item = &'a Trace>,
    others: impl Iterator<Item = String>,
) -> Result<()> {
    let written: BTreeSet<String> = clean.flat_map(Trace::written).collect();
    match policy.only.as_ref().filter(|id| !could_give(id, routes, &written, &others.collect())) {
        Some(id) => {
            Err(Problem::mistake(format!("{id} is no finding of {routes}")).help("the ids are in a run's findings.csv"))
        }
        None => Ok(()),
    }
}

fn no_effects(who: &str) -> Problem {
    Problem::inconclusive(format!("{who} to the output of --effects"))
        .help("that command must list all the effects so far, one to a line")
}
