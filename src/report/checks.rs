//! A run's checks and observations, one line for each name and status.

use std::collections::{HashMap, HashSet};

use super::Mark;
use super::block::Marked;
use super::run::trial_names;
use crate::compare::{Estimate, Group};
use crate::problem::Result;
use crate::results::{Check, RATE_LIMIT, RunKind, SavedRun, Status, VARYING_FIELDS, Verdict};
use crate::text::shortened;

const MOST_LINES: usize = 200;

pub fn marks(run: &SavedRun) -> Result<Vec<Marked>> {
    let mut groups: Vec<Vec<Check>> = Vec::new();
    let mut index = HashMap::new();
    let mut last_trials = HashSet::new();
    run.each(|mut check: Check| {
        if check.name == RATE_LIMIT {
            last_trials.insert(check.trial);
        }
        // The story of a race, or the table of rates, has told these.
        if run.meta.kind == RunKind::Race && check.name == VARYING_FIELDS || check.name == RATE_LIMIT {
            return;
        }
        if run.meta.kind == RunKind::Race && check.location.is_empty() && check.name != "--verify" {
            check.expected.clear();
        }
        let at = *index.entry((check.name.clone(), check.status)).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(check);
    })?;
    let judged = |checks: &&Vec<Check>| checks[0].status != Status::Observed;
    let mut times_made: HashMap<String, usize> = HashMap::new();
    for checks in groups.iter().filter(judged) {
        *times_made.entry(checks[0].name.clone()).or_default() += checks.len();
    }
    let checked: HashSet<u32> = groups.iter().filter(judged).flatten().map(|check| check.trial).collect();
    let total = groups.len();
    if total > MOST_LINES {
        groups.sort_by_key(|checks| checks[0].status != Status::Violated);
        groups.truncate(MOST_LINES);
    }
    groups.sort_by_key(|checks| checks[0].status == Status::Observed);
    let names = trial_names(run);
    let line = |checks: Vec<Check>| {
        let first = &checks[0];
        let trials: Vec<u32> = checks.iter().map(|check| check.trial).collect();
        let text = names(&trials).map_or(first.name.clone(), |names| format!("{} ({names})", first.name));
        let evidence = || {
            let source = run.source_line(&first.location).map(|source| format!(": {}", shortened(&source, 160)));
            let at = Some(&first.location)
                .filter(|at| !at.is_empty())
                .map(|at| format!("at {at}{}", source.unwrap_or_default()));
            let values = [format!("expected: {}", first.expected), format!("actual:   {}", first.actual)];
            at.into_iter().chain(values.into_iter().filter(|_| !first.expected.is_empty())).collect()
        };
        match first.status {
            Status::Held => Mark::Good.on(match names(&trials) {
                None => text,
                Some(names) if times_made[&first.name] > trials.len() => {
                    format!("{} (held only in {names})", first.name)
                }
                Some(names) => format!("{} (checked only in {names}, and held each time)", first.name),
            }),
            // A requirement has no line to look at, and each variant misses it by another amount.
            Status::Violated if first.location.is_empty() && first.expected.starts_with(['<', '>', '=', '!']) => {
                Marked { details: each_value(run, &checks), ..Mark::Bad.on(first.name.clone()) }
            }
            Status::Violated => Marked { details: evidence(), ..Mark::Bad.on(text) },
            Status::Shown => {
                Marked { details: evidence(), ..Mark::Note.on(format!("{text} fails, as this scenario means to show")) }
            }
            Status::Observed if checks.iter().all(|check| check.actual == first.actual) => {
                Mark::Note.on(format!("{text}: {}", first.actual))
            }
            Status::Observed => {
                Marked { details: by_variant(run, &checks), ..Mark::Note.on(format!("{}:", first.name)) }
            }
        }
    };
    let more = (total > MOST_LINES).then(|| Mark::Note.on(format!("and {} more in checks.csv", total - MOST_LINES)));
    let unchecked = run.trials.iter().filter(|it| it.verdict == Verdict::Held && !checked.contains(&it.trial));
    // A search for a rate cuts hopeless trials short, and its result does not rest on those.
    let is_search = run.meta.setting("find-rate").is_some();
    let unchecked: Vec<u32> =
        unchecked.map(|it| it.trial).filter(|trial| !is_search || last_trials.contains(trial)).collect();
    let nothing = (!unchecked.is_empty()).then(|| {
        let which = names(&unchecked).map(|names| format!(" in {names}")).unwrap_or_default();
        Mark::Doubt.on(format!(
            "nothing was checked{which}: these are only measurements. Export a `verify` that calls check()"
        ))
    });
    Ok(groups.into_iter().map(line).chain(more).chain(nothing).collect())
}

fn each_value(run: &SavedRun, checks: &[Check]) -> Vec<String> {
    let line = |(group, checks): (&Group, Vec<&Check>)| {
        let values: Vec<&str> = checks.iter().map(|check| check.actual.as_str()).collect();
        let repeats =
            (group.trials.len() > 1).then(|| format!(" (in {} of {} trials)", values.len(), group.trials.len()));
        let name = if group.name.is_empty() { "actual" } else { &group.name };
        (!values.is_empty()).then(|| format!("{name}: {}{}", values.join(", "), repeats.unwrap_or_default()))
    };
    let groups = Group::all(&run.trials);
    groups.iter().zip(Group::deal(&groups, checks, |check| check.trial)).filter_map(line).collect()
}

fn by_variant(run: &SavedRun, checks: &[Check]) -> Vec<String> {
    let line = |(group, checks): (&Group, Vec<&Check>)| {
        let values: Vec<&str> = checks.iter().map(|check| check.actual.as_str()).collect();
        let numbers: Vec<f64> = values.iter().map_while(|value| value.parse().ok()).collect();
        let value = match Estimate::of(&numbers) {
            Some(Estimate { median, count: count @ 2.., .. }) => format!("{median} (the median of {count})"),
            _ if values.len() > 1 => format!("{} (the first of {})", values[0], values.len()),
            _ => (*values.first()?).to_owned(),
        };
        Some(if group.name.is_empty() { value } else { format!("{}: {value}", group.name) })
    };
    let groups = Group::all(&run.trials);
    groups.iter().zip(Group::deal(&groups, checks, |check| check.trial)).filter_map(line).collect()
}
