//! `lab app`

use super::program::{ProgramArgs, faults, on_throwaway};
use super::{Exit, Invocation};
use crate::app::{self, AppOptions};
use crate::oracle::Standard;
use crate::problem::{Context, Result};
use crate::trace::faults::{OF_ONE_CALL, Offer};

/// Runs your own program once for each fault, and says what each fault did to its data
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// Names of faults, `default` or `all`; `all` adds crash and resend
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "default")]
    faults: Vec<String>,
    /// With 2, also puts a second fault on each command that appears only after a first
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    depth: u8,
    /// Makes the program's standard output part of its answer
    #[arg(long, conflicts_with_all = ["verify_only", "tests"])]
    compare_output: bool,
    /// The program is a test suite: its exit code is the verdict, and only transactions get faults
    #[arg(long, conflicts_with_all = ["effects", "verify_only"])]
    tests: bool,
    /// Runs only this trial
    #[arg(long, value_name = "N")]
    trial: Option<u32>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  lab app -- python3 charge.py
  lab app --setup ./seed.sh --env DATABASE_URL --ignore audit_log -- ./checkout 42
  lab app --serve 'python3 shop.py' --faults all -- curl -f -X POST 127.0.0.1:{port}/pay
  lab app --tests -- pytest";

pub async fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    which::which(&args.command[0]).or_mistake(format!("cannot run `{}`", args.command[0]))?;
    let (standard, command, offers): (_, _, &[Offer]) = match (args.tests, args.program.verify_only) {
        (true, _) => (Standard::Suite, "lab app --tests", &[Offer::Always]),
        (_, true) => (Standard::Verify, "lab app", OF_ONE_CALL),
        _ => (Standard::RepeatedCall, "lab app", OF_ONE_CALL),
    };
    let flags = [("--tests", args.tests), ("--compare-output", args.compare_output), ("--depth=2", args.depth == 2)];
    let options = AppOptions {
        faults: faults(command, &args.faults, offers)?,
        program: args.program.options(
            std::slice::from_ref(&args.command),
            flags.iter().filter(|it| it.1).map(|it| it.0.to_owned()).collect(),
            invocation,
        )?,
        command: args.command,
        only_trial: args.trial,
        depth: args.depth,
        compares_output: args.compare_output,
        standard,
    };
    on_throwaway("app", &options.program, invocation, async |deployment, network| {
        app::examine(&options, deployment, network, &invocation.user).await
    })
    .await
}
