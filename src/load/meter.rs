//! What the clients of one thread add to. The meters of several threads merge into one.

use std::collections::BTreeSet;
use std::time::Duration;

use strum::EnumCount;

use super::Errors;
use super::conflicts::Conflicts;
use crate::mongo::TransactionCounts;
use crate::results::Outcome;
use crate::saving::Notebook;

const MOST_COLLECTIONS: usize = 20;

/// The counts of one type of request, or of all.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    requests: [u64; Outcome::COUNT],
    pub attempts: u64,
    pub commit_retries: u64,
    /// Commits acknowledged after the warm-up.
    pub warm_commits: u64,
}

/// Where the requests' time went.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Times {
    /// From being due until a client was free.
    pub in_line: Duration,
    /// Behind requests with the same key.
    pub in_queues: Duration,
    pub in_attempts: Duration,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Meter {
    /// For each type of a mix, or else just one.
    pub tallies: Vec<Tally>,
    pub times: Times,
    pub transactions: TransactionCounts,
    /// Of `transaction`, without commits and aborts.
    pub calls: u64,
    pub never_started: u64,
    pub last_due: Duration,
    /// The share of the time in which the busiest thread had work.
    pub busy: f64,
    pub tried_to_write: bool,
    /// A committed write found a document, or made one.
    pub hit_something: bool,
    /// Some of those that the transaction named.
    pub collections: BTreeSet<String>,
    pub errors: Errors,
    pub conflicts: Conflicts,
    pub notebook: Notebook,
}

impl Tally {
    pub(super) fn add_request(&mut self, outcome: Outcome) {
        self.requests[outcome as usize] += 1;
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.requests[outcome as usize]
    }

    pub fn requests(&self) -> u64 {
        self.requests.iter().sum()
    }

    fn plus(self, other: &Self) -> Self {
        Self {
            requests: std::array::from_fn(|at| self.requests[at] + other.requests[at]),
            attempts: self.attempts + other.attempts,
            commit_retries: self.commit_retries + other.commit_retries,
            warm_commits: self.warm_commits + other.warm_commits,
        }
    }
}

impl Meter {
    pub(super) fn new(types: usize) -> Self {
        Self { tallies: vec![Tally::default(); types.max(1)], ..Self::default() }
    }

    pub fn total(&self) -> Tally {
        self.tallies.iter().fold(Tally::default(), Tally::plus)
    }

    pub(super) fn add_call(&mut self, collection: &str, writes: bool) {
        self.calls += 1;
        self.tried_to_write |= writes;
        if !collection.is_empty() && !self.collections.contains(collection) && self.collections.len() < MOST_COLLECTIONS
        {
            self.collections.insert(collection.to_owned());
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (own, other) in self.tallies.iter_mut().zip(&other.tallies) {
            *own = own.plus(other);
        }
        self.times.in_line += other.times.in_line;
        self.times.in_queues += other.times.in_queues;
        self.times.in_attempts += other.times.in_attempts;
        self.transactions = [self.transactions, other.transactions].into_iter().sum();
        self.calls += other.calls;
        self.never_started += other.never_started;
        self.last_due = self.last_due.max(other.last_due);
        self.busy = self.busy.max(other.busy);
        self.tried_to_write |= other.tried_to_write;
        self.hit_something |= other.hit_something;
        self.collections.extend(other.collections);
        self.errors.merge(other.errors);
        self.conflicts.merge(other.conflicts);
        self.notebook.merge(other.notebook);
    }
}
