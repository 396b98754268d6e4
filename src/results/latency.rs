//! Latency histograms, and their place in `latency.hlog`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use base64::Engine;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, IntervalLogWriterBuilder, LogEntry, Tag};
use hdrhistogram::serialization::{Deserializer, V2DeflateSerializer};

pub const FILE: &str = "latency.hlog";
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// Nanoseconds, to three significant digits.
pub type Histogram = hdrhistogram::Histogram<u64>;

#[derive(Clone, Copy)]
pub enum Series {
    Committed,
    Other,
    Attempt,
}

impl Series {
    const ALL: [Series; 3] = [Self::Committed, Self::Other, Self::Attempt];

    pub fn tag(self, trial: u32) -> String {
        format!("{}-{trial}", ["committed", "other", "attempt"][self as usize])
    }
}

/// The latencies of one trial.
pub struct Latencies {
    interval: [Histogram; 3],
    interval_start: Duration,
    committed: Histogram,
}

impl Default for Latencies {
    fn default() -> Self {
        let empty = Histogram::new_with_bounds(1, LONGEST.as_nanos() as u64, 3).expect("valid bounds");
        Self { interval: Series::ALL.map(|_| empty.clone()), interval_start: Duration::ZERO, committed: empty }
    }
}

impl Latencies {
    pub fn record(&mut self, series: Series, latency: Duration) {
        let nanos = latency.as_nanos() as u64;
        self.interval[series as usize].saturating_record(nanos);
        if let Series::Committed = series {
            self.committed.saturating_record(nanos);
        }
    }

    pub fn committed(&self) -> &Histogram {
        &self.committed
    }

    /// Writes the interval that ends `now`, and begins the next.
    pub(super) fn write_interval(&mut self, trial: u32, now: Duration, file: &mut impl Write) -> io::Result<()> {
        let start = std::mem::replace(&mut self.interval_start, now);
        let mut serializer = V2DeflateSerializer::new();
        let mut log = IntervalLogWriterBuilder::new().begin_log_with(file, &mut serializer)?;
        for (series, histogram) in Series::ALL.iter().zip(&mut self.interval).filter(|(_, each)| !each.is_empty()) {
            log.write_histogram(histogram, start, now - start, Tag::new(&series.tag(trial)))
                .map_err(|error| io::Error::other(error.to_string()))?;
            histogram.reset();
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
