//! The table of routes of `lab api`, which follows from the run's other tables.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{AppTrial, CoverageRow, CoverageState, PairRow, RaceRow, RouteRow, RunWriter, SavedRun, Twice, WorkKind};
use crate::problem::Result;

#[derive(Default)]
struct Figures {
    faults: u64,
    pairs: u64,
    schedules: u64,
    findings: BTreeSet<String>,
    not_tried: BTreeSet<String>,
}

/// What no other table says of a route.
#[derive(Clone, Copy, Default)]
pub struct RouteFacts {
    /// The recorded ones.
    pub requests: u64,
    pub twice: Option<Twice>,
}

pub fn save_route_table(writer: &RunWriter, routes: &BTreeMap<String, RouteFacts>) -> Result<()> {
    writer.flush()?;
    let run = SavedRun::open(writer.folder())?;
    let mut all: HashMap<String, Figures> = HashMap::new();
    run.each(|trial: AppTrial| {
        let figures = all.entry(trial.route).or_default();
        figures.faults += 1;
        figures.findings.insert(trial.finding);
    })?;
    let mut schedules: HashMap<u32, Vec<String>> = HashMap::new();
    run.each(|row: RaceRow| schedules.entry(row.trial).or_default().push(row.finding))?;
    run.each(|pair: PairRow| {
        let Some(findings) = schedules.get(&pair.trial) else { return };
        for route in pair.routes.iter().dedup() {
            let figures = all.entry(route.to_owned()).or_default();
            figures.pairs += 1;
            figures.schedules += findings.len() as u64;
            figures.findings.extend(findings.iter().cloned());
        }
    })?;
    run.each(|row: CoverageRow| {
        let why = match (row.state, row.kind) {
            (CoverageState::Gap, _) => row.gap,
            (CoverageState::LeftOut, WorkKind::Route | WorkKind::Stream) => row.reason,
            _ => return,
        };
        for route in row.routes.iter() {
            all.entry(route.to_owned()).or_default().not_tried.insert(why.clone());
        }
    })?;
    for (route, RouteFacts { requests, twice }) in routes.clone() {
        let Figures { faults, pairs, schedules, findings, not_tried } = all.remove(&route).unwrap_or_default();
        let findings = findings.iter().filter(|id| !id.is_empty()).count() as u64;
        let not_tried = not_tried.iter().join("; ");
        writer.add(&RouteRow { route, requests, faults, pairs, schedules, findings, not_tried, twice });
    }
    Ok(())
}
