//! Saved runs as JUnit XML: a suite for each run, and a case for each check or finding.

use askama::Template;

use crate::compare::Group;
use crate::problem::{Context, Problem, Result};
use crate::results::{AppTrial, Check, Figure, RaceOutcome, RaceRow, RunKind, SavedRun, Status, Verdict};
use crate::text::{printable, redacted};

#[derive(Template)]
#[template(path = "junit.xml", config = "src/report/askama.toml")]
struct Report {
    suites: Vec<Suite>,
}

struct Suite {
    name: String,
    seconds: f64,
    cases: Vec<Case>,
    /// The run as the terminal shows it.
    output: String,
}

struct Case {
    name: String,
    result: Option<(Ending, String)>,
}

/// What shows nothing is an error, so that it cannot pass for a success.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Ending {
    Failure,
    Error,
    Skipped,
}

/// XML has no way to write a control character, or these two.
fn allowed(text: &str) -> String {
    printable(&redacted(text)).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Case {
    fn new(name: &str, ending: Option<Ending>, message: &str) -> Self {
        Self { name: allowed(name), result: ending.map(|ending| (ending, allowed(message))) }
    }

    fn of(name: &str, verdict: Verdict, message: &str) -> Self {
        let ending = if verdict == Verdict::Violated { Ending::Failure } else { Ending::Error };
        Self::new(name, (verdict != Verdict::Held).then_some(ending), message)
    }
}

impl Suite {
    fn count(&self, ending: Ending) -> usize {
        self.cases.iter().filter(|case| case.result.as_ref().is_some_and(|(each, _)| *each == ending)).count()
    }
}

/// `problems` kept runs from being made, and `skipped` says why others were left out.
pub fn junit(runs: &[SavedRun], problems: &[Problem], skipped: &[String]) -> Result<String> {
    let mut suites = runs.iter().map(suite).collect::<Result<Vec<_>>>()?;
    let errors = problems.iter().map(|it| Case::new(&it.message, Some(Ending::Error), &it.to_string()));
    let cases: Vec<Case> = errors.chain(skipped.iter().map(|why| Case::new(why, Some(Ending::Skipped), why))).collect();
    suites.extend((!cases.is_empty()).then(|| Suite {
        name: "lab".to_owned(),
        seconds: 0.0,
        cases,
        output: String::new(),
    }));
    Report { suites }.render().or_trouble("cannot write the JUnit report")
}

fn suite(run: &SavedRun) -> Result<Suite> {
    let groups = Group::all(&run.trials);
    let (group_of, mut cases) = (Group::index(&groups), Vec::new());
    let named = |trial: u32, name: &str| match group_of.get(&trial).map(|at| &groups[*at]) {
        Some(group) if group.trials.len() > 1 => format!("{name} [{} trial {trial}]", group.name).replace("[ ", "["),
        Some(group) if !group.name.is_empty() => format!("{name} [{}]", group.name),
        _ => name.to_owned(),
    };
    for check in run.all::<Check>()?.into_iter().filter(|check| check.status != Status::Observed) {
        let at = Some(&check.location).filter(|at| !at.is_empty()).map(|at| format!(", at {at}")).unwrap_or_default();
        let message = format!("expected {}, and found {}{at}", check.expected, check.actual);
        let name =
            if check.status == Status::Shown { format!("{} fails, as it is meant to", check.name) } else { check.name };
        cases.push(Case::new(
            &named(check.trial, &name),
            (check.status == Status::Violated).then_some(Ending::Failure),
            &message,
        ));
    }
    for it in if run.meta.kind == RunKind::App { run.all::<AppTrial>()? } else { Vec::new() } {
        let name = format!("trial {}: {} at {}", it.trial, it.fault, it.target);
        cases.push(Case::of(&name, it.outcome.verdict(), &format!("{}: {}", it.outcome, it.detail)));
    }
    let is_violated =
        |row: &RaceRow| run.trials.iter().any(|it| it.trial == row.trial && it.verdict == Verdict::Violated);
    for row in
        run.all_if_saved::<RaceRow>()?.iter().filter(|it| matches!(it.outcome, RaceOutcome::Race | RaceOutcome::Hung))
    {
        let name = named(row.trial, &format!("schedule {}", row.schedule));
        cases.extend(
            is_violated(row).then(|| Case::of(&name, Verdict::Violated, &format!("{}: {}", row.outcome, row.detail))),
        );
    }
    let reasons = super::run::reasons(run);
    if !reasons.is_empty() || cases.iter().all(|case| case.result.is_none()) && run.meta.verdict != Verdict::Held {
        cases.push(Case::new(
            "the run comes to a result",
            Some(Ending::Error),
            &format!("{}: {}", run.meta.verdict, reasons.join("; ")),
        ));
    }
    cases.extend(
        cases
            .is_empty()
            .then(|| Case::new("nothing was checked", Some(Ending::Skipped), "these are only measurements")),
    );
    let output = anstream::adapter::strip_str(&super::terminal(&super::run(run)?, 120)).to_string();
    Ok(Suite {
        name: allowed(&format!(
            "{} on MongoDB {}",
            run.meta.label.as_ref().unwrap_or(&run.meta.scenario),
            run.meta.versions.server
        )),
        seconds: run.trials.iter().filter_map(|trial| trial[Figure::Seconds]).fold(0.0, |sum, each| sum + each),
        output: output.lines().map(|line| allowed(line) + "\n").collect(),
        cases,
    })
}
