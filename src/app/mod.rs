//! Turns the user's program into trials, and saves them: `lab app` and `lab race`.

mod faults;
mod race;

pub use self::faults::{AppOptions, examine};
pub use self::race::{RacingOptions, race};
use crate::problem::Problem;

fn no_effects(who: &str) -> Problem {
    Problem::inconclusive(format!("{who} to the output of --effects"))
        .help("that command must list all the effects so far, one to a line")
}
