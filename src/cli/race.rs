//! `lab race`

use super::program::{ProgramArgs, faults, on_throwaway};
use super::{Exit, Invocation};
use crate::app::{self, RacingOptions};
use crate::engine::{RaceOptions, Switches};
use crate::problem::{Context, Result};
use crate::processes::shell;
use crate::trace::MOST_ACTORS;
use crate::trace::faults::Offer;

/// Runs copies of your own program at once, in every order of their database commands
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// How many copies of the program race; each has its number in LAB_ACTOR [default: 2]
    #[arg(long, value_name = "N", conflicts_with = "actor", value_parser = clap::value_parser!(u8).range(2..=MOST_ACTORS as i64))]
    copies: Option<u8>,
    /// In place of a program: a shell command for each of two to four actors
    #[arg(long, value_name = "COMMAND", conflicts_with = "command")]
    actor: Vec<String>,
    /// Makes each actor's standard output part of the result
    #[arg(long, conflicts_with = "verify_only")]
    compare_output: bool,
    /// Also runs each schedule with one of these faults: names, `default` or `all`, which adds stall [default: none]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    faults: Vec<String>,
    #[command(flatten)]
    search: SearchArgs,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "actor", value_name = "PROGRAM")]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct SearchArgs {
    /// In a race: the most switches between actors in a schedule [default: all for a scenario, 2 for programs]
    #[arg(long, value_name = "N|all", value_parser = switches)]
    switches: Option<Switches>,
    /// In a race: the most schedules to run [default: 2000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_schedules: Option<u32>,
    /// Does not stop at the first race
    #[arg(long)]
    keep_going: bool,
    /// In a race: runs only this order of the actors' steps, as in 1,2,2,1
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with_all = ["switches", "max_schedules"])]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=MOST_ACTORS as i64))]
    schedule: Option<Vec<u8>>,
}

const EXAMPLES: &str = "\
Examples:
  lab race --setup ./seed.sh -- python3 redeem.py SUMMER
  lab race --actor './pay 42' --actor './cancel 42'
  lab race --serve 'python3 shop.py' -- curl -f -X POST 127.0.0.1:{port}/pay";

pub fn switches(text: &str) -> Result<Switches, &'static str> {
    if text == "all" {
        Ok(Switches::All)
    } else {
        text.parse().map(Switches::AtMost).map_err(|_| "it must be a number, or all")
    }
}

impl SearchArgs {
    pub fn options(&self) -> RaceOptions {
        let schedule =
            self.schedule.as_ref().map(|actors| actors.iter().map(|&actor| usize::from(actor) - 1).collect());
        RaceOptions {
            switches: self.switches,
            max_schedules: self.max_schedules,
            keep_going: self.keep_going,
            schedule,
            faults: Vec::new(),
        }
    }
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    let actors = match args.command.first() {
        Some(program) => {
            which::which(program).or_mistake(format!("cannot run `{program}`"))?;
            vec![args.command.clone(); args.copies.unwrap_or(2).into()]
        }
        None => args.actor.iter().map(|command| shell(command)).collect(),
    };
    let faults = faults("lab race", &args.faults, &[Offer::Always, Offer::Programs, Offer::Races])?;
    let search = RaceOptions { faults, ..args.search.options() };
    search.check(actors.len())?;
    let valued = args
        .actor
        .iter()
        .map(|command| ("--actor", command.clone()))
        .chain(args.copies.map(|copies| ("--copies", copies.to_string())));
    let flags = valued
        .flat_map(|(flag, value)| [flag.to_owned(), value])
        .chain(args.compare_output.then(|| "--compare-output".to_owned()));
    let program = args.program.options(&actors, flags.collect(), invocation)?;
    let options =
        RacingOptions { program, command: args.command, actors, compares_output: args.compare_output, search };
    on_throwaway("race", &options.program, invocation, async |deployment, network| {
        app::race(&options, deployment, network, &invocation.user).await
    })
    .await
}
