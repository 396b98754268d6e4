//! Saved runs as JUnit XML: a suite for each run, and a case for each check or finding.

use askama::Template;
use itertools::Itertools;

use super::told::{in_one_line, is_told};
use crate::compare::Group;
use crate::problem::{Context, Problem, Result};
use crate::results::{
    AppTrial, Check, CoverageRow, CoverageState, Figure, Finding, GapRow, PairRow, RaceRow, RouteRow, Routes, RunKind,
    SavedRun, Status, Verdict,
};
use crate::text::printable;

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
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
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
    /// Jenkins takes what stands before a class's last dot for a package.
    fn class(&self) -> String {
        self.name.replace('.', "_")
    }

    fn count(&self, ending: Ending) -> usize {
        self.cases.iter().filter(|case| case.result.as_ref().is_some_and(|(each, _)| *each == ending)).count()
    }
}

/// `problems` kept runs from being made, and `skipped` says why others were left out.
pub fn junit(runs: &[SavedRun], problems: &[Problem], skipped: &[String]) -> Result<String> {
    let mut suites = runs.iter().map(suite).collect::<Result<Vec<_>>>()?;
    let errors = problems.iter().map(|it| Case::new(&it.message, Some(Ending::Error), &it.to_string()));
    let cases: Vec<Case> = errors.chain(skipped.iter().map(|why| Case::new(why, Some(Ending::Skipped), why))).collect();
    if !cases.is_empty() {
        suites.push(Suite { name: "lab".to_owned(), seconds: 0.0, cases, output: String::new() });
    }
    Report { suites }.render().or_trouble("cannot write the JUnit report")
}

/// A case for each check, each fault, and each schedule with a finding.
fn of_trials(run: &SavedRun) -> Result<Vec<Case>> {
    let groups = Group::all(&run.trials);
    let group_of = Group::index(&groups);
    let mut cases = Vec::new();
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
    let findings: Vec<Finding> = run.all_if_saved()?;
    let of_a_finding = |name: &str, id: &str, verdict: Verdict, message: &str| {
        let Some(finding) = findings.iter().find(|it| it.finding == id) else {
            return Case::of(name, verdict, message);
        };
        let message = if is_told(run, finding) {
            format!("{message} | {id}: {}", in_one_line(finding))
        } else {
            message.to_owned()
        };
        if finding.accepted {
            Case::new(name, Some(Ending::Skipped), &format!("accepted as {id}: {message}"))
        } else if run.lets_pass(finding) {
            Case::new(name, Some(Ending::Skipped), &message)
        } else {
            Case::of(name, finding.verdict(), &message)
        }
    };
    for it in if run.meta.kind == RunKind::App { run.all::<AppTrial>()? } else { Vec::new() } {
        let name = format!("trial {}: {} at {}", it.trial, it.fault, it.target);
        let answer = if it.answer.is_empty() { String::new() } else { format!(" (it {})", it.answer) };
        let message = format!("{}: {}{answer}", it.outcome, it.detail);
        cases.push(of_a_finding(&name, &it.finding, it.outcome.verdict(&[]), &message));
    }
    for gap in run.all_if_saved::<GapRow>()?.iter().filter(|gap| gap.accepted) {
        cases.push(Case::new(
            &gap.routes.to_string(),
            Some(Ending::Skipped),
            &format!("accepted as {}: {}", gap.gap, gap.reason),
        ));
    }
    let is_violated =
        |row: &RaceRow| run.trials.iter().any(|it| it.trial == row.trial && it.verdict == Verdict::Violated);
    for row in run.all_if_saved::<RaceRow>()?.iter().filter(|it| super::race::is_finding(it)) {
        let name = named(row.trial, format!("schedule {} {}", row.schedule, row.fault).trim_end());
        let message = format!("{}: {}", row.outcome, row.detail);
        let passes = findings.iter().any(|it| it.finding == row.finding && (it.accepted || run.lets_pass(it)));
        if passes || is_violated(row) {
            cases.push(of_a_finding(&name, &row.finding, Verdict::Violated, &message));
        }
    }
    Ok(cases)
}

fn suite(run: &SavedRun) -> Result<Suite> {
    let mut cases = if run.meta.kind == RunKind::Api { of_routes(run)? } else { of_trials(run)? };
    let reasons = super::run::reasons(run);
    if !reasons.is_empty() || cases.iter().all(|case| case.result.is_none()) && run.meta.verdict != Verdict::Held {
        cases.push(Case::new(
            "the run comes to a result",
            Some(Ending::Error),
            &format!("{}: {}", run.meta.verdict, reasons.join("; ")),
        ));
    }
    if cases.is_empty() {
        cases.push(Case::new("nothing was checked", Some(Ending::Skipped), "these are only measurements"));
    }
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

/// A case for each route and each pair, under the same name in every run.
fn of_routes(run: &SavedRun) -> Result<Vec<Case>> {
    let findings: Vec<Finding> = run.all()?;
    let routes: Vec<RouteRow> = run.all()?;
    let tried = routes.iter().filter(|it| it.faults > 0).map(|it| Routes::one(&it.route));
    let coverage: Vec<CoverageRow> = run.all_if_saved()?;
    let gaps: Vec<GapRow> = run.all_if_saved()?;
    let rows_with_a_gap = coverage.iter().filter(|row| row.state == CoverageState::Gap);
    let gap_rows = rows_with_a_gap.clone().into_group_map_by(|row| &row.routes);
    let names = tried
        .chain(run.all::<PairRow>()?.into_iter().map(|pair| pair.routes).sorted())
        .chain(findings.iter().map(|it| it.routes.clone()))
        .chain(rows_with_a_gap.map(|row| row.routes.clone()));
    let is_accepted = |row: &&CoverageRow| gaps.iter().any(|gap| gap.gap == row.gap && gap.accepted);
    let case = |routes: Routes| {
        let name = routes.to_string();
        let (passing, new): (Vec<_>, Vec<_>) =
            findings.iter().filter(|it| it.routes == routes).partition(|it| it.accepted || run.lets_pass(it));
        let told = |findings: &[&Finding]| {
            let accepted = |it: &Finding| if it.accepted { "accepted: " } else { "" };
            findings.iter().map(|it| format!("{}{}: {}", accepted(it), it.finding, in_one_line(it))).join(" | ")
        };
        let gap = gap_rows.get(&routes).and_then(|rows| rows.iter().copied().min_by_key(is_accepted));
        match (new.iter().map(|it| it.verdict()).max(), gap) {
            (Some(verdict), _) => Case::of(&name, verdict, &told(&new)),
            (None, Some(row)) if is_accepted(&row) => {
                Case::new(&name, Some(Ending::Skipped), &format!("accepted: {}: {}", row.gap, row.reason))
            }
            (None, Some(row)) => Case::new(&name, Some(Ending::Error), &format!("{}: {}", row.gap, row.reason)),
            (None, None) if passing.is_empty() => Case::new(&name, None, ""),
            (None, None) => Case::new(&name, Some(Ending::Skipped), &told(&passing)),
        }
    };
    let is_left_out = |it: &&RouteRow| {
        it.faults + it.schedules == 0 && !it.not_tried.is_empty() && !gap_rows.contains_key(&Routes::one(&it.route))
    };
    let left_out = routes.iter().filter(is_left_out);
    let left_out =
        left_out.map(|it| Case::new(&it.route, Some(Ending::Skipped), &format!("not tried: {}", it.not_tried)));
    Ok(names.unique().map(case).chain(left_out).collect())
}
