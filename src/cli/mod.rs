//! Arguments in, exit code out. The only place that prints.

mod accept;
mod api;
mod app;
mod batch;
mod check;
mod compare;
mod config;
mod console;
mod doctor;
mod down;
mod exit;
mod explain;
mod flags;
mod list;
mod merge;
mod new;
mod program;
mod race;
mod reaper;
mod report;
mod reports;
mod run;
mod show;
mod status;
mod up;
mod worker;

use std::cell::RefCell;
use std::ffi::OsString;
use std::rc::Rc;

use clap::{CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::config::Config;
use self::console::Console;
pub use self::exit::Exit;
use self::reports::{Files, Reports};
use crate::cluster::Home;
use crate::engine::Accepted;
use crate::notice::User;
use crate::problem::{Context, Problem, Result};
use crate::processes::keeper;
use crate::run::recovery;

/// Runs MongoDB transactions against a real cluster, under contention and faults
#[derive(Parser)]
#[command(name = "lab", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    common: flags::Common,
    #[command(subcommand)]
    command: Action,
}

const EXAMPLES: &str = "\
Examples:
  lab api -- npm test               what breaks my service, by its own tests?
  lab run hot-wallets               what does each retry strategy cost?
  lab compare                       the latest run against the one before it
  lab explain 251                   why do I get this error?
  lab app -- python3 charge.py      can my own program charge twice?
  lab race -- python3 charge.py     can two requests at once break it?

Exit codes: 0 held, 1 violated, 2 a mistake in arguments or files, 3 could not run, 4 inconclusive, 130 interrupted";

#[derive(Subcommand)]
enum Action {
    Run(Box<run::Args>),
    List(list::Args),
    Explain(explain::Args),
    Show(show::Args),
    Compare(compare::Args),
    Report(report::Args),
    Api(Box<api::Args>),
    App(Box<app::Args>),
    Race(Box<race::Args>),
    Merge(merge::Args),
    New(new::Args),
    Check(check::Args),
    /// Starts a cluster that stays between runs, and prints its connection string
    #[command(after_help = "Example:\n  mongosh \"$(lab up)\"")]
    Up,
    /// Shows the cluster that stays between runs
    Status,
    /// Removes the cluster of `lab up`, with its data
    Down,
    /// Says what this machine can run, and how to mend what it cannot
    Doctor,
    /// Prints a completion script
    #[command(after_help = "Example:\n  source <(lab completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Reap,
    #[command(hide = true, name = crate::load::workers::COMMAND)]
    Worker(worker::Args),
}

/// What every command has at hand.
struct Invocation {
    common: flags::Common,
    user: User,
    reports: RefCell<Reports>,
    /// From `lab.toml`.
    accepted: Vec<Accepted>,
}

pub async fn main() -> Exit {
    // Before anything else is read: the variables here are the program's, and so is the exit code.
    if let [_, command, _, words @ ..] =
        &std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect::<Vec<_>>()[..]
        && command == keeper::COMMAND
        && !words.is_empty()
    {
        let code = keeper::keep(words).or_trouble(format!("cannot run {}", words[0]));
        std::process::exit(code.inspect_err(|problem| _ = console::problem(problem)).unwrap_or(127));
    }
    let user = User { notices: Rc::new(Console::default()), interrupt: CancellationToken::new() };
    let (words, accepted) = match with_the_file(std::env::args_os().collect(), &user) {
        Ok(completed) => completed,
        Err(problem) => return console::problem(&problem),
    };
    let cli = match Cli::try_parse_from(words) {
        Ok(cli) => cli,
        Err(error) => return console::usage(&error),
    };
    let invocation = Invocation { common: cli.common, reports: RefCell::default(), user, accepted };
    let files = files_of(&cli.command);
    if let Err(problem) = Reports::unfinished().replace(&files) {
        return console::problem(&problem);
    }
    let exit = dispatch(cli.command, &invocation).await.unwrap_or_else(|problem| invocation.report(&problem));
    let reports = invocation.reports.borrow();
    let written = reports.replace(&files).and(reports.append(&files));
    let exit = written.map_or_else(|problem| exit.max(console::problem(&problem)), |()| exit);
    if invocation.user.interrupt.is_cancelled() { Exit::Interrupted } else { exit }
}

fn files_of(command: &Action) -> Files {
    let of_program = |args: &program::ProgramArgs| Files {
        junit: args.junit.clone(),
        markdown: args.markdown.clone(),
        sarif: args.sarif.clone(),
    };
    match command {
        Action::Run(args) => Files { junit: args.junit.clone(), markdown: args.markdown.clone(), sarif: None },
        Action::Merge(args) => {
            Files { junit: args.junit.clone(), markdown: args.markdown.clone(), sarif: args.sarif.clone() }
        }
        Action::Show(args) => Files { junit: None, markdown: args.markdown.clone(), sarif: args.sarif.clone() },
        Action::Api(args) => of_program(&args.program),
        Action::App(args) => of_program(&args.program),
        Action::Race(args) => of_program(&args.program),
        _ => Files::default(),
    }
}

/// The command line with what `lab.toml` adds to it, and the accepted findings.
fn with_the_file(typed: Vec<OsString>, user: &User) -> Result<(Vec<OsString>, Vec<Accepted>)> {
    // Asking for help is no error that can be ignored, so it gives no command here.
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(&typed).ok();
    let is_for_it =
        matches.as_ref().and_then(|it| it.subcommand_name()).is_some_and(|name| config::COMMANDS.contains(&name));
    let Some(config) = is_for_it.then(Config::read).transpose()?.flatten() else { return Ok((typed, Vec::new())) };
    let words = config.complete(Cli::command(), typed)?;
    let accepted = config.accepted()?;
    user.say(format!(
        "read {}, with {}",
        config::FILE,
        crate::text::counted(accepted.len() as u64, "accepted finding")
    ));
    Ok((words, accepted))
}

async fn dispatch(command: Action, invocation: &Invocation) -> Result<Exit> {
    // Whatever the next command is, it clears up after one that was killed.
    if let (false, Ok(home)) =
        (matches!(command, Action::Completions { .. } | Action::Reap | Action::Worker(_)), Home::find())
    {
        recovery::sweep(&home, &invocation.user).await?;
    }
    match command {
        Action::Run(args) => run::run(*args, invocation).await,
        Action::List(args) => list::run(&args),
        Action::Explain(args) => explain::run(&args),
        Action::Show(args) => show::run(&args, invocation),
        Action::Compare(args) => compare::run(&args, invocation),
        Action::Report(args) => report::run(&args, invocation),
        Action::Api(args) => api::run(*args, invocation).await,
        Action::App(args) => app::run(*args, invocation).await,
        Action::Race(args) => race::run(*args, invocation).await,
        Action::Merge(args) => merge::run(&args, invocation),
        Action::New(args) => new::run(&args),
        Action::Check(args) => check::run(&args),
        Action::Up => up::run(invocation).await,
        Action::Status => status::run(invocation).await,
        Action::Down => down::run(invocation).await,
        Action::Doctor => doctor::run(invocation).await,
        Action::Worker(args) => worker::run(&args, invocation).await,
        Action::Reap => reaper::reap(&invocation.user).await,
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lab", &mut script);
            console::out(&String::from_utf8_lossy(&script)).map(|()| Exit::Held)
        }
    }
}

impl Invocation {
    /// For a problem that no saved run tells of.
    fn report(&self, problem: &Problem) -> Exit {
        self.reports.borrow_mut().problems.push(problem.clone());
        console::problem(problem)
    }
    /// From here on a signal asks for an orderly end, since there will be something to clear up. Ctrl-C
    /// pressed again ends `lab` at once, and leaves that to the reaper.
    fn catch_signals(&self) -> Result<()> {
        let listen = |kind| signal(kind).or_trouble("cannot listen for signals");
        let [mut interrupt, mut terminate, mut hang_up] =
            [listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?];
        let user = self.user.clone();
        tokio::task::spawn_local(async move {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
            user.interrupt.cancel();
            user.say("interrupted: saving and clearing up");
            // `cargo run` and `timeout` pass a signal on, so that one key press can arrive twice.
            let echo = tokio::time::Instant::now() + std::time::Duration::from_secs(2);
            while interrupt.recv().await.is_some() && tokio::time::Instant::now() < echo {}
            std::process::exit(Exit::Interrupted.code());
        });
        Ok(())
    }
}
