//! One self-contained page about one or several runs.

use askama::Template;

use super::comparison::{comparison, letter, sentences};
use super::findings::{headline, within};
use super::{Block, Mark, app, load, load_charts, numbers, run, time_charts};
use crate::compare::{Comparison, Group, Metric, Side, check_rows};
use crate::problem::{Context, Result};
use crate::results::{Check, RunKind, SavedRun, Status, Verdict};
use crate::text::{counted, listed};

#[derive(Template)]
#[template(path = "page.html", config = "src/report/askama.toml")]
struct Page {
    title: String,
    finding: String,
    blocks: Vec<Block>,
}

pub fn page(runs: Vec<SavedRun>) -> Result<String> {
    let sides: Vec<Side> = runs.into_iter().map(Side::from).collect();
    let runs: Vec<&SavedRun> = sides.iter().filter_map(|side| side.saved.as_ref()).collect();
    let prefix = |index| if runs.len() > 1 { format!("{}: ", letter(index)) } else { String::new() };
    let loads: Vec<_> = runs
        .iter()
        .enumerate()
        .filter(|(_, run)| run.meta.kind == RunKind::Load)
        .map(|(at, run)| (prefix(at), *run))
        .collect();
    let mut overlays = load_charts::blocks(&loads)?;

    let (mut blocks, mut findings) = (Vec::new(), Vec::new());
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
        findings.extend(headline(&between, sentences(&between, &sides)));
        blocks.extend(comparison(&sides, &between, &checks));
        blocks.append(&mut overlays);
    } else {
        findings.push(finding(runs[0])?);
    }
    for (index, each) in runs.iter().enumerate() {
        blocks.push(Block::Title(prefix(index) + &run::title(each)));
        let mut body = run::body(each)?.into_iter();
        // A lone load's charts follow its table.
        blocks.extend(body.next().into_iter().chain(overlays.drain(..)).chain(body));
        blocks.push(Block::Marks(
            each.meta.warnings.iter().map(|warning| Mark::Doubt.on(format!("warning: {warning}"))).collect(),
        ));
        if each.meta.kind == RunKind::Load {
            blocks.extend(load_charts::hot_documents(each)?);
            blocks.extend(time_charts::blocks(each, runs.len())?);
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
    Page { title, finding: findings.join(" "), blocks }.render().or_trouble("cannot draw the report")
}

fn was(run: &SavedRun) -> String {
    match run.meta.verdict {
        Verdict::Held => "held".to_owned(),
        Verdict::Error => "ended in an error".to_owned(),
        verdict => format!("was {verdict}"),
    }
}

fn finding(run: &SavedRun) -> Result<String> {
    let has_ended = matches!(run.meta.verdict, Verdict::Held | Verdict::Violated);
    if let Some(finding) =
        (run.meta.kind == RunKind::Race && has_ended).then(|| super::race::finding(run)).transpose()?.flatten()
    {
        return Ok(finding);
    }
    let checks: Vec<Check> = run.all()?;
    let with = |status| checks.iter().filter(move |check| check.status == status);
    if let Some(check) = with(Status::Violated).next() {
        return Ok(format!("Violated: {}. Expected {}, and found {}.", check.name, check.expected, check.actual));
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
    let (groups, errors) = (Group::all(&run.trials), run.all()?);
    let loss = load::all_losses(&groups, &errors).next();
    let figures = || {
        let [rate, p99] =
            [Metric::CommitsPerS, Metric::P99].map(|metric| numbers::estimate(metric, groups[0].estimate(metric)));
        format!("Every request committed; {} made {rate} commits a second, with a p99 of {p99} ms.", groups[0].name)
    };
    let comparison = Comparison::within(&run.trials);
    let headline = headline(&comparison, within(&comparison));
    Ok(loss.or_else(|| (!groups.is_empty()).then(figures)).into_iter().chain(headline).collect::<Vec<_>>().join(" "))
}
