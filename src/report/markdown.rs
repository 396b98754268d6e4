//! Blocks as Markdown.

use super::{Block, Mark, Table};
use crate::problem::{Problem, Result};
use crate::results::SavedRun;

/// GitHub refuses a step's summary of more than 1 MiB.
const LONGEST_SUMMARY: usize = 1_000_000;
const CUT: &str = "\nThe rest is left out. `lab show` has all of it.\n";

/// For a file that has `used` bytes. What does not fit is left out at the end, where the least important is.
pub fn summary(runs: &[SavedRun], problems: &[Problem], used: usize) -> Result<String> {
    let mut blocks = vec![Block::Marks(problems.iter().map(|problem| Mark::Bad.on(problem.to_string())).collect())];
    for run in runs {
        blocks.push(Block::Title(format!("{}: {}", run.meta.verdict, super::run::title(run))));
        blocks.extend(super::run::body(run)?);
        blocks
            .push(Block::Marks(run.meta.warnings.iter().map(|it| Mark::Doubt.on(format!("warning: {it}"))).collect()));
    }
    Ok(within(
        format!("{}{}", if used > 0 { "\n" } else { "" }, markdown(&blocks)),
        LONGEST_SUMMARY.saturating_sub(used),
    ))
}

fn within(mut text: String, room: usize) -> String {
    if text.len() > room {
        text.truncate(text.as_bytes()[..room].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        text += CUT;
    }
    text
}

pub fn markdown(blocks: &[Block]) -> String {
    let render = |block: &Block| match block {
        _ if block.is_empty() => None,
        Block::Title(text) => Some(format!("## {}\n", escaped(text))),
        Block::Heading(text) => Some(format!("### {}\n", escaped(text))),
        Block::Text(lines) => Some(lines.iter().map(|line| item(line)).collect()),
        Block::Marks(marks) => Some(marks.iter().fold(String::new(), |mut text, it| {
            text += &format!("- {} {}\n", it.mark.symbol(), escaped(&it.text));
            text.extend(it.details.iter().map(|detail| format!("  {}", item(detail))));
            text
        })),
        Block::Table(each) | Block::Lanes(each) | Block::Timeline(each) | Block::List(each) => Some(table(each)),
        Block::Finding(marked) => {
            let details: String = marked.details.iter().map(|detail| item(detail)).collect();
            Some(format!("### {} {}\n\n{details}", marked.mark.symbol(), escaped(&marked.text)))
        }
        Block::Remarks(quote, lines) => {
            let quote = quote.iter().map(|[location, code]| item(&format!("{location}: {code}")));
            Some(quote.chain(lines.iter().map(|line| item(line))).collect())
        }
        Block::Steps(steps) => Some(table(&steps.table())),
        Block::Chart(_) | Block::Charts(..) | Block::Grid(_) | Block::Anchor(_) => None,
        Block::PageTable(_) | Block::PageSteps(..) | Block::PageCommands(_) | Block::PageOnly(_) => None,
    };
    blocks.iter().filter_map(render).collect::<Vec<_>>().join("\n")
}

/// A line that begins with a dash belongs to the one above it.
fn item(line: &str) -> String {
    line.strip_prefix("- ")
        .map_or_else(|| format!("- {}\n", escaped(line)), |inner| format!("  - {}\n", escaped(inner)))
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let row = |row: &Vec<String>| line(row.iter().map(|cell| escaped(cell)).collect());
    let rule = table.numeric().into_iter().map(|is_numeric| if is_numeric { "--:" } else { "---" }.to_owned());
    [row(&table.header), line(rule.collect())].into_iter().chain(table.rows.iter().map(row)).collect()
}

fn escaped(text: &str) -> String {
    crate::text::printable(text).chars().fold(String::new(), |mut text, each| {
        match each {
            '<' => text += "&lt;",
            '>' => text += "&gt;",
            '&' => text += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' | '!' => text.extend(['\\', each]),
            _ => text.push(each),
        }
        text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_too_long_is_cut_at_a_line_and_says_so() {
        assert_eq!(within("ab\néé\ncd\n".to_owned(), 6), format!("ab\n{CUT}"));
        assert_eq!(within("ab\n".to_owned(), 6), "ab\n");
    }
}
