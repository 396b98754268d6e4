//! `lab show`

use super::{Exit, Invocation, console};
use crate::problem::Result;
use crate::report;
use crate::results::SavedRun;
use crate::saving::Ended;

/// Prints a saved run again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lab show before-the-fix")]
pub struct Args {
    /// A run's folder, or its id or label in the results folder [default: the latest]
    run: Option<String>,
    /// Appends a summary in Markdown, as $GITHUB_STEP_SUMMARY wants
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<std::path::PathBuf>,
    /// Writes the findings as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<std::path::PathBuf>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let results_folder = invocation.common.results_folder();
    let run = args.run.as_ref().map_or_else(|| results_folder.latest(), |name| results_folder.open(name))?;
    invocation.reports.borrow_mut().runs.push(run.folder.clone());
    print(&run).map(|()| Exit::Held)
}

fn print(run: &SavedRun) -> Result<()> {
    for warning in &run.meta.warnings {
        console::warning(warning);
    }
    console::blocks(&report::run(run)?)
}

/// Prints a run that has just ended by reading back what was saved, and then what cut it short.
pub fn ended(ended: &Ended, invocation: &Invocation) -> (Option<SavedRun>, Exit) {
    invocation.reports.borrow_mut().runs.push(ended.folder.clone());
    let saved = SavedRun::open(&ended.folder).and_then(|run| print(&run).map(|()| run));
    let problem = ended.problem.as_ref().or(saved.as_ref().err());
    let exit = problem.map_or(Exit::Held, console::problem).max(ended.verdict.into());
    (saved.ok(), exit)
}
