//! The writes since a mark: how many there were, and which documents they touched.

use std::collections::{BTreeMap, BTreeSet};

use bson::Bson;
use indexmap::IndexMap;

use super::Ignored;
use super::flat::ANY_KEY;
use super::ignored::without_indexes;
use crate::mongo::fields::{EVERY_FIELD, top_level};
use crate::mongo::oplog::{Write, WriteKind};
use crate::mongo::value::canonical;

/// That one run may change.
pub const MOST_DOCUMENTS: usize = 250_000;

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
        let covers = |changed: &str| overlaps(changed, path);
        self.fields
            .iter()
            .filter(|((name, changed), _)| name == collection && covers(changed))
            .map(|(_, count)| count)
            .sum()
    }
}

/// Whether one of the two paths is the other, or is inside it. The empty path is the whole document.
pub fn overlaps(a: &str, b: &str) -> bool {
    a.is_empty() || b.is_empty() || a.split('.').zip(b.split('.')).all(|(a, b)| a == b || a == ANY_KEY || b == ANY_KEY)
}

#[derive(Default)]
pub struct Touched {
    /// By their canonical form.
    pub ids: IndexMap<String, Bson>,
    /// Any document may have changed.
    pub is_whole: bool,
    pub has_deletions: bool,
}

#[derive(Default)]
pub struct Writes {
    /// Without what is ignored.
    pub counts: Counts,
    /// Each collection with a top-level field that has changed there, also if that is ignored.
    pub fields: BTreeSet<(String, String)>,
    pub(super) touched: BTreeMap<String, Touched>,
    /// A collection or a view was created, dropped or renamed, or its indexes or options changed.
    pub has_definitions: bool,
    /// If the stored times have been moved, the collections in which a TTL index then deleted something.
    pub expired: Option<Vec<String>>,
    documents: usize,
}

impl Writes {
    pub fn is_full(&self) -> bool {
        self.documents > MOST_DOCUMENTS
    }

    /// Takes what `other` has touched for touched, and counts nothing.
    pub(super) fn include(&mut self, other: &Self) {
        self.has_definitions |= other.has_definitions;
        for (name, theirs) in &other.touched {
            let own = self.touched.entry(name.clone()).or_default();
            own.ids.extend(theirs.ids.clone());
            own.is_whole |= theirs.is_whole;
            own.has_deletions |= theirs.has_deletions;
        }
    }

    /// Says whether it counts.
    pub fn add(&mut self, write: Write, ignored: &Ignored) -> bool {
        let Write { namespace, kind, id, fields } = write;
        self.has_definitions |= matches!(kind, WriteKind::Definition | WriteKind::Replacement);
        let whole = fields.is_empty().then_some(EVERY_FIELD);
        let changed = fields.iter().map(|path| top_level(path)).chain(whole);
        self.fields.extend(changed.map(|field| (namespace.clone(), field.to_owned())));
        if kind == WriteKind::Definition {
            return false;
        }
        let touched = self.touched.entry(namespace.clone()).or_default();
        match id {
            Some(id) => self.documents += usize::from(touched.ids.insert(canonical(&id), id).is_none()),
            None => touched.is_whole = true,
        }
        touched.has_deletions |= kind == WriteKind::Delete;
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
