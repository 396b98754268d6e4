//! Statistics over saved runs.

mod checks;
mod difference;
mod metric;
mod side;
mod stats;

pub use checks::{CheckRow, check_rows};
pub use difference::{Comparison, Difference, Finding};
pub use metric::{Group, Metric};
pub use side::{Side, differing_settings};
pub use stats::Estimate;
