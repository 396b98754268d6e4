//! Counts write conflicts by document and line, in bounded memory.

use std::collections::HashMap;

use crate::results::Conflict;

const TRACKED: usize = 8192;
const SAVED: usize = 1000;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Conflicts {
    /// By collection, filter and location.
    counts: HashMap<[String; 3], u64>,
    /// The most that any count can be short by, having been forgotten on the way.
    pub shortfall: u64,
}

impl Conflicts {
    pub fn add(&mut self, collection: &str, filter: String, location: String) {
        *self.counts.entry([collection.to_owned(), filter, location]).or_default() += 1;
        if self.counts.len() > TRACKED {
            let mut counts: Vec<u64> = self.counts.values().copied().collect();
            let median = *counts.select_nth_unstable(TRACKED / 2).1;
            self.counts.retain(|_, count| *count > median);
            self.shortfall += median;
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (key, count) in other.counts {
            *self.counts.entry(key).or_default() += count;
        }
        self.shortfall += other.shortfall;
    }

    /// The hottest first.
    pub fn rows(&self, trial: u32) -> Vec<Conflict> {
        let mut counts: Vec<_> = self.counts.iter().collect();
        counts.sort_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
        let row = |(key, &count): (&[String; 3], &u64)| {
            let [collection, filter, location] = key.clone();
            Conflict { trial, collection, filter, location, count }
        };
        counts.into_iter().take(SAVED).map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_document_keeps_its_exact_count_among_many_cold_ones() {
        let mut conflicts = Conflicts::default();
        for number in 0..50_000 {
            conflicts.add("c", if number % 100 == 0 { "hot".into() } else { number.to_string() }, String::new());
        }
        let hottest = &conflicts.rows(1)[0];
        assert_eq!((hottest.filter.as_str(), hottest.count), ("hot", 500));
        assert!(conflicts.counts.len() <= TRACKED && conflicts.shortfall > 0);
    }
}
