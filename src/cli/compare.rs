//! `lab compare`

use super::{Exit, Invocation, console};
use crate::compare::{Comparison, Side, check_rows};
use crate::problem::Result;
use crate::report;
use crate::results::{RunKind, Verdict};

/// Puts runs side by side, the first as the baseline
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lab compare\n  lab compare before after --fail-if-worse 10\n  lab compare before after --format markdown"
)]
pub struct Args {
    /// A run's folder, id or label, or a summary.csv. The variants of one run alone are compared with each
    /// other [default: the latest run and the one before it of the same scenario]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Exit 1 if a figure is surely worse by more than this, or a run after the first is violated; 4 with too few repeats or no matching variants
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_if_worse: Option<f64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Markdown,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("it must be a number, 0 or more")
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let results_folder = invocation.common.results_folder();
    let mut sides = Vec::new();
    for name in &args.runs {
        sides.extend(Side::open(name, &results_folder)?);
    }
    if args.runs.is_empty() {
        let latest = results_folder.latest()?;
        sides.extend([results_folder.before(&latest)?.into(), latest.into()]);
    }
    let comparison =
        if let [only] = &sides[..] { Comparison::within(&only.rows()) } else { Comparison::between(&sides) };
    let checks = check_rows(&sides)?;
    let runs: Option<Vec<_>> = sides.iter().map(|side| side.saved.as_ref()).collect();
    let mut blocks = report::changes(&runs.unwrap_or_default())?;
    // The trials of `lab api` have no figures to compare, and no names that last from one run to the next.
    if blocks.is_empty() || sides.iter().flat_map(|side| &side.saved).any(|run| run.meta.kind != RunKind::Api) {
        blocks.extend(report::comparison(&sides, &comparison, &checks));
    }
    console::out(&match args.format {
        Format::Table => report::terminal(&blocks, console::width()),
        Format::Markdown => report::markdown(&blocks),
        Format::Csv => report::csv(&report::rows(&sides, &comparison, &checks)),
        Format::Json => report::json(&report::rows(&sides, &comparison, &checks)),
    })?;
    Ok(args.fail_if_worse.map_or(Exit::Held, |percent| gate(percent, &sides, &comparison)))
}

fn gate(percent: f64, sides: &[Side], comparison: &Comparison) -> Exit {
    let worse: Vec<String> =
        comparison.worse_than(percent).map(|it| format!("{} of {}", it.metric.name(), it.variant)).collect();
    let is_unmatched = |side| comparison.differences.iter().all(|difference| difference.side != side);
    let mut trials = sides.iter().flat_map(|side| side.trials.iter().map(move |trial| (side, trial)));
    let empty = trials.find(|(_, trial)| ![Verdict::Held, Verdict::Violated].contains(&trial.verdict));
    for (side, variant) in &comparison.unmatched {
        console::warning(&format!(
            "--fail-if-worse: {variant} of {} has no counterpart, and is not judged",
            sides[*side].name
        ));
    }
    let (exit, why) = match comparison.repeats_needed {
        _ if !worse.is_empty() => {
            (Exit::Violated, format!("worse by more than {percent}%: {}", crate::text::listed(&worse)))
        }
        _ if let Some(side) = sides[1.min(sides.len() - 1)..].iter().find(|side| side.is_violated()) => {
            (Exit::Violated, format!("{} violated a check", side.name))
        }
        _ if sides.len() == 1 || (1..sides.len()).any(is_unmatched) => {
            (Exit::Inconclusive, "no variants of two loads match".to_owned())
        }
        _ if let Some((side, trial)) = empty => {
            (Exit::Inconclusive, format!("the verdict of trial {} of {} is {}", trial.trial, side.name, trial.verdict))
        }
        Some(needed) => (Exit::Inconclusive, format!("too few repeats to tell: each run needs --repeat {needed}")),
        None => return Exit::Held,
    };
    console::warning(&format!("--fail-if-worse: {why}"));
    exit
}
