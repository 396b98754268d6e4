//! What each fault did to the user's program, and what to do about it.

use super::{Block, Mark, Table, timeline};
use crate::problem::Result;
use crate::results::{AppFault, AppOutcome, AppTrial, Check, SavedRun, Step, Verdict};
use crate::text::{counted, listed, shortened};

const STEPS_BEFORE: usize = 4;
const STEPS_AFTER: usize = 10;

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let trials: Vec<AppTrial> = run.all()?;
    let steps = run.steps()?;
    let clean = run.all::<Check>()?.into_iter().map(|check| format!("With no fault it makes {}.", check.actual));
    let mut blocks =
        vec![Block::Text([format!("$ {}", run.meta.about)].into_iter().chain(clean).chain(finding(&trials)).collect())];
    let row = |it: &AppTrial| {
        let exit = it.exit_code.map(|code| code.to_string()).unwrap_or_default();
        vec![it.trial.to_string(), it.fault.to_string(), shortened(&it.target, 70), exit, it.outcome.to_string()]
    };
    blocks.push(Block::Table(Table::new(["trial", "fault", "at", "exit code", "outcome"], trials.iter().map(row))));

    for trial in trials.iter().filter(|trial| trial.outcome.verdict() != Verdict::Held) {
        let mark = if trial.outcome.verdict() == Verdict::Violated { Mark::Bad } else { Mark::Doubt };
        blocks.push(Block::Marks(vec![
            mark.on(format!("trial {}, {}: {}: {}", trial.trial, trial.fault, trial.outcome, trial.detail)),
        ]));
        let ours: Vec<&Step> = steps.iter().filter(|step| step.trial == trial.trial).collect();
        let fault = ours.iter().position(|step| step.is_fault()).unwrap_or(ours.len());
        let around = ours.into_iter().skip(fault.saturating_sub(STEPS_BEFORE)).filter(|step| !step.is_fault());
        let around: Vec<Step> = around.take(fault.min(STEPS_BEFORE) + STEPS_AFTER).cloned().collect();
        blocks.push(Block::Table(timeline::table(&around, "", &[])));
        blocks.push(Block::Text(vec![
            format!("remedy: {}", remedy(trial)),
            format!("output: {}", run.folder.join(format!("output/trial-{}.log", trial.trial)).display()),
            format!("repeat: {}", repeat(run, trial.trial)),
        ]));
    }
    Ok(blocks)
}

pub fn finding(trials: &[AppTrial]) -> Option<String> {
    let mut outcomes: Vec<AppOutcome> = trials.iter().map(|trial| trial.outcome).collect();
    outcomes.sort_by_key(|outcome| (std::cmp::Reverse(outcome.verdict()), *outcome));
    let counts: Vec<String> =
        outcomes.chunk_by(|a, b| a == b).map(|same| format!("{} {}", same.len(), same[0])).collect();
    (!trials.is_empty()).then(|| format!("Of {}: {}.", counted(trials.len() as u64, "fault"), listed(&counts)))
}

fn repeat(run: &SavedRun, trial: u32) -> String {
    let [flags, command] = ["flags", "command"].map(|name| run.meta.setting_values(name));
    let words =
        [vec!["lab".into(), "app".into()], flags, vec!["--trial".into(), trial.to_string(), "--".into()], command];
    shell_words::join(words.concat())
}

fn remedy(trial: &AppTrial) -> &'static str {
    use {AppFault::*, AppOutcome::*};
    match (trial.outcome, trial.fault) {
        (Duplicated, WriteConflict) => {
            "a retry repeated a write that is outside the transaction. Pass the session to every call in it."
        }
        (Duplicated, LostWriteReply) => {
            "the write had happened. Give it a key that is the same on every send, such as its _id, and take a duplicate key for success."
        }
        (Duplicated, _) => {
            "the commit had landed. On UnknownTransactionCommitResult send only the commit again, as the driver's \
             transaction helper does, or store a key that is the same on every try in the same transaction."
        }
        (UnsafeToRepeat, _) => {
            "a caller who is told of a failure will try again. Take a key from the caller, store it in the same \
             transaction as the work, and do nothing if it is there."
        }
        (Lost, WriteConflict) => {
            "a failed statement kills its transaction. Let the error out, and run the whole transaction again."
        }
        (Lost, _) => {
            "it reported success without an acknowledged commit. Send the commit again, or report the failure."
        }
        (Hung, _) => {
            "bound the retries, and abort a transaction before you wait on what it wrote. If it is only slow, raise --timeout."
        }
        (Differs, _) => {
            "if the difference is harmless, such as a log of tries, leave its collection out with --ignore."
        }
        (NotFired | Safe | GaveUp, _) => "make the program send the same commands on every run.",
    }
}
