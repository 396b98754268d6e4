//! What a load's trials came to.

use std::collections::BTreeMap;

use super::{Block, figures, findings, numbers};
use crate::compare::{Comparison, Group, Metric};
use crate::mongo::WRITE_CONFLICT;
use crate::problem::Result;
use crate::results::{Conflict, ErrorCount, Figure, REJECT_OPERATION, SavedRun, Step, StepOutcome};
use crate::text::{listed, thousands};

const MOST_SENTENCES: usize = 12;
const HOTTEST: usize = 3;

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let groups = Group::all(&run.trials);
    let errors: Vec<ErrorCount> = run.all()?;
    let mut lines: Vec<String> = all_losses(&groups, &errors).take(MOST_SENTENCES).collect();
    lines.extend(faults(run)?);
    let by_line = errors.iter().filter(|error| error.code == Some(WRITE_CONFLICT) && !error.location.is_empty());
    lines.extend(hottest("Lines", &ranked(by_line.map(|error| (error.location.clone(), error.count)))));
    lines.extend(hottest("Documents", &hot_documents(run)?));

    let mut statistics =
        Vec::from_iter(numbers::legend(groups.iter().filter_map(|group| group.whole().estimate(Metric::CommitsPerS))));
    statistics.extend(findings::within(&Comparison::within(&run.trials)));
    Ok(vec![Block::Table(figures::table(&run.trials)), Block::Text(lines), Block::Text(statistics)])
}

/// Adds up the counts of each name, and puts the largest first.
fn ranked(counts: impl Iterator<Item = (String, u64)>) -> Vec<(String, u64)> {
    let mut totals = BTreeMap::new();
    counts.for_each(|(name, count)| *totals.entry(name).or_default() += count);
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    totals
}

pub fn hot_documents(run: &SavedRun) -> Result<Vec<(String, u64)>> {
    Ok(ranked(run.all::<Conflict>()?.into_iter().map(|it| (format!("{} {}", it.collection, it.filter), it.count))))
}

fn hottest(what: &str, ranking: &[(String, u64)]) -> Option<String> {
    let named: Vec<String> =
        ranking.iter().take(HOTTEST).map(|(name, count)| format!("{name} ({})", thousands(*count))).collect();
    // Nothing is hot if nothing lost twice.
    ranking.first().filter(|(_, count)| *count > 1).map(|_| format!("{what} with most conflicts: {}.", listed(&named)))
}

pub fn all_losses(groups: &[Group], errors: &[ErrorCount]) -> impl Iterator<Item = String> {
    let groups: Vec<Group> = groups.iter().map(Group::whole).collect();
    let errors = Group::deal(&groups, errors, |error| error.trial);
    groups.into_iter().zip(errors).flat_map(|(group, errors)| losses(&group, errors))
}

/// Where the requests went that did not commit.
fn losses(group: &Group, errors: Vec<&ErrorCount>) -> Vec<String> {
    let Some(requests) = group.total(Figure::Requests) else { return Vec::new() };
    let count = |figure| group.total(figure).filter(|count| *count > 0.0);
    let share = |count: f64| numbers::percent(100.0 * count / requests);

    let (cut_off, errors): (Vec<_>, Vec<_>) = errors.into_iter().partition(|it| it.is_cut_off());
    let cut_off: u64 = cut_off.iter().map(|it| it.count).sum();
    let cause = |is_relevant: &dyn Fn(&ErrorCount) -> bool| {
        let ours: Vec<_> = errors.iter().filter(|it| is_relevant(it)).collect();
        let (cause, _) = ranked(ours.iter().map(|error| (error.cause(), error.count))).into_iter().next()?;
        let places = ours.iter().filter(|error| error.cause() == cause && !error.location.is_empty());
        let place = ranked(places.map(|error| (error.location.clone(), error.count))).into_iter().next();
        Some(place.map_or(cause.clone(), |(place, _)| format!("{cause}, most at {place}")))
    };
    let name = &group.name;
    let failed = count(Figure::Failed).map(|all| all - cut_off as f64).filter(|failed| *failed > 0.0).map(|failed| {
        // A strategy that retries meets many errors that it then gets past.
        let is_retried = group.total(Figure::Attempts).is_some_and(|attempts| attempts > requests);
        let lead = if is_retried { "; its commonest error was" } else { " to" };
        let cause = cause(&|error| error.operation != REJECT_OPERATION).map(|cause| format!("{lead} {cause}"));
        format!("{name} lost {} of its requests{}.", share(failed), cause.unwrap_or_default())
    });
    let rejected = count(Figure::Rejected).map(|rejected| {
        let cause = cause(&|error| error.operation == REJECT_OPERATION).map(|cause| format!(": {cause}"));
        format!("{name} had {} of its requests rejected by the scenario{}.", share(rejected), cause.unwrap_or_default())
    });
    let unknown = count(Figure::Unknown).map(|unknown| {
        format!("{name} does not know whether {} of its requests took effect.", numbers::count(Some(unknown)))
    });
    let duplicated = count(Figure::Duplicated)
        .map(|it| format!("{name} committed {} of its requests more than once.", numbers::count(Some(it))));
    let lost = count(Figure::Lost)
        .map(|it| format!("{name} had {} of its commits acknowledged and then undone.", numbers::count(Some(it))));
    let cut_off = (cut_off > 0)
        .then(|| format!("{name} had {} of its requests cut off by the end of the trial.", thousands(cut_off)));
    [duplicated, lost, failed, rejected, unknown, cut_off].into_iter().flatten().collect()
}

/// The faults of the first trial, which the others repeat.
fn faults(run: &SavedRun) -> Result<Option<String>> {
    let steps = run.steps()?;
    let faults: Vec<&Step> = steps.iter().filter(|step| step.is_fault() && step.outcome == StepOutcome::Ok).collect();
    let first: Vec<_> = faults.iter().filter(|fault| fault.trial == faults[0].trial).collect();
    let describe =
        |it: &&&Step| format!("{} from {:.1} to {:.1} s", it.step, it.start_ms / 1000.0, it.end_ms() / 1000.0);
    let mut named: Vec<String> = first.iter().take(HOTTEST).map(describe).collect();
    named.extend((first.len() > HOTTEST).then(|| format!("{} more", first.len() - HOTTEST)));
    Ok(first.first().map(|fault| format!("Faults in trial {}: {}.", fault.trial, listed(&named))))
}
