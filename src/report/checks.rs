//! A run's checks and observations, one line for each name and status.

use super::Mark;
use super::block::Marked;
use super::run::trial_names;
use crate::compare::{Estimate, Group};
use crate::problem::Result;
use crate::results::{Check, SavedRun, Status};
use crate::text::shortened;

const MOST_LINES: usize = 200;

pub fn marks(run: &SavedRun) -> Result<Vec<Marked>> {
    let mut groups: Vec<Vec<Check>> = Vec::new();
    let mut index = std::collections::HashMap::new();
    run.each(|check: Check| {
        let at = *index.entry((check.name.clone(), check.status)).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(check);
    })?;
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
            at.into_iter()
                .chain([format!("expected: {}", first.expected), format!("actual:   {}", first.actual)])
                .collect()
        };
        match first.status {
            Status::Held => Mark::Good.on(text),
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
    Ok(groups.into_iter().map(line).chain(more).collect())
}

fn by_variant(run: &SavedRun, checks: &[Check]) -> Vec<String> {
    let line = |group: Group| {
        let is_ours = |check: &&Check| group.trials.iter().any(|trial| trial.trial == check.trial);
        let values: Vec<&str> = checks.iter().filter(is_ours).map(|check| check.actual.as_str()).collect();
        let numbers: Vec<f64> = values.iter().map_while(|value| value.parse().ok()).collect();
        let value = match Estimate::of(&numbers) {
            Some(Estimate { median, count: count @ 2.., .. }) => format!("{median} (the median of {count})"),
            _ if values.len() > 1 => format!("{} (the first of {})", values[0], values.len()),
            _ => (*values.first()?).to_owned(),
        };
        Some(if group.name.is_empty() { value } else { format!("{}: {value}", group.name) })
    };
    Group::all(&run.trials).into_iter().filter_map(line).collect()
}
