//! Latency against the rate at the moment that each request was due.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Block, Table};
use crate::compare::Group;
use crate::problem::Result;
use crate::results::{AttemptRow, Histogram, Outcome, SavedRun, percentile_ms};
use crate::text::{rounded, thousands};

const MOST_VARIANTS: usize = 12;
const BANDS_IN_A_TABLE: usize = 5;

/// An equal stretch of a ramp.
pub struct Band {
    pub rates: (f64, f64),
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
    let duration = run.meta.setting("duration").and_then(|text| humantime::parse_duration(&text).ok());
    let Some(duration) = duration.filter(|_| !groups.is_empty()) else { return Ok(Vec::new()) };
    let of_group = |group: &Group| {
        let (from, to) = (group.variant().rate.unwrap_or_default(), group.variant().rate_to.unwrap_or_default());
        let rate = |band: usize| from + (to - from) * band as f64 / count as f64;
        (0..count)
            .map(|band| Band { rates: (rate(band), rate(band + 1)), latencies: crate::results::empty_histogram() })
            .collect_vec()
    };
    let (mut bands, group_of): (Vec<_>, HashMap<_, _>) = (groups.iter().map(of_group).collect(), Group::index(&groups));
    run.each(|attempt: AttemptRow| {
        if let Some(&group) = group_of.get(&attempt.trial).filter(|_| attempt.outcome == Outcome::Committed) {
            let band = (attempt.due_ms / 1000.0 / duration.as_secs_f64() * count as f64) as usize;
            let ms = attempt.start_ms + attempt.duration_ms - attempt.due_ms;
            bands[group][band.min(count - 1)].latencies.saturating_record((ms * 1e6) as u64);
        }
    })?;
    Ok(groups.into_iter().zip(bands).collect())
}

pub fn blocks(run: &SavedRun) -> Result<Option<Block>> {
    let all = bands(run, BANDS_IN_A_TABLE)?;
    let row = |name: &String, Band { rates: (from, to), latencies }: &Band| {
        let percentiles =
            [50.0, 95.0, 100.0].map(|percent| percentile_ms(latencies, percent).map(rounded).unwrap_or_default());
        [name.clone(), format!("{from:.0}–{to:.0}"), thousands(latencies.len())]
            .into_iter()
            .chain(percentiles)
            .collect()
    };
    let rows = all.iter().flat_map(|(group, bands)| bands.iter().map(|band| row(&group.name, band)));
    let table = Table::new(["variant", "requests/s", "committed", "p50 ms", "p95 ms", "max ms"], rows);
    Ok((!all.is_empty()).then_some(Block::Table(Table { keys: 2, ..table })))
}
