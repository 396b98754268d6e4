//! `lab check`

use super::{Exit, console};
use crate::problem::Result;
use crate::report::{Block, Mark};
use crate::run::{RunOptions, RunPlan};
use crate::scenario::catalog;
use crate::text::counted;

/// Validates scenario files without a cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lab check scenarios/*.js")]
pub struct Args {
    #[arg(value_name = "SCENARIO", required = true)]
    scenarios: Vec<String>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut exit = Exit::Held;
    for name in &args.scenarios {
        match catalog::open(name).and_then(|scenario| RunPlan::new(scenario, &RunOptions::default())) {
            Ok(plan) => {
                let kind = plan.scenario.kind();
                let trials = counted(plan.trials.len() as u64, "trial");
                console::blocks(&[Block::Marks(vec![Mark::Good.on(format!("{name}: a {kind} of {trials}"))])])?;
            }
            Err(problem) => exit = exit.max(console::problem(&problem)),
        }
    }
    Ok(exit)
}
