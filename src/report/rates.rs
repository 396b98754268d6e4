//! What `--find-rate` found.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Block, Table};
use crate::problem::Result;
use crate::results::{Check, RATE_LIMIT, RateRow, SavedRun};
use crate::text::listed;

/// The trial with which each variant's search ended, and what limited its rate.
pub fn last_trials(run: &SavedRun) -> Result<BTreeMap<u32, String>> {
    let checks: Vec<Check> = if run.meta.setting("find-rate").is_some() { run.all()? } else { Vec::new() };
    Ok(checks.into_iter().filter(|check| check.name == RATE_LIMIT).map(|check| (check.trial, check.actual)).collect())
}

pub fn rate(rate: Option<f64>) -> String {
    rate.map_or("none".to_owned(), |rate| rate.to_string())
}

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let rows: Vec<RateRow> = run.all_if_saved()?;
    let Some(finding) = finding(run)? else { return Ok(Vec::new()) };
    // A search that broke off has no limit to tell of.
    let (ended, broken): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.passed_rate.or(row.failed_rate).is_some());
    let limits =
        ended.iter().zip(last_trials(run)?.into_values()).map(|(row, limit)| format!("{}: {limit}.", row.variant));
    let broken = broken.iter().map(|row| format!("{}: the search stopped at a trial that did not hold.", row.variant));
    let cells = ended.iter().map(|row| vec![row.variant.clone(), rate(row.passed_rate), rate(row.failed_rate)]);
    Ok(vec![
        Block::line(finding),
        Block::Table(Table::new(["variant", "highest rate", "failed at"], cells)),
        Block::Text(limits.chain(broken).collect()),
    ])
}

pub fn finding(run: &SavedRun) -> Result<Option<String>> {
    let rows: Vec<RateRow> = run.all_if_saved()?;
    let required = run.meta.setting_values("require");
    let what = if required.is_empty() { "the clients keep up".to_owned() } else { listed(&required) };
    let passed =
        rows.iter().filter_map(|row| Some((&row.variant, row.passed_rate?))).sorted_by(|a, b| b.1.total_cmp(&a.1));
    Ok(match &passed.collect_vec()[..] {
        _ if rows.is_empty() => None,
        [] => Some(format!("No rate was found at which {what}.")),
        [(best, rate), others @ ..] => {
            let without = rows.iter().filter(|row| row.passed_rate.is_none()).map(|row| &row.variant).collect_vec();
            let worst = match others.last() {
                _ if !without.is_empty() => format!("; none was found for {}", listed(&without)),
                Some((worst, least)) => format!("; {worst} takes {least}"),
                None => String::new(),
            };
            Some(format!("The highest rate at which {what} is {rate} requests a second, with {best}{worst}."))
        }
    })
}
