//! The figures that are compared, and the trials of one variant that they come from.

use super::Estimate;
use crate::results::{Figure, Summary, Variant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    NotCommitted,
    AttemptsPerRequest,
    CommitsPerS,
    P50,
    P95,
    P99,
}

impl Metric {
    pub const ALL: [Metric; 6] =
        [Self::NotCommitted, Self::AttemptsPerRequest, Self::CommitsPerS, Self::P50, Self::P95, Self::P99];

    /// In the csv and json formats.
    pub fn name(self) -> &'static str {
        ["not_committed_percent", "attempts_per_request", "commits_per_s", "p50_ms", "p95_ms", "p99_ms"][self as usize]
    }

    pub fn title(self) -> &'static str {
        ["not committed", "attempts/request", "commits/s", "p50 ms", "p95 ms", "p99 ms"][self as usize]
    }

    /// Whether giving up on the hard requests flatters it.
    pub fn gains_from_dropping(self) -> bool {
        !matches!(self, Self::NotCommitted | Self::CommitsPerS)
    }

    pub fn of(self, trial: &Summary) -> Option<f64> {
        let requests = trial[Figure::Requests].filter(|requests| *requests > 0.0);
        match self {
            Self::NotCommitted => Some(100.0 * (requests? - trial[Figure::Committed]?) / requests?),
            Self::AttemptsPerRequest => Some(trial[Figure::Attempts]? / requests?),
            Self::CommitsPerS => trial[Figure::CommitsPerS],
            Self::P50 => trial[Figure::P50],
            Self::P95 => trial[Figure::P95],
            Self::P99 => trial[Figure::P99],
        }
    }
}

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
        let mut groups: Vec<Self> = Vec::new();
        for trial in trials {
            let name = trial.variant.name(settings);
            match groups.iter_mut().find(|group| group.name == name) {
                Some(group) => group.trials.push(trial),
                None => groups.push(Self { name, trials: vec![trial] }),
            }
        }
        groups
    }

    pub fn all(trials: &'a [Summary]) -> Vec<Self> {
        Self::by(trials, &Self::varying(trials))
    }

    pub fn varying(trials: &[Summary]) -> Vec<String> {
        Variant::varying(trials.iter().map(|trial| &trial.variant))
    }

    /// The one of the same name, whose letter case a spreadsheet may have changed.
    pub fn counterpart<'g>(&self, groups: &'g [Self]) -> Option<&'g Self> {
        let alike: Vec<_> =
            groups.iter().filter(|other| other.name.to_lowercase() == self.name.to_lowercase()).collect();
        alike.iter().copied().find(|other| alike.len() == 1 || other.name == self.name)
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

    /// The share of all its requests that did not commit, in percent.
    pub fn dropped(&self) -> Option<f64> {
        let requests = self.total(Figure::Requests).filter(|requests| *requests > 0.0)?;
        Some(100.0 * (requests - self.total(Figure::Committed)?) / requests)
    }
}
