//! Gives each strategy one colour for the whole page.

use indexmap::IndexSet;

use crate::results::SavedRun;

const COLOURS: [&str; 7] = ["c0", "c1", "c2", "c3", "c4", "c5", "c6"];
const DASHES: [&str; 4] = ["none", "7 4", "2 3", "9 3 2 3"];

#[derive(Clone, Copy)]
pub struct Look {
    /// A class of the style sheet.
    pub colour: &'static str,
    pub dashes: &'static str,
}

pub struct Looks(IndexSet<String>);

impl Look {
    pub const ERRORS: Self = Self { colour: "bad", dashes: DASHES[1] };

    /// For what is not a strategy's own.
    pub fn neutral(index: usize) -> Self {
        Self { colour: "faint", dashes: DASHES[index % DASHES.len()] }
    }
}

impl Looks {
    pub fn new(runs: &[&SavedRun]) -> Self {
        let strategies = runs.iter().flat_map(|run| &run.trials).map(|trial| trial.variant.strategy.clone());
        Self(strategies.filter(|name| !name.is_empty()).collect())
    }

    /// Dashes tell apart the lines of one strategy in one chart, by their `index`.
    pub fn of(&self, strategy: &str, index: usize) -> Look {
        let at = self.0.get_index_of(strategy).unwrap_or(0);
        Look { colour: COLOURS[at % COLOURS.len()], dashes: DASHES[(index + at / COLOURS.len()) % DASHES.len()] }
    }
}
