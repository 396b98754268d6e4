//! `lab report`

use std::path::PathBuf;

use super::{Exit, Invocation, console};
use crate::problem::{Context, Result};
use crate::report::{self, Block};

/// Writes one self-contained HTML page
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lab report -o report.html\n  lab report before after -o change.html")]
pub struct Args {
    /// A run's folder, id or label; several are laid over each other [default: the latest]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let results_folder = invocation.common.results_folder();
    let runs = if args.runs.is_empty() {
        vec![results_folder.latest()]
    } else {
        args.runs.iter().map(|name| results_folder.open(name)).collect()
    };
    let page = report::page(runs.into_iter().collect::<Result<_>>()?)?;
    std::fs::write(&args.output, page).or_trouble(format!("cannot write {}", args.output.display()))?;
    console::blocks(&[Block::line(format!("wrote {}", args.output.display()))]).map(|()| Exit::Held)
}
