//! What one run changed.

use std::collections::BTreeMap;
use std::ops::Range;

use bson::Document;

use super::Ignored;
use super::flat::{Flat, ID, flatten};

/// Only the documents that the run changed, so its size does not depend on the seed's.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// By collection, in the order in which they were first written.
    pub(super) collections: BTreeMap<String, Vec<Change>>,
    /// When the run began and ended, in milliseconds since 1970.
    pub span: Range<i64>,
}

/// At least one of the two is there, and they differ.
#[derive(Clone, Debug)]
pub struct Change {
    pub before: Option<Flat>,
    pub after: Option<Flat>,
}

impl Change {
    /// The document as it is now, or as it was when it was deleted.
    pub fn document(&self) -> &Flat {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a document")
    }

    pub fn id(&self) -> Option<&str> {
        self.document().get(ID).map(|id| id.key.as_str())
    }

    pub fn is_deletion(&self) -> bool {
        self.after.is_none()
    }
}

impl Snapshot {
    pub fn add(&mut self, namespace: &str, before: Option<&Document>, after: Option<&Document>, ignored: &Ignored) {
        let flat = |document| flatten(document, |path| ignored.has_field(namespace, path));
        let change = Change { before: before.map(flat), after: after.map(flat) };
        if change.before != change.after {
            self.collections.entry(namespace.to_owned()).or_default().push(change);
        }
    }

    /// Adds something that is not in the database and is compared in the same way, such as a returned value.
    pub fn add_result(&mut self, collection: &str, result: &Document) {
        self.add(collection, None, Some(result), &Ignored::default());
    }

    pub fn is_empty(&self) -> bool {
        self.collections.is_empty()
    }

    pub(super) fn of(&self, collection: &str) -> &[Change] {
        self.collections.get(collection).map_or(&[], Vec::as_slice)
    }
}
