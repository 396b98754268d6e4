//! `lab explain`

use std::fs::File;
use std::path::Path;

use super::{Exit, console};
use crate::explain::{self, Explanation, Input};
use crate::problem::{Context, Result};
use crate::report;

/// Explains an error, or the transactions in a mongod log
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An error's code, name or message; or files with a log, or - for standard input
    #[arg(value_name = "TEXT|FILE", required = true)]
    words: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  lab explain 251
  lab explain 'Transaction with { txnNumber: 3 } has been aborted'
  lab explain mongod.log.1.gz mongod.log
  docker logs mongo | lab explain -";

pub fn run(args: &Args) -> Result<Exit> {
    let text = args.words.join(" ");
    let is_file = |word: &String| word == "-" || Path::new(word).exists() && !Path::new(word).is_dir();
    let open = |name: &String| match name.as_str() {
        "-" => Ok(Input { name: "standard input".to_owned(), bytes: Box::new(std::io::stdin()) }),
        _ => Ok(Input {
            name: name.clone(),
            bytes: Box::new(File::open(name).or_mistake(format!("cannot read {name}"))?),
        }),
    };
    let explanation = if is_file(&text) {
        explain::explain(vec![open(&text)?])
    } else if is_file(&args.words[0]) {
        explain::explain(args.words.iter().map(open).collect::<Result<_>>()?)
    } else {
        explain::explain_text(&text)
    };
    let blocks = match explanation? {
        Explanation::Error(error) => report::explained_error(&error),
        Explanation::Log(log) => report::explained_log(&log),
    };
    console::blocks(&blocks).map(|()| Exit::Held)
}
