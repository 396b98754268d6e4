//! The fields in which the server may refuse one write because of another, whatever documents the two are about.

use std::collections::HashMap;
use std::rc::Rc;

use super::Moment;
use super::catalog::{Catalog, Definition};
use crate::mongo::fields::FieldSet;

/// Of all the moments that it has learnt from.
#[derive(Default)]
pub struct Ties {
    /// Without their databases, since each test may have its own.
    by_collection: HashMap<String, FieldSet>,
    latest: Rc<Catalog>,
}

fn collection(namespace: &str) -> &str {
    namespace.split_once('.').map_or(namespace, |(_, name)| name)
}

fn tied_fields(definition: &Definition) -> FieldSet {
    if definition.options.contains_key("validator") || definition.needs_copy() {
        return FieldSet::all();
    }
    let mut fields = FieldSet::default();
    for index in definition.indexes.values().filter(|index| index.contains_key("unique")) {
        for part in ["key", "partialFilterExpression"] {
            fields.extend(index.get_document(part).into_iter().flat_map(FieldSet::of_filter));
        }
    }
    fields
}

impl Ties {
    pub fn learn(&mut self, moment: &Moment) {
        if Rc::ptr_eq(&self.latest, &moment.catalog) {
            return;
        }
        self.latest = moment.catalog.clone();
        for (namespace, definition) in moment.catalog.iter() {
            self.add(namespace, tied_fields(definition));
        }
    }

    pub fn add(&mut self, namespace: &str, fields: FieldSet) {
        self.by_collection.entry(collection(namespace).to_owned()).or_default().extend(fields);
    }

    /// Whether any of these fields is tied.
    pub fn has_any(&self, namespace: &str, fields: &FieldSet) -> bool {
        self.by_collection.get(collection(namespace)).is_some_and(|tied| tied.overlaps(fields))
    }
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::*;

    #[test]
    fn a_unique_index_ties_its_fields_and_its_condition_and_a_validator_ties_all() {
        let tied = |options: Document, index: Document| {
            let definition = Definition { options, indexes: [("index".to_owned(), index)].into() };
            ["a", "b", "c"].map(|name| tied_fields(&definition).overlaps(&FieldSet::of_paths([name])))
        };
        let unique = doc! { "key": { "a.x": 1 }, "unique": true, "partialFilterExpression": { "b": true } };
        assert_eq!(tied(doc! {}, unique), [true, true, false]);
        assert_eq!(tied(doc! {}, doc! { "key": { "a": 1 } }), [false; 3]);
        assert_eq!(tied(doc! { "validator": { "a": 1 } }, doc! {}), [true; 3]);
    }
}
