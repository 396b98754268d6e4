//! The documents that some writes have changed, and that nobody has removed since. It is all pure.

use std::collections::{HashMap, HashSet};

use super::writes::Writes;

/// By collection, their ids.
#[derive(Default)]
pub struct Remains(HashMap<String, HashSet<String>>);

impl Remains {
    pub fn is_empty(&self) -> bool {
        self.0.values().all(HashSet::is_empty)
    }

    pub fn add(&mut self, writes: &Writes) {
        for (name, touched) in &writes.touched {
            let unknown = touched.is_whole.then(String::new);
            self.0.entry(name.clone()).or_default().extend(touched.ids.keys().cloned().chain(unknown));
        }
    }

    /// For writes that clear up: they drop collections, or delete documents.
    pub fn remove(&mut self, writes: &Writes) {
        for (name, touched) in &writes.touched {
            if touched.is_whole {
                self.0.remove(name);
            } else if let Some(ids) = self.0.get_mut(name).filter(|_| touched.has_deletions) {
                ids.retain(|id| !touched.ids.contains_key(id));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Ignored;
    use crate::mongo::oplog::{Write, WriteKind};

    fn write(kind: WriteKind, id: Option<i32>) -> Writes {
        let write = Write { namespace: "app.a".to_owned(), kind, id: id.map(Into::into), fields: Vec::new() };
        let mut writes = Writes::default();
        writes.add(write, &Ignored::default());
        writes
    }

    #[test]
    fn a_document_remains_until_it_is_deleted_or_its_collection_is_dropped() {
        let is_gone_after = |(kind, id)| {
            let mut remains = Remains::default();
            remains.add(&write(WriteKind::Insert, Some(1)));
            remains.remove(&write(kind, id));
            remains.is_empty()
        };
        use WriteKind::*;
        let all = [(Delete, Some(1)), (Replacement, None), (Delete, Some(2)), (Update, Some(1))];
        assert_eq!(all.map(is_gone_after), [true, true, false, false]);
    }
}
