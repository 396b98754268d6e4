//! The findings of `lab api`, each cause told once, and what was tried on each route.

use std::collections::HashMap;

use itertools::Itertools;

use super::block::{Grid, GridCell};
use super::told::{Told, count, is_told, mark, only};
use super::{Block, Mark, Table, earlier_api};
use crate::problem::Result;
use crate::results::{
    AppTrial, Check, CoverageRow, CoverageState, Finding, NOISE, PairRow, RaceRow, RouteRow, Routes, SavedRun, WorkKind,
};
use crate::text::{counted, shortened, span};

/// "tried 8 of 9 routes", and "612 trials in 1m 40s".
pub fn extent(run: &SavedRun) -> Result<[String; 2]> {
    let trials = (run.all::<AppTrial>()?.len() + run.all::<RaceRow>()?.len()) as u64;
    let seconds =
        run.meta.finished.map_or(0, |finished| (finished.as_second() - run.meta.started.as_second()).unsigned_abs());
    let routes = match only(run) {
        _ if !run.has_coverage() => writing_routes(run)?,
        Some(id) => format!("only {id}"),
        None => tried_routes(run)?,
    };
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

/// What the grid is drawn from.
struct Saved {
    faults: Vec<AppTrial>,
    pairs: Vec<PairRow>,
    coverage: Vec<CoverageRow>,
}

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let findings: Vec<Finding> = run.all()?;
    let routes: Vec<RouteRow> = run.all()?;
    let saved = Saved { faults: run.all()?, pairs: run.all()?, coverage: run.all_if_saved()? };
    let noise = run.all::<Check>()?.into_iter().find(|check| check.name == NOISE);
    let count = (!run.trials.is_empty()).then_some(count(run)?);
    let mut blocks = vec![Block::Text(count.into_iter().chain(noise.map(|check| check.actual)).collect())];
    let stories = if findings.iter().all(|it| is_told(run, it)) {
        let told = Told::read(run)?;
        blocks.extend(told.list());
        told.stories(|cause| last_lines(cause[0], &saved.faults))
    } else {
        let (table, stories) = earlier_api::blocks(run, &findings)?;
        blocks.push(table);
        stories
    };
    blocks.push(Block::Grid(grid(&routes, &findings, &saved)));
    blocks.extend(stories);
    let figure = |count: u64| if count == 0 { String::new() } else { count.to_string() };
    let row = |it: &RouteRow| {
        let twice = it.twice.map(|twice| twice.to_string()).unwrap_or_default();
        let figures = [it.requests, it.faults, it.pairs, it.schedules, it.findings].map(figure);
        [it.route.clone()].into_iter().chain(figures).chain([twice, shortened(&it.not_tried, 40)]).collect()
    };
    let header = ["route", "requests", "faults", "pairs", "schedules", "findings", "twice", "not tried"];
    blocks.push(Block::Table(Table::new(header, routes.iter().take(500).map(row)).tidy()));
    Ok(blocks)
}

/// What `rollback` shows is one finding, whatever its routes.
fn last_lines(finding: &Finding, faults: &[AppTrial]) -> Vec<String> {
    let routes = faults.iter().filter(|it| it.finding == finding.finding).map(|it| &it.route).unique().collect_vec();
    let on = (routes.len() > 1).then(|| format!("on {}", routes.iter().join(", ")));
    on.into_iter().chain([format!("repeat it: add --only {}", finding.finding)]).collect()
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
