//! `types.csv`: a row for each trial of a mix and each type of request.

use std::collections::HashMap;
use std::path::Path;

use super::cell::{guarded, unguarded};
use super::{Figure, Summary, Variant, parse_cell};
use crate::problem::{Context, Result};

pub const FILE: &str = "types.csv";

fn figures() -> impl Iterator<Item = Figure> {
    Figure::ALL.iter().copied().filter(|figure| figure.is_of_each_type())
}

pub(super) fn header() -> Vec<&'static str> {
    ["trial", "type"].into_iter().chain(figures().map(Figure::name)).collect()
}

pub(super) fn cells(row: &Summary) -> Vec<String> {
    let keys = [row.trial.to_string(), guarded(&row.variant.request_type).into_owned()];
    keys.into_iter().chain(figures().map(|figure| row.cell(figure))).collect()
}

impl Summary {
    /// A row of this trial for one type, with no figures yet.
    pub fn for_type(&self, name: &str) -> Self {
        let variant = Variant { request_type: name.to_owned(), ..self.variant.clone() };
        Self { variant, figures: Default::default(), ..self.clone() }
    }
}

/// A run that is no mix has none. A trial that a crash left without its row in `summary.csv` has none either.
pub(super) fn read(path: &Path, trials: &[Summary], is_cut_short: bool) -> Result<Vec<Summary>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let doing = format!("cannot read {}", path.display());
    let mut rows = Vec::new();
    let trials: HashMap<String, &Summary> = trials.iter().map(|trial| (trial.trial.to_string(), trial)).collect();
    for cells in csv::Reader::from_path(path).or_mistake(&doing)?.deserialize::<HashMap<String, String>>() {
        let cells = if cells.is_err() && is_cut_short { break } else { cells.or_mistake(&doing)? };
        let cell =
            |name: &str| cells.get(name).map(|cell| unguarded(cell)).ok_or(format!("it lacks the column {name}"));
        let Some(trial) = trials.get(cell("trial").or_mistake(&doing)?) else { continue };
        let mut row = trial.for_type(cell("type").or_mistake(&doing)?);
        for figure in figures() {
            row[figure] = parse_cell(cell(figure.name()).or_mistake(&doing)?);
        }
        // The warm-up takes the same share of every type.
        let share = row[Figure::Committed].zip(trial[Figure::Committed]).map(|(own, all)| own / all.max(1.0));
        row[Figure::Samples] = share.zip(trial[Figure::Samples]).map(|(share, all)| (share * all).round());
        rows.push(row);
    }
    Ok(rows)
}
