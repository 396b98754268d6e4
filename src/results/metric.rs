//! The figures that are compared: columns of `summary.csv`, and shares of them.

use super::{Figure, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    NotCommitted,
    AttemptsPerRequest,
    CommitsPerS,
    P50,
    P95,
    P99,
    /// Or unknown. A rejection is a right answer, and does not count.
    Failed,
}

impl Metric {
    pub const ALL: [Metric; 7] = [
        Self::NotCommitted,
        Self::AttemptsPerRequest,
        Self::CommitsPerS,
        Self::P50,
        Self::P95,
        Self::P99,
        Self::Failed,
    ];

    /// For programs, and for people.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::NotCommitted => ("not_committed_percent", "not committed"),
            Self::AttemptsPerRequest => ("attempts_per_request", "attempts/request"),
            Self::CommitsPerS => ("commits_per_s", "commits/s"),
            Self::P50 => ("p50_ms", "p50 ms"),
            Self::P95 => ("p95_ms", "p95 ms"),
            Self::P99 => ("p99_ms", "p99 ms"),
            Self::Failed => ("failed_percent", "failed"),
        }
    }

    pub fn name(self) -> &'static str {
        self.names().0
    }

    pub fn title(self) -> &'static str {
        self.names().1
    }

    /// The column of `summary.csv` that it is, if it is not worked out from several.
    pub fn figure(self) -> Option<Figure> {
        Figure::ALL.iter().copied().find(|figure| figure.name() == self.name())
    }

    pub fn is_share(self) -> bool {
        matches!(self, Self::NotCommitted | Self::Failed)
    }

    /// Whether giving up on the hard requests flatters it.
    pub fn gains_from_dropping(self) -> bool {
        !self.is_share() && self != Self::CommitsPerS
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
            Self::Failed => Some(100.0 * (trial[Figure::Failed]? + trial[Figure::Unknown].unwrap_or(0.0)) / requests?),
        }
    }
}
