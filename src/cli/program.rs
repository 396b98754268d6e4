//! The flags that `lab api`, `lab app` and `lab race` share.

use std::rc::Rc;
use std::time::Duration;

use strum::VariantNames;

use super::Invocation;
use super::flags::{positive_time, round_trip, time};
use super::reaper::Reaper;
use super::{Exit, show};
use crate::cluster::{self, Deployment, Home, Needs};
use crate::data::Ignored;
use crate::engine::{Only, Policy};
use crate::link::RoundTrips;
use crate::problem::{Problem, Result};
use crate::processes::{Allowed, Inherited, Login, Network, ProgramOptions};
use crate::results::{AppFault, GAP, Routes, RunWriter, Severity, TrialOutcome};
use crate::saving::Ended;
use crate::text::span;
use crate::trace::faults::{FAULTS, Offer};

/// For the project's own tests, in a debug build.
const SHARES_A_CLUSTER: &str = "LAB_EMPTY_THE_RUNNING_CLUSTER";
const DEFAULT_VARIABLE: &str = "MONGODB_URI";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct ProgramArgs {
    /// A shell command that fills the empty databases
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The variable in which the program finds its connection string [default: MONGODB_URI]
    #[arg(long, value_name = "NAME", value_parser = variable)]
    env: Option<String>,
    /// Lets your processes connect to this server, which every trial then calls; `all` turns the filter off; may be repeated
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow: Vec<Allowed>,
    /// Makes this login work on lab's cluster, in any authSource; may be repeated
    #[arg(long, value_name = "NAME:PASSWORD")]
    mongo_login: Vec<String>,
    /// A shell command that starts a service on the port in PORT; the program is then its caller
    #[arg(long, value_name = "COMMAND")]
    serve: Option<String>,
    /// Polled until it exits 0 [default: the service is ready when it answers an `OPTIONS /` in any way]
    #[arg(long, value_name = "COMMAND", requires = "serve")]
    ready: Option<String>,
    /// Starts a fresh service for each trial
    #[arg(long, requires = "serve")]
    restart: bool,
    /// After a call, waits until no data has changed for this long [default: learnt from the clean runs]
    #[arg(long, value_name = "TIME", value_parser = time)]
    settle: Option<Duration>,
    /// Your invariant: a shell command that runs after each trial, and exits 0 if it holds
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Leaves the judging to --verify, for a program with several right endings
    #[arg(long, requires = "verify", conflicts_with = "effects")]
    pub verify_only: bool,
    /// A shell command that lists effects outside MongoDB, one to a line
    #[arg(long, value_name = "COMMAND")]
    effects: Option<String>,
    /// Leaves a collection out, as NAME or DATABASE.NAME; may be repeated
    #[arg(long, value_name = "COLLECTION")]
    ignore: Vec<String>,
    /// Leaves a field out of the comparison; may be repeated
    #[arg(long, value_name = "COLLECTION:PATH", value_parser = field)]
    ignore_field: Vec<(String, String)>,
    /// Leaves a field out of the answers, or with a leading slash the answers of a path; may be repeated
    #[arg(long, value_name = "PATH")]
    ignore_answer: Vec<String>,
    /// Counts these as findings too: gave-up, order-matters
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = allowed_outcome)]
    fail_on: Vec<TrialOutcome>,
    /// The least severity that sets the exit code: low or high [default: low]
    #[arg(long, value_name = "LEVEL", value_parser = severity)]
    severity: Option<Severity>,
    /// Tries only what gave this finding, and tells it in full
    #[arg(long, value_name = "ID", value_parser = finding)]
    only: Option<String>,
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
    /// Appends a summary in Markdown, as $GITHUB_STEP_SUMMARY wants
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<std::path::PathBuf>,
    /// Writes the findings as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<std::path::PathBuf>,
    /// Adds this run's findings and gaps to lab.toml as accepted, and removes the entries that it no longer meets
    #[arg(long)]
    accept: bool,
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

fn allowed_outcome(name: &str) -> Result<TrialOutcome, &'static str> {
    let allowed = [TrialOutcome::GaveUp, TrialOutcome::OrderMatters];
    name.parse().ok().filter(|outcome| allowed.contains(outcome)).ok_or("it takes gave-up and order-matters")
}

fn severity(name: &str) -> Result<Severity, &'static str> {
    name.parse().map_err(|_| "it takes low or high")
}

/// Of an id such as "race-3f9a2c", the word before its hash.
fn word_of(id: &str) -> Option<&str> {
    let (word, hash) = id.rsplit_once('-')?;
    (hash.len() == 6 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(word)
}

fn finding(id: &str) -> Result<String, &'static str> {
    let is_id = word_of(id).is_some_and(|word| word.parse::<TrialOutcome>().is_ok());
    is_id.then(|| id.to_owned()).ok_or("the id of a finding looks like race-3f9a2c")
}

pub fn finding_or_gap(id: &str) -> Result<String, &'static str> {
    if word_of(id) == Some(GAP) { Ok(id.to_owned()) } else { finding(id) }
}

fn look_up(id: String, invocation: &Invocation) -> Only {
    let accepted = || invocation.accepted.iter().find(|it| it.id == id)?.what.as_deref().map(Routes::parse);
    Only { routes: invocation.common.results_folder().routes_of(&id).or_else(accepted), id }
}

/// The faults that `names` stand for. `all` means those of `offers`, and `default` those of them that need no asking.
pub fn faults(command: &str, names: &[String], offers: &[Offer]) -> Result<Vec<AppFault>> {
    let known = [AppFault::VARIANTS, &["default", "all"]].concat();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Problem::unknown(command, "fault", name, &known));
    }
    let has = |name: &str| names.iter().any(|each| each == name);
    if let Some(row) = FAULTS.iter().find(|row| has(&row.fault.to_string()) && !offers.contains(&row.offer)) {
        let help = if row.offer == Offer::Races {
            "it needs two actors: lab race has it"
        } else {
            "lab app has it, without --tests"
        };
        return Err(Problem::mistake(format!("{command} cannot have the fault {}", row.fault)).help(help));
    }
    let is_default = |offer| matches!(offer, Offer::Always | Offer::Programs);
    let rows = FAULTS.iter().filter(|row| offers.contains(&row.offer));
    Ok(rows
        .filter(|row| has("all") || has("default") && is_default(row.offer) || has(&row.fault.to_string()))
        .map(|row| row.fault)
        .collect())
}

fn field(text: &str) -> Result<(String, String), &'static str> {
    match text.rsplit_once(':') {
        Some((_, "_id")) => Err("an _id that is generated is found by itself, and any other names its document"),
        Some((collection, path)) if !collection.is_empty() && !path.is_empty() => Ok((collection.into(), path.into())),
        _ => Err("write the collection and the field, as in orders:payment.attempts"),
    }
}

impl ProgramArgs {
    /// Whether what one call after the other leaves may be a finding.
    pub fn judges_serial_orders(&self) -> bool {
        self.verify.is_some() || self.fail_on.contains(&TrialOutcome::OrderMatters)
    }

    /// `programs` are the words of each. `more` are the command's own flags that a repeat of the run needs.
    pub fn options(
        self,
        programs: &[Vec<String>],
        more: Vec<String>,
        invocation: &Invocation,
    ) -> Result<ProgramOptions> {
        let in_flags =
            [&self.setup, &self.serve, &self.ready, &self.verify, &self.effects].into_iter().flatten().cloned();
        let commands: Vec<String> = programs.iter().map(|words| words.join(" ")).chain(in_flags).collect();
        let valued = [
            ("--setup", self.setup.clone()),
            ("--env", self.env.clone()),
            ("--serve", self.serve.clone()),
            ("--ready", self.ready.clone()),
            ("--settle", self.settle.map(span)),
            ("--verify", self.verify.clone()),
            ("--effects", self.effects.clone()),
            ("--only", self.only.clone()),
            ("--severity", self.severity.map(|severity| severity.to_string())),
            ("--timeout", self.timeout.map(span)),
            ("--rtt", self.rtt.map(span)),
            ("--member-rtt", self.member_rtt.map(span)),
        ];
        let valued = valued
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value?)))
            .chain(self.allow.iter().map(|allowed| ("--allow", allowed.to_string())))
            .chain(self.mongo_login.iter().map(|login| ("--mongo-login", login.clone())))
            .chain(self.ignore.iter().map(|name| ("--ignore", name.clone())))
            .chain(self.ignore_field.iter().map(|(name, path)| ("--ignore-field", format!("{name}:{path}"))))
            .chain(self.ignore_answer.iter().map(|path| ("--ignore-answer", path.clone())))
            .chain(self.fail_on.iter().map(|outcome| ("--fail-on", outcome.to_string())))
            .chain(invocation.common.server_flags());
        let switches = [("--restart", self.restart), ("--verify-only", self.verify_only)];
        let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        Ok(ProgramOptions {
            inherited: Inherited::find(&commands)?,
            logins: self.mongo_login.iter().map(|text| Login::parse(text)).collect::<Result<_>>()?,
            commands,
            flags: valued.flat_map(|(flag, value)| [flag.to_owned(), value]).chain(switches).chain(more).collect(),
            allowed: self.allow,
            settle: self.settle,
            ignored_answers: self.ignore_answer,
            policy: Policy {
                fail_on: self.fail_on,
                only: self.only.map(|id| look_up(id, invocation)),
                accepted: invocation.accepted.clone(),
                accepts_all: self.accept,
                lets_low_pass: self.severity == Some(Severity::High),
                ..Policy::default()
            },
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
        })
    }
}

/// Gives `examine` a cluster that nothing else uses, and prints the run that it saves.
pub async fn on_throwaway(
    command: &str,
    options: &ProgramOptions,
    invocation: &Invocation,
    examine: impl AsyncFnOnce(&Deployment, &Rc<Network>) -> Result<Ended>,
) -> Result<Exit> {
    let needs = Needs { links: options.round_trips.member.is_some(), ..Needs::default() };
    let spec = invocation.common.own_spec(command)?.needing(needs, "--member-rtt")?;
    let home = Home::find()?;
    crate::machine::require_files(256)?;
    RunWriter::check(&invocation.common.results)?;
    let network = Network::prepare(options, &invocation.user)?;
    let inherited: Vec<&str> = options.inherited.names().collect();
    if !inherited.is_empty() {
        invocation.user.say(format!("pointing {} at lab's own cluster", crate::text::listed(&inherited)));
    }
    invocation.catch_signals()?;
    let _reaper = Reaper::start()?;
    let deployment = if cfg!(debug_assertions) && std::env::var_os(SHARES_A_CLUSTER).is_some() {
        cluster::acquire(&spec, &home, &invocation.user).await?
    } else {
        cluster::throwaway(&spec, &home, &invocation.user).await?
    };
    let exit = examine(&deployment, &network).await.and_then(|ended| {
        let (run, exit) = show::ended(&ended, invocation);
        let run = run.filter(|_| options.policy.accepts_all && exit < Exit::Error);
        run.map_or(Ok(()), |run| super::accept::update(&run, &invocation.user)).map(|()| exit)
    });
    deployment.release().await.and(exit)
}
