//! Runs side by side, for people.

use indexmap::IndexMap;

use super::{Block, Mark, Table, figures, findings, numbers, rates};
use crate::compare::{CheckRow, Comparison, Difference, Side, differing_settings};
use crate::results::{RateRow, Status, Verdict};
use crate::text::shortened;

/// Short enough for a column.
pub fn letter(side: usize) -> String {
    char::from_u32('A' as u32 + side as u32)
        .filter(char::is_ascii_uppercase)
        .map_or((side + 1).to_string(), String::from)
}

pub fn sentences(comparison: &Comparison, sides: &[Side]) -> Vec<String> {
    match sides {
        [_] => findings::within(comparison),
        _ => findings::sentences(comparison, |it| format!("{}, {} against A", it.variant, letter(it.side))),
    }
}

pub fn comparison(sides: &[Side], comparison: &Comparison, checks: &[CheckRow]) -> Vec<Block> {
    let mut blocks = vec![Block::Table(runs(sides))];
    if let [only] = sides {
        if only.is_load() {
            blocks.push(Block::Table(figures::table(&only.rows(), false)));
        }
    } else {
        let settings = differing_settings(sides);
        let row = |(name, values): (String, Vec<String>)| {
            [name].into_iter().chain(values.iter().map(|it| shortened(it, 60))).collect()
        };
        blocks.push(if settings.is_empty() {
            Block::line("No setting differs.")
        } else {
            Block::Table(Table::new(header(["settings that differ"], sides), settings.into_iter().map(row)))
        });
    }
    blocks.push(Block::Table(highest_rates(sides)));
    blocks.push(Block::Table(differences(sides, comparison)));
    let estimates =
        comparison.differences.iter().flat_map(|difference| [difference.baseline, difference.value]).flatten();
    let mut lines = Vec::from_iter(numbers::legend(estimates));
    lines.extend(sentences(comparison, sides));
    if sides.iter().any(Side::is_load) {
        lines.extend(
            comparison.unmatched.iter().map(|(side, name)| format!("{name} in {} has no counterpart.", letter(*side))),
        );
        if comparison.differences.is_empty() {
            lines.push("No variants match, so there is nothing to compare.".to_owned());
        }
    }
    blocks.push(Block::Text(lines));
    // A load's checks are news only where they went differently; its values always do.
    let status = |cell: &Option<(Status, String)>| cell.as_ref().map(|(status, _)| *status);
    let is_news =
        |row: &&CheckRow| !sides[0].is_load() || row.cells.iter().any(|cell| status(cell) == Some(Status::Violated));
    blocks.push(Block::Table(check_table(sides, checks.iter().filter(is_news))));
    blocks
}

fn header<const N: usize>(first: [&str; N], sides: &[Side]) -> Vec<String> {
    first.into_iter().map(str::to_owned).chain((0..sides.len()).map(letter)).collect()
}

fn runs(sides: &[Side]) -> Table {
    let row = |(index, side): (usize, &Side)| {
        let verdict =
            side.saved.as_ref().map(|run| run.meta.verdict).or(side.trials.iter().map(|trial| trial.verdict).max());
        let label = if side.name == side.id { "" } else { &side.name };
        let server = side.trials.first().map(|trial| trial.server_version.clone()).unwrap_or_default();
        let letter = if index == 0 && sides.len() > 1 { "A (baseline)".to_owned() } else { letter(index) };
        vec![letter, side.id.clone(), label.to_owned(), server, verdict.unwrap_or(Verdict::Held).to_string()]
    };
    Table::new(["run", "id", "label", "server", "verdict"], sides.iter().enumerate().map(row)).tidy()
}

fn highest_rates(sides: &[Side]) -> Table {
    let mut rows: IndexMap<String, Vec<String>> = IndexMap::new();
    for (index, run) in sides.iter().enumerate().filter_map(|(index, side)| Some((index, side.saved.as_ref()?))) {
        for row in run.all_if_saved::<RateRow>().unwrap_or_default() {
            rows.entry(row.variant).or_insert(vec![String::new(); sides.len()])[index] = rates::rate(row.passed_rate);
        }
    }
    Table::new(header(["highest rate of"], sides), rows.into_iter().map(|(name, rates)| [vec![name], rates].concat()))
}

fn differences(sides: &[Side], comparison: &Comparison) -> Table {
    let row = |it: &Difference| {
        let p = it.p_value.map(|p| if p < 0.001 { "<0.001".to_owned() } else { format!("{p:.3}") });
        vec![
            it.variant.clone(),
            if sides.len() == 1 { it.against.clone() } else { String::new() },
            if sides.len() > 2 { letter(it.side) } else { String::new() },
            it.metric.title().to_owned(),
            numbers::estimate(it.metric, it.baseline),
            numbers::estimate(it.metric, it.value),
            findings::change(it),
            p.unwrap_or_default(),
            it.finding.to_string(),
        ]
    };
    let [baseline, value] = if sides.len() == 2 { ["A", "B"] } else { ["baseline", "value"] };
    let header = ["variant", "against", "run", "figure", baseline, value, "change", "p", "verdict"];
    Table { keys: 4, ..Table::new(header, comparison.differences.iter().map(row)) }.tidy()
}

fn check_table<'a>(sides: &[Side], checks: impl Iterator<Item = &'a CheckRow>) -> Table {
    let row = |check: &CheckRow| {
        let cell = |cell: &Option<(Status, String)>| match cell {
            None => "not made".to_owned(),
            Some((Status::Observed, actual)) => shortened(actual, 40),
            Some((Status::Held, _)) if !check.differs() => format!("{} held", Mark::Good.symbol()),
            Some((status, actual)) => format!("{status}: {}", shortened(actual, 60)),
        };
        let note = if check.differs() { "← differs" } else { "" };
        [check.variant.clone(), check.name.clone()]
            .into_iter()
            .chain(check.cells.iter().map(cell))
            .chain([note.to_owned()])
            .collect()
    };
    Table::new(header(["variant", "check"], sides).into_iter().chain([String::new()]), checks.map(row)).tidy()
}
