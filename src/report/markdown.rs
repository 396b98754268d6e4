//! Blocks as Markdown.

use super::{Block, Table};

pub fn markdown(blocks: &[Block]) -> String {
    let render = |block: &Block| match block {
        _ if block.is_empty() => None,
        Block::Title(text) => Some(format!("## {}\n", escaped(text))),
        Block::Heading(text) => Some(format!("### {}\n", escaped(text))),
        Block::Text(lines) => Some(lines.iter().map(|line| format!("- {}\n", escaped(line))).collect()),
        Block::Marks(marks) => {
            Some(marks.iter().map(|it| format!("- {} {}\n", it.mark.symbol(), escaped(&it.text))).collect())
        }
        Block::Table(each) | Block::Lanes(each) | Block::Timeline(each) => Some(table(each)),
        Block::Chart(_) | Block::Charts(..) | Block::PageTable(_) => None,
    };
    blocks.iter().filter_map(render).collect::<Vec<_>>().join("\n")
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
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => text.extend(['\\', each]),
            _ => text.push(each),
        }
        text
    })
}
