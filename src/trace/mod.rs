//! What one trial shows: its steps, its ends, its data and its checks. It is all plain data.

pub mod access;
mod assertion;
pub mod checks;
pub mod faults;
pub mod step;
mod whole;

pub use assertion::{Assertion, LONGEST_VALUE};
pub use checks::Checks;
pub use whole::*;

pub const MOST_ACTORS: usize = 4;
