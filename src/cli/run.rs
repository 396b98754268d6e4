//! `lab run`

use std::path::PathBuf;
use std::time::Duration;

use super::batch::Batch;
use super::flags::{positive_time, round_trip, time};
use super::reaper::Reaper;
use super::{Exit, Invocation, console};
use crate::load::{Rate, Strategy};
use crate::problem::{Problem, Result};
use crate::report::{self, Block, Mark};
use crate::results::{Requirement, RunWriter};
use crate::run::{self, RunOptions, RunPlan};
use crate::scenario::catalog;

/// Runs scenarios, and saves one run for each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A path, else scenarios/NAME.js below the current folder, else a built-in scenario
    #[arg(value_name = "SCENARIO", required_unless_present = "all")]
    scenarios: Vec<String>,
    /// Every scenario of `lab list`
    #[arg(long, conflicts_with = "scenarios")]
    all: bool,
    /// A parameter of the scenario; may be repeated
    #[arg(long, value_name = "NAME=LIST")]
    set: Vec<String>,
    /// core, loop, cb, backoff, queue, plain or rerun, as NAME or NAME:KEY=VALUE:KEY=VALUE
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    strategy: Vec<String>,
    /// How many clients make requests at once
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    clients: Vec<u64>,
    /// Arrivals a second over all clients, or a ramp as FROM..TO; without it, a client sends its next request at once
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = rate)]
    rate: Vec<Rate>,
    /// Searches, for each variant, for the highest rate at which every --require holds
    #[arg(long, conflicts_with = "requests")]
    find_rate: bool,
    /// Threads that share the clients, in each worker if there are any [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    threads: Option<u32>,
    /// A round trip to add between the clients and the cluster, as in 0,2ms,20ms
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = round_trip)]
    rtt: Vec<Duration>,
    /// The same between the members; needs processes
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = round_trip)]
    member_rtt: Vec<Duration>,
    /// Requests for each client
    #[arg(long, value_name = "N")]
    requests: Option<u64>,
    /// How long requests arrive
    #[arg(long, value_name = "TIME", value_parser = time)]
    duration: Option<Duration>,
    /// No attempt starts later than this after its request was due [default: 120s]
    #[arg(long, value_name = "TIME", value_parser = time)]
    deadline: Option<Duration>,
    /// Left out of the percentiles and commits_per_s
    #[arg(long, value_name = "TIME", value_parser = time)]
    warmup: Option<Duration>,
    /// The longest wait for any one operation
    #[arg(long, value_name = "TIME", value_parser = positive_time, default_value = "3min")]
    timeout: Duration,
    /// Repeats of each variant, interleaved in shuffled rounds
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Fixes the requests and their arrivals [default: random, and always saved]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A check on a figure in every trial, as in 'p99_ms<200', 'failed_percent<1' or 'pay.p99_ms<50'; may be repeated
    #[arg(long, value_name = "EXPR")]
    require: Vec<String>,
    /// A name for the run
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Writes JUnit XML, with a case for each check or finding
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Appends a summary in Markdown, as $GITHUB_STEP_SUMMARY wants
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    #[command(flatten)]
    fleet: super::worker::FleetArgs,
    #[command(flatten)]
    search: super::race::SearchArgs,
}

const EXAMPLES: &str = "\
A LIST is comma-separated, and sweeps.

Examples:
  lab run hot-wallets --set wallets=5,500 --strategy cb,backoff:cap=50ms --repeat 7
  lab run hot-wallets --strategy cb --rate 100 --duration 30s --require 'p99_ms<200'
  lab run flash-sale --find-rate --require 'pay.p99_ms<100'
  lab run write-conflict --mongo 7.0,8.0,8.3";

fn rate(text: &str) -> Result<Rate, &'static str> {
    let number = |text: &str| text.trim().parse().map_err(|_| "write a number, or a ramp as in 100..500");
    match text.split_once("..") {
        Some((from, to)) => Ok(Rate::Ramp(number(from)?, number(to)?)),
        None => number(text).map(Rate::Steady),
    }
}

impl Args {
    fn options(&self, invocation: &Invocation) -> Result<RunOptions> {
        let setting = |text: &String| {
            let (name, list) = text
                .split_once('=')
                .ok_or_else(|| Problem::mistake(format!("--set needs NAME=VALUE, not `{text}`")))?;
            Ok((name.trim().to_owned(), list.to_owned()))
        };
        Ok(RunOptions {
            set: self.set.iter().map(setting).collect::<Result<_>>()?,
            strategies: self.strategy.iter().map(|text| Strategy::parse(text)).collect::<Result<_>>()?,
            clients: self.clients.clone(),
            rates: self.rate.clone(),
            finds_rate: self.find_rate,
            threads: self.threads,
            workers: self.fleet.options(invocation)?,
            round_trips: self.rtt.clone(),
            member_round_trips: self.member_rtt.clone(),
            requests: self.requests,
            duration: self.duration,
            deadline: self.deadline,
            warmup: self.warmup,
            timeout: self.timeout,
            repeat: self.repeat,
            // Small enough for any JSON reader to keep exactly.
            seed: self.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            requirements: self.require.iter().map(|text| Requirement::parse(text)).collect::<Result<_>>()?,
            label: self.label.clone(),
            race: self.search.options(),
            server_flags: invocation
                .common
                .server_flags()
                .into_iter()
                .flat_map(|(flag, value)| [flag.to_owned(), value])
                .collect(),
            results: invocation.common.results.clone(),
        })
    }
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    let options = args.options(invocation)?;
    let specs = invocation.common.specs()?;
    let scenarios =
        if args.all { catalog::all() } else { args.scenarios.iter().map(|name| catalog::open(name)).collect() };
    let scenarios = scenarios.into_iter().collect::<Result<Vec<_>>>()?;
    run::check_flags(&scenarios, &options)?;
    let plans = scenarios.into_iter().map(|scenario| RunPlan::new(scenario, &options)).collect::<Result<Vec<_>>>()?;
    crate::machine::require_files(plans.iter().map(RunPlan::files_needed).max().unwrap_or(0))?;
    RunWriter::check(&options.results)?;

    let mut batch = Batch::new(invocation, options, args.all)?;
    let rounds = specs.iter().map(|spec| batch.jobs(&plans, spec)).collect::<Result<Vec<_>>>()?;
    invocation.catch_signals()?;
    let _reaper = Reaper::start()?;
    for jobs in rounds {
        batch.run(jobs).await;
    }
    if batch.runs.len() > 1 {
        let ids: Vec<&str> = batch.runs.iter().map(|run| run.meta.id.as_str()).collect();
        let hint = (plans.len() == 1).then(|| format!("side by side: lab compare {}", shell_words::join(ids)));
        console::out("\n")?;
        console::blocks(&[Block::Table(report::verdicts(&batch.runs)?), Block::Text(Vec::from_iter(hint))])?;
    }
    if !batch.skipped.is_empty() {
        console::out("\n")?;
        console::blocks(&[Block::Marks(
            batch.skipped.iter().map(|why| Mark::Note.on(format!("skipped: {why}"))).collect(),
        )])?;
    }
    invocation.reports.borrow_mut().skipped.extend(batch.skipped);
    Ok(batch.exit)
}
