//! `lab new`

use super::{Exit, console};
use crate::problem::Result;
use crate::report::Block;
use crate::scenario::{catalog, scaffold};

/// Writes scenarios/NAME.js, with lab.d.ts beside it; never overwrites
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lab new checkout --from hot-wallets")]
pub struct Args {
    name: String,
    /// The scenario to copy, with its imports [default: a short script]
    #[arg(long, value_name = "SCENARIO")]
    from: Option<String>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let from = args.from.as_deref().map(catalog::open).transpose()?;
    let scaffold = scaffold::write(&args.name, from.as_ref())?;
    for path in &scaffold.kept {
        console::warning(&format!("kept your {}, which differs from the original's", path.display()));
    }
    let written = scaffold.written.iter().map(|path| format!("wrote {}", path.display()));
    let next = format!("run it with: lab run {}", shell_words::quote(args.name.trim_end_matches(".js")));
    console::blocks(&[Block::Text(written.chain([next]).collect())]).map(|()| Exit::Held)
}
