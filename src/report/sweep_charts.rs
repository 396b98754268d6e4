//! Each figure of a load's variants with its interval, along the setting that has most values.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Block;
use super::chart::{Plot, Scale, Series};
use super::load_charts::{Shown, limits};
use super::looks::Looks;
use crate::compare::{Group, Metric};
use crate::results::Requirement;
use crate::results::{Summary, Variant};

const USUAL: [Metric; 3] = [Metric::CommitsPerS, Metric::P99, Metric::Failed];
const MOST_PANELS: usize = 24;
/// With more values than this, numbers get a true scale and not a place each.
const MOST_PLACES: usize = 8;
/// The place of a run that does not have the setting along the axis.
const NOT_SET: &str = "not set";

struct Sweep<'a> {
    loads: &'a [Shown<'a>],
    /// Every trial of each load, those of a search included.
    rows: Vec<Vec<Summary>>,
    /// With none, the strategies are along the axis.
    setting: Option<String>,
    /// The other settings that vary.
    others: Vec<String>,
    values: Vec<String>,
    is_numeric: bool,
}

pub fn blocks(loads: &[Shown], looks: &Looks) -> Vec<Block> {
    let sweep = Sweep::new(loads);
    let is_required = |metric: &Metric| sweep.types().iter().any(|of_type| !sweep.limits(*metric, of_type).is_empty());
    let has_variants = sweep.values.len() > 1 || loads.len() > 1;
    let metrics =
        Metric::ALL.into_iter().filter(|metric| has_variants && USUAL.contains(metric) || is_required(metric));
    let mut lone = Vec::new();
    let mut blocks = Vec::new();
    for metric in metrics {
        let title = format!("{} by {}", metric.title(), sweep.axis_name());
        let mut plots = sweep.plots(metric, looks);
        match plots.pop() {
            Some(only) if plots.is_empty() => lone.extend((!only.is_blank()).then(|| Plot { title, ..only }.narrow())),
            last => blocks.push(Plot::side_by_side(&title, plots.into_iter().chain(last).collect())),
        }
    }
    [Block::Charts("The variants side by side".to_owned(), lone)].into_iter().chain(blocks).collect()
}

impl<'a> Sweep<'a> {
    fn new(loads: &'a [Shown<'a>]) -> Self {
        let rows = loads.iter().map(|load| load.run.rows()).collect_vec();
        let values_of =
            |setting: Option<&String>| rows.iter().flatten().map(|it| value(it, setting)).unique().collect_vec();
        let mut others = rows.iter().flat_map(|rows| Group::varying(rows)).unique().collect_vec();
        let most = others.iter().rev().position_max_by_key(|setting| values_of(Some(setting)).len());
        let setting = most.map(|from_end| others.remove(others.len() - 1 - from_end));
        let mut values = values_of(setting.as_ref());
        let number = |value: &str| value.parse::<f64>().ok().filter(|it| *it >= 0.0 && it.is_finite());
        let is_numeric = values.iter().all(|value| value == NOT_SET || number(value).is_some());
        if is_numeric {
            values.sort_by(|a, b| number(a).unwrap_or(f64::MAX).total_cmp(&number(b).unwrap_or(f64::MAX)));
        }
        Self { loads, rows, setting, others, values, is_numeric }
    }

    fn axis_name(&self) -> &str {
        self.setting.as_deref().unwrap_or("strategy")
    }

    /// The empty name stands for all requests.
    fn types(&self) -> Vec<&str> {
        self.rows.iter().flatten().map(|row| row.variant.request_type.as_str()).unique().collect()
    }

    fn limits(&self, metric: Metric, of_type: &str) -> Vec<(f64, String)> {
        limits(self.loads, of_type, |it: &Requirement| it.measure.name() == metric.name())
    }

    /// One for each type that matters to the figure, and each combination of the other settings.
    fn plots(&self, metric: Metric, looks: &Looks) -> Vec<Plot> {
        let is_latency = metric.figure().is_some_and(|figure| figure.percentile().is_some());
        let types = self
            .types()
            .into_iter()
            .filter(|it| it.is_empty() || is_latency || !self.limits(metric, it).is_empty())
            .collect_vec();
        let has_true_scale =
            self.is_numeric && self.values.len() > MOST_PLACES && !self.values.iter().any(|it| it == NOT_SET);
        let place =
            |(at, value): (usize, &'_ String)| if has_true_scale { value.parse().unwrap_or(0.0) } else { at as f64 };
        let places: HashMap<&String, f64> = self.values.iter().zip(self.values.iter().enumerate().map(place)).collect();
        let mut panels: IndexMap<(String, String), Vec<Series>> = IndexMap::new();
        for (index, (load, rows)) in self.loads.iter().zip(&self.rows).enumerate() {
            for line in
                Group::by(rows.iter().filter(|it| types.contains(&it.variant.request_type.as_str())), &self.others)
            {
                let variant = line.variant();
                let along = Vec::from_iter(self.setting.clone());
                let estimate = |it: &Group| {
                    Some((places[&value(it.trials[0], self.setting.as_ref())], it.whole().estimate(metric)?))
                };
                let groups = Group::by(line.trials.iter().copied(), &along);
                let estimates = groups.iter().filter_map(estimate).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
                let title = Variant { strategy: String::new(), request_type: String::new(), ..variant.clone() }
                    .name(&self.others);
                panels.entry((title, variant.request_type.clone())).or_default().push(Series {
                    name: format!("{}{}", load.prefix, variant.strategy),
                    look: looks.of(&variant.strategy, index),
                    points: estimates.iter().map(|(x, it)| (*x, it.median)).collect(),
                    intervals: estimates
                        .iter()
                        .filter(|(_, it)| it.count > 1)
                        .map(|(x, it)| [*x, it.low, it.high])
                        .collect(),
                    is_joined: self.is_numeric,
                });
            }
        }
        let plot = |((title, of_type), mut series): ((String, String), Vec<Series>)| {
            if !has_true_scale && (self.setting.is_some() || self.loads.len() > 1) {
                Series::dodge(&mut series);
            }
            let x = (
                self.axis_name(),
                if has_true_scale { Scale::Linear(1.0) } else { Scale::categories(&self.values, true) },
            );
            let unit = if metric.is_share() { format!("{} (%)", metric.title()) } else { metric.title().to_owned() };
            let y = (unit.as_str(), if is_latency { Scale::Log } else { Scale::Linear(1.0) });
            let title = super::load_charts::title(&(title, of_type.clone()));
            Plot { limits: self.limits(metric, &of_type), ..Plot::new(title, x, y, series) }
        };
        panels.into_iter().take(MOST_PANELS).map(plot).collect()
    }
}

fn value(row: &Summary, setting: Option<&String>) -> String {
    setting.map_or(row.variant.strategy.clone(), |setting| row.variant.setting(setting).unwrap_or(NOT_SET.to_owned()))
}
