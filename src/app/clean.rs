//! The runs with no fault, which show what the program is meant to do.

use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::faults::At;
use super::judge::Baseline;
use super::points::{self, Sites, Target};
use super::subject::Subject;
use super::tap::Execution;
use crate::data::Expected;
use crate::problem::{Problem, Result};
use crate::results::{AppFault, EFFECTS};
use crate::trial::TrialLog;
use crate::world::{Observed, how_it_ended};

pub const VERIFY_CHECK: &str = "--verify passes with no fault";
/// The first clean run waits this many times `--settle`, since nothing says yet what a slow poller has still to do.
pub const FIRST_WAIT: u32 = 6;

pub struct Clean {
    pub baseline: Baseline,
    pub sites: Sites,
    runs: Vec<Execution>,
}

impl Clean {
    /// `None` if `--verify` fails, which `log` then has as a violation.
    pub async fn learn(subject: &mut Subject<'_>, log: &Rc<TrialLog>) -> Result<Option<Self>> {
        let quiet = subject.options.program.settle * FIRST_WAIT;
        let Some((first, execution)) = run(subject, 1, quiet, None, log).await? else { return Ok(None) };
        let baseline = Baseline { expected: Expected::new(&first.snapshot), counts: vec![first.counts] };
        let mut clean = Self { baseline, sites: execution.sites.clone(), runs: vec![execution] };
        if !clean.repeat(subject, log).await? {
            return Ok(None);
        }
        clean.sites = points::common(&clean.sites, &clean.runs[1].sites);
        // A heartbeat in an ignored field comes at no fixed point.
        let (ignored, counts) = (&subject.options.program.ignored, &clean.baseline.counts[0]);
        let is_ignored = |name: &String| ignored.has_any_field(name) && counts.total(name) == 0;
        clean
            .sites
            .retain(|site, _| !clean.runs[0].namespaces.get(site).is_some_and(|names| names.iter().all(is_ignored)));
        Ok(Some(clean))
    }

    /// Makes one more clean run, and learns from it. False if `--verify` fails.
    pub async fn repeat(&mut self, subject: &mut Subject<'_>, log: &Rc<TrialLog>) -> Result<bool> {
        let (number, quiet) = (self.runs.len() + 1, subject.options.program.settle);
        let Some((observed, execution)) = run(subject, number, quiet, Some(&self.baseline), log).await? else {
            return Ok(false);
        };
        if subject.options.compares_data() {
            self.baseline.expected.learn(&observed.snapshot).map_err(|how| {
                let restart = "a service that remembers the first call needs --restart, and a slow poller a longer --settle; ";
                let restart = if subject.is_service() && !subject.restarts() { restart } else { "" };
                Problem::inconclusive(format!("two runs with no fault differ: {how}")).help(format!(
                    "{restart}the program must do the same each time; --ignore and --ignore-field leave out what does not"
                ))
            })?;
        }
        self.baseline.counts.push(observed.counts);
        self.runs.push(execution);
        Ok(true)
    }

    pub fn has_transactions(&self) -> bool {
        self.sites.keys().any(|(at, _)| *at == At::Commit)
    }

    /// What both of the first runs did that is likely a mistake, each with the command that shows why.
    pub fn warnings(&self, subject: &Subject, targets: &[Target]) -> Vec<String> {
        let (shapes, [first, second, ..]) = (subject.tap.shapes.borrow(), &self.runs[..]) else { return Vec::new() };
        let stray = |(write, _): &(String, usize)| {
            let abort = targets.iter().position(|target| target.row.fault == AppFault::AbortedCommit);
            let shown =
                abort.map(|_| format!(". This shows it: {}", subject.options.again(&["--faults", "aborted-commit"])));
            format!(
                "`{write}` was sent without the session while a transaction was open, so an abort does not undo it{}",
                shown.unwrap_or_default()
            )
        };
        let hasty = |shape: &usize| {
            let commit = shapes.name((At::Commit, *shape));
            format!(
                "the {commit} does not wait for a majority, so a failover can undo it. This shows it: lab run rollback"
            )
        };
        let strays = first.strays.intersection(&second.strays).unique_by(|(write, _)| write).map(stray).take(10);
        strays.chain(first.hasty_commits.iter().map(hasty).take(10)).collect()
    }
}

async fn run(
    subject: &mut Subject<'_>,
    number: usize,
    quiet: Duration,
    baseline: Option<&Baseline>,
    log: &Rc<TrialLog>,
) -> Result<Option<(Observed, Execution)>> {
    let (options, mut round) = (subject.options, subject.begin(&format!("clean-{number}")).await?);
    log.start_clock();
    subject.tap.begin(None, (number == 1).then(|| log.clone()));
    let exit = subject.call(&mut round, quiet).await?;
    let hint = |subject: &Subject, round: &super::subject::Round| round.output.hint() + &subject.service_hint();
    if exit != Some(0) || round.was_restarted {
        let what = if exit == Some(0) {
            "the service ended".to_owned()
        } else {
            format!("the program {}", how_it_ended(exit))
        };
        let stray = subject
            .tap
            .end()
            .strays
            .pop_first()
            .map(|(write, _)| format!("; it sent `{write}` without the session while a transaction was open"));
        let restart = if number > 1 && subject.is_service() && !subject.restarts() {
            "a service that remembers the first call needs --restart; "
        } else {
            ""
        };
        let problem = Problem::inconclusive(format!("with no fault, {what}{}", stray.unwrap_or_default()));
        return Err(problem.help(format!("{restart}{}", hint(subject, &round))));
    }
    let (mut observed, began) = (subject.observe(&mut round).await?, Instant::now());
    let is_late = |observed: &Observed| baseline.is_some_and(|it| it.lacks_writes(&observed.counts));
    while subject.is_service()
        && options.compares_data()
        && is_late(&observed)
        && began.elapsed() < options.program.timeout
    {
        subject.settle(&mut round, quiet.max(super::LEAST_PAUSE)).await?;
        observed = subject.observe(&mut round).await?;
    }
    let execution = subject.tap.end();
    if let Some(line) = subject.site.verify(&round.output).await? {
        return log.check(VERIFY_CHECK, false, "exit code 0".to_owned(), line, None).map(|()| None);
    }
    let lacks = match () {
        _ if observed.counts.writes.keys().all(|(name, _)| name == EFFECTS) && !options.is_test_suite => {
            "wrote nothing to MongoDB"
        }
        _ if execution.sites.is_empty() && options.is_test_suite => "ran no transaction",
        _ if execution.sites.is_empty() => "made no write that lab can put a fault on",
        _ if options.program.effects.is_some() && observed.counts.total(EFFECTS) == 0 => {
            return Err(Problem::inconclusive("with no fault, the program added no line to the output of --effects")
                .help("that command must list all the effects so far, one to a line"));
        }
        _ => {
            subject.end(round);
            return Ok(Some((observed, execution)));
        }
    };
    let help = format!(
        "it must take its connection string from {}, which --env changes; {}",
        options.program.variable,
        hint(subject, &round)
    );
    Err(Problem::inconclusive(format!("with no fault, the program {lacks}")).help(help))
}
