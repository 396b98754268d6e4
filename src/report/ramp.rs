//! Latency against the rate at the moment that each request was due.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Block, Table};
use crate::compare::Group;
use crate::problem::Result;
use crate::results::{AttemptRow, Figure, Histogram, Outcome, SavedRun, millis, percentile_ms};
use crate::text::{rounded, thousands};

const MOST_VARIANTS: usize = 24;
const BANDS_IN_A_TABLE: usize = 5;

/// An equal stretch of a ramp.
pub struct Band {
    pub rates: (f64, f64),
    /// The requests that were tried, and neither committed nor were rejected.
    failed: i64,
    /// Of committed requests.
    pub latencies: Histogram,
}

/// For each variant that is a ramp, its bands in the order of time.
pub fn bands(run: &SavedRun, count: usize) -> Result<Vec<(Group<'_>, Vec<Band>)>> {
    let groups = Group::all(&run.trials)
        .into_iter()
        .filter(|it| it.variant().rate_to.is_some())
        .take(MOST_VARIANTS)
        .collect_vec();
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    let warmup = run.meta.setting("warmup").and_then(|text| humantime::parse_duration(&text).ok()).unwrap_or_default();
    let of_group = |group: &Group| {
        let from = group.variant().rate.unwrap_or_default();
        let to = group.variant().rate_to.unwrap_or_default();
        let rate = |band: usize| from + (to - from) * band as f64 / count as f64;
        (0..count)
            .map(|band| Band {
                rates: (rate(band), rate(band + 1)),
                failed: 0,
                latencies: crate::results::empty_histogram(),
            })
            .collect_vec()
    };
    let mut bands: Vec<_> = groups.iter().map(of_group).collect();
    let group_of: HashMap<_, _> = Group::index(&groups);
    run.each(|attempt: AttemptRow| {
        let Some(&group) = group_of.get(&attempt.trial).filter(|_| attempt.due_ms >= millis(warmup)) else { return };
        let share = attempt.due_ms / 1000.0 / groups[group].trials[0][Figure::Duration].unwrap_or(f64::INFINITY);
        let band = &mut bands[group][((share * count as f64) as usize).min(count - 1)];
        band.failed += i64::from(attempt.attempt == 1)
            - i64::from(matches!(attempt.outcome, Outcome::Committed | Outcome::Rejected));
        if attempt.outcome == Outcome::Committed {
            band.latencies.saturating_record(((attempt.start_ms + attempt.duration_ms - attempt.due_ms) * 1e6) as u64);
        }
    })?;
    Ok(groups.into_iter().zip(bands).collect())
}

pub fn blocks(run: &SavedRun) -> Result<Vec<Block>> {
    let all = bands(run, BANDS_IN_A_TABLE)?;
    let row = |name: &String, Band { rates: (from, to), failed, latencies }: &Band| {
        let percentiles =
            [50.0, 95.0, 100.0].map(|percent| percentile_ms(latencies, percent).map(rounded).unwrap_or_default());
        [name.clone(), format!("{from:.0}–{to:.0}"), thousands(latencies.len()), thousands(failed.unsigned_abs())]
            .into_iter()
            .chain(percentiles)
            .collect()
    };
    let rows = all.iter().flat_map(|(group, bands)| bands.iter().map(|band| row(&group.name, band)));
    let table = Table::new(["variant", "requests/s", "committed", "failed", "p50 ms", "p95 ms", "max ms"], rows);
    let more = (all.len() == MOST_VARIANTS).then(|| format!("At most {MOST_VARIANTS} ramps are shown."));
    Ok(vec![Block::Table(Table { keys: 2, ..table }), Block::Text(Vec::from_iter(more))])
}
