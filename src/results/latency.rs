//! Latency histograms, and their place in `latency.hlog`.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use base64::Engine;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, IntervalLogWriterBuilder, LogEntry, Tag};
use hdrhistogram::serialization::{Deserializer, V2DeflateSerializer};

use super::Outcome;

pub const FILE: &str = "latency.hlog";
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// Nanoseconds, to three significant digits.
pub type Histogram = hdrhistogram::Histogram<u64>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Series {
    Committed,
    /// Every request that did not commit.
    Other,
    Attempt,
    Rejected,
    /// The committed requests of the type with this index in a mix.
    OfType(usize),
}

impl Series {
    /// Those that a request belongs to.
    pub fn of_request(outcome: Outcome, of_type: Option<usize>) -> impl Iterator<Item = Self> {
        let (main, also) = match outcome {
            Outcome::Committed => (Self::Committed, of_type.map(Self::OfType)),
            Outcome::Rejected => (Self::Other, Some(Self::Rejected)),
            Outcome::Failed | Outcome::Unknown => (Self::Other, None),
        };
        [main].into_iter().chain(also)
    }

    pub fn tag(self, trial: u32) -> String {
        match self {
            Self::Committed => format!("committed-{trial}"),
            Self::Other => format!("other-{trial}"),
            Self::Attempt => format!("attempt-{trial}"),
            Self::Rejected => format!("rejected-{trial}"),
            Self::OfType(index) => format!("type{}-{trial}", index + 1),
        }
    }
}

pub fn empty_histogram() -> Histogram {
    Histogram::new_with_bounds(1, LONGEST.as_nanos() as u64, 3).expect("valid bounds")
}

/// The latencies of one trial.
#[derive(Default)]
pub struct Latencies {
    /// Of the present interval, and of the whole trial.
    series: BTreeMap<Series, [Histogram; 2]>,
    interval_start: Duration,
}

impl Latencies {
    pub fn record(&mut self, series: Series, latency: Duration) {
        let both = self.series.entry(series).or_insert_with(|| [empty_histogram(), empty_histogram()]);
        for histogram in both.iter_mut() {
            histogram.saturating_record(latency.as_nanos() as u64);
        }
    }

    pub fn of(&self, series: Series) -> Option<&Histogram> {
        self.series.get(&series).map(|[_, whole]| whole)
    }

    /// Writes the interval that ends `now`, and begins the next.
    pub(super) fn write_interval(&mut self, trial: u32, now: Duration, file: &mut impl Write) -> io::Result<()> {
        let start = std::mem::replace(&mut self.interval_start, now);
        let mut serializer = V2DeflateSerializer::new();
        let mut log = IntervalLogWriterBuilder::new().begin_log_with(file, &mut serializer)?;
        for (series, [interval, _]) in self.series.iter_mut().filter(|(_, [interval, _])| !interval.is_empty()) {
            log.write_histogram(interval, start, now - start, Tag::new(&series.tag(trial)))
                .map_err(|error| io::Error::other(error.to_string()))?;
            interval.reset();
        }
        Ok(())
    }
}

/// The sample whose rank is nearest to `percent` of the count, as HdrHistogram's C and Python versions have it.
pub fn percentile_ms(histogram: &Histogram, percent: f64) -> Option<f64> {
    let rank = ((percent * histogram.len() as f64 / 100.0).round() as u64).max(1);
    let mut seen = 0;
    let step = histogram.iter_recorded().find(|step| {
        seen += step.count_at_value();
        seen >= rank
    })?;
    Some(step.value_iterated_to() as f64 / 1e6)
}

/// Adds up the intervals of `log` by group, for the tags that have one.
pub(super) fn merge(log: &[u8], groups: &HashMap<String, usize>) -> Result<HashMap<usize, Histogram>, String> {
    let mut merged = HashMap::new();
    for entry in IntervalLogIterator::new(log) {
        let LogEntry::Interval(interval) = entry.map_err(|_| "a line is not an interval")? else { continue };
        let Some(&group) = interval.tag().and_then(|tag| groups.get(tag.as_str())) else { continue };
        let bytes = base64::prelude::BASE64_STANDARD.decode(interval.encoded_histogram()).map_err(|e| e.to_string())?;
        let histogram: Histogram = Deserializer::new().deserialize(&mut &bytes[..]).map_err(|e| e.to_string())?;
        let total = merged.entry(group).or_insert_with(|| Histogram::new_from(&histogram));
        total.add(histogram).map_err(|error| error.to_string())?;
    }
    Ok(merged)
}
