//! Blocks as text for a terminal.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, presets};

use super::{Block, Mark, Table};
use crate::text::printable;

/// With colours, which the stream that prints it strips where they are not wanted.
pub fn terminal(blocks: &[Block]) -> String {
    let bold = Style::new().bold();
    let render = |block: &Block| match block {
        _ if block.is_empty() => None,
        Block::Title(text) | Block::Heading(text) => Some(format!("{bold}{}{bold:#}\n", printable(text))),
        Block::Text(lines) => Some(lines.iter().map(|line| printable(line) + "\n").collect()),
        Block::Marks(marks) => Some(marks.iter().fold(String::new(), |mut text, marked| {
            let colour = match marked.mark {
                Mark::Good => AnsiColor::Green.on_default(),
                Mark::Bad => AnsiColor::Red.on_default(),
                Mark::Doubt => AnsiColor::Yellow.on_default(),
                Mark::Note => Style::new(),
            };
            text += &format!("{colour}{}{colour:#} {}\n", marked.mark.symbol(), printable(&marked.text));
            text.extend(marked.details.iter().map(|detail| format!("    {}\n", printable(detail))));
            text
        })),
        Block::Table(each) | Block::Lanes(each) => Some(table(each)),
        Block::Chart(_) | Block::PageTable(_) => None,
    };
    blocks.iter().filter_map(render).collect::<Vec<_>>().join("\n")
}

fn table(table: &Table) -> String {
    let cells = |row: &Vec<String>| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>();
    let mut text = comfy_table::Table::new();
    text.load_style(presets::NOTHING).set_header(cells(&table.header)).add_rows(table.rows.iter().map(cells));
    for (column, is_numeric) in text.column_iter_mut().zip(table.numeric()) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_numeric { CellAlignment::Right } else { CellAlignment::Left });
    }
    text.trim_fmt() + "\n"
}
