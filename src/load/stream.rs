//! What the threads pass on while they run, because it would grow with the length of the trial.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::Ledger;
use crate::problem::Result;
use crate::results::{AttemptRow, Latencies, RunWriter, Series};

const FULL: usize = 2000;

/// From one thread. Times count from the start of the trial.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Batch {
    /// The thread has reported everything up to this time.
    pub until: Duration,
    pub requests: u64,
    pub attempts: Vec<AttemptRow>,
    pub latencies: Vec<(Series, Duration)>,
    pub commits: Vec<Duration>,
    /// Entries as the ledger writes them.
    pub ledger: Vec<u8>,
    pub printed: Vec<String>,
    /// The longest that a request waited for a free client.
    pub longest_in_line: Duration,
}

/// The batches of all the threads, added up.
pub struct Streamed {
    pub requests: u64,
    pub longest_in_line: Duration,
    pub latencies: Latencies,
    pub ledger: Ledger,
    gaps: Gaps,
}

/// Finds the longest time without a commit, although the threads report theirs at different moments.
struct Gaps {
    /// How far each thread has reported.
    until: Vec<Duration>,
    early: BinaryHeap<Reverse<Duration>>,
    last: Duration,
    longest: Duration,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.attempts.len().max(self.requests as usize).max(self.printed.len()) >= FULL
    }
}

impl Streamed {
    pub(super) fn new(ledger: Ledger, threads: usize) -> Self {
        Self {
            requests: 0,
            longest_in_line: Duration::ZERO,
            latencies: Latencies::default(),
            ledger,
            gaps: Gaps::new(threads),
        }
    }

    pub(super) fn add(&mut self, thread: usize, batch: &Batch, writer: &RunWriter) -> Result<()> {
        self.requests += batch.requests;
        self.longest_in_line = self.longest_in_line.max(batch.longest_in_line);
        for row in &batch.attempts {
            writer.add(row);
        }
        for &(series, latency) in &batch.latencies {
            self.latencies.record(series, latency);
        }
        self.gaps.add(thread, batch.until, &batch.commits);
        self.ledger.append(&batch.ledger)
    }

    /// The longest time without a commit, once every thread has reported, in a trial that ended at `end`.
    pub fn longest_gap(&mut self, end: Duration) -> Duration {
        self.gaps.longest_until(end)
    }
}

impl Gaps {
    fn new(threads: usize) -> Self {
        Self {
            until: vec![Duration::ZERO; threads],
            early: BinaryHeap::new(),
            last: Duration::ZERO,
            longest: Duration::ZERO,
        }
    }

    fn add(&mut self, thread: usize, until: Duration, commits: &[Duration]) {
        self.until[thread] = until;
        self.early.extend(commits.iter().copied().map(Reverse));
        self.settle(self.until.iter().copied().min().unwrap_or_default());
    }

    fn settle(&mut self, until: Duration) {
        while let Some(&Reverse(commit)) = self.early.peek().filter(|first| first.0 <= until) {
            self.longest = self.longest.max(commit.saturating_sub(self.last));
            self.last = commit;
            self.early.pop();
        }
    }

    fn longest_until(&mut self, end: Duration) -> Duration {
        self.settle(Duration::MAX);
        self.longest.max(end.saturating_sub(self.last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_in_one_thread_is_filled_by_the_commits_that_another_reports_later() {
        let mut gaps = Gaps::new(2);
        let s = Duration::from_secs;
        gaps.add(0, s(10), &[s(1), s(9)]);
        gaps.add(1, s(10), &[s(4), s(6)]);
        assert_eq!([s(10), s(14)].map(|end| gaps.longest_until(end)), [s(3), s(5)]);
    }
}
