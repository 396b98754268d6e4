//! What one run changed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use bson::{Bson, Document, RawDocumentBuf};

use super::Ignored;
use crate::mongo::value::{equal, leaves};

/// Only the documents that the run changed, so its size does not depend on the seed's. A clone shares them.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// By collection, in the order in which they were first written.
    pub(super) collections: BTreeMap<String, Rc<Vec<Change>>>,
    /// When the run began and ended, in milliseconds since 1970.
    pub span: Range<i64>,
    /// The name of the actor that first wrote each value, by the value's fingerprint.
    pub makers: Rc<HashMap<u64, Rc<str>>>,
    /// If it went on a day later, the collections in which a TTL index had deleted something by then.
    pub expired: Option<Vec<String>>,
    /// Of the collections that it changed and that have a TTL index, the fields whose dates end a document.
    pub expiring: HashMap<String, Vec<String>>,
}

/// At least one of the two is there. They are kept as bytes, which take a twentieth of the room of a parsed document.
#[derive(Clone, Debug)]
pub struct Change {
    pub before: Option<RawDocumentBuf>,
    pub after: Option<RawDocumentBuf>,
}

pub(super) fn parsed(document: &RawDocumentBuf) -> Document {
    Document::try_from(document).unwrap_or_default()
}

impl Change {
    /// As it is now, unless it was deleted.
    pub fn document(&self) -> Option<Document> {
        self.after.as_ref().map(parsed)
    }

    /// As it was, unless it is new.
    pub fn earlier_document(&self) -> Option<Document> {
        self.before.as_ref().map(parsed)
    }
}

impl Snapshot {
    /// Leaves it out if nothing that counts has changed.
    pub fn add(&mut self, namespace: &str, change: Change, ignored: &Ignored) {
        let counted = |document: &RawDocumentBuf| Bson::from(ignored.strip(namespace, parsed(document)));
        let before = change.before.as_ref().map(counted);
        let after = change.after.as_ref().map(counted);
        if before.as_ref().zip(after.as_ref()).is_some_and(|(before, after)| equal(before, after)) {
            return;
        }
        let raw = |document: Option<Bson>| RawDocumentBuf::try_from(document?.as_document()?).ok();
        let change =
            if ignored.has_any_field(namespace) { Change { before: raw(before), after: raw(after) } } else { change };
        if change.before.is_some() || change.after.is_some() {
            Rc::make_mut(self.collections.entry(namespace.to_owned()).or_default()).push(change);
        }
    }

    /// Adds something that is not in the database and is compared in the same way, such as a returned value.
    pub fn add_result(&mut self, collection: &str, result: &Document) {
        self.add(collection, Change { before: None, after: result.try_into().ok() }, &Ignored::default());
    }

    pub fn is_empty(&self) -> bool {
        self.collections.is_empty()
    }

    pub fn lacks(&self, collection: &str) -> bool {
        !self.collections.contains_key(collection)
    }

    /// Whether it may have stored the time of day.
    pub fn has_times(&self) -> bool {
        let has_time = |value: &Bson| super::atom::atoms(value).iter().any(|atom| atom.millis.is_some());
        self.changes().flat_map(|(_, change)| &change.after).any(|document| leaves(&parsed(document)).any(has_time))
    }

    /// Each with its collection.
    pub fn changes(&self) -> impl Iterator<Item = (&str, &Change)> {
        self.collections.iter().flat_map(|(name, changes)| changes.iter().map(move |change| (name.as_str(), change)))
    }

    /// For tests: one document that was changed.
    #[cfg(test)]
    pub fn with(mut self, namespace: &str, before: Document, after: Document) -> Self {
        let [before, after] = [before, after].map(|document| RawDocumentBuf::try_from(&document).ok());
        self.add(namespace, Change { before, after }, &Ignored::default());
        self
    }
}
