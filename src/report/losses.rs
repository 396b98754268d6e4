//! Where the requests of a load went that did not commit.

use std::collections::BTreeMap;

use super::numbers;
use crate::compare::{Estimate, Group};
use crate::results::{ErrorCount, Figure, REJECT_OPERATION, REQUEST_OPERATION};
use crate::text::{counted, rounded, thousands};

/// Names with their counts, the largest first.
pub type Ranking = Vec<(String, u64)>;

/// Adds up the counts of each name.
pub fn ranked(counts: impl Iterator<Item = (String, u64)>) -> Ranking {
    let mut totals = BTreeMap::new();
    for (name, count) in counts {
        *totals.entry(name).or_default() += count;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    totals
}

pub fn sentences(groups: &[Group], errors: &[ErrorCount]) -> impl Iterator<Item = String> {
    let groups: Vec<Group> = groups.iter().map(Group::whole).collect();
    let errors = Group::deal(&groups, errors, |error| error.trial);
    groups.into_iter().zip(errors).flat_map(|(group, errors)| of_variant(&group, &errors))
}

/// "WriteConflict (112), most at hot-wallets.js:24"
fn commonest<'a>(errors: impl Iterator<Item = &'a &'a ErrorCount> + Clone) -> Option<String> {
    let (cause, _) = ranked(errors.clone().map(|error| (error.cause(), error.count))).into_iter().next()?;
    let places = errors.filter(|error| error.cause() == cause && !error.location.is_empty());
    let place = ranked(places.map(|error| (error.location.clone(), error.count))).into_iter().next();
    Some(place.map_or(cause.clone(), |(place, _)| format!("{cause}, most at {place}")))
}

fn of_variant(group: &Group, errors: &[&ErrorCount]) -> Vec<String> {
    let Some(requests) = group.total(Figure::Requests) else { return Vec::new() };
    let name = &group.name;
    let count = |figure| group.total(figure).filter(|count| *count > 0.0);
    let owner = if name.contains(' ') { format!("the requests of {name}") } else { format!("{name}'s requests") };
    let share = |count: f64| format!("{} of {owner}", numbers::percent(100.0 * count / requests));
    let sum =
        |is_wanted: fn(&ErrorCount) -> bool| errors.iter().filter(|it| is_wanted(it)).map(|it| it.count).sum::<u64>();
    let cut_off = sum(ErrorCount::is_cut_off);
    let past_deadline = sum(ErrorCount::is_deadline);
    let error =
        commonest(errors.iter().filter(|it| ![REJECT_OPERATION, REQUEST_OPERATION].contains(&it.operation.as_str())));
    let with_error = |lead: &str| error.as_ref().map(|error| format!("{lead} {error}")).unwrap_or_default();

    let failed = count(Figure::Failed).map(|all| all - (cut_off + past_deadline) as f64).filter(|failed| *failed > 0.0);
    // A strategy that retries meets many errors that it then gets past.
    let is_retried = group.total(Figure::Attempts).is_some_and(|attempts| attempts > requests);
    let failed = failed.map(|it| {
        format!("{} failed{}.", share(it), with_error(if is_retried { "; the commonest error was" } else { " with" }))
    });
    let past_deadline = (past_deadline > 0).then(|| {
        format!(
            "The deadline ended {}{}.",
            share(past_deadline as f64),
            with_error("; until then the commonest error was")
        )
    });
    let rejected = count(Figure::Rejected).map(|rejected| {
        let reason =
            commonest(errors.iter().filter(|it| it.operation == REJECT_OPERATION)).map(|it| format!(" ({it})"));
        let median = |figure| {
            Estimate::of(&group.trials.iter().filter_map(|it| it[figure]).collect::<Vec<_>>())
                .map(|it| rounded(it.median))
        };
        let took = median(Figure::RejectedP50).zip(median(Figure::RejectedP99));
        let took = took.map(|(p50, p99)| format!(" Those answers took {p50} ms, with a p99 of {p99} ms."));
        format!("The scenario rejected {}{}.{}", share(rejected), reason.unwrap_or_default(), took.unwrap_or_default())
    });
    let number = |figure| count(figure).map(|count| numbers::count(Some(count)));
    let unknown =
        number(Figure::Unknown).map(|it| format!("{name} does not know whether {it} of its requests took effect."));
    let duplicated =
        number(Figure::Duplicated).map(|it| format!("{name} committed {it} of its requests more than once."));
    let lost = number(Figure::Lost).map(|it| format!("{name} had {it} of its commits acknowledged and then undone."));
    let cut_off = (cut_off > 0)
        .then(|| format!("{name} had {} of its requests cut off by the end of the trial.", thousands(cut_off)));
    [duplicated, lost, failed, past_deadline, unknown, cut_off, rejected].into_iter().flatten().collect()
}

/// Of the variants that use no transaction.
pub fn hidden_conflicts(group: &Group) -> Option<String> {
    let conflicts =
        group.total(Figure::ServerWriteConflicts).filter(|it| *it > 0.0 && group.variant().strategy == "plain")?;
    Some(format!(
        "{} had {}, which the server retried by itself.",
        group.name,
        counted(conflicts as u64, "write conflict")
    ))
}
