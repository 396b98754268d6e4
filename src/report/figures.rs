//! The table of a load: a row for each variant, and in a mix for each of its types.

use super::{Table, numbers};
use crate::compare::{Group, Metric};
use crate::results::{Figure, Summary};
use crate::text::rounded;

/// With this many calls for each attempt, a loop inside `transaction` may be doing the retrying.
const MANY_CALLS: f64 = 3.0;

pub fn table(rows: &[Summary], had_faults: bool) -> Table {
    let settings = Group::varying(rows);
    let groups: Vec<Group> = Group::all(rows).iter().map(Group::whole).collect();
    let has_repeats = groups.iter().any(|group| group.trials.len() > 1);
    let mut columns: Vec<(String, Vec<String>)> = Vec::new();
    let mut column = |title: &str, is_shown: bool, cell: &dyn Fn(&Group) -> String| {
        if is_shown {
            columns.push((title.to_owned(), groups.iter().map(cell).collect()));
        }
    };
    let total = |figure| move |group: &Group| numbers::count(group.total(figure));
    let occurs = |figure| rows.iter().any(|trial| trial[figure].is_some_and(|count: f64| count > 0.0));
    let each_request = |group: &Group, figure| Some(group.total(figure)? / group.total(Figure::Requests)?.max(1.0));

    column("strategy", true, &|group| group.variant().strategy.clone());
    for name in &settings {
        column(name, true, &|group| group.variant().setting(name).unwrap_or_default());
    }
    let is_mix = rows.iter().any(|row| !row.variant.request_type.is_empty());
    column("type", is_mix, &|group| {
        Some(group.variant().request_type.clone()).filter(|it| !it.is_empty()).unwrap_or("all".into())
    });
    for figure in [Figure::Committed, Figure::Rejected, Figure::Failed, Figure::Unknown] {
        column(figure.name(), [Figure::Committed, Figure::Failed].contains(&figure) || occurs(figure), &total(figure));
    }
    for figure in [Figure::Duplicated, Figure::Lost] {
        column(figure.name(), occurs(figure), &total(figure));
    }
    column("longest gap ms", had_faults, &|group| longest_gap(group).map(rounded).unwrap_or_default());
    for metric in Metric::ALL.into_iter().filter(|metric| !metric.is_share()) {
        column(metric.title(), true, &|group| numbers::estimate(metric, group.estimate(metric)));
        let has_many_calls = |row: &Summary| row[Figure::Calls] > row[Figure::Attempts].map(|it| MANY_CALLS * it);
        let is_shown = metric == Metric::AttemptsPerRequest && rows.iter().any(has_many_calls);
        column("calls/request", is_shown, &|group| each_request(group, Figure::Calls).map(rounded).unwrap_or_default());
    }
    column("server started", !has_repeats, &total(Figure::ServerStarted));
    // Without a transaction, the server retries a conflict and the client never hears of it.
    column(
        "server conflicts",
        rows.iter().any(|row| row.variant.strategy == "plain"),
        &total(Figure::ServerWriteConflicts),
    );
    column("in two phases", true, &total(Figure::ServerTwoPhase));
    let cells = (0..groups.len()).map(|row| columns.iter().map(|(_, cells)| cells[row].clone()).collect());
    Table {
        keys: 1 + settings.len() + usize::from(is_mix),
        ..Table::new(columns.iter().map(|(title, _)| title), cells)
    }
    .tidy()
}

/// The longest time without a commit in any of its trials.
pub fn longest_gap(group: &Group) -> Option<f64> {
    group.trials.iter().filter_map(|trial| trial[Figure::LongestGap]).reduce(f64::max)
}
