//! One saved run.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Block, Mark, Table, app, checks, load, timeline};
use crate::compare::Group;
use crate::problem::Result;
use crate::results::{Check, MEMBER_RTT, Meta, RTT, RunKind, SavedRun, Status, Verdict};
use crate::text::{counted, thousands};

pub fn run(run: &SavedRun) -> Result<Vec<Block>> {
    let mut blocks = vec![Block::Title(title(run))];
    blocks.extend(body(run)?);
    blocks.push(Block::line(format!("{}: saved in {}", run.meta.verdict, run.folder.display())));
    Ok(blocks)
}

pub(super) fn body(run: &SavedRun) -> Result<Vec<Block>> {
    let mut blocks = match run.meta.kind {
        RunKind::Load => load::blocks(run)?,
        RunKind::Script => timeline::blocks(run)?,
        RunKind::App => app::blocks(run)?,
        RunKind::Api => super::api::blocks(run)?,
        RunKind::Race => super::race::blocks(run)?,
    };
    let mut marks = if matches!(run.meta.kind, RunKind::App | RunKind::Api) { Vec::new() } else { checks::marks(run)? };
    marks.extend(reasons(run).into_iter().map(|reason| Mark::Doubt.on(reason)));
    blocks.extend([Block::Marks(marks), super::accepted::marks(run)?, super::accepted::not_tried(run)?]);
    Ok(blocks)
}

/// "hot-wallets   MongoDB 8.0.23, 3 members in Docker   4 clients × 300 requests"
pub(super) fn title(run: &SavedRun) -> String {
    let meta = &run.meta;
    let name = meta.label.as_ref().map_or(meta.scenario.clone(), |label| format!("{} ({label})", meta.scenario));
    let server = format!("MongoDB {}, {}", meta.versions.server, meta.deployment);
    let parts = match (meta.kind == RunKind::Api).then(|| super::api::extent(run)) {
        Some(Ok([routes, trials])) => vec![format!("lab {name}"), routes, server, trials],
        _ => vec![name, server, workload(meta)],
    };
    parts.join("   ").trim_end().to_owned()
}

fn workload(meta: &Meta) -> String {
    let either = |name: &str| meta.setting(name).map(|_| crate::text::alternatives(&meta.setting_values(name)));
    let amount = |name: &str, noun: &str| {
        either(name).map(|list| list.parse().map_or(format!("{list} {noun}s"), |number| counted(number, noun)))
    };
    let parts = [
        amount("clients", "client"),
        amount("requests", "request").map(|requests| format!("× {requests}")),
        meta.setting("duration").map(|duration| format!("for {duration}")),
        match meta.setting("find-rate") {
            Some(_) => Some("at each rate".to_owned()),
            None => either("rate").map(|rate| format!("at {} requests/s", rate.replace("..", " to "))),
        },
        amount("threads", "thread").map(|threads| format!("on {threads}")),
        amount("workers", "worker").map(|workers| format!("in {workers}")),
        either(RTT).map(|ms| format!("with a round trip of {ms} ms")),
        either(MEMBER_RTT).map(|ms| format!("with {ms} ms between members")),
        meta.setting("repeat").filter(|repeat| repeat != "1").map(|repeat| format!("× {repeat} repeats")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// The name of a trial's variant, if the run has several.
pub(super) fn trial_names(run: &SavedRun) -> impl Fn(&[u32]) -> Option<String> {
    let groups = Group::all(&run.trials);
    let group_of = Group::index(&groups);
    move |trials| {
        let found = trials.iter().filter_map(|trial| group_of.get(trial)).sorted().dedup();
        let (names, sizes): (Vec<&str>, Vec<usize>) =
            found.map(|&at| (groups[at].name.as_str(), groups[at].trials.len())).unzip();
        let has_every_repeat = sizes.iter().sum::<usize>() == trials.len();
        match trials {
            _ if trials.len() >= run.trials.len() => None,
            [trial] if groups.len() < run.trials.len() => {
                Some(format!("{} trial {trial}", names.concat()).trim().to_owned())
            }
            _ if !has_every_repeat || names.len() > 4 => {
                Some(format!("{} of {} trials", trials.len(), thousands(run.trials.len() as u64)))
            }
            _ => Some(names.join(", ")),
        }
    }
}

pub(super) fn reasons(run: &SavedRun) -> Vec<String> {
    let mut grouped: IndexMap<&str, Vec<u32>> = IndexMap::new();
    for reason in &run.meta.reasons {
        grouped.entry(&reason.text).or_default().extend(reason.trial);
    }
    let names = trial_names(run);
    let line = |(text, trials): (&str, Vec<u32>)| {
        let text = text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        names(&trials).filter(|_| !trials.is_empty()).map_or(text.clone(), |names| format!("{names}: {text}"))
    };
    let cut_short = match (run.meta.verdict, run.meta.finished) {
        (_, None) => Some(
            "this run was interrupted before it could finish, or is still going; only its finished trials are shown",
        ),
        (Verdict::Interrupted, _) => {
            Some("this run was interrupted; its last trial has only what was measured until then")
        }
        _ => None,
    };
    grouped.into_iter().map(line).chain(cut_short.map(str::to_owned)).collect()
}

/// A row for each run.
pub fn verdicts(runs: &[SavedRun]) -> Result<Table> {
    let row = |run: &SavedRun| {
        let checks: Vec<Check> = run.all()?;
        let violated = checks.iter().find(|check| check.status == Status::Violated).map(|check| check.name.clone());
        let why = violated.or_else(|| reasons(run).into_iter().next()).map(|why| crate::text::shortened(&why, 90));
        let Meta { scenario, versions, verdict, .. } = &run.meta;
        Ok(vec![scenario.clone(), versions.server.clone(), verdict.to_string(), why.unwrap_or_default()])
    };
    Ok(Table::new(["scenario", "server", "verdict", "why"], runs.iter().map(row).collect::<Result<Vec<_>>>()?).tidy())
}
