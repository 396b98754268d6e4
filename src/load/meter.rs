//! What all the clients of a trial add to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Ledger;
use super::conflicts::Conflicts;
use crate::mongo::Failure;
use crate::problem::Place;
use crate::results::{ErrorCount, Latencies, Outcome};

const MOST_ERROR_KINDS: usize = 1000;
const MOST_COLLECTIONS: usize = 20;

pub struct Meter {
    requests: [u64; 4],
    pub attempts: u64,
    /// Commits acknowledged after the warm-up.
    pub warm_commits: u64,
    pub never_started: u64,
    pub last_due: Duration,
    pub made_a_call: bool,
    pub tried_to_write: bool,
    /// A committed write found a document, or made one.
    pub hit_something: bool,
    /// Some of those that the transaction named.
    pub collections: BTreeSet<String>,
    pub latencies: Latencies,
    pub errors: Errors,
    pub conflicts: Conflicts,
    pub ledger: Ledger,
}

impl Meter {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            requests: [0; 4],
            attempts: 0,
            warm_commits: 0,
            never_started: 0,
            last_due: Duration::ZERO,
            made_a_call: false,
            tried_to_write: false,
            hit_something: false,
            collections: BTreeSet::new(),
            latencies: Latencies::default(),
            errors: Errors::default(),
            conflicts: Conflicts::default(),
            ledger,
        }
    }

    pub(super) fn add_request(&mut self, outcome: Outcome) {
        self.requests[outcome as usize] += 1;
    }

    pub(super) fn add_call(&mut self, collection: &str, writes: bool) {
        self.made_a_call = true;
        self.tried_to_write |= writes;
        if !collection.is_empty() && !self.collections.contains(collection) && self.collections.len() < MOST_COLLECTIONS
        {
            self.collections.insert(collection.to_owned());
        }
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.requests[outcome as usize]
    }

    pub fn requests(&self) -> u64 {
        self.requests.iter().sum()
    }
}

/// Errors by operation, location, code and labels.
#[derive(Default)]
pub struct Errors(BTreeMap<(&'static str, String, Option<i32>, String), ErrorCount>);

impl Errors {
    pub fn add(&mut self, operation: &'static str, place: Option<&Place>, failure: &Failure) {
        let Failure { code, code_name, message, .. } = failure;
        self.count(operation, place, (*code, code_name, failure.labels_cell()), message, failure.labels_cell());
    }

    /// Something that ended a request and was not a database error. Each reason is counted apart.
    pub fn add_reason(&mut self, operation: &'static str, place: Option<&Place>, reason: &str) {
        let apart = if self.0.len() < MOST_ERROR_KINDS { reason } else { "(other reasons)" };
        let is_known = self.0.contains_key(&(operation, Place::cell(place), None, reason.to_owned()));
        let reason = if is_known { reason } else { apart };
        self.count(operation, place, (None, "", String::new()), reason, reason.to_owned());
    }

    fn count(
        &mut self,
        operation: &'static str,
        place: Option<&Place>,
        error: (Option<i32>, &str, String),
        message: &str,
        apart: String,
    ) {
        let (code, code_name, labels) = error;
        let row = self.0.entry((operation, Place::cell(place), code, apart)).or_insert_with(|| ErrorCount {
            trial: 0,
            operation: operation.to_owned(),
            location: Place::cell(place),
            code,
            code_name: code_name.to_owned(),
            labels,
            count: 0,
            message: crate::text::shortened(message, 500),
        });
        row.count += 1;
    }

    /// The most frequent first.
    pub fn rows(&self, trial: u32) -> Vec<ErrorCount> {
        let mut rows: Vec<_> = self.0.values().map(|row| ErrorCount { trial, ..row.clone() }).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        rows
    }
}
