//! Fits the lines of a finding to the width of a terminal. No word is cut in two.

use itertools::Itertools;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

use super::Table;
use super::block::Steps;
use crate::text::printable;

pub const INDENT: &str = "  ";
const GAP: usize = 2;
/// How far each actor's lane begins after the last one's. Only one has a step on a line, so they may overlap.
const LEAST_LANE: usize = 12;
const WIDEST_LANE: usize = 48;
/// With less room than this for a step, its location goes below it.
const LEAST_STEP: usize = 30;

fn wrap(text: &str, width: usize, first: &str, later: &str) -> Vec<String> {
    let options = Options::new(width).initial_indent(first).subsequent_indent(later).break_words(false);
    textwrap::wrap(text, options.word_splitter(WordSplitter::NoHyphenation)).into_iter().map(String::from).collect()
}

/// With its later lines indented further. If it has two parts with a wide space between them, it breaks there first.
pub fn paragraph(text: &str, width: usize, indent: &str) -> String {
    let text = printable(text);
    let further = format!("{indent}{INDENT}");
    let lines = match text.split_once("   ").filter(|_| indent.len() + display_width(&text) > width) {
        Some((first, second)) => {
            [wrap(first, width, indent, &further), wrap(second.trim_start(), width, &further, &further)].concat()
        }
        None => wrap(&text, width, indent, &further),
    };
    lines.join("\n") + "\n"
}

fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(display_width(text))))
}

pub fn list(table: &Table, width: usize) -> String {
    let rows = table.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect_vec()).collect_vec();
    let widest = |at: usize| rows.iter().map(|row| display_width(&row[at]) + GAP).max().unwrap_or(0);
    let widths = (0..table.header.len()).map(widest).collect_vec();

    let fits = |widths: &[usize]| widths.iter().sum::<usize>() - GAP <= width;
    let keys = (1..=table.keys.min(widths.len())).rfind(|keys| fits(&widths[..*keys])).unwrap_or(1);
    let aligned = |cells: &[String], widths: &[usize]| {
        cells.iter().zip(widths).map(|(cell, width)| padded(cell, *width)).join("").trim_end().to_owned()
    };
    let lines = |row: &Vec<String>| {
        if fits(&widths) {
            return aligned(row, &widths) + "\n";
        }
        let indent = " ".repeat(widths[0]);
        let rest = if fits(&[&widths[..1], &widths[keys..]].concat()) {
            vec![indent + &aligned(&row[keys..], &widths[keys..])]
        } else {
            let cells = row[keys..].iter().filter(|cell| !cell.is_empty());
            cells.flat_map(|cell| wrap(cell, width, &indent, &format!("{indent}{INDENT}"))).collect()
        };
        [aligned(&row[..keys], &widths)].into_iter().chain(rest).join("\n") + "\n"
    };
    rows.iter().map(lines).collect()
}

/// "near src/wallets.js:21" as "near wallets.js:21"
fn without_folders(location: &str) -> String {
    let near = if location.starts_with("near ") { "near " } else { "" };
    location.rsplit_once('/').map_or(location.to_owned(), |(_, name)| format!("{near}{name}"))
}

pub fn steps(steps: &Steps, width: usize) -> String {
    let mut rows =
        steps.rows.iter().map(|row| (row.actor, printable(&row.text), printable(&row.location))).collect_vec();
    let room = width.saturating_sub(INDENT.len());
    let later_lanes = steps.actors.len() - 1;
    let for_locations = |rows: &[(usize, String, String)]| {
        rows.iter().map(|(.., it)| display_width(it)).filter(|it| *it > 0).max().map_or(0, |it| it + GAP)
    };
    // The line to change stands whole below the steps.
    if for_locations(&rows) > room / 3 {
        for (.., location) in &mut rows {
            *location = without_folders(location);
        }
    }
    let for_locations = for_locations(&rows);
    let has_a_column = room.saturating_sub(for_locations + later_lanes * LEAST_LANE) >= LEAST_STEP;
    let room = if has_a_column { room - for_locations } else { room };
    let widest = rows.iter().map(|(_, text, _)| display_width(text)).max().unwrap_or(0);
    let lane = (room.saturating_sub(widest) / later_lanes.max(1))
        .max(room / 4)
        .min(widest + GAP)
        .clamp(LEAST_LANE, WIDEST_LANE);
    let end = room.min(later_lanes * lane + widest);

    let names = steps.actors.iter().map(|name| padded(&printable(name), lane)).join("");
    let mut lines = Vec::from_iter((later_lanes > 0).then_some(names));
    for (actor, text, location) in rows {
        let indent = " ".repeat(actor * lane);
        let mut own = wrap(&text, room, &indent, &format!("{indent}{INDENT}"));
        if has_a_column {
            own[0] = padded(&own[0], end) + &" ".repeat(GAP) + &location;
        } else if !location.is_empty() {
            own.push(format!("{indent}{INDENT}{location}"));
        }
        lines.extend(own);
    }
    lines.iter().map(|line| format!("{INDENT}{}\n", line.trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::block::StepRow;

    #[test]
    fn lanes_overlap_before_a_step_wraps_and_a_location_is_never_cut() {
        let row = |actor| StepRow {
            actor,
            text: "wallets.findOne → balance: 100".to_owned(),
            location: "src/wallets.js:19".to_owned(),
            is_blamed: false,
            is_folded: false,
        };
        let two = Steps { actors: vec!["request 1".into(), "request 2".into()], rows: vec![row(0), row(1)] };
        let starts = |width| steps(&two, width).lines().map(|line| line.len() - line.trim_start().len()).collect_vec();
        assert_eq!([starts(160), starts(70), starts(50)], [&[2, 2, 34][..], &[2, 2, 21], &[2, 2, 4, 20, 22]]);
        for width in [50, 70, 160] {
            let text = steps(&two, width);
            assert!(text.lines().all(|line| display_width(line) <= width), "{text}");
            assert_eq!(text.matches(if width == 50 { " wallets.js:19" } else { " src/wallets.js:19" }).count(), 2);
        }
    }
}
