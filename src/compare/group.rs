//! The trials of one variant.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Estimate;
use crate::results::{Figure, Metric, Summary, Variant};

/// The repeats of one variant.
#[derive(Clone)]
pub struct Group<'a> {
    /// Empty if the run has one variant and no strategy.
    pub name: String,
    pub trials: Vec<&'a Summary>,
}

impl<'a> Group<'a> {
    /// Groups by strategy and by the `settings` named, in the order of the trials.
    pub fn by(trials: impl IntoIterator<Item = &'a Summary>, settings: &[String]) -> Vec<Self> {
        let mut groups: IndexMap<String, Vec<&Summary>> = IndexMap::new();
        for trial in trials {
            groups.entry(trial.variant.name(settings)).or_default().push(trial);
        }
        groups.into_iter().map(|(name, trials)| Self { name, trials }).collect()
    }

    /// Deals `rows` to the groups that their trials belong to.
    pub fn deal<R>(groups: &[Self], rows: impl IntoIterator<Item = R>, trial: impl Fn(&R) -> u32) -> Vec<Vec<R>> {
        let group_of = Self::index(groups);
        let mut dealt: Vec<Vec<R>> = groups.iter().map(|_| Vec::new()).collect();
        for row in rows {
            if let Some(&group) = group_of.get(&trial(&row)) {
                dealt[group].push(row);
            }
        }
        dealt
    }

    /// From a trial's number to the index of its group.
    pub fn index(groups: &[Self]) -> HashMap<u32, usize> {
        groups.iter().enumerate().flat_map(|(at, group)| group.trials.iter().map(move |it| (it.trial, at))).collect()
    }

    pub fn all(trials: &'a [Summary]) -> Vec<Self> {
        Self::by(trials, &Self::varying(trials))
    }

    pub fn varying(trials: &[Summary]) -> Vec<String> {
        Variant::varying(trials.iter().map(|trial| &trial.variant))
    }

    /// Finds among `groups` the one of a name, whose letter case a spreadsheet may have changed.
    pub fn finder<'g>(groups: &'g [Self]) -> impl Fn(&str) -> Option<&'g Self> {
        let by_name = groups.iter().into_group_map_by(|group| group.name.to_lowercase());
        move |name| {
            let alike = by_name.get(&name.to_lowercase())?;
            alike.iter().copied().find(|other| alike.len() == 1 || other.name == name)
        }
    }

    pub fn variant(&self) -> &'a Variant {
        &self.trials[0].variant
    }

    /// Without the trials that were cut short, unless there are no others.
    pub fn whole(&self) -> Self {
        let trials: Vec<_> = self.trials.iter().copied().filter(|trial| trial.is_whole()).collect();
        if trials.is_empty() { self.clone() } else { Self { name: self.name.clone(), trials } }
    }

    pub fn values(&self, metric: Metric) -> Vec<f64> {
        self.trials.iter().filter_map(|trial| metric.of(trial)).collect()
    }

    pub fn estimate(&self, metric: Metric) -> Option<Estimate> {
        Estimate::of(&self.values(metric))
    }

    /// Absent if any trial lacks the figure.
    pub fn total(&self, figure: Figure) -> Option<f64> {
        self.trials.iter().map(|trial| trial[figure]).sum()
    }

    /// The share of all its requests that failed or are unknown, in percent. The median of the trials'
    /// shares could hide the ones that had some.
    pub fn failed(&self) -> Option<f64> {
        let requests = self.total(Figure::Requests).filter(|requests| *requests > 0.0)?;
        Some(100.0 * (self.total(Figure::Failed)? + self.total(Figure::Unknown).unwrap_or(0.0)) / requests)
    }

    pub fn is_thin(&self, metric: Metric) -> bool {
        metric.figure().is_some_and(|figure| self.trials.iter().any(|trial| trial.is_thin(figure)))
    }

    /// The share of all its requests that did not commit, in percent.
    pub fn dropped(&self) -> Option<f64> {
        let requests = self.total(Figure::Requests).filter(|requests| *requests > 0.0)?;
        Some(100.0 * (requests - self.total(Figure::Committed)?) / requests)
    }
}
