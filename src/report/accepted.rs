//! Which findings are known, new or gone, and what a run left out.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Block, Mark, Table};
use crate::problem::Result;
use crate::results::{Finding, GapRow, NotTried, Record, RunKind, SavedRun};
use crate::text::counted;

pub fn ids(run: &SavedRun) -> Result<HashSet<String>> {
    Ok(run.all_if_saved::<Finding>()?.into_iter().filter(|it| it.accepted).map(|it| it.finding).collect())
}

pub fn not_tried(run: &SavedRun) -> Result<Block> {
    // A gap that is not accepted stands above it, as a reason for the verdict.
    let is_a_reason = |line: &NotTried| run.meta.reasons.iter().any(|reason| reason.text == line.text);
    let lines = run.all_if_saved::<NotTried>()?.into_iter().filter(|line| !is_a_reason(line));
    let lines = lines.map(|it| format!("- {}", it.text)).unique().collect_vec();
    Ok(Block::Text((!lines.is_empty()).then(|| "Not tried:".to_owned()).into_iter().chain(lines).collect()))
}

/// The number of accepted findings, which `lab api` has at its top, and the entries that are stale.
pub fn marks(run: &SavedRun) -> Result<Block> {
    let accepted = if run.meta.kind == RunKind::Api { 0 } else { ids(run)?.len() as u64 };
    let count = (accepted > 0).then(|| Mark::Note.on(format!("{} in lab.toml", counted(accepted, "accepted finding"))));
    let stale = run.stale()?.into_iter().map(|id| {
        Mark::Note.on(format!("stale: {id} is accepted in lab.toml, and no longer comes up; --accept removes it"))
    });
    let has_a_new_gap = run.all_if_saved::<GapRow>()?.iter().any(|it| !it.accepted && !it.routes.is_whole_service());
    let advice = has_a_new_gap.then(|| {
        Mark::Note
            .on("a gap is work that lab could not try; to pass with it on record, run once with --accept".to_owned())
    });
    Ok(Block::Marks(advice.into_iter().chain(count).chain(stale).collect()))
}

/// The findings of each later run against those of the first. None if one of them is of a kind that has no findings.
pub fn changes(runs: &[&SavedRun]) -> Result<Vec<Block>> {
    let has_findings = |run: &&SavedRun| run.meta.file.is_empty() && run.folder.join(Finding::FILE).exists();
    let (Some((first, later)), true) = (runs.split_first(), runs.iter().all(has_findings)) else {
        return Ok(Vec::new());
    };
    let before = first.all::<Finding>()?;
    let mut blocks = Vec::new();
    for run in later {
        let after: Vec<Finding> = run.all()?;
        let is_in = |all: &[Finding], it: &Finding| all.iter().any(|other| other.finding == it.finding);
        let (unchanged, new): (Vec<_>, Vec<_>) = after.iter().partition(|it| is_in(&before, it));
        let groups =
            [("new", new), ("gone", before.iter().filter(|it| !is_in(&after, it)).collect()), ("unchanged", unchanged)];
        let counts = groups.iter().map(|(change, all)| format!("{} {change}", all.len())).join(", ");
        let caveat = (!run.is_whole() && !groups[1].1.is_empty())
            .then(|| format!("{} did not try everything, so what is gone may only not have been tried.", run.name()));
        blocks.push(Block::Text(
            [format!("Findings of {} against {}: {counts}.", run.name(), first.name())]
                .into_iter()
                .chain(caveat)
                .collect(),
        ));
        let rows = groups.iter().flat_map(|(change, all)| {
            all.iter().map(|it| vec![(*change).to_owned(), it.finding.clone(), it.routes.in_words()])
        });
        blocks.push(Block::Table(Table::new(["change", "finding", "where"], rows)));
    }
    Ok(blocks)
}
