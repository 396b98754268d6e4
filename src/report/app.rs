//! What each fault did to the user's program, and what to do about it.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Block, Mark, Table, remedy, timeline};
use crate::app::cause;
use crate::problem::Result;
use crate::results::{
    AppFault, AppTrial, CLEAN_WRITES, Cause, Check, Difference, SavedRun, Status, Step, VARYING_FIELDS, Verdict,
};
use crate::text::{counted, listed};

const STEPS_BEFORE: usize = 4;
const STEPS_AFTER: usize = 10;

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let (trials, checks): (Vec<AppTrial>, Vec<Check>) = (run.all()?, run.all()?);
    let clean = checks.iter().filter_map(|check| match check.name.as_str() {
        CLEAN_WRITES => Some(format!("With no fault it makes {}.", check.actual)),
        VARYING_FIELDS => Some(varying(&check.actual)),
        _ => None,
    });
    let intro = [format!("$ {}", run.meta.about)].into_iter().chain(clean).chain(finding(&trials));
    let row = |it: &AppTrial| {
        let exit = it.exit_code.map(|code| code.to_string()).unwrap_or_default();
        vec![it.trial.to_string(), it.fault.to_string(), it.target.clone(), exit, it.outcome.to_string()]
    };
    let violated = checks.iter().filter(|check| check.status == Status::Violated);
    let mut blocks = vec![
        Block::Text(intro.collect()),
        Block::Table(Table::new(["trial", "fault", "at", "exit code", "outcome"], trials.iter().map(row))),
        Block::Marks(
            violated.map(|check| Mark::Bad.on(format!("--verify fails with no fault: {}", check.actual))).collect(),
        ),
    ];

    let (steps, differences) =
        (run.steps()?, run.all_if_saved::<Difference>()?.into_iter().into_group_map_by(|it| it.trial));
    let mut findings: IndexMap<_, Vec<&AppTrial>> = IndexMap::new();
    for trial in trials.iter().filter(|trial| trial.outcome.verdict() != Verdict::Held) {
        let collections =
            differences.get(&trial.trial).into_iter().flatten().map(|it| &it.collection).unique().collect_vec();
        // A run from an earlier release has no cause saved.
        let cause = trial.cause.or(cause::of(trial.fault, trial.outcome, Default::default()));
        findings.entry((trial.outcome, cause, collections)).or_default().push(trial);
    }
    for ((_, cause, _), trials) in findings {
        let differences = differences.get(&trials[0].trial).map_or(&[][..], Vec::as_slice);
        blocks.extend(one_finding(run, &trials, cause, &steps, differences));
    }
    let restarted = trials
        .iter()
        .filter(|it| it.outcome.verdict() == Verdict::Held && it.detail.ends_with(crate::results::RESTARTED));
    blocks
        .push(Block::Marks(restarted.map(|it| Mark::Note.on(format!("trial {}: {}", it.trial, it.detail))).collect()));
    blocks.extend((run.meta.verdict == Verdict::Held).then(|| Block::line(not_tried(run, &trials))));
    Ok(blocks)
}

pub fn varying(fields: &str) -> String {
    format!("What varies by itself, and is not compared exactly: {fields}.")
}

/// The trials with one cause, of which the first is shown.
fn one_finding(
    run: &SavedRun,
    trials: &[&AppTrial],
    cause: Option<Cause>,
    steps: &[Step],
    differences: &[Difference],
) -> Vec<Block> {
    let first = trials[0];
    let mark = if first.outcome.verdict() == Verdict::Violated { Mark::Bad } else { Mark::Doubt };
    let mut headline = mark.on(format!("trial {}, {}: {}: {}", first.trial, first.fault, first.outcome, first.detail));
    let others = trials[1..].iter().map(|it| format!("{} ({})", it.trial, it.fault)).collect_vec();
    let plural = if others.len() > 1 { "s" } else { "" };
    headline.details.extend((!others.is_empty()).then(|| format!("the same in trial{plural} {}", listed(&others))));

    let ours: Vec<&Step> = steps.iter().filter(|step| step.trial == first.trial).collect();
    let fault = ours.iter().position(|step| step.is_fault()).unwrap_or(0);
    let around = ours.into_iter().skip(fault.saturating_sub(STEPS_BEFORE)).filter(|step| !step.is_fault());
    let around: Vec<Step> = around.take(fault.min(STEPS_BEFORE) + STEPS_AFTER).cloned().collect();
    let advice = cause.map(|cause| format!("remedy: {}", remedy::of_app(cause))).into_iter().chain([
        format!("output: {}", run.folder.join(format!("output/trial-{}.log", first.trial)).display()),
        format!("repeat: {}", again(run, "app", &["--trial", &first.trial.to_string()])),
    ]);
    vec![
        Block::Marks(vec![headline]),
        Block::PageTable(differences_table(differences, "with no fault")),
        Block::Timeline(timeline::table(&around, "", &[])),
        Block::Text(advice.collect()),
    ]
}

pub fn differences_table(differences: &[Difference], expected: &str) -> Table {
    let row = |it: &Difference| {
        [&it.collection, &it.document, &it.field, &it.actual, &it.expected].map(String::clone).to_vec()
    };
    Table::new(["collection", "document", "field", "found", expected], differences.iter().map(row)).tidy()
}

pub fn finding(trials: &[AppTrial]) -> Option<String> {
    let outcomes = trials.iter().map(|trial| trial.outcome).sorted_by_key(|it| (std::cmp::Reverse(it.verdict()), *it));
    let counts = outcomes.dedup_with_count().map(|(count, outcome)| format!("{count} {outcome}")).collect_vec();
    (!trials.is_empty()).then(|| format!("Of {}: {}.", counted(trials.len() as u64, "fault"), listed(&counts)))
}

/// The command line of a run of the user's program, with more flags.
pub fn again(run: &SavedRun, command: &str, more: &[&str]) -> String {
    let [flags, program] = ["flags", "command"].map(|name| run.meta.setting_values(name));
    let words = ["lab", command].into_iter().chain(flags.iter().map(String::as_str)).chain(more.iter().copied());
    let words = words.chain((!program.is_empty()).then_some("--")).chain(program.iter().map(String::as_str));
    // After the first word, an equals sign means nothing to a shell.
    let is_plain = |word: &str| word.split('=').all(|part| shell_words::quote(part) == part);
    words.map(|word| if is_plain(word) { word.into() } else { shell_words::quote(word) }).join(" ")
}

fn not_tried(run: &SavedRun, trials: &[AppTrial]) -> String {
    let has_flag = |flag: &str| run.meta.setting_values("flags").iter().any(|each| each == flag);
    let asked = run.meta.setting_values("faults");
    let is_untried = |fault: &AppFault| match asked.is_empty() {
        true => trials.iter().all(|trial| trial.fault != *fault) && [AppFault::Crash, AppFault::Resend].contains(fault),
        false => !asked.contains(&fault.to_string()),
    };
    let faults =
        crate::app::FAULTS.iter().map(|row| row.fault).filter(is_untried).map(|it| it.to_string()).collect_vec();
    let parts = [
        run.meta.setting("trial").map(|_| "the other trials (leave out --trial)".to_owned()),
        has_flag("--tests")
            .then(|| "whatever the suite does not assert (leave out --tests to compare the data)".to_owned()),
        (!faults.is_empty() && !has_flag("--tests")).then(|| format!("{} (--faults all)", listed(&faults))),
        (!has_flag("--effects")).then(|| "effects outside MongoDB (--effects)".to_owned()),
        Some("two copies at once (lab race)".to_owned()),
    ];
    format!("Not tried: {}.", parts.into_iter().flatten().join("; "))
}
