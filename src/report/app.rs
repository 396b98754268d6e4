//! What each fault did to the user's program, and what to do about it.

use indexmap::IndexMap;
use itertools::Itertools;

use super::told::Told;
use super::{Block, Mark, Table, timeline};
use crate::problem::Result;
use crate::results::{
    AppTrial, CALLER_LANE, CLEAN_WRITES, Check, Difference, Finding, SavedRun, Status, Step, VARYING_FIELDS, Verdict,
    remedy_with_its_command,
};
use crate::text::{counted, listed};

const STEPS_BEFORE: usize = 4;
const STEPS_AFTER: usize = 10;

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let trials: Vec<AppTrial> = run.all()?;
    let checks: Vec<Check> = run.all()?;
    let clean = checks.iter().filter_map(|check| match check.name.as_str() {
        CLEAN_WRITES => Some(format!("With no fault it makes {}.", check.actual)),
        VARYING_FIELDS => Some(varying(&check.actual)),
        _ => None,
    });
    let intro = [format!("$ {}", run.meta.about)].into_iter().chain(clean).chain(finding(&trials));
    let has_answers = trials.iter().any(|it| !it.answer.is_empty())
        && run.meta.setting_values("flags").iter().any(|flag| flag == "--serve" || flag == "--compare-output");
    let row = |it: &AppTrial| {
        let answer = if has_answers {
            crate::text::shortened(&it.answer, 40)
        } else {
            it.exit_code.map(|code| code.to_string()).unwrap_or_default()
        };
        vec![it.trial.to_string(), it.fault.to_string(), it.target.clone(), answer, it.outcome.to_string()]
    };
    let violated = checks.iter().filter(|check| check.status == Status::Violated);
    let mut blocks = vec![
        Block::Text(intro.collect()),
        Block::Table(Table::new(
            ["trial", "fault", "at", if has_answers { "answer" } else { "exit code" }, "outcome"],
            trials.iter().map(row),
        )),
        Block::Marks(
            violated.map(|check| Mark::Bad.on(format!("--verify fails with no fault: {}", check.actual))).collect(),
        ),
    ];

    let told = Told::read(run)?;
    blocks.extend(told.with_its_count(|cause| last_lines(run, cause[0], &trials))?);

    // A run of release 0.1.0, or one that was killed, has only its trials.
    let steps = run.steps()?;
    let differences = run.all_if_saved::<Difference>()?.into_iter().into_group_map_by(|it| it.trial);
    let mut findings: IndexMap<_, Vec<&AppTrial>> = IndexMap::new();
    let accepted = super::accepted::ids(run)?;
    let is_finding = |it: &&AppTrial| it.outcome.verdict(&[]) != Verdict::Held || !it.finding.is_empty();
    for trial in trials.iter().filter(is_finding).filter(|it| !accepted.contains(&it.finding) && !told.has(&it.finding))
    {
        let collections =
            differences.get(&trial.trial).into_iter().flatten().map(|it| &it.collection).unique().collect_vec();
        findings.entry((trial.outcome, trial.cause, collections)).or_default().push(trial);
    }
    for trials in findings.into_values() {
        let differences = differences.get(&trials[0].trial).map_or(&[][..], Vec::as_slice);
        blocks.extend(one_finding(run, &trials, &steps, differences));
    }
    let noted = trials.iter().filter(|it| !it.note.is_empty());
    blocks.push(Block::Marks(noted.map(|it| Mark::Note.on(format!("trial {}: {}", it.trial, it.note))).collect()));
    Ok(blocks)
}

pub fn varying(fields: &str) -> String {
    format!("What varies by itself, and is not compared exactly: {fields}.")
}

fn last_lines(run: &SavedRun, finding: &Finding, trials: &[AppTrial]) -> Vec<String> {
    let trial = finding.trial.unwrap_or_default();
    let others = trials.iter().filter(|it| it.finding == finding.finding && it.trial != trial);
    the_same_in(others).into_iter().chain(how_to_repeat(run, trial)).collect()
}

fn the_same_in<'a>(trials: impl Iterator<Item = &'a AppTrial>) -> Option<String> {
    let trials = trials.map(|it| format!("{} ({})", it.trial, it.fault)).collect_vec();
    let plural = if trials.len() > 1 { "s" } else { "" };
    (!trials.is_empty()).then(|| format!("the same in trial{plural} {}", listed(&trials)))
}

fn how_to_repeat(run: &SavedRun, trial: u32) -> [String; 2] {
    let output = run.folder.join(format!("output/trial-{trial}.log"));
    [format!("output: {}", output.display()), format!("repeat it: add --trial {trial}")]
}

/// The trials with one cause, of which the first is shown.
fn one_finding(run: &SavedRun, trials: &[&AppTrial], steps: &[Step], differences: &[Difference]) -> Vec<Block> {
    let first = trials[0];
    let mark = if first.outcome.verdict(&[]) == Verdict::Inconclusive { Mark::Doubt } else { Mark::Bad };
    let mut headline = mark.on(format!("trial {}, {}: {}: {}", first.trial, first.fault, first.outcome, first.detail));
    headline.details.extend(the_same_in(trials[1..].iter().copied()));

    let id = (!first.finding.is_empty()).then(|| format!("finding: {}", first.finding));
    let remedy = first.cause.map(|cause| format!("remedy: {}", remedy_with_its_command(cause, &first.evidence)));
    let advice = remedy.into_iter().chain(id).chain(how_to_repeat(run, first.trial));
    vec![
        Block::Marks(vec![headline]),
        Block::PageTable(differences_table(differences, "with no fault")),
        around_the_fault(steps, first.trial),
        Block::Text(advice.collect()),
    ]
}

/// The commands next to a trial's fault, and the requests that they belong to.
pub fn around_the_fault(steps: &[Step], trial: u32) -> Block {
    let ours: Vec<&Step> = steps.iter().filter(|step| step.trial == trial).collect();
    let fault = ours.iter().position(|step| step.is_fault()).unwrap_or(0);
    let near = fault.saturating_sub(STEPS_BEFORE)..=fault + STEPS_AFTER;
    let is_under_way = |step: &Step| step.session == CALLER_LANE && step.end_ms() >= ours[fault].start_ms;
    let shown =
        ours.iter().enumerate().filter(|(at, step)| !step.is_fault() && (near.contains(at) || is_under_way(step)));
    Block::Timeline(timeline::table(&shown.take(2 * STEPS_AFTER).map(|(_, &step)| step.clone()).collect_vec(), "", &[]))
}

pub fn differences_table(differences: &[Difference], expected: &str) -> Table {
    let row = |it: &Difference| {
        [&it.collection, &it.document, &it.field, &it.actual, &it.expected].map(String::clone).to_vec()
    };
    Table::new(["collection", "document", "field", "found", expected], differences.iter().map(row)).tidy()
}

pub fn finding(trials: &[AppTrial]) -> Option<String> {
    let outcomes =
        trials.iter().map(|trial| trial.outcome).sorted_by_key(|it| (std::cmp::Reverse(it.verdict(&[])), *it));
    let counts = outcomes.dedup_with_count().map(|(count, outcome)| format!("{count} {outcome}")).collect_vec();
    (!trials.is_empty()).then(|| format!("Of {}: {}.", counted(trials.len() as u64, "fault"), listed(&counts)))
}
