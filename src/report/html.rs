//! One self-contained page about one or several runs.

use askama::Template;
use itertools::Itertools;

use super::comparison::{comparison, letter, sentences};
use super::load_charts::Shown;
use super::looks::Looks;
use super::{Block, Mark, app, findings, headline, load, load_charts, rates, run, sweep_charts, time_charts};
use crate::compare::{Comparison, Group, Side, check_rows};
use crate::problem::{Context, Result};
use crate::results::{Check, Finding, RunKind, SOME_RATE, SavedRun, Status, Verdict};
use crate::text::{counted, listed};

#[derive(Template)]
#[template(path = "page.html", config = "src/report/askama.toml")]
struct Page {
    title: String,
    verdict: Verdict,
    finding: String,
    blocks: Vec<Block>,
}

pub fn page(runs: Vec<SavedRun>) -> Result<String> {
    let sides: Vec<Side> = runs.into_iter().map(Side::from).collect();
    let runs: Vec<&SavedRun> = sides.iter().filter_map(|side| side.saved.as_ref()).collect();
    let prefix = |index| if runs.len() > 1 { format!("{}: ", letter(index)) } else { String::new() };
    let shown = |(at, run): (usize, &&'_ SavedRun)| load::shown_rows(run).map(|rows| (prefix(at), at, rows));
    let loads = runs.iter().enumerate().filter(|(_, run)| run.meta.kind == RunKind::Load).map(shown);
    let loads = loads.map_ok(|(prefix, at, rows)| Shown { prefix, run: runs[at], rows }).collect::<Result<Vec<_>>>()?;
    let looks = Looks::new(&runs);
    let mut overlays = vec![load_charts::ramps(&loads, &looks)?];
    overlays.extend(sweep_charts::blocks(&loads, &looks).into_iter().chain(load_charts::blocks(&loads, &looks)?));

    let mut blocks = Vec::new();
    let mut findings = Vec::new();
    let mut names: Vec<&str> = runs.iter().map(|run| run.meta.scenario.as_str()).collect();
    names.dedup();
    if runs.len() > 1 {
        let between = Comparison::between(&sides);
        let checks = if names.len() == 1 { check_rows(&sides)? } else { Vec::new() };
        findings.push(format!(
            "{}.",
            listed(
                &runs.iter().enumerate().map(|(at, run)| format!("{} {}", letter(at), was(run))).collect::<Vec<_>>()
            )
        ));
        findings.extend(findings::headline(&between, sentences(&between, &sides)));
        blocks.extend(comparison(&sides, &between, &checks));
        blocks.append(&mut overlays);
    } else {
        findings.push(finding(runs[0])?);
    }
    for (index, each) in runs.iter().enumerate() {
        blocks.push(Block::Title(prefix(index) + &run::title(each)));
        blocks.extend(run::body(each)?.into_iter().flat_map(Block::on_a_page));
        blocks.push(Block::Marks(
            each.meta.warnings.iter().map(|warning| Mark::Doubt.on(format!("warning: {warning}"))).collect(),
        ));
        if each.meta.kind == RunKind::Load {
            let trials = load::totals(&load::shown_rows(each)?);
            let over_time = time_charts::blocks(each, &trials, &looks, runs.len())?;
            // Under a fault, what happened when is the story.
            let (first, last) =
                if load::faults(each)?.is_empty() { (Vec::new(), over_time) } else { (over_time, Vec::new()) };
            blocks.extend(
                first
                    .into_iter()
                    .chain(overlays.drain(..))
                    .chain(load_charts::hot_documents(each, &trials)?)
                    .chain(last),
            );
        }
        let meta = &each.meta;
        let machine =
            format!("{} {} with {}", meta.machine.os, meta.machine.arch, counted(meta.machine.cores as u64, "core"));
        blocks.push(Block::line(format!(
            "Run {}, seed {}, lab {}, on {machine}.",
            meta.id, meta.seed, meta.versions.lab
        )));
    }
    blocks.retain(|block| !block.is_empty());
    let title = if names.len() > 3 { counted(runs.len() as u64, "run") } else { listed(&names) };
    let verdict = runs.iter().map(|run| run.meta.verdict).max().unwrap_or(Verdict::Held);
    let page =
        Page { title, verdict, finding: findings.join(" "), blocks }.render().or_trouble("cannot draw the report")?;
    Ok(page.split('\n').map(crate::text::spelt_out).join("\n"))
}

fn was(run: &SavedRun) -> String {
    match run.meta.verdict {
        Verdict::Held => "held".to_owned(),
        Verdict::Error => "ended in an error".to_owned(),
        verdict => format!("was {verdict}"),
    }
}

fn finding(run: &SavedRun) -> Result<String> {
    let has_ended = run.is_decided();
    let findings: Vec<Finding> = run.all_if_saved()?;
    if run.meta.kind == RunKind::Race
        && has_ended
        && findings.iter().any(|it| super::told::is_told(run, it) && !it.accepted)
    {
        return Ok(format!("{}.", super::told::count(run)?));
    }
    if let Some(finding) =
        (run.meta.kind == RunKind::Race && has_ended).then(|| super::race::finding(run)).transpose()?.flatten()
    {
        return Ok(finding);
    }
    if run.meta.kind == RunKind::Api && has_ended {
        return Ok(format!("{} ({}).", super::told::count(run)?, super::api::extent(run)?[0]));
    }
    let checks: Vec<Check> = run.all()?;
    let with = |status| checks.iter().filter(move |check| check.status == status);
    if let Some(rates) =
        rates::finding(run)?.filter(|_| has_ended && with(Status::Violated).all(|it| it.name == SOME_RATE))
    {
        return Ok(rates);
    }
    if let Some(check) = with(Status::Violated).next() {
        let variant = run::trial_names(run)(&[check.trial]).map(|name| format!(" in {name}")).unwrap_or_default();
        return Ok(format!("{}: expected {}, and found {}{variant}.", check.name, check.expected, check.actual));
    }
    let app = if run.meta.kind == RunKind::App { app::finding(&run.all()?) } else { None };
    if app.is_none() && run.meta.verdict != Verdict::Held {
        return Ok(format!(
            "This run {}{}.",
            was(run),
            run.meta.reasons.first().map(|it| format!(": {}", it.text)).unwrap_or_default()
        ));
    }
    if run.meta.kind != RunKind::Load {
        return Ok(app.unwrap_or_else(|| {
            format!("Every check held, {} in all. {}", with(Status::Held).count(), run.meta.about)
        }));
    }

    let outage = load::outage(&Group::all(&run.trials), &load::faults(run)?);
    Ok(outage.into_iter().chain(headline::of(&run.trials)).join(" "))
}
