//! The table of a load: a row for each variant.

use super::{Table, numbers};
use crate::compare::{Group, Metric};
use crate::results::{Figure, Summary};

pub fn table(trials: &[Summary]) -> Table {
    let settings = Group::varying(trials);
    let groups: Vec<Group> = Group::all(trials).iter().map(Group::whole).collect();
    let has_repeats = groups.iter().any(|group| group.trials.len() > 1);
    let mut columns: Vec<(String, Vec<String>)> = Vec::new();
    let mut column = |title: &str, cell: &dyn Fn(&Group) -> String| {
        columns.push((title.to_owned(), groups.iter().map(cell).collect()))
    };
    let total = |figure| move |group: &Group| numbers::count(group.total(figure));
    let occurs = |figure| trials.iter().any(|trial| trial[figure].is_some_and(|count: f64| count > 0.0));

    column("strategy", &|group| group.variant().strategy.clone());
    for name in &settings {
        column(name, &|group| group.variant().setting(name).unwrap_or_default());
    }
    column("committed", &total(Figure::Committed));
    for figure in [Figure::Rejected, Figure::Failed, Figure::Unknown] {
        if figure == Figure::Failed && !has_repeats || occurs(figure) {
            column(figure.name(), &total(figure));
        }
    }
    // Over all requests, since the median of the trials' shares can hide the ones that dropped some.
    column(Metric::NotCommitted.title(), &|group| group.dropped().map(numbers::percent).unwrap_or_default());
    for metric in Metric::ALL.into_iter().filter(|metric| *metric != Metric::NotCommitted) {
        column(metric.title(), &|group| numbers::estimate(metric, group.estimate(metric)));
    }
    if !has_repeats {
        column("server started", &total(Figure::ServerStarted));
    }
    if trials.iter().any(|trial| trial[Figure::ServerTwoPhase].is_some()) {
        column("in two phases", &total(Figure::ServerTwoPhase));
    }
    for figure in [Figure::Duplicated, Figure::Lost].into_iter().filter(|figure| occurs(*figure)) {
        column(figure.name(), &total(figure));
    }
    let rows = (0..groups.len()).map(|row| columns.iter().map(|(_, cells)| cells[row].clone()).collect());
    Table::new(columns.iter().map(|(title, _)| title), rows).tidy()
}
