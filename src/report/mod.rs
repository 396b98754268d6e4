//! Tables and HTML, from saved runs only.

mod app;
mod block;
mod chart;
mod checks;
mod comparison;
mod figures;
mod findings;
mod formats;
mod html;
mod load;
mod load_charts;
mod markdown;
mod numbers;
mod race;
mod remedy;
mod run;
mod terminal;
mod time_charts;
mod timeline;

pub use block::{Block, Mark, Marked, Table};
pub use comparison::comparison;
pub use formats::{csv, json, rows};
pub use html::page;
pub use markdown::markdown;
pub use run::{run, verdicts};
pub use terminal::terminal;
