//! The findings of `lab api`, each cause told once, and what was tried on each route.

use std::collections::HashMap;

use itertools::Itertools;

use super::block::{Grid, GridCell};
use super::{Block, Mark, Table, app, race};
use crate::problem::Result;
use crate::results::{
    AppTrial, Check, CoverageRow, CoverageState, Difference, Finding, GapRow, NOISE, PairRow, RaceRow, RaceStep,
    RouteRow, Routes, SavedRun, Step, Verdict, WorkKind,
};
use crate::text::{counted, shortened, span};

const MOST_LISTED: usize = 12;

/// "tried 8 of 9 routes", and "612 trials in 1m 40s".
pub fn extent(run: &SavedRun) -> Result<[String; 2]> {
    let trials = (run.all::<AppTrial>()?.len() + run.all::<RaceRow>()?.len()) as u64;
    let seconds =
        run.meta.finished.map_or(0, |finished| (finished.as_second() - run.meta.started.as_second()).unsigned_abs());
    let routes = if run.has_coverage() { tried_routes(run)? } else { writing_routes(run)? };
    Ok([routes, format!("{} in {}", counted(trials, "trial"), span(std::time::Duration::from_secs(seconds)))])
}

/// Of the routes that can write.
fn tried_routes(run: &SavedRun) -> Result<String> {
    let routes = run.all::<CoverageRow>()?.into_iter().filter(|row| row.kind == WorkKind::Route).collect_vec();
    let tried = routes.iter().filter(|row| row.state == CoverageState::Tried).count();
    Ok(format!("tried {tried} of {}", counted(routes.len() as u64, "route")))
}

/// "8 routes that write, from 41 requests", which is all that a run without a record of coverage knows.
fn writing_routes(run: &SavedRun) -> Result<String> {
    let requests = run.all::<RouteRow>()?.iter().map(|route| route.requests).sum();
    let writing = run.meta.setting("writing-routes").and_then(|count| count.parse().ok()).unwrap_or(0);
    let verb = if writing == 1 { "writes" } else { "write" };
    Ok(format!("{} that {verb}, from {}", counted(writing, "route"), counted(requests, "request")))
}

/// The findings that are not accepted, by cause.
fn causes(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    findings
        .iter()
        .filter(|it| !it.accepted)
        .chunk_by(|it| it.cause)
        .into_iter()
        .map(|(_, cause)| cause.collect())
        .collect()
}

/// "3 findings, 1 gap, and 2 accepted"
pub fn count(run: &SavedRun) -> Result<String> {
    let findings: &[Finding] = &run.all()?;
    let gaps: Vec<GapRow> = run.all_if_saved()?;
    let causes = causes(findings);
    let accepted = findings.iter().filter(|it| it.accepted).count();
    let new = match (causes.len(), findings.len() - accepted) {
        (0, _) => if accepted > 0 { "No new finding" } else { "No finding" }.to_owned(),
        (causes, all) if causes == all => counted(all as u64, "finding"),
        (causes, all) => format!("{all} findings with {}", counted(causes as u64, "cause")),
    };
    let accepted_gaps = gaps.iter().filter(|it| it.accepted).count();
    let mut parts = vec![new];
    if gaps.len() > accepted_gaps {
        parts.push(counted((gaps.len() - accepted_gaps) as u64, "gap"));
    }
    if accepted > 0 {
        parts.push(format!("{accepted} accepted"));
    }
    if accepted_gaps > 0 {
        parts.push(counted(accepted_gaps as u64, "accepted gap"));
    }
    Ok(match parts.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{}, and {last}", others.join(", ")),
        _ => parts.concat(),
    })
}

fn mark(finding: &Finding) -> Mark {
    if finding.verdict() == Verdict::Violated { Mark::Bad } else { Mark::Doubt }
}

fn what(finding: &Finding) -> String {
    let routes = finding.routes.in_words();
    finding.fault.map_or(routes.clone(), |fault| format!("{routes}, with {fault}"))
}

/// What differs, without the order or the calls that it is held against.
fn gist(finding: &Finding, differences: &[Difference]) -> String {
    let first = differences.iter().find(|it| it.finding == finding.finding);
    shortened(
        &first.map_or(finding.detail.clone(), |it| {
            Difference { document: shortened(&it.document, 28), ..it.clone() }.to_string()
        }),
        80,
    )
}

struct Saved {
    faults: Vec<AppTrial>,
    steps: Vec<Step>,
    pairs: Vec<PairRow>,
    schedules: Vec<RaceRow>,
    race_steps: Vec<RaceStep>,
    differences: Vec<Difference>,
    coverage: Vec<CoverageRow>,
}

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let findings: Vec<Finding> = run.all()?;
    let routes: Vec<RouteRow> = run.all()?;
    let saved = Saved {
        faults: run.all()?,
        steps: run.steps()?,
        pairs: run.all()?,
        schedules: run.all()?,
        race_steps: run.all()?,
        differences: run.all()?,
        coverage: run.all_if_saved()?,
    };
    let count = count(run)?;
    let causes = causes(&findings);
    let noise = run.all::<Check>()?.into_iter().find(|check| check.name == NOISE);
    let row = |cause: &Vec<&Finding>| {
        let more = if cause.len() > 1 { format!(" (and {} more)", cause.len() - 1) } else { String::new() };
        vec![cause[0].finding.clone(), what(cause[0]) + &more, gist(cause[0], &saved.differences)]
    };
    let mut blocks = vec![
        Block::Text(
            (!run.trials.is_empty()).then_some(count).into_iter().chain(noise.map(|check| check.actual)).collect(),
        ),
        Block::Table(Table::new(["finding", "where", "what differs"], causes.iter().map(row))),
        Block::Grid(grid(&routes, &findings, &saved)),
    ];
    for cause in causes.iter() {
        blocks.extend(saved.tell(cause));
    }
    let figure = |count: u64| if count == 0 { String::new() } else { count.to_string() };
    let row = |it: &RouteRow| {
        let figures = [it.requests, it.faults, it.pairs, it.schedules, it.findings].map(figure);
        [it.route.clone()].into_iter().chain(figures).chain([shortened(&it.not_tried, 40)]).collect()
    };
    let header = ["route", "requests", "faults", "pairs", "schedules", "findings", "not tried"];
    blocks.push(Block::Table(Table::new(header, routes.iter().take(500).map(row)).tidy()));
    Ok(blocks)
}

impl Saved {
    /// The simplest trial of the first finding, and the routes of the others.
    fn tell(&self, cause: &[&Finding]) -> Vec<Block> {
        let first = cause[0];
        let id = &cause[0].finding;
        let mut headline = mark(first).on(format!("{id}: {}", what(first)));
        headline.details.extend(
            cause[1..].iter().take(MOST_LISTED).map(|it| format!("the same cause in {}: {}", it.finding, what(it))),
        );
        headline.details.extend(
            cause
                .get(MOST_LISTED + 1..)
                .filter(|it| !it.is_empty())
                .map(|it| format!("and in {} more, in findings.csv", it.len())),
        );
        let differences =
            |trial| self.differences.iter().filter(|it| it.trial == trial && it.finding == *id).cloned().collect_vec();
        let mut blocks = vec![Block::Anchor(format!("cause-{}", first.cause))];
        let repeat = format!("repeat it: add --only {id}");
        let of_faults = || self.faults.iter().filter(|it| it.finding == *id);
        let with_steps = self.schedules.iter().filter(|it| it.finding == *id).find_map(|row| {
            let steps = self
                .race_steps
                .iter()
                .filter(|it| (it.trial, &it.schedule) == (row.trial, &row.schedule))
                .cloned()
                .collect_vec();
            (!steps.is_empty() && row.cause.is_some() != first.remedy.is_empty()).then_some((row, steps))
        });
        if let Some(trial) = of_faults().find(|it| it.detail == first.detail).or(of_faults().next()) {
            let routes = of_faults().map(|it| &it.route).unique().collect_vec();
            if routes.len() > 1 {
                headline.details.push(format!("on {}", routes.iter().join(", ")));
            }
            let remedy = (!first.remedy.is_empty()).then(|| format!("remedy: {}", first.remedy));
            blocks.extend([
                Block::Marks(vec![headline]),
                app::around_the_fault(&self.steps, trial.trial),
                Block::PageTable(app::differences_table(&differences(trial.trial), "with no fault")),
                Block::Text(
                    [format!("it {}: {}", trial.answer, trial.detail)]
                        .into_iter()
                        .chain(remedy)
                        .chain([repeat])
                        .collect(),
                ),
            ]);
        } else if let Some((row, steps)) = with_steps {
            let requests =
                self.pairs.iter().filter(|pair| pair.trial == row.trial).flat_map(|pair| [&pair.first, &pair.second]);
            headline.details.extend((1..).zip(requests).map(|(number, line)| format!("request {number}: {line}")));
            blocks.push(Block::Marks(vec![headline]));
            blocks.extend(race::story(row, &steps, &differences(row.trial), [repeat]));
        } else {
            blocks.extend([Block::Marks(vec![headline]), Block::Text(vec![first.detail.clone(), repeat])]);
        }
        blocks
    }
}

/// A row for each route that was tried. Its first cell is for the faults, and the others for the routes that it met.
fn grid(routes: &[RouteRow], findings: &[Finding], saved: &Saved) -> Grid {
    let names = routes.iter().filter(|it| it.faults + it.pairs > 0).map(|it| it.route.clone()).collect_vec();
    let gaps = saved.coverage.iter().filter(|row| row.state == CoverageState::Gap);
    let gaps: HashMap<&Routes, &String> = gaps.map(|row| (&row.routes, &row.gap)).collect();
    let cell = |routes: &Routes, ids: Vec<&String>, was_tried: bool| {
        let found = findings.iter().filter(|it| ids.contains(&&it.finding)).min_by_key(|it| it.accepted);
        let (mark, title, anchor) = match (found, gaps.get(routes)) {
            (Some(found), _) if found.accepted => (Mark::Note, format!("{}, accepted", found.finding), None),
            (Some(found), _) => (mark(found), found.finding.clone(), Some(format!("cause-{}", found.cause))),
            (None, Some(gap)) => (Mark::Doubt, (*gap).clone(), None),
            (None, None) if was_tried => (Mark::Good, "nothing found".to_owned(), None),
            (None, None) => return None,
        };
        Some(GridCell { mark, title, anchor })
    };
    let row = |name: &String| {
        let faults = saved.faults.iter().filter(|it| it.route == *name).map(|it| &it.finding).collect_vec();
        let pairs = names.iter().map(|other| {
            let pair = Routes::of_race([name, other]);
            let ids = findings.iter().filter(|it| it.routes == pair).map(|it| &it.finding).collect();
            cell(&pair, ids, saved.pairs.iter().any(|it| it.routes == pair))
        });
        let was_tried = !faults.is_empty();
        (name.clone(), [cell(&Routes::one(name), faults, was_tried)].into_iter().chain(pairs).collect())
    };
    Grid { rows: names.iter().map(row).collect() }
}
