//! When the fields of each collection changed during a recording, by a request or by a test. It is all pure.

use std::collections::{BTreeSet, HashMap};

use bson::Timestamp;
use itertools::Itertools;

use crate::mongo::fields::FieldSet;

#[derive(Default)]
pub struct Changes {
    /// By collection and top-level field, each time at which a new value can be read, from the earliest.
    times: HashMap<String, HashMap<String, Vec<Timestamp>>>,
    /// When the cluster was emptied.
    new_starts: Vec<Timestamp>,
}

impl Changes {
    pub fn add(&mut self, fields: &BTreeSet<(String, String)>, time: Timestamp) {
        for (namespace, field) in fields {
            self.times.entry(namespace.clone()).or_default().entry(field.clone()).or_default().push(time);
        }
    }

    pub fn add_a_new_start(&mut self, time: Timestamp) {
        self.new_starts.push(time);
    }

    /// Each collection that `is_wanted`, at each time that it has changed.
    pub fn versions(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(&str, Timestamp)> {
        let wanted = self.times.iter().filter(|(name, _)| is_wanted(name));
        wanted
            .flat_map(|(name, fields)| fields.values().flatten().unique().map(|time| (name.as_str(), *time)))
            .collect()
    }

    /// Whether these fields of a collection may differ between the two times.
    pub fn has_any(&self, namespace: &str, fields: &FieldSet, [a, b]: [Timestamp; 2]) -> bool {
        let lies_between =
            |times: &[Timestamp]| times.partition_point(|it| *it <= a) != times.partition_point(|it| *it <= b);
        let mut changed = self.times.get(namespace).into_iter().flatten();
        lies_between(&self.new_starts)
            || changed.any(|(field, times)| fields.is_changed_by(field) && lies_between(times))
    }
}
