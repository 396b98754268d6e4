//! `lab app`

use strum::VariantNames;

use super::program::{ProgramArgs, on_throwaway};
use super::{Exit, Invocation};
use crate::app::{self, AppOptions, FAULTS};
use crate::problem::{Context, Problem, Result};
use crate::results::AppFault;

/// Runs your own program once for each fault, and says what each fault did to its data
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// Names of faults, `default` or `all`; `all` adds crash and resend
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "default")]
    faults: Vec<String>,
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

fn faults(names: &[String], is_test_suite: bool) -> Result<Vec<AppFault>> {
    let known = [AppFault::VARIANTS, &["default", "all"]].concat();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Problem::unknown("lab app", "fault", name, &known));
    }
    let has = |name: &str| names.iter().any(|each| each == name);
    let mut rows =
        FAULTS.iter().filter(|row| has("all") || has("default") && row.is_default || has(&row.fault.to_string()));
    let faults = rows.clone().map(|row| row.fault).collect();
    match rows.find(|row| is_test_suite && !row.is_default) {
        Some(row) => Err(Problem::mistake(format!(
            "--tests never runs a suite again, so it cannot have the fault {}",
            row.fault
        ))),
        None => Ok(faults),
    }
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    which::which(&args.command[0]).or_mistake(format!("cannot run `{}`", args.command[0]))?;
    let options = AppOptions {
        faults: faults(&args.faults, args.tests)?,
        program: args.program.options(Vec::from_iter(args.tests.then(|| "--tests".to_owned())), invocation),
        command: args.command,
        only_trial: args.trial,
        is_test_suite: args.tests,
    };
    on_throwaway("app", &options.program, invocation, async |deployment| {
        app::examine(&options, deployment, &invocation.user).await
    })
    .await
}
