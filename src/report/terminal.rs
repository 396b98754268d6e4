//! Blocks as text for a terminal.

use anstyle::{AnsiColor, Style};

use super::{Block, Mark, fit, lines};
use crate::text::printable;

/// With colours, which the stream that prints it strips where they are not wanted.
pub fn terminal(blocks: &[Block], width: usize) -> String {
    let bold = Style::new().bold();
    let render = |block: &Block| match block {
        _ if block.is_empty() => None,
        Block::Title(text) | Block::Heading(text) => Some(format!("{bold}{}{bold:#}\n", printable(text))),
        Block::Text(lines) => Some(lines.iter().map(|line| printable(line) + "\n").collect()),
        Block::Marks(marks) => Some(marks.iter().fold(String::new(), |mut text, marked| {
            let colour = colour(marked.mark);
            text += &format!("{colour}{}{colour:#} {}\n", marked.mark.symbol(), printable(&marked.text));
            text.extend(marked.details.iter().map(|detail| format!("    {}\n", printable(detail))));
            text
        })),
        Block::Table(each) | Block::Lanes(each) => Some(fit::table(each, width)),
        Block::Timeline(each) => Some(fit::timeline(each, width)),
        Block::List(each) => Some(lines::list(each, width)),
        Block::Finding(marked) => {
            let colour = colour(marked.mark);
            let headline = lines::paragraph(&format!("{} {}", marked.mark.symbol(), marked.text), width, "");
            Some(format!("{colour}{}{colour:#}\n{}", headline.trim_end(), remarks(&marked.details, width)))
        }
        Block::Remarks(quote, sentences) => {
            let quote = quote.iter().map(|parts| parts.join("   "));
            Some(remarks(&quote.chain(sentences.iter().cloned()).collect::<Vec<_>>(), width))
        }
        Block::Steps(steps) => Some(lines::steps(steps, width)),
        Block::Chart(_) | Block::Charts(..) | Block::Grid(_) | Block::Anchor(_) => None,
        Block::PageTable(_) | Block::PageSteps(..) | Block::PageCommands(_) | Block::PageOnly(_) => None,
    };
    blocks.iter().filter_map(render).collect::<Vec<_>>().join("\n")
}

fn colour(mark: Mark) -> Style {
    match mark {
        Mark::Good => AnsiColor::Green.on_default(),
        Mark::Bad => AnsiColor::Red.on_default(),
        Mark::Doubt => AnsiColor::Yellow.on_default(),
        Mark::Note => Style::new(),
    }
}

fn remarks(sentences: &[String], width: usize) -> String {
    sentences.iter().map(|sentence| lines::paragraph(sentence, width, lines::INDENT)).collect()
}
