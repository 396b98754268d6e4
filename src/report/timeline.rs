//! A script as a timeline: who did what, when, and with which code and label.

use super::chart::{Bar, Chart, Tone};
use super::{Block, Table};
use crate::compare::Group;
use crate::mongo::{TRANSIENT, UNKNOWN_COMMIT};
use crate::problem::Result;
use crate::results::{ErrorCount, HELPER_STEP, START_STEP, SavedRun, Step, StepOutcome};
use crate::text::shortened;

const NO_SUCH_TRANSACTION: i32 = 251;
const MOST_ROWS: usize = 160;
const LONGEST_FOLDED_GAP_MS: f64 = 100.0;
const MOST_TRIALS: usize = 12;
const MOST_LANES: usize = 40;
const MOST_BARS: usize = 600;

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let errors: Vec<ErrorCount> = run.all()?;
    let steps = run.steps()?;
    let mut trials: Vec<&[Step]> = steps.chunk_by(|a, b| a.trial == b.trial).collect();
    let summaries: std::collections::HashMap<_, _> = run.trials.iter().map(|trial| (trial.trial, trial)).collect();
    let summary = |steps: &[Step]| summaries.get(&steps[0].trial);
    // A repeat is shown only if it went wrong.
    trials
        .retain(|steps| summary(steps).is_none_or(|it| it.repeat == 1 || it.verdict != crate::results::Verdict::Held));
    let mut blocks = vec![Block::line(&run.meta.about)];
    for steps in trials.iter().take(MOST_TRIALS) {
        let name = summary(steps).map(|trial| trial.variant.name(&Group::varying(&run.trials))).unwrap_or_default();
        if run.trials.len() > 1 {
            blocks.push(Block::Heading(format!("trial {} {name}", steps[0].trial).trim_end().to_owned()));
        }
        blocks.push(Block::Chart(lanes(steps).into()));
        blocks.push(Block::Timeline(table(steps, &run.meta.file, &errors)));
    }
    if trials.len() > MOST_TRIALS {
        blocks.push(Block::line("The other trials are in steps.csv."));
    }
    Ok(blocks)
}

fn result(step: &Step, errors: &[ErrorCount]) -> String {
    let labels = step
        .labels
        .split(' ')
        .filter(|label| [TRANSIENT, UNKNOWN_COMMIT].contains(label))
        .collect::<Vec<_>>()
        .join(", ");
    let counted = errors.iter().find(|it| (it.trial, it.code, &it.location) == (step.trial, step.code, &step.location));
    let error = match step.code {
        Some(code) => format!("{code} {}", counted.map_or("", ErrorCount::name)),
        None => counted.map_or("error".to_owned(), |error| shortened(&error.message, 60)),
    };
    match step.outcome {
        StepOutcome::Ok => String::new(),
        StepOutcome::Unfinished if step.is_fault() => "never fired".to_owned(),
        StepOutcome::Unfinished => "unfinished".to_owned(),
        StepOutcome::Error if labels.is_empty() => error.trim_end().to_owned(),
        StepOutcome::Error => format!("{} [{labels}]", error.trim_end()),
    }
}

/// What killed the transaction in which the last of `steps` met 251.
fn killer(steps: &[Step]) -> Option<String> {
    let (last, earlier) = steps.split_last().filter(|(last, _)| last.code == Some(NO_SUCH_TRANSACTION))?;
    let is_start = |step: &Step| {
        step.session == last.session && [START_STEP, HELPER_STEP].iter().any(|it| step.step.starts_with(it))
    };
    let since = &earlier[earlier.iter().rposition(|step| is_start(step) && step.outcome == StepOutcome::Ok)?..];
    // The driver's own refusals have neither a code nor a label, and leave the transaction alive.
    // Nor does a commit whose result is unknown end it.
    let is_fatal = |step: &&Step| {
        step.code.map_or(!step.labels.is_empty(), |code| code != NO_SUCH_TRANSACTION)
            && !step.labels.contains(UNKNOWN_COMMIT)
    };
    let error = since.iter().filter(|step| step.session == last.session).find(is_fatal);
    let fault = || since.iter().find(|step| step.is_fault());
    Some(match (error, fault()) {
        (Some(step), _) => {
            let what = step.code.map_or("the network error".to_owned(), |code| format!("error {code}"));
            format!("↳ {what} at {:.1} ms ({}) killed this transaction", step.start_ms, step.location)
        }
        (None, Some(fault)) => format!("↳ no fatal error before it, but at {:.1} ms: {}", fault.start_ms, fault.step),
        (None, None) => "↳ no error before it: the server ended it, as it does at the lifetime limit".to_owned(),
    })
}

pub fn table(steps: &[Step], file: &str, errors: &[ErrorCount]) -> Table {
    let own_file = format!("{}:", file.rsplit('/').next().unwrap_or_default());
    let is_same = |a: &Step, b: &Step| {
        !a.location.is_empty()
            && (&a.session, &a.location, a.outcome, a.code) == (&b.session, &b.location, b.outcome, b.code)
            && a.step.split('(').next() == b.step.split('(').next()
            && b.start_ms - a.end_ms() < LONGEST_FOLDED_GAP_MS
    };
    let mut rows = Vec::new();
    let mut seen = 0;
    // Two in a row are worth reading; a longer loop is folded.
    for run in steps.chunk_by(is_same).flat_map(|run| run.chunks(if run.len() > 2 { run.len() } else { 1 })) {
        let first = &run[0];
        let last = &run[run.len() - 1];
        seen += run.len();
        let times = if run.len() > 1 { format!(" × {}", run.len()) } else { String::new() };
        let row =
            |time: f64, cells: [String; 5]| (time, [format!("{time:.1}")].into_iter().chain(cells).collect::<Vec<_>>());
        let line = first.location.strip_prefix(&own_file).unwrap_or(&first.location).to_owned();
        let took = format!("{:.1}", last.end_ms() - first.start_ms);
        rows.push(row(
            first.start_ms,
            [took, line, first.session.clone(), shortened(&first.step, 76) + &times, result(first, errors)],
        ));
        let aside = |session: &str, text| [String::new(), String::new(), session.to_owned(), text, String::new()];
        if let Some(killer) = killer(&steps[..seen]) {
            rows.push((first.start_ms, [vec![String::new()], aside("", killer).to_vec()].concat()));
        }
        if first.is_fault() && !first.location.is_empty() && steps.iter().any(|later| later.start_ms > first.end_ms()) {
            rows.push(row(first.end_ms(), aside(&first.session, shortened(&format!("end of: {}", first.step), 76))));
        }
    }
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
    if let left_out @ 1.. = rows.len().saturating_sub(MOST_ROWS) {
        let mut gap = vec![String::new(); 6];
        gap[4] = format!("… {left_out} more rows in steps.csv");
        rows.splice(MOST_ROWS / 2..MOST_ROWS / 2 + left_out, [gap]);
    }
    Table::new(["at ms", "took ms", "line", "session", "step", "result"], rows).tidy()
}

/// One lane for each session.
pub fn lanes(steps: &[Step]) -> Chart {
    let mut lanes: Vec<(String, Vec<Bar>)> = Vec::new();
    let notable = steps.iter().filter(|step| step.is_fault() || step.outcome != StepOutcome::Ok).take(MOST_BARS);
    let ordinary: Vec<_> = steps.iter().filter(|step| !step.is_fault() && step.outcome == StepOutcome::Ok).collect();
    for step in ordinary.iter().copied().step_by(ordinary.len() / MOST_BARS + 1).chain(notable) {
        let name = if step.session.is_empty() { "waiting" } else { &step.session };
        let tone = match step.outcome {
            _ if step.is_fault() => Tone::Fault,
            StepOutcome::Ok => Tone::Plain,
            StepOutcome::Error | StepOutcome::Unfinished => Tone::Error,
        };
        let label = step.code.map(|code| code.to_string()).unwrap_or_default();
        let tip = format!("{} {}", shortened(&step.step, 100), result(step, &[]));
        let bar = Bar { from: step.start_ms, to: step.end_ms(), tone, label, tip };
        match lanes.iter_mut().find(|(each, _)| each == name) {
            Some((_, bars)) => bars.push(bar),
            None => lanes.push((name.to_owned(), vec![bar])),
        }
    }
    lanes.truncate(MOST_LANES);
    Chart::bars("Sessions over time", "time (ms)", lanes)
}
