//! What a load's trials came to.

use itertools::Itertools;

use super::losses::{self, Ranking, ranked};
use super::{Block, figures, findings, numbers, ramp, rates};
use crate::compare::{Comparison, Group, Metric};
use crate::mongo::WRITE_CONFLICT;
use crate::problem::Result;
use crate::results::{Conflict, ErrorCount, SavedRun, Step, StepOutcome, Summary};
use crate::text::{listed, rounded, thousands};

const MOST_SENTENCES: usize = 12;
const HOTTEST: usize = 3;
const MOST_VARIANTS_WITH_HOT_DOCUMENTS: usize = 4;

/// The rows that stand for the run. Of a search for a rate, those are the trials that it ended with.
pub fn shown_rows(run: &SavedRun) -> Result<Vec<Summary>> {
    let last_trials = rates::last_trials(run)?;
    Ok(run.rows().into_iter().filter(|row| last_trials.is_empty() || last_trials.contains_key(&row.trial)).collect())
}

pub fn totals(rows: &[Summary]) -> Vec<Summary> {
    rows.iter().filter(|row| row.variant.request_type.is_empty()).cloned().collect()
}

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let rows = shown_rows(run)?;
    let errors = run.all::<ErrorCount>()?;
    let faults = faults(run)?;
    let trials = totals(&rows);
    let groups = Group::all(&trials);
    let sentences = losses::sentences(&groups, &errors).chain(groups.iter().filter_map(losses::hidden_conflicts));
    let mut lines: Vec<String> = sentences.take(MOST_SENTENCES).chain(describe(&faults)).collect();
    let shown = Group::index(&groups);
    let by_line = errors
        .iter()
        .filter(|it| it.code == Some(WRITE_CONFLICT) && !it.location.is_empty() && shown.contains_key(&it.trial));
    lines.extend(hottest(
        "Lines with most conflicts",
        &ranked(by_line.map(|error| (error.location.clone(), error.count))),
    ));
    for (name, ranking) in hot_documents(run, &groups)?.into_iter().take(MOST_VARIANTS_WITH_HOT_DOCUMENTS) {
        let whose = if groups.len() > 1 { format!(" in {name}") } else { String::new() };
        lines.extend(hottest(&format!("Documents with most conflicts{whose}"), &ranking));
    }

    let mut statistics =
        Vec::from_iter(numbers::legend(groups.iter().filter_map(|it| it.whole().estimate(Metric::CommitsPerS))));
    let mut blocks = rates::blocks(run)?;
    // The variants of a search end at different rates, so their figures are not to be compared.
    statistics.extend(blocks.is_empty().then(|| findings::within(&Comparison::within(&rows))).into_iter().flatten());
    blocks.push(Block::Text(Vec::from_iter(outage(&groups, &faults))));
    blocks.push(Block::Table(figures::table(&rows, !faults.is_empty())));
    blocks.extend(ramp::blocks(run)?);
    blocks.extend([Block::Text(lines), Block::Text(statistics)]);
    Ok(blocks)
}

/// For each variant that has any, with the most conflicts first.
pub fn hot_documents(run: &SavedRun, groups: &[Group]) -> Result<Vec<(String, Ranking)>> {
    let ranking =
        |rows: Vec<Conflict>| ranked(rows.into_iter().map(|it| (format!("{} {}", it.collection, it.filter), it.count)));
    let rankings = Group::deal(groups, run.all::<Conflict>()?, |it| it.trial).into_iter().map(ranking);
    let named = groups.iter().map(|group| group.name.clone()).zip(rankings).filter(|(_, ranking)| !ranking.is_empty());
    Ok(named.sorted_by_key(|(_, ranking)| std::cmp::Reverse(ranking[0].1)).collect())
}

fn hottest(what: &str, ranking: &[(String, u64)]) -> Option<String> {
    let named =
        ranking.iter().take(HOTTEST).map(|(name, count)| format!("{name} ({})", thousands(*count))).collect_vec();
    // Nothing is hot if nothing lost twice.
    ranking.first().filter(|(_, count)| *count > 1).map(|_| format!("{what}: {}.", listed(&named)))
}

pub fn faults(run: &SavedRun) -> Result<Vec<Step>> {
    Ok(run.steps()?.into_iter().filter(|step| step.is_fault() && step.outcome == StepOutcome::Ok).collect())
}

/// Under a fault, few requests are slow however long the outage is, so the percentiles can hide it.
pub fn outage(groups: &[Group], faults: &[Step]) -> Option<String> {
    let gaps = groups.iter().filter_map(|group| Some((group, figures::longest_gap(group)?)));
    let (group, ms) = gaps.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| !faults.is_empty())?;
    let time = if ms >= 1000.0 { format!("{:.1} s", ms / 1000.0) } else { format!("{} ms", rounded(ms)) };
    let whose = if groups.len() > 1 { format!(", in {}", group.name) } else { String::new() };
    Some(format!("The longest time without a commit was {time}{whose}."))
}

/// The faults of the first trial, which the others repeat.
fn describe(faults: &[Step]) -> Option<String> {
    let first = faults.iter().filter(|fault| fault.trial == faults[0].trial).collect_vec();
    let describe =
        |it: &&Step| format!("{} from {:.1} to {:.1} s", it.step, it.start_ms / 1000.0, it.end_ms() / 1000.0);
    let mut named = first.iter().take(HOTTEST).map(describe).collect_vec();
    if first.len() > HOTTEST {
        named.push(format!("{} more", first.len() - HOTTEST));
    }
    first.first().map(|fault| format!("Faults in trial {}: {}.", fault.trial, listed(&named)))
}
