//! `lab api`

use std::time::Duration;

use super::flags::positive_time;
use super::program::{ProgramArgs, faults, on_throwaway};
use super::race::switches;
use super::{Exit, Invocation};
use crate::api::{self, ApiOptions, Choice, OpenApi, Part, Pattern};
use crate::engine::{RaceOptions, Switches};
use crate::problem::{Context, Problem, Result};
use crate::trace::faults::OF_ONE_CALL;

/// Takes the requests from your HTTP tests, and tries faults on each and races between them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// Tries only these routes, as in 'POST /orders*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    route: Vec<Pattern>,
    /// Leaves these routes out; may be repeated
    #[arg(long, value_name = "PATTERN")]
    skip_route: Vec<Pattern>,
    /// Routes that a caller may send twice, such as webhooks; they get crash and resend too
    #[arg(long, value_name = "PATTERN")]
    idempotent: Vec<Pattern>,
    /// Lists the routes of this OpenAPI document that can write and that no test calls; a path is asked of the service
    #[arg(long, value_name = "FILE|PATH")]
    openapi: Option<String>,
    /// Names of faults, `default` or `all`; crash and resend go only to requests that may be sent twice
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "all")]
    faults: Vec<String>,
    /// The most switches between two requests in a schedule [default: 2]
    #[arg(long, value_name = "N|all", value_parser = switches)]
    switches: Option<Switches>,
    /// The most schedules for one pair [default: 2000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_schedules: Option<u32>,
    /// Begins no trial after this time; the likeliest trials come first
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    budget: Option<Duration>,
    /// Runs so many trials side by side, each with a cluster and services of its own [default: what suits the machine]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(api::MOST_JOBS)))]
    jobs: Option<u8>,
    /// Does the Ith of N parts of the work; `lab merge` joins them
    #[arg(long, value_name = "I/N", value_parser = part)]
    part: Option<Part>,
    /// Your Node or Python tests; with --serve, any HTTP client, which finds the service in BASE_URL, PORT and {port}
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  lab api -- npm test               tests that call the app in their own process
  lab api -- pytest
  lab api --serve 'gunicorn -b 127.0.0.1:$PORT shop:app' -- pytest tests/api
  lab api --serve 'node server.js' --ignore metrics --idempotent 'POST /webhooks/*' -- npm test
  lab api --accept                  with the flags in lab.toml";

fn part(text: &str) -> Result<Part, &'static str> {
    let part = text
        .split_once('/')
        .and_then(|(number, count)| Some(Part { number: number.parse().ok()?, count: count.parse().ok()? }));
    part.filter(|part| (1..=part.count).contains(&part.number)).ok_or("write it as 2/4; the parts are counted from 1")
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    which::which(&args.command[0]).or_mistake(format!("cannot run `{}`", args.command[0]))?;
    let patterns = [("--route", &args.route), ("--skip-route", &args.skip_route), ("--idempotent", &args.idempotent)];
    let flags = patterns
        .iter()
        .flat_map(|(flag, all)| all.iter().flat_map(|it| [(*flag).to_owned(), it.text.clone()]))
        .collect();
    let choice = Choice {
        routes: args.route,
        skipped: args.skip_route,
        idempotent: args.idempotent,
        faults: faults("lab api", &args.faults, OF_ONE_CALL)?,
        search: RaceOptions {
            switches: args.switches,
            max_schedules: args.max_schedules,
            keep_going: true,
            ..RaceOptions::default()
        },
        verify_only: args.program.verify_only,
        judges_serial_orders: args.program.judges_serial_orders(),
        budget: args.budget,
        part: args.part,
    };
    let options = ApiOptions {
        program: args.program.options(std::slice::from_ref(&args.command), flags, invocation)?,
        command: args.command,
        openapi: args.openapi.as_deref().map(OpenApi::find).transpose()?,
        choice,
        jobs: args.jobs.map(usize::from),
        cluster: invocation.common.own_spec("api")?,
    };
    if options.program.serve.is_none()
        && let Some(OpenApi::Path(path)) = &options.openapi
    {
        return Err(Problem::mistake(format!("--openapi {path} is no file"))
            .help("a path is asked of the service of --serve; without that, save the document and give its file"));
    }
    on_throwaway("api", &options.program, invocation, async |deployment, network| {
        api::examine(&options, deployment, network, &invocation.user).await
    })
    .await
}
