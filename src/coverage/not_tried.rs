//! The record of coverage in words.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Coverage, Gap};
use crate::results::{CoverageRow, CoverageState, WorkKind};
use crate::text::{counted, listed};

/// Of the routes that are left out for one reason.
const MOST_NAMED: usize = 20;
/// Of the pairs, and of the routes that lack only some trials.
const FEW: usize = 3;

impl Coverage {
    /// "gap-3f9a2c: POST /votes: it got 429", for each gap.
    pub fn gaps_in_words(&self) -> Vec<(Gap, String)> {
        let rows = self.rows();
        let rows_by_gap = rows.iter().into_group_map_by(|row| row.gap.as_str());
        let in_words = |gap: Gap| {
            let id = gap.id();
            let rows = rows_by_gap[id.as_str()].iter().copied();
            let text = if !gap.routes.is_whole_service() {
                let pairs = rows.filter(|row| row.routes != gap.routes);
                let covers = amounts(pairs).map(|pairs| format!(" (with {pairs})")).unwrap_or_default();
                format!("{id}: {}{covers}: {}", gap.routes.in_words(), gap.reason)
            } else if let Some(amounts) = amounts(rows) {
                format!("{id}: {} ({amounts})", gap.reason)
            } else {
                format!("{id}: {}", gap.reason)
            };
            (gap, text)
        };
        self.gaps().into_iter().map(in_words).collect()
    }

    /// The lines under Not tried, but for the gaps.
    pub fn left_out_in_words(&self) -> Vec<String> {
        let rows = self.rows();
        let has_one_subject = rows.iter().map(|row| &row.routes).all_equal();
        let mut by_reason: IndexMap<_, Vec<&CoverageRow>> = IndexMap::new();
        for row in rows.iter().filter(|row| row.state == CoverageState::LeftOut) {
            by_reason.entry((row.kind, &row.reason)).or_default().push(row);
        }
        let line = |((kind, reason), rows): ((WorkKind, &String), Vec<&CoverageRow>)| {
            let names = rows.iter().map(|row| row.routes.in_words()).collect_vec();
            let amount = counted(rows.iter().map(|row| row.count).sum(), kind.into());
            match kind {
                WorkKind::Route | WorkKind::Stream if names.len() <= MOST_NAMED => {
                    format!("{}: {reason}", names.join(", "))
                }
                WorkKind::Pair if names.len() <= FEW => format!("{}: {reason}", names.join("; ")),
                WorkKind::Suite | WorkKind::Route | WorkKind::Stream | WorkKind::Pair => {
                    format!("{amount} in coverage.csv: {reason}")
                }
                _ if has_one_subject => format!("{amount} {reason}"),
                _ if names.len() <= FEW => format!("{}: {amount} {reason}", names.join(", ")),
                _ => format!("{}: {amount} {reason}", counted(names.len() as u64, "route")),
            }
        };
        let needless = amounts(rows.iter().filter(|row| row.state == CoverageState::Needless));
        let needless = needless.map(|amount| format!("{amount} in which no order can matter; coverage.csv says why"));
        let left_out = by_reason.into_iter().sorted_by_key(|((kind, _), _)| *kind).map(line);
        left_out.chain(needless).chain(self.limits.iter().cloned()).collect()
    }
}

/// "2 routes and 5 pairs"
fn amounts<'a>(rows: impl Iterator<Item = &'a CoverageRow>) -> Option<String> {
    let counts =
        rows.filter(|row| row.kind != WorkKind::Suite).map(|row| (row.kind, row.count)).into_grouping_map().sum();
    let amounts = counts.into_iter().sorted().map(|(kind, count)| counted(count, kind.into())).collect_vec();
    (!amounts.is_empty()).then(|| listed(&amounts))
}
