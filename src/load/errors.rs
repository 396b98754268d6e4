//! Counts errors by operation, location, code and labels.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::mongo::Failure;
use crate::problem::Place;
use crate::results::ErrorCount;

const MOST_KINDS: usize = 1000;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Errors(BTreeMap<(Cow<'static, str>, String, Option<i32>, String), ErrorCount>);

impl Errors {
    pub fn add(&mut self, operation: &'static str, place: Option<&Place>, failure: &Failure) {
        let Failure { code, code_name, message, .. } = failure;
        self.count(operation, place, (*code, code_name, failure.labels_cell()), message, failure.labels_cell());
    }

    /// Something that ended a request and was not a database error. Each reason is counted apart.
    pub fn add_reason(&mut self, operation: &'static str, place: Option<&Place>, reason: &str) {
        let is_known = self.0.contains_key(&(operation.into(), Place::cell(place), None, reason.to_owned()));
        let reason = if is_known || self.0.len() < MOST_KINDS { reason } else { "(other reasons)" };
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
        let row = self.0.entry((operation.into(), Place::cell(place), code, apart)).or_insert_with(|| ErrorCount {
            trial: 0,
            operation: operation.to_owned(),
            location: Place::cell(place),
            code,
            code_name: code_name.to_owned(),
            labels,
            count: 0,
            message: crate::text::quoted(message, 500),
        });
        row.count += 1;
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (key, row) in other.0 {
            self.0.entry(key).and_modify(|own| own.count += row.count).or_insert(row);
        }
    }

    pub fn with_code(&self, code: i32) -> u64 {
        self.0.values().filter(|row| row.code == Some(code)).map(|row| row.count).sum()
    }

    /// The most frequent first.
    pub fn rows(&self, trial: u32) -> Vec<ErrorCount> {
        let mut rows: Vec<_> = self.0.values().map(|row| ErrorCount { trial, ..row.clone() }).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        rows
    }
}
