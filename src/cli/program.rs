//! The flags that `lab app` and `lab race` share.

use std::time::Duration;

use super::Invocation;
use super::flags::{positive_time, round_trip, time};
use super::reaper::Reaper;
use super::{Exit, show};
use crate::cluster::{self, Deployment, Home, Needs};
use crate::data::Ignored;
use crate::link::RoundTrips;
use crate::problem::Result;
use crate::results::RunWriter;
use crate::run::Ended;
use crate::text::span;
use crate::world::ProgramOptions;

const DEFAULT_VARIABLE: &str = "MONGODB_URI";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_SETTLE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct ProgramArgs {
    /// A shell command that fills the empty databases
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The variable in which the program finds its connection string [default: MONGODB_URI]
    #[arg(long, value_name = "NAME", value_parser = variable)]
    env: Option<String>,
    /// A shell command that starts a service on the port in PORT; the program is then its caller
    #[arg(long, value_name = "COMMAND")]
    serve: Option<String>,
    /// Polled until it exits 0 [default: the service is ready when its port accepts a connection]
    #[arg(long, value_name = "COMMAND", requires = "serve")]
    ready: Option<String>,
    /// Starts a fresh service for each trial
    #[arg(long, requires = "serve")]
    restart: bool,
    /// After a call, waits until no data has changed for this long [default: 500ms with --serve, else 0]
    #[arg(long, value_name = "TIME", value_parser = time)]
    settle: Option<Duration>,
    /// Your invariant: a shell command that runs after each trial, and exits 0 if it holds
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Leaves the judging to --verify, for a program with several right endings
    #[arg(long, requires = "verify", conflicts_with = "effects")]
    verify_only: bool,
    /// A shell command that lists effects outside MongoDB, one to a line
    #[arg(long, value_name = "COMMAND")]
    effects: Option<String>,
    /// Leaves a collection out, as NAME or DATABASE.NAME; may be repeated
    #[arg(long, value_name = "COLLECTION")]
    ignore: Vec<String>,
    /// Leaves a field out of the comparison; may be repeated
    #[arg(long, value_name = "COLLECTION:PATH", value_parser = field)]
    ignore_field: Vec<(String, String)>,
    /// How long the program may run [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    timeout: Option<Duration>,
    /// A round trip to add between the program and the cluster, as in 20ms
    #[arg(long, value_name = "TIME", value_parser = round_trip)]
    rtt: Option<Duration>,
    /// The same between the members; needs processes
    #[arg(long, value_name = "TIME", value_parser = round_trip)]
    member_rtt: Option<Duration>,
    /// Writes JUnit XML, with a case for each trial or finding
    #[arg(long, value_name = "FILE")]
    pub junit: Option<std::path::PathBuf>,
    /// A name for the run
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
}

fn variable(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.contains('=') {
        Err("it takes the name of a variable, and no value")
    } else {
        Ok(name.to_owned())
    }
}

fn field(text: &str) -> Result<(String, String), &'static str> {
    match text.rsplit_once(':') {
        Some((_, "_id")) => Err("an _id that is generated is found by itself, and any other names its document"),
        Some((collection, path)) if !collection.is_empty() && !path.is_empty() => Ok((collection.into(), path.into())),
        _ => Err("write the collection and the field, as in orders:payment.attempts"),
    }
}

impl ProgramArgs {
    /// `more` are the command's own flags that a repeat of the run needs.
    pub fn options(self, more: Vec<String>, invocation: &Invocation) -> ProgramOptions {
        let valued = [
            ("--setup", self.setup.clone()),
            ("--env", self.env.clone()),
            ("--serve", self.serve.clone()),
            ("--ready", self.ready.clone()),
            ("--settle", self.settle.map(span)),
            ("--verify", self.verify.clone()),
            ("--effects", self.effects.clone()),
            ("--timeout", self.timeout.map(span)),
            ("--rtt", self.rtt.map(span)),
            ("--member-rtt", self.member_rtt.map(span)),
        ];
        let valued = valued
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value?)))
            .chain(self.ignore.iter().map(|name| ("--ignore", name.clone())))
            .chain(self.ignore_field.iter().map(|(name, path)| ("--ignore-field", format!("{name}:{path}"))))
            .chain(invocation.common.server_flags());
        let switches = [("--restart", self.restart), ("--verify-only", self.verify_only)];
        let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        ProgramOptions {
            flags: valued.flat_map(|(flag, value)| [flag.to_owned(), value]).chain(switches).chain(more).collect(),
            settle: self.settle.unwrap_or(if self.serve.is_some() { DEFAULT_SETTLE } else { Duration::ZERO }),
            round_trips: RoundTrips { client: self.rtt, member: self.member_rtt },
            setup: self.setup,
            variable: self.env.unwrap_or_else(|| DEFAULT_VARIABLE.to_owned()),
            ignored: Ignored { collections: self.ignore, fields: self.ignore_field },
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            serve: self.serve,
            ready: self.ready,
            restart: self.restart,
            verify: self.verify,
            verify_only: self.verify_only,
            effects: self.effects,
            label: self.label,
            results: invocation.common.results.clone(),
        }
    }
}

/// Gives `examine` a cluster that nothing else uses, and prints the run that it saves.
pub async fn on_throwaway(
    command: &str,
    options: &ProgramOptions,
    invocation: &Invocation,
    examine: impl AsyncFnOnce(&Deployment) -> Result<Ended>,
) -> Result<Exit> {
    let needs = Needs { links: options.round_trips.member.is_some(), ..Needs::default() };
    let (spec, home) = (invocation.common.own_spec(command)?.needing(needs, "--member-rtt")?, Home::find()?);
    crate::machine::require_files(256)?;
    RunWriter::check(&invocation.common.results)?;
    invocation.catch_signals()?;
    let _reaper = Reaper::start()?;
    let deployment = cluster::throwaway(&spec, &home, &invocation.user).await?;
    let exit = examine(&deployment).await.map(|ended| show::ended(&ended, invocation).1);
    deployment.release().await.and(exit)
}
