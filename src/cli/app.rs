//! `lab app`

use std::time::Duration;

use super::flags::positive_time;
use super::reaper::Reaper;
use super::{Exit, Invocation, show};
use crate::app::{self, AppOptions};
use crate::cluster::{self, Home};
use crate::problem::{Context, Result};
use crate::results::RunWriter;

const DEFAULT_VARIABLE: &str = "MONGODB_URI";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs your own program once for each fault, and says what each fault did
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lab app -- python3 charge.py\n  lab app --setup './seed.sh' --env DATABASE_URL --ignore audit_log -- ./checkout 42"
)]
pub struct Args {
    /// A shell command that fills the empty databases before each run
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The variable in which the program finds its connection string [default: MONGODB_URI]
    #[arg(long, value_name = "NAME", value_parser = variable)]
    env: Option<String>,
    /// Leaves a collection's effects out, as NAME or DATABASE.NAME; may be repeated
    #[arg(long, value_name = "COLLECTION")]
    ignore: Vec<String>,
    /// How long the program may run [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    timeout: Option<Duration>,
    /// Runs only this trial
    #[arg(long, value_name = "N")]
    trial: Option<u32>,
    /// A name for the run
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<String>,
}

fn variable(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.contains('=') {
        Err("it takes the name of a variable, and no value")
    } else {
        Ok(name.to_owned())
    }
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    let (spec, home, user) = (invocation.common.own_spec("app")?, Home::find()?, &invocation.user);
    which::which(&args.command[0]).or_mistake(format!("cannot run `{}`", args.command[0]))?;
    let given = [
        ("--setup", args.setup.clone()),
        ("--env", args.env.clone()),
        ("--timeout", args.timeout.map(crate::text::span)),
    ];
    let flags = given
        .into_iter()
        .filter_map(|(flag, value)| Some((flag, value?)))
        .chain(args.ignore.iter().map(|name| ("--ignore", name.clone())));
    let options = AppOptions {
        flags: flags
            .chain(invocation.common.server_flags())
            .flat_map(|(flag, value)| [flag.to_owned(), value])
            .collect(),
        command: args.command,
        setup: args.setup,
        variable: args.env.unwrap_or_else(|| DEFAULT_VARIABLE.to_owned()),
        ignored: args.ignore,
        timeout: args.timeout.unwrap_or(DEFAULT_TIMEOUT),
        only_trial: args.trial,
        label: args.label,
        results: invocation.common.results.clone(),
    };
    crate::machine::require_files(256)?;
    RunWriter::check(&options.results)?;
    invocation.catch_signals()?;
    let _reaper = Reaper::start()?;
    let deployment = cluster::throwaway(&spec, &home, user).await?;
    let exit = app::examine(&options, &deployment, user).await.map(|ended| show::ended(&ended).1);
    deployment.release().await.and(exit)
}
