//! Fits a table to the width of a terminal. Text wraps. Figures never do: their columns go on in another table.

use comfy_table::{CellAlignment, ColumnConstraint, Width, presets};
use itertools::Itertools;

use super::Table;
use crate::text::printable;

const GAP: usize = 2;
/// Of a column of figures. A longer one may take two lines.
const SHORT_HEADER: usize = 16;
/// A longer word may be cut in two.
const LONGEST_WORD: usize = 18;

#[derive(Clone)]
struct Column {
    /// The header first. A cell may have several lines.
    cells: Vec<String>,
    is_numeric: bool,
    width: usize,
    least: usize,
}

fn width_of(text: &str) -> usize {
    text.lines().map(unicode_width::UnicodeWidthStr::width).max().unwrap_or(0)
}

impl Column {
    fn new(cells: Vec<String>, is_numeric: bool) -> Self {
        let longest_word = |cell: &String| cell.split_whitespace().map(width_of).max().unwrap_or(0).min(LONGEST_WORD);
        let least = |(row, cell): (usize, &String)| {
            if is_numeric && (row > 0 || cell.len() <= SHORT_HEADER) { width_of(cell) } else { longest_word(cell) }
        };
        let width = cells.iter().map(|cell| width_of(cell)).max();
        let least = cells.iter().enumerate().map(least).max();
        Self { cells, is_numeric, width: width.unwrap_or(0).max(1), least: least.unwrap_or(0).max(1) }
    }
}

fn columns(table: &Table) -> Vec<Column> {
    let cells = |at: usize| [&table.header].into_iter().chain(&table.rows).map(|row| printable(&row[at])).collect();
    table.numeric().into_iter().enumerate().map(|(at, is_numeric)| Column::new(cells(at), is_numeric)).collect()
}

fn total(columns: &[Column], width: fn(&Column) -> usize) -> usize {
    columns.iter().map(|column| width(column) + GAP).sum::<usize>().saturating_sub(GAP)
}

pub fn table(table: &Table, width: usize) -> String {
    let mut keys = columns(table);
    let others = keys.split_off(table.keys.min(keys.len()));
    let mut parts = vec![keys.clone()];
    for column in others {
        match parts.last_mut() {
            Some(part) if part.len() == keys.len() || total(part, |it| it.least) + GAP + column.least <= width => {
                part.push(column)
            }
            _ => parts.push([&keys[..], &[column]].concat()),
        }
    }
    // A row with nothing in the later columns is not repeated for them.
    for part in &mut parts[1..] {
        let has_cells = (0..=table.rows.len())
            .map(|row| part[keys.len()..].iter().any(|it| !it.cells[row].is_empty()))
            .collect_vec();
        for column in part {
            column.cells =
                column.cells.drain(..).zip(&has_cells).filter(|(_, has)| **has).map(|(cell, _)| cell).collect();
        }
    }
    parts.into_iter().map(|part| draw(part, width)).join("\n")
}

/// Where there is no room beside a step, its result goes below it.
pub fn timeline(table: &Table, width: usize) -> String {
    let mut columns = columns(table);
    if total(&columns, |it| it.width) > width
        && let Some(results) = columns.pop_if(|last| last.cells[0] == "result")
        && let Some(steps) = columns.pop()
    {
        let both =
            |(step, result): (String, &String)| if result.is_empty() { step } else { format!("{step}\n→ {result}") };
        let results = [String::new()].into_iter().chain(results.cells.into_iter().skip(1)).collect_vec();
        let mut steps = Column::new(steps.cells.into_iter().zip(&results).map(both).collect(), false);
        steps.least = steps.width.min("[UnknownTransactionCommitResult]".len());
        columns.push(steps);
    }
    draw(columns, width)
}

fn draw(mut columns: Vec<Column>, width: usize) -> String {
    for _ in width..total(&columns, |it| it.width) {
        // Words are cut only when nothing else is left.
        let widest = columns
            .iter_mut()
            .filter(|it| it.width > 1)
            .max_by_key(|it| (it.width > it.least, !it.is_numeric, it.width));
        if let Some(column) = widest {
            column.width -= 1;
        }
    }
    let mut text = comfy_table::Table::new();
    let rows =
        (0..columns.first().map_or(0, |it| it.cells.len())).map(|row| columns.iter().map(move |it| &it.cells[row]));
    text.load_style(presets::NOTHING).add_rows(rows.map(Vec::from_iter));
    for (drawn, column) in text.column_iter_mut().zip(&columns) {
        drawn.set_padding((0, GAP as u16));
        drawn
            .set_constraint(ColumnConstraint::Absolute(Width::Fixed((column.width + GAP).min(u16::MAX.into()) as u16)));
        drawn.set_cell_alignment(if column.is_numeric { CellAlignment::Right } else { CellAlignment::Left });
    }
    text.trim_fmt() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_that_do_not_fit_go_on_below_with_their_keys() {
        let row = ["cb", "1,200", "205 (198–211)", "11.9 (11.0–12.4)"].map(String::from).to_vec();
        let text = table(&Table::new(["strategy", "committed", "commits/s", "p50 ms"], [row]), 40);
        let expected = "strategy  committed      commits/s\ncb            1,200  205 (198–211)\n\n\
            strategy            p50 ms\ncb        11.9 (11.0–12.4)\n";
        assert_eq!(text, expected);
    }
}
