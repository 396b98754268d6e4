//! `lab merge`

use std::path::{Path, PathBuf};

use super::{Exit, Invocation, show};
use crate::problem::Result;
use crate::results::{SavedRun, merge, runs_below};
use crate::saving::Ended;

/// Makes one run of the parts of `lab api --part`, with the findings and the exit code of the whole
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lab merge downloads --junit lab.xml")]
pub struct Args {
    /// A part's folder, id or label, or a folder with parts somewhere below it
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    /// Writes JUnit XML, with a case for each route and pair
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Appends a summary in Markdown
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Writes the findings as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let mut parts = Vec::new();
    for name in &args.runs {
        let folders = runs_below(Path::new(name));
        parts.extend(folders.is_empty().then(|| invocation.common.results_folder().open(name)).transpose()?);
        parts.extend(folders.iter().map(|folder| SavedRun::open(folder)).collect::<Result<Vec<_>>>()?);
    }
    let (folder, verdict) = merge(parts, &invocation.common.results)?;
    Ok(show::ended(&Ended { folder, verdict, problem: None }, invocation).1)
}
