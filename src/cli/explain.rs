//! `lab explain`

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use super::{Exit, console};
use crate::explain::{self, Explanation};
use crate::problem::{Context, Result};
use crate::report;

/// Explains an error, or the transactions in a mongod log
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An error's code, name or message; or a file with a log or a message, or - for standard input
    #[arg(value_name = "TEXT|FILE", required = true)]
    words: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  lab explain 251
  lab explain 'Transaction with { txnNumber: 3 } has been aborted'
  lab explain mongod.log
  gunzip -c mongod.log.gz | lab explain -";

pub fn run(args: &Args) -> Result<Exit> {
    let text = args.words.join(" ");
    let input: Box<dyn Read> = match Path::new(&text) {
        _ if text == "-" => Box::new(std::io::stdin()),
        path if path.exists() && !path.is_dir() => {
            Box::new(File::open(path).or_mistake(format!("cannot read {text}"))?)
        }
        _ => Box::new(text.as_bytes()),
    };
    let blocks = match explain::explain(BufReader::with_capacity(1 << 16, input))? {
        Explanation::Error(error) => report::explained_error(&error),
        Explanation::Log(log) => report::explained_log(&log),
    };
    console::blocks(&blocks).map(|()| Exit::Held)
}
