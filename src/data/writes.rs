//! The writes since a mark: how many there were, and which documents they touched.

use std::collections::{BTreeMap, BTreeSet};

use bson::Bson;
use indexmap::IndexMap;

use super::Ignored;
use super::ignored::without_indexes;
use crate::mongo::oplog::{Write, WriteKind};
use crate::mongo::value::canonical;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    /// By collection and kind of write.
    pub writes: BTreeMap<(String, WriteKind), u64>,
    /// The updates by collection and changed path. The empty path stands for a whole new document.
    pub fields: BTreeMap<(String, String), u64>,
}

impl Counts {
    pub fn total(&self, collection: &str) -> u64 {
        self.writes.iter().filter(|((name, _), _)| name == collection).map(|(_, count)| count).sum()
    }

    /// The updates that may have changed the value at `path`.
    pub fn updates_of(&self, collection: &str, path: &str) -> u64 {
        let covers = |changed: &str| changed.is_empty() || path == changed || path.starts_with(&format!("{changed}."));
        self.fields
            .iter()
            .filter(|((name, changed), _)| name == collection && covers(changed))
            .map(|(_, count)| count)
            .sum()
    }
}

#[derive(Default)]
pub struct Touched {
    /// By their canonical form.
    pub ids: IndexMap<String, Bson>,
    /// Any document may have changed.
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Writes {
    /// Without what is ignored.
    pub counts: Counts,
    pub touched: BTreeMap<String, Touched>,
    /// The collections that were created, dropped or renamed, or whose indexes or options changed.
    pub redefined: BTreeSet<String>,
}

impl Writes {
    /// Says whether it counts.
    pub fn add(&mut self, write: Write, ignored: &Ignored) -> bool {
        let Write { namespace, kind, id, fields } = write;
        if matches!(kind, WriteKind::Definition | WriteKind::Replacement) {
            self.redefined.insert(namespace.clone());
        }
        if kind == WriteKind::Definition {
            return false;
        }
        let touched = self.touched.entry(namespace.clone()).or_default();
        match id {
            Some(id) => drop(touched.ids.entry(canonical(&id)).or_insert(id)),
            None => touched.is_whole = true,
        }
        let only_ignored = !fields.is_empty() && fields.iter().all(|path| ignored.has_field(&namespace, path));
        if ignored.has_collection(&namespace) || only_ignored {
            return false;
        }
        for path in fields {
            *self.counts.fields.entry((namespace.clone(), without_indexes(&path))).or_default() += 1;
        }
        *self.counts.writes.entry((namespace, kind)).or_default() += 1;
        true
    }
}
