//! The checks and observations of `transaction`, which runs many times and on several threads.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::problem::{Place, Result};
use crate::results::{Check, Status};
use crate::trace::Assertion;
use crate::trace::checks::{Checks, MOST_NAMES, too_many_names};

/// With more different values than this, a median is to three significant digits.
const MOST_EXACT: usize = 4096;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Notebook {
    checks: Checks,
    /// By name, with the location of the first.
    numbers: IndexMap<String, (String, Spread)>,
    /// Those that merging brought, whose names may be more than a trial can have.
    merged: Vec<Check>,
}

/// Numbers in bounded memory.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Spread {
    /// By the bits of the value.
    counts: HashMap<u64, u64>,
    is_rounded: bool,
    range: Option<(f64, f64)>,
}

impl Notebook {
    pub fn check(
        &mut self,
        name: String,
        Assertion { held, expected, actual }: Assertion,
        place: Option<&Place>,
    ) -> Result<()> {
        let status = if held { Status::Held } else { Status::Violated };
        self.checks.record(Check { trial: 0, name, status, expected, actual, location: Place::cell(place) })
    }

    /// Of values that are not numbers, the last is kept.
    pub fn observe(&mut self, name: String, text: String, number: Option<f64>, place: Option<&Place>) -> Result<()> {
        match number {
            None => self.checks.record(observed(name, text, Place::cell(place))),
            Some(_) if self.numbers.len() >= MOST_NAMES && !self.numbers.contains_key(&name) => Err(too_many_names()),
            Some(number) => {
                self.numbers.entry(name).or_insert_with(|| (Place::cell(place), Spread::default())).1.add(number, 1);
                Ok(())
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.merged.extend(other.checks.close().0.into_iter().chain(other.merged));
        for (name, (location, spread)) in other.numbers {
            self.numbers.entry(name).or_insert((location, Spread::default())).1.merge(spread);
        }
    }

    pub(super) fn rows(self) -> impl Iterator<Item = Check> {
        let numbers =
            self.numbers.into_iter().map(|(name, (location, spread))| observed(name, spread.json(), location));
        self.checks.close().0.into_iter().chain(self.merged).chain(numbers)
    }
}

fn observed(name: String, actual: String, location: String) -> Check {
    Check { trial: 0, name, status: Status::Observed, expected: String::new(), actual, location }
}

impl Spread {
    fn add(&mut self, value: f64, count: u64) {
        self.widen((value, value));
        self.count(value, count);
    }

    fn widen(&mut self, (least, most): (f64, f64)) {
        self.range = Some(self.range.map_or((least, most), |own| (own.0.min(least), own.1.max(most))));
    }

    fn count(&mut self, value: f64, count: u64) {
        let value = if self.is_rounded { format!("{value:.2e}").parse().unwrap_or(value) } else { value };
        *self.counts.entry(value.to_bits()).or_default() += count;
        if self.counts.len() > MOST_EXACT && !std::mem::replace(&mut self.is_rounded, true) {
            for (bits, count) in std::mem::take(&mut self.counts) {
                self.count(f64::from_bits(bits), count);
            }
        }
    }

    fn merge(&mut self, other: Self) {
        if let Some(range) = other.range {
            self.widen(range);
        }
        for (bits, count) in other.counts {
            self.count(f64::from_bits(bits), count);
        }
    }

    fn json(&self) -> String {
        let count = self.counts.values().sum::<u64>();
        let (least, most) = self.range.unwrap_or_default();
        let sorted = self
            .counts
            .iter()
            .map(|(bits, count)| (f64::from_bits(*bits), *count))
            .sorted_by(|a, b| a.0.total_cmp(&b.0));
        let ranked =
            sorted.scan(0, |seen, (value, count)| Some((value, std::mem::replace(seen, *seen + count)))).collect_vec();
        let at = |rank: u64| ranked.iter().rfind(|(_, before)| *before <= rank).map_or(least, |(value, _)| *value);
        let median = at(count.saturating_sub(1) / 2).midpoint(at(count / 2)).clamp(least, most);
        format!(r#"{{"count":{count},"least":{least},"median":{median},"most":{most}}}"#)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(threads: &[Vec<f64>]) -> String {
        let mut all = Notebook::default();
        for values in threads {
            let mut own = Notebook::default();
            for value in values.iter() {
                own.observe("n".into(), String::new(), Some(*value), None).unwrap();
            }
            all.merge(own);
        }
        all.rows().next().unwrap().actual
    }

    #[test]
    fn the_median_is_over_all_threads_and_the_ends_stay_exact() {
        assert_eq!(
            merged(&[vec![9.0, 1.0, 1.0], vec![-2.5, 4.0, 7.0]]),
            r#"{"count":6,"least":-2.5,"median":2.5,"most":9}"#
        );
        let many = (1..=20_001).map(f64::from).collect();
        assert_eq!(merged(&[many]), r#"{"count":20001,"least":1,"median":10000,"most":20001}"#);
    }
}
