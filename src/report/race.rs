//! What the search of a race covered, and its simplest finding as a story.

use itertools::Itertools;

use super::app::{again, differences_table, varying};
use super::{Block, Mark, Table, remedy};
use crate::compare::Group;
use crate::problem::Result;
use crate::results::{
    Check, Difference, Figure, RaceOutcome, RaceRow, RaceStep, SavedRun, Status, StepKind, Summary, VARYING_FIELDS,
    Verdict,
};
use crate::text::{counted, listed};

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let rows = run.all::<RaceRow>()?.into_iter().into_group_map_by(|row| row.trial);
    let steps = run.all::<RaceStep>()?.into_iter().into_group_map_by(|step| (step.trial, step.schedule.clone()));
    let differences = run.all::<Difference>()?.into_iter().into_group_map_by(|it| it.trial);
    let checks = run.all::<Check>()?.into_iter().into_group_map_by(|check| check.trial);
    let mut blocks = vec![Block::line(if run.meta.file.is_empty() {
        format!("$ {}", run.meta.about)
    } else {
        run.meta.about.clone()
    })];
    for group in Group::all(&run.trials) {
        // Repeats search alike, so the one that went worst stands for them all.
        let Some(trial) = group.trials.iter().rev().max_by_key(|trial| trial.verdict) else { continue };
        let Some(rows) = rows.get(&trial.trial) else { continue };
        let checks = checks.get(&trial.trial).map_or(&[][..], Vec::as_slice);
        let fields = checks.iter().find(|check| check.name == VARYING_FIELDS).map(|check| varying(&check.actual));
        blocks.extend((!group.name.is_empty()).then(|| Block::Heading(group.name.clone())));
        blocks.push(Block::Text([coverage(run, trial, rows)].into_iter().chain(fields).collect()));
        let is_expected = checks.iter().all(|check| check.status != Status::Violated);
        let is_finding = |row: &&RaceRow| matches!(row.outcome, RaceOutcome::Race | RaceOutcome::Hung);
        let has_finding = rows.iter().any(|row| is_finding(&row));
        let told =
            rows.iter().filter(|row| if has_finding { is_finding(row) } else { row.outcome != RaceOutcome::Serial });
        for (index, (row, steps)) in
            told.filter_map(|row| Some((row, steps.get(&(row.trial, row.schedule.clone()))?))).enumerate()
        {
            let differences = differences.get(&trial.trial).filter(|_| index == 0).map_or(&[][..], Vec::as_slice);
            blocks.extend(story(row, steps, differences, is_expected, &repeat(run, trial, row)));
        }
    }
    Ok(blocks)
}

/// "Ran 6 schedules: 1 race and 5 serial. They cover every order of the steps."
pub fn coverage(run: &SavedRun, trial: &Summary, rows: &[RaceRow]) -> String {
    let outcomes = rows.iter().map(|row| row.outcome).sorted().rev().dedup_with_count();
    let outcomes = outcomes.map(|(count, outcome)| format!("{count} {outcome}")).collect_vec();
    let has_stopped_at_a_finding = run.meta.setting("keep-going").is_none()
        && rows.last().is_some_and(|row| matches!(row.outcome, RaceOutcome::Race | RaceOutcome::Hung));
    let covered = match trial[Figure::SwitchesCovered] {
        _ if run.meta.setting("schedule").is_some() => "No other order was tried.".to_owned(),
        Some(f64::INFINITY) => "They cover every order of the steps.".to_owned(),
        _ if has_stopped_at_a_finding => "The search stopped at what it found.".to_owned(),
        Some(most) => {
            let switches = if most == 1.0 { "switch" } else { "switches" };
            format!("They cover every order with up to {most} {switches}; not all with more were tried.")
        }
        None => "Other orders were not tried.".to_owned(),
    };
    format!("Ran {}: {}. {covered}", counted(rows.len() as u64, "schedule"), listed(&outcomes))
}

fn story(row: &RaceRow, steps: &[RaceStep], differences: &[Difference], is_expected: bool, repeat: &str) -> Vec<Block> {
    let actors = steps.iter().filter(|step| step.kind == StepKind::End).map(|step| step.actor.as_str()).collect_vec();
    let (mark, headline) = match row.outcome {
        RaceOutcome::Race if row.detail.starts_with("against") => {
            (Mark::Bad, format!("no order of {}, one after the other, ends like this", listed(&actors)))
        }
        RaceOutcome::Race if row.switches == 0 => {
            (Mark::Bad, "a check fails even with no switch between the actors".to_owned())
        }
        RaceOutcome::Race => (Mark::Bad, "this order fails a check".to_owned()),
        RaceOutcome::Hung => (Mark::Bad, "no actor can go on".to_owned()),
        RaceOutcome::Diverged => (Mark::Doubt, "the actors did not repeat their steps".to_owned()),
        RaceOutcome::GaveUp | RaceOutcome::Serial => {
            (Mark::Note, "the data stays right, but a caller gets an error".to_owned())
        }
    };
    let (mark, shown) = if is_expected && mark == Mark::Bad { (Mark::Note, " (shown on purpose)") } else { (mark, "") };
    let remedy = remedy::of_race(row.outcome, steps).map(|remedy| format!("remedy: {remedy}"));
    vec![
        Block::Marks(vec![mark.on(format!("{}{shown}: {headline}", row.outcome))]),
        Block::Lanes(lanes(steps, &actors)),
        Block::PageTable(differences_table(differences, "one after the other")),
        Block::Text([row.detail.clone()].into_iter().chain(remedy).chain([format!("repeat it: {repeat}")]).collect()),
    ]
}

/// A column for each actor.
fn lanes(steps: &[RaceStep], actors: &[&str]) -> Table {
    let (ends, steps): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.kind == StepKind::End);
    let row = |step: &&RaceStep| {
        let text = if step.result.is_empty() {
            step.command.clone()
        } else {
            format!("{}  → {}", step.command, step.result)
        };
        let cells = actors.iter().map(|actor| if *actor == step.actor { text.clone() } else { String::new() });
        step.step.map(|number| number.to_string()).into_iter().chain(cells).collect()
    };
    let end = [String::new()].into_iter().chain(ends.iter().map(|end| end.result.clone())).collect();
    Table::new(["step"].iter().chain(actors).copied(), steps.iter().map(row).chain([end]))
}

fn repeat(run: &SavedRun, trial: &Summary, row: &RaceRow) -> String {
    let params = trial.variant.params.iter().flat_map(|(name, value)| ["--set".to_owned(), format!("{name}={value}")]);
    let is_random = run.sources().iter().any(|source| String::from_utf8_lossy(source).contains("random"));
    let seed = is_random.then(|| ["--seed".to_owned(), run.meta.seed.to_string()]);
    let flags =
        params.chain(seed.into_iter().flatten()).chain(["--schedule".to_owned(), row.schedule.clone()]).collect_vec();
    again(run, if run.meta.file.is_empty() { "race" } else { "run" }, &flags.iter().map(String::as_str).collect_vec())
}

/// One sentence for the top of a page.
pub fn finding(run: &SavedRun) -> Result<Option<String>> {
    let rows: Vec<RaceRow> = run.all()?;
    let first = rows.iter().find(|row| matches!(row.outcome, RaceOutcome::Race | RaceOutcome::Hung));
    Ok(match (first, &run.trials[..]) {
        (Some(row), _) => {
            let what = if row.outcome == RaceOutcome::Hung { "a deadlock" } else { "a race" };
            let expected = if run.meta.verdict == Verdict::Held { ", as the scenario means it to" } else { "" };
            Some(format!("The schedule {} shows {what}{expected}: {}.", row.schedule, row.detail))
        }
        (None, [only]) if !rows.is_empty() => Some(format!("No race was found. {}", coverage(run, only, &rows))),
        (None, _) => None,
    })
}
