//! Charts of how latency and attempts are spread, for the variants of one or several loads.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::chart::{Bar, Chart, Plot, Scale, Series, Tone};
use super::looks::{Look, Looks};
use super::{Block, load, numbers, ramp};
use crate::compare::Group;
use crate::problem::Result;
use crate::results::Requirement;
use crate::results::{self, AttemptRow, SavedRun, Summary, Variant, percentile_ms};

/// The least number of attempts in each class.
const ATTEMPT_CLASSES: [u32; 10] = [1, 2, 3, 4, 5, 9, 17, 33, 65, 129];
const HOTTEST: usize = 6;
const MOST_HOT_CHARTS: usize = 4;
/// More variants than this get a small chart for each of their settings.
const MOST_IN_ONE_CHART: usize = 4;
const MOST_VARIANTS: usize = 60;
const RAMP_BANDS: usize = 12;

/// A load, as one of those on a page.
pub struct Shown<'a> {
    /// Of its variants' names.
    pub prefix: String,
    pub run: &'a SavedRun,
    pub rows: Vec<Summary>,
}

/// The bounds that the runs required of a figure, for all requests or one type.
pub fn limits(loads: &[Shown], of_type: &str, is_wanted: impl Fn(&Requirement) -> bool) -> Vec<(f64, String)> {
    let texts = loads.iter().flat_map(|load| load.run.meta.setting_values("require")).unique();
    let ours = texts
        .flat_map(|text| Requirement::parse(&text))
        .filter(|it| it.of_type.as_deref().unwrap_or_default() == of_type);
    ours.filter(is_wanted).map(|it| (it.bound, it.to_string())).collect()
}

/// The series of each chart, by the variants' settings and their type.
#[derive(Default)]
struct Panels(IndexMap<(String, String), Vec<Series>>);

impl Panels {
    fn add(&mut self, panel: (String, String), look: impl Fn(usize) -> Look, series: impl FnOnce(Look) -> Series) {
        let all = self.0.entry(panel).or_default();
        all.push(series(look(all.iter().filter(|it| it.look.colour == look(0).colour).count())));
    }

    fn widest(&self) -> usize {
        self.0.values().flatten().flat_map(|series| &series.points).map(|point| point.0).fold(1.0, f64::max).ceil()
            as usize
    }
}

/// Of a small chart, from the settings and the type that it is about.
pub fn title((settings, of_type): &(String, String)) -> String {
    Some([settings, of_type].into_iter().filter(|it| !it.is_empty()).join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("all".into())
}

pub fn blocks(loads: &[Shown], looks: &Looks) -> Result<Vec<Block>> {
    let mut latencies = Panels::default();
    let mut attempts = Panels::default();
    let total: usize = loads.iter().map(|it| Group::all(&load::totals(&it.rows)).len()).sum();
    for Shown { prefix, run, rows } in loads {
        let settings = Group::varying(rows);
        let types = run.types.iter().map(|it| &it.variant.request_type).unique().collect_vec();
        let groups = Group::all(rows).iter().take(MOST_VARIANTS / loads.len()).map(Group::whole).collect_vec();
        let trials = || {
            groups.iter().enumerate().flat_map(|(index, group)| group.trials.iter().map(move |trial| (*trial, index)))
        };
        let series =
            |row: &Summary| types.iter().position(|it| **it == row.variant.request_type).map(results::Series::OfType);
        let tags =
            trials().map(|(row, index)| (series(row).unwrap_or(results::Series::Committed).tag(row.trial), index));
        let histograms = run.latencies(&tags.collect())?;
        let of_all_types = trials().filter(|(row, _)| series(row).is_none()).map(|(row, index)| (row.trial, index));
        let classes = attempt_classes(run, &of_all_types.collect(), groups.len())?;
        for (index, group) in groups.iter().enumerate() {
            let variant = Variant { request_type: String::new(), ..group.variant().clone() };
            let of_type = group.variant().request_type.clone();
            let look = |index| looks.of(&variant.strategy, index);
            let (panel, name) = if total > MOST_IN_ONE_CHART {
                (
                    Variant { strategy: String::new(), ..variant.clone() }.name(&settings),
                    format!("{prefix}{}", variant.strategy),
                )
            } else {
                (String::new(), format!("{prefix}{}", variant.name(&settings)))
            };

            let points = histograms.get(&index).map(by_percentile).unwrap_or_default();
            let line = |look| Series::line(format!("{name}{}", failures(group)), look, points);
            latencies.add((panel.clone(), of_type.clone()), look, line);
            if of_type.is_empty() {
                attempts.add((panel, of_type), look, |look| Series {
                    is_joined: false,
                    ..Series::line(name, look, classes[index].clone())
                });
            }
        }
    }
    let more =
        (total > MOST_VARIANTS).then(|| Block::line(format!("The charts show only the first of {total} variants.")));
    Ok([latency_charts(latencies, loads), attempt_charts(attempts)].into_iter().chain(more).collect())
}

/// Latency is of committed requests, and means little without this.
fn failures(group: &Group) -> String {
    group.failed().filter(|it| *it > 0.0).map(|it| format!(" ({} failed)", numbers::percent(it))).unwrap_or_default()
}

fn latency_charts(panels: Panels, loads: &[Shown]) -> Block {
    let nines = |count: usize| {
        (count as f64, format!("{:.*}%", count.saturating_sub(2), 100.0 - 100.0 * 0.1_f64.powi(count as i32)))
    };
    let half = (panels.0.len() == 1).then(|| (2_f64.log10(), "50%".to_owned()));
    let ticks = [nines(0)].into_iter().chain(half).chain((1..=panels.widest()).map(nines)).collect_vec();
    let plot = |(panel, series): ((String, String), Vec<Series>)| Plot {
        limits: limits(loads, &panel.1, |it| it.percentile().is_some()),
        ..Plot::new(title(&panel), ("percentile", Scale::Named(ticks.clone())), ("latency (ms)", Scale::Log), series)
    };
    Plot::side_by_side("Latency of committed requests, by percentile", panels.0.into_iter().map(plot).collect())
}

fn attempt_charts(panels: Panels) -> Block {
    let classes = Scale::categories(&(0..=panels.widest()).map(class_name).collect_vec(), panels.0.len() > 1);
    let has_retries = panels.0.values().flatten().any(|series| series.points.len() > 1);
    let plot = |(panel, mut series): (_, Vec<Series>)| {
        Series::dodge(&mut series);
        Plot::new(title(&panel), ("attempts", classes.clone()), ("share of requests (%)", Scale::Linear(100.0)), series)
    };
    Plot::side_by_side("Attempts for each request", panels.0.into_iter().filter(|_| has_retries).map(plot).collect())
}

pub fn ramps(loads: &[Shown], looks: &Looks) -> Result<Block> {
    let mut plots = Vec::new();
    for Shown { prefix, run, .. } in loads {
        for (group, bands) in ramp::bands(run, RAMP_BANDS)? {
            let line = |(percent, index): (f64, usize)| {
                let point = |band: &ramp::Band| {
                    Some((band.rates.0.midpoint(band.rates.1), percentile_ms(&band.latencies, percent)?))
                };
                Series::line(
                    format!("p{percent}"),
                    looks.of(&group.variant().strategy, index),
                    bands.iter().filter_map(point).collect(),
                )
            };
            let x = ("requests a second at that moment", Scale::Linear(1.0));
            let y = ("latency (ms)", Scale::Log);
            let plot = Plot::new(
                format!("{prefix}{}{}", group.name, failures(&group)),
                x,
                y,
                [50.0, 95.0, 99.0].into_iter().zip(0..).map(line).collect(),
            );
            plots.push(Plot { limits: limits(loads, "", |it| it.percentile().is_some()), ..plot });
        }
    }
    Ok(Plot::side_by_side("Latency against the rate", plots))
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

pub fn hot_documents(run: &SavedRun, trials: &[Summary]) -> Result<Vec<Block>> {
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
    let chart = |(name, ranking): (String, Vec<_>)| {
        let lanes = ranking.into_iter().take(HOTTEST).map(lane).collect();
        Block::Chart(
            Chart::bars(&format!("Hot documents: {name}"), "write conflicts lost, over its trials", lanes).into(),
        )
    };
    Ok(load::hot_documents(run, &Group::all(trials))?.into_iter().take(MOST_HOT_CHARTS).map(chart).collect())
}
