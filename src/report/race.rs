//! What the search of a race covered, and its simplest finding as a story.

use itertools::Itertools;

use super::app::{differences_table, varying};
use super::told::Told;
use super::{Block, Mark, Table};
use crate::compare::Group;
use crate::problem::Result;
use crate::results::{
    Check, Difference, Figure, RaceRow, RaceStep, SavedRun, Status, StepKind, Summary, TrialOutcome, VARYING_FIELDS,
    Verdict, remedy_with_its_command,
};
use crate::text::{counted, listed};

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let rows = run.all::<RaceRow>()?.into_iter().into_group_map_by(|row| row.trial);
    let steps = run
        .all::<RaceStep>()?
        .into_iter()
        .into_group_map_by(|step| (step.trial, step.schedule.clone(), step.fault.clone()));
    let accepted = super::accepted::ids(run)?;
    let differences = run.all::<Difference>()?.into_iter().into_group_map_by(|it| it.trial);
    let checks = run.all::<Check>()?.into_iter().into_group_map_by(|check| check.trial);
    let mut blocks = vec![Block::line(if run.meta.file.is_empty() {
        format!("$ {}", run.meta.about)
    } else {
        run.meta.about.clone()
    })];
    let findings = Told::read(run)?;
    for group in Group::all(&run.trials) {
        // Repeats search alike, so the one that went worst stands for them all.
        let Some(trial) = group.trials.iter().rev().max_by_key(|trial| trial.verdict) else { continue };
        let Some(rows) = rows.get(&trial.trial) else { continue };
        let checks = checks.get(&trial.trial).map_or(&[][..], Vec::as_slice);
        let fields = checks.iter().find(|check| check.name == VARYING_FIELDS).map(|check| varying(&check.actual));
        if !group.name.is_empty() {
            blocks.push(Block::Heading(group.name.clone()));
        }
        blocks.push(Block::Text([coverage(run, trial, rows)].into_iter().chain(fields).collect()));
        blocks
            .extend(findings.with_its_count(|cause| vec![format!("repeat it: add --schedule {}", cause[0].schedule)])?);
        let is_expected = checks.iter().all(|check| check.status != Status::Violated);
        let new = || rows.iter().filter(|row| !accepted.contains(&row.finding));
        let has_finding = new().any(is_finding);
        let told = new().filter(|row| if has_finding { is_finding(row) } else { row.outcome != TrialOutcome::Serial });
        let told = told.filter(|row| !findings.has(&row.finding));
        let told =
            told.filter_map(|row| Some((row, steps.get(&(row.trial, row.schedule.clone(), row.fault.clone()))?)));
        for (index, (row, steps)) in told.enumerate() {
            let is_its_own = |it: &&Difference| match it.schedule.as_str() {
                "" => it.finding == row.finding && (index == 0 || !row.finding.is_empty()),
                schedule => it.finding == row.finding && schedule == row.schedule,
            };
            let differences =
                differences.get(&trial.trial).into_iter().flatten().filter(is_its_own).cloned().collect_vec();
            let id = (run.meta.file.is_empty() && !row.finding.is_empty()).then(|| format!("finding: {}", row.finding));
            blocks.push(headline(row, steps, is_expected));
            blocks.extend(story(
                row,
                steps,
                &differences,
                id.into_iter().chain([format!("repeat it: {}", repeat(run, trial, row))]),
            ));
        }
    }
    Ok(blocks)
}

pub fn is_finding(row: &RaceRow) -> bool {
    row.outcome.verdict(&[]) == Verdict::Violated || row.outcome == TrialOutcome::GaveUp && !row.finding.is_empty()
}

/// "Ran 6 schedules: 1 race and 5 serial. They cover every order of the steps."
pub fn coverage(run: &SavedRun, trial: &Summary, rows: &[RaceRow]) -> String {
    let outcomes = rows.iter().map(|row| row.outcome).sorted().dedup_with_count();
    let outcomes = outcomes.map(|(count, outcome)| format!("{count} {outcome}")).collect_vec();
    let has_stopped_at_a_finding = run.meta.setting("keep-going").is_none()
        && rows.last().is_some_and(is_finding)
        && trial.verdict != Verdict::Inconclusive;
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

fn actors(steps: &[RaceStep]) -> Vec<&str> {
    steps.iter().filter(|step| step.kind == StepKind::End).map(|step| step.actor.as_str()).collect()
}

fn headline(row: &RaceRow, steps: &[RaceStep], is_expected: bool) -> Block {
    let no_order = |what: &str| format!("no order of {}, one after the other, {what}", listed(&actors(steps)));
    let headline = match row.outcome {
        TrialOutcome::Race if row.detail.starts_with("against") => no_order("ends like this"),
        TrialOutcome::Race if row.switches == 0 => "a check fails even with no switch between the actors".to_owned(),
        TrialOutcome::Race => "this order fails a check".to_owned(),
        TrialOutcome::WrongAnswer => format!("the data is right, but {}", no_order("gives these answers with it")),
        TrialOutcome::ServerError => no_order("gives a 500"),
        TrialOutcome::OrderMatters => "the data depends on which actor comes first".to_owned(),
        TrialOutcome::Hung => "no actor can go on".to_owned(),
        TrialOutcome::Diverged => "the actors did not repeat their steps".to_owned(),
        TrialOutcome::Differs => "this order cannot be judged".to_owned(),
        _ => "the data stays right, but a caller gets an error".to_owned(),
    };
    let (mark, shown) = match row.outcome.verdict(&[]) {
        _ if is_finding(row) && is_expected => (Mark::Note, " (shown on purpose)"),
        _ if is_finding(row) => (Mark::Bad, ""),
        Verdict::Inconclusive => (Mark::Doubt, ""),
        _ => (Mark::Note, ""),
    };
    Block::Marks(vec![mark.on(format!("{}{shown}: {headline}", row.outcome))])
}

/// The steps of a schedule, what came of it, and what to do. `last` are the lines that end it.
pub fn story(
    row: &RaceRow,
    steps: &[RaceStep],
    differences: &[Difference],
    last: impl IntoIterator<Item = String>,
) -> Vec<Block> {
    let fault = (!row.fault.is_empty()).then(|| format!("with the fault {}", row.fault));
    let remedy = row.cause.map(|cause| format!("remedy: {}", remedy_with_its_command(cause, &row.evidence)));
    vec![
        Block::Lanes(lanes(steps, &actors(steps))),
        Block::PageTable(differences_table(differences, "one after the other")),
        Block::Text(fault.into_iter().chain([row.detail.clone()]).chain(remedy).chain(last).collect()),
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

/// A program's own command line may have secrets, so only a scenario's is given whole.
fn repeat(run: &SavedRun, trial: &Summary, row: &RaceRow) -> String {
    if run.meta.file.is_empty() {
        return format!("add --schedule {}", row.schedule);
    }
    let params = trial.variant.params.iter().flat_map(|(name, value)| ["--set".to_owned(), format!("{name}={value}")]);
    let is_random = run.sources().iter().any(|source| String::from_utf8_lossy(source).contains("random"));
    let seed = is_random.then(|| ["--seed".to_owned(), run.meta.seed.to_string()]);
    let flags =
        params.chain(seed.into_iter().flatten()).chain(["--schedule".to_owned(), row.schedule.clone()]).collect_vec();
    let words = ["lab", "run"].map(String::from).into_iter().chain(run.meta.setting_values("flags")).chain(flags);
    // After the first word, an equals sign means nothing to a shell.
    let is_plain = |word: &str| word.split('=').all(|part| shell_words::quote(part) == part);
    words.map(|word| if is_plain(&word) { word } else { shell_words::quote(&word).into_owned() }).join(" ")
}

/// One sentence for the top of a page.
pub fn finding(run: &SavedRun) -> Result<Option<String>> {
    let rows: Vec<RaceRow> = run.all()?;
    let accepted = super::accepted::ids(run)?;
    let first = rows.iter().find(|row| is_finding(row) && !accepted.contains(&row.finding));
    Ok(match (first, &run.trials[..]) {
        (Some(row), _) => {
            let what = match row.outcome {
                TrialOutcome::Hung => "a deadlock".to_owned(),
                TrialOutcome::Race => "a race".to_owned(),
                other => other.to_string(),
            };
            let expected = if run.meta.verdict == Verdict::Held { ", as the scenario means it to" } else { "" };
            Some(format!("The schedule {} shows {what}{expected}: {}.", row.schedule, row.detail))
        }
        (None, [only]) if !rows.is_empty() => Some(format!("No race was found. {}", coverage(run, only, &rows))),
        (None, _) => None,
    })
}
