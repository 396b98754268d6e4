//! A run's changed documents, read in view of what varies by itself.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::Snapshot;
use super::atom::hash;
use super::flat::{ID, Leaf, Value};
use super::matching::Row;
use super::snapshot::Change;
use super::variation::{Term, Variations};

/// A document is named by some of its first fields.
const MOST_NAMING_KEYS: usize = 12;
const MOST_NAMING_FIELDS: usize = 5;

pub struct Reading<'a> {
    run: &'a Snapshot,
    variations: &'a HashMap<String, Variations>,
    pub changes: Vec<(&'a str, &'a Change)>,
}

/// A document, or an entry of one under a generated key.
#[derive(Default)]
pub struct Item {
    pub is_deleted: bool,
    /// Of an entry, its path.
    pub entry: Option<String>,
    /// By their paths, with `*` for generated keys.
    pub leaves: BTreeMap<String, (Leaf, Term)>,
    /// Of an entry, the name that the object around it has too.
    owner: Option<u64>,
    /// Of the document, in its own order.
    keys: Vec<String>,
}

impl<'a> Reading<'a> {
    pub fn new(run: &'a Snapshot, variations: &'a HashMap<String, Variations>) -> Self {
        Self { run, variations, changes: run.changes().collect() }
    }

    pub fn rows(&self) -> Vec<Row> {
        let rows = |at: usize| {
            let row = move |(part, item): (usize, Item)| Row { source: (at, part), ..item.row(self.changes[at].0) };
            self.items(at, self.changes[at].1).into_iter().enumerate().map(row)
        };
        (0..self.changes.len()).flat_map(rows).collect()
    }

    pub fn item(&self, (at, part): (usize, usize)) -> Item {
        self.items(at, self.changes[at].1).swap_remove(part)
    }

    /// The document as if the run had left it alone, if it was there.
    pub fn as_it_was(&self, at: usize) -> Option<Item> {
        let before = Some(self.changes[at].1.before.clone()?);
        Some(self.items(at, &Change { after: before.clone(), before }).swap_remove(0))
    }

    fn items(&self, at: usize, change: &Change) -> Vec<Item> {
        let nothing = Variations::default();
        let variations = self.variations.get(self.changes[at].0).unwrap_or(&nothing);
        let starting = variations.starting_values(change);
        let read = |(place, leaf): (String, Leaf)| {
            let mut term = variations.term(&leaf, &starting, self.run);
            if matches!(leaf.value, Value::Keyed(_)) {
                term.names.push(hash((at, &leaf.path)));
            }
            (place, (leaf, term))
        };
        let stored = change.after.iter().chain(&change.before).take(1).flat_map(|document| document.iter().flatten());
        let keys = stored.map(|(key, _)| key.as_str().to_owned()).take(MOST_NAMING_KEYS).collect_vec();
        let parts = change.after.iter().chain(&change.before).take(1).flat_map(|document| variations.parts(document));
        let item = |part: super::flat::Part| Item {
            is_deleted: change.after.is_none(),
            keys: if part.entry.is_none() { keys.clone() } else { Vec::new() },
            owner: part.entry.as_ref().map(|(_, object)| hash((at, object))),
            entry: part.entry.map(|(path, _)| path),
            leaves: part.leaves.into_iter().map(read).collect(),
        };
        parts.map(item).collect()
    }
}

impl Item {
    pub fn row(&self, collection: &str) -> Row {
        let terms = || self.leaves.values().map(|(_, term)| term);
        let shapes = self.leaves.iter().map(|(place, (_, term))| (place, term.shape)).collect_vec();
        Row {
            shape: hash((collection, self.is_deleted, shapes)),
            names: self.owner.into_iter().chain(terms().flat_map(|term| term.names.iter().copied())).collect(),
            times: terms().flat_map(|term| term.times.iter().copied()).collect(),
            source: Default::default(),
        }
    }

    /// Its `_id`, unless that is generated.
    pub fn id(&self) -> Option<u64> {
        let is_id = |place: &str| place.strip_prefix(ID).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let terms = self.leaves.iter().filter(|(place, _)| is_id(place)).map(|(_, (_, term))| term).collect_vec();
        let is_stable = !terms.is_empty() && terms.iter().all(|term| !term.varies());
        is_stable.then(|| hash(terms.iter().map(|term| term.shape).collect_vec()))
    }

    /// For a difference at `path`, its `_id`. A whole document is named by its first fields that do not vary, or else by
    /// the values that it has this time.
    pub fn name(&self, path: &str) -> String {
        if let Some((id, _)) = self.leaves.get(ID).filter(|_| !path.is_empty()) {
            return id.shown();
        }
        let is_stable = |(leaf, term): &&(Leaf, Term)| !term.varies() && leaf.plain().is_some() && leaf.path != path;
        let place = |(leaf, _): &&(Leaf, Term)| {
            // A date takes most of the room, and tells a reader least.
            let is_date = leaf.plain().is_some_and(|value| value.as_datetime().is_some());
            let key = self.keys.iter().position(|key| leaf.path.split('.').next() == Some(key));
            (is_date, key.unwrap_or(usize::MAX))
        };
        let mut fields = self.leaves.values().filter(is_stable).collect_vec();
        if fields.is_empty() && path.is_empty() {
            fields.extend(self.leaves.values());
        }
        let fields = fields.into_iter().sorted_by_key(place).take(MOST_NAMING_FIELDS);
        let fields = fields.map(|(leaf, _)| format!("{}: {}", leaf.path, leaf.shown())).join(", ");
        crate::text::shortened(&format!("{{{fields}}}"), if path.is_empty() { 160 } else { 70 })
    }
}
