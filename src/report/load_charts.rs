//! Charts in which the variants of one or several loads lie over each other.

use std::collections::HashMap;

use itertools::Itertools;

use super::chart::{Bar, Chart, MOST_SERIES, Scale, Series, Tone};
use super::{Block, load, numbers};
use crate::compare::{Group, Metric};
use crate::problem::Result;
use crate::results::{self, AttemptRow, SavedRun, percentile_ms};

const HEIGHT: f64 = 230.0;
/// The least number of attempts in each class.
const ATTEMPT_CLASSES: [u32; 10] = [1, 2, 3, 4, 5, 9, 17, 33, 65, 129];
const HOTTEST: usize = 10;

/// Each run comes with the prefix of its variants' names.
pub fn blocks(runs: &[(String, &SavedRun)]) -> Result<Vec<Block>> {
    let (mut latencies, mut attempts) = (Vec::new(), Vec::new());
    let total: usize = runs.iter().map(|(_, run)| Group::all(&run.trials).len()).sum();
    for (prefix, run) in runs {
        let groups: Vec<Group> =
            Group::all(&run.trials).iter().take(MOST_SERIES - latencies.len()).map(Group::whole).collect();
        let members = || {
            groups
                .iter()
                .enumerate()
                .flat_map(|(index, group)| group.trials.iter().map(move |trial| (trial.trial, index)))
        };
        let histograms =
            run.latencies(&members().map(|(trial, index)| (results::Series::Committed.tag(trial), index)).collect())?;
        let classes = attempt_classes(run, &members().collect(), groups.len())?;
        for (index, group) in groups.iter().enumerate() {
            let (name, look) = (format!("{prefix}{}", group.name), latencies.len());
            let dropped = group.dropped().map(numbers::percent).unwrap_or_default();
            let points = histograms.get(&index).map(by_percentile).unwrap_or_default();
            latencies.push(Series { name: format!("{name} ({dropped} not committed)"), look, points });
            attempts.push(Series { name, look, points: classes[index].clone() });
        }
    }
    if latencies.is_empty() {
        return Ok(Vec::new());
    }
    let widest = |series: &[Series]| {
        series.iter().flat_map(|series| &series.points).map(|point| point.0).fold(1.0, f64::max).ceil() as usize
    };
    let nines = (0..=widest(&latencies)).map(|nines| {
        (nines as f64, format!("{:.*}%", nines.saturating_sub(2), 100.0 - 100.0 * 0.1_f64.powi(nines as i32)))
    });
    let nines = nines
        .flat_map(|tick| [Some(tick.clone()), (tick.0 == 0.0).then(|| (2_f64.log10(), "50%".to_owned()))])
        .flatten()
        .collect();
    let classes = (0..=widest(&attempts)).map(|class| (class as f64, class_name(class))).collect();
    let (x, y) = (("percentile", Scale::Named(nines)), ("latency (ms)", Scale::Log));
    let mut blocks = vec![Block::Chart(
        Chart::lines("Latency of committed requests, by percentile", HEIGHT, x, y, latencies, Vec::new()).into(),
    )];
    let (x, y) = (("attempts", Scale::Named(classes)), ("share of requests (%)", Scale::Linear(100.0)));
    blocks.push(Block::Chart(Chart::lines("Attempts for each request", HEIGHT, x, y, attempts, Vec::new()).into()));
    blocks.extend(
        (total > MOST_SERIES)
            .then(|| Block::line(format!("The charts show the first {MOST_SERIES} of {total} variants."))),
    );
    blocks.extend(sweeps(runs));
    Ok(blocks)
}

/// Along the x axis, each unit is another nine. The curve ends where the samples do.
fn by_percentile(histogram: &results::Histogram) -> Vec<(f64, f64)> {
    let nines =
        (0..).map(|step| f64::from(step) / 20.0).take_while(|nines| 10_f64.powf(*nines) <= histogram.len() as f64);
    nines.filter_map(|nines| Some((nines, percentile_ms(histogram, 100.0 - 100.0 * 0.1_f64.powf(nines))?))).collect()
}

fn class_name(class: usize) -> String {
    match (ATTEMPT_CLASSES[class], ATTEMPT_CLASSES.get(class + 1)) {
        (least, None) => format!("{least}+"),
        (least, Some(next)) if least + 1 == *next => least.to_string(),
        (least, Some(next)) => format!("{least}–{}", next - 1),
    }
}

/// For each group, the share of its requests in each class. A request has a row for attempt n exactly
/// if it took at least n, so no request needs to be remembered.
fn attempt_classes(run: &SavedRun, group_of: &HashMap<u32, usize>, groups: usize) -> Result<Vec<Vec<(f64, f64)>>> {
    let mut at_least = vec![[0_u64; ATTEMPT_CLASSES.len() + 1]; groups];
    run.each(|attempt: AttemptRow| {
        if let (Some(&group), Ok(class)) =
            (group_of.get(&attempt.trial), ATTEMPT_CLASSES.binary_search(&attempt.attempt))
        {
            at_least[group][class] += 1;
        }
    })?;
    let shares = |counts: &[u64; ATTEMPT_CLASSES.len() + 1]| {
        let classes = counts.windows(2).take_while(|pair| pair[0] > 0);
        classes
            .zip(0..)
            .map(|(pair, class)| (f64::from(class), 100.0 * pair[0].saturating_sub(pair[1]) as f64 / counts[0] as f64))
            .collect()
    };
    Ok(at_least.iter().map(shares).collect())
}

/// Curves over each setting that a run sweeps.
fn sweeps(runs: &[(String, &SavedRun)]) -> Vec<Block> {
    let mut swept: Vec<String> = runs.iter().flat_map(|(_, run)| Group::varying(&run.trials)).collect();
    swept.sort();
    swept.dedup();
    let mut blocks = Vec::new();
    for setting in &swept {
        let trials = runs.iter().flat_map(|(_, run)| &run.trials);
        let mut values: Vec<String> = trials.filter_map(|trial| trial.variant.setting(setting)).unique().collect();
        let number = |value: &String| value.parse().unwrap_or(0.0_f64);
        values.sort_by(|a, b| number(a).total_cmp(&number(b)));
        let positions: HashMap<&String, f64> = values.iter().zip((0..).map(f64::from)).collect();
        let unit = if setting == "rate" { "rate (requests/s)" } else { setting };
        for (metric, axis) in
            [(Metric::CommitsPerS, "commits/s"), (Metric::P99, "p99 (ms)"), (Metric::NotCommitted, "not committed (%)")]
        {
            let mut series = Vec::new();
            for (prefix, run) in runs {
                let others: Vec<String> =
                    Group::varying(&run.trials).into_iter().filter(|other| other != setting).collect();
                for line in Group::by(&run.trials, &others) {
                    let point = |group: &Group| {
                        Some((positions[&group.variant().setting(setting)?], group.whole().estimate(metric)?.median))
                    };
                    let groups = Group::by(line.trials.iter().copied(), std::slice::from_ref(setting));
                    let points = groups.iter().filter_map(point).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect();
                    series.push(Series { name: format!("{prefix}{}", line.name), look: series.len(), points });
                }
            }
            series.truncate(MOST_SERIES);
            let named = |(value, index): (&String, usize)| {
                (index as f64, if index % values.len().div_ceil(12) == 0 { value.clone() } else { String::new() })
            };
            let x = (unit, Scale::Named(values.iter().zip(0..).map(named).collect()));
            let y = (axis, if metric == Metric::P99 { Scale::Log } else { Scale::Linear(1.0) });
            blocks.push(Block::Chart(
                Chart::lines(&format!("{} by {setting}", metric.title()), 170.0, x, y, series, Vec::new()).into(),
            ));
        }
    }
    blocks
}

pub fn hot_documents(run: &SavedRun) -> Result<Option<Block>> {
    let lane = |(name, count): (String, u64)| {
        let bar = Bar {
            from: 0.0,
            to: count as f64,
            tone: Tone::Plain,
            label: String::new(),
            tip: format!("{name}: {count}"),
        };
        (name, vec![bar])
    };
    let lanes: Vec<_> = load::hot_documents(run)?.into_iter().take(HOTTEST).map(lane).collect();
    Ok((!lanes.is_empty())
        .then(|| Block::Chart(Chart::bars("Hot documents", "write conflicts lost, over all trials", lanes).into())))
}
