//! Statistics over saved runs.

mod checks;
mod difference;
mod group;
mod side;
mod stats;

pub use checks::{CheckRow, check_rows};
pub use difference::{Comparison, Difference, Finding};
pub use group::Group;

pub use crate::results::Metric;
pub use side::{Side, differing_settings};
pub use stats::{ALPHA, Estimate, rank_test};
