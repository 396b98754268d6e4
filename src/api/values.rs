//! The values that one request sent, looked up, read and was told.

use bson::{Bson, Document};
use hyper::header::{ETAG, LOCATION, SET_COOKIE};

use super::slots::{Slot, unquoted};
use super::users::who;
use crate::data::looks_generated;
use crate::mongo::value::integer;
use crate::proxy::http::Response;
use crate::trace::step::{Edit, Step};

const MOST: usize = 100;
const LONGEST: usize = 4096;

#[derive(Clone, Default)]
pub struct Values {
    pub slots: Vec<Slot>,
    /// Those that say who sends it. The one that says it best comes first.
    pub who: Vec<Slot>,
    /// What its filters asked for, with whether the command found something.
    pub looked_up: Vec<(Stored, bool)>,
    /// From the documents that it read or inserted.
    pub stored: Vec<Stored>,
    /// Of the documents that it has made, which were not there for another request to find.
    pub created: Vec<Stored>,
    /// The ids, tokens and ETags of its answer, each with its name.
    pub told: Vec<(String, String)>,
}

/// A value in a field of a collection.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub collection: String,
    pub field: String,
    pub value: String,
}

/// As a request or an answer would have it.
fn text(value: &Bson) -> Option<String> {
    match value {
        Bson::String(text) => (!text.is_empty() && text.len() <= LONGEST).then(|| text.clone()),
        Bson::ObjectId(id) => Some(id.to_hex()),
        Bson::Binary(binary) => Some(binary.to_uuid().ok()?.to_string()),
        _ => Some(integer(value)?.to_string()),
    }
}

/// Each value with the nearest name above it. What a filter asks not to be is left out.
fn leaves(name: &str, value: &Bson, all: &mut Vec<(String, String)>) {
    match value {
        _ if all.len() >= MOST => {}
        Bson::Document(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "$eq" | "$in" | "$and" | "$or" | "$elemMatch" | "$oid" => leaves(name, value, all),
                    _ if key.starts_with('$') => {}
                    _ => leaves(key.rsplit('.').next().unwrap_or(key), value, all),
                }
            }
        }
        Bson::Array(values) => values.iter().for_each(|value| leaves(name, value, all)),
        _ => all.extend(text(value).map(|text| (name.to_owned(), text))),
    }
}

pub fn named_values(value: &Bson) -> Vec<(String, String)> {
    let mut all = Vec::new();
    leaves("", value, &mut all);
    all
}

fn of_document(namespace: &str, document: &Document) -> impl Iterator<Item = Stored> {
    let stored = move |(field, value)| Stored { collection: collection_of(namespace).to_owned(), field, value };
    named_values(&document.into()).into_iter().map(stored)
}

pub fn collection_of(namespace: &str) -> &str {
    namespace.split_once('.').map_or(namespace, |(_, collection)| collection)
}

/// Whether a field of this name holds what names an object, a user or a version.
pub fn is_key(name: &str) -> bool {
    let name = name.to_lowercase();
    ["id", "ids", "token", "etag", "code", "key", "version", "slug", "number", "ref"]
        .iter()
        .any(|end| name.ends_with(end))
}

pub fn told(response: &Response) -> Vec<(String, String)> {
    let mut all = named_values(&crate::processes::body(&response.body, &response.headers, &[]));
    all.retain(|(name, value)| is_key(name) || looks_generated(value) && !value.contains([' ', ':']));
    for (name, value) in response.headers.iter().filter_map(|(name, value)| Some((name, value.to_str().ok()?))) {
        let (name, value) = match *name {
            ETAG => ("etag", unquoted(value)),
            LOCATION => ("location", value.trim_end_matches('/').rsplit('/').next().unwrap_or_default()),
            SET_COOKIE => value.split(';').next().and_then(|cookie| cookie.split_once('=')).unwrap_or_default(),
            _ if is_key(name.as_str()) => (name.as_str(), value),
            _ => continue,
        };
        all.push((name.to_owned(), value.to_owned()));
    }
    all
}

impl Values {
    /// The slots are known only once the route is.
    pub fn without_slots(steps: &[Step], response: Option<&Response>) -> Self {
        let mut values = Self { told: response.map(told).unwrap_or_default(), ..Self::default() };
        for step in steps.iter().take(MOST) {
            for statement in &step.request.statements {
                values
                    .looked_up
                    .extend(of_document(&statement.namespace, &statement.filter).map(|it| (it, !step.found_nothing())));
                if step.has_created() {
                    let documents = [Some(&statement.filter), statement.edit.document()].into_iter().flatten();
                    values.created.extend(documents.flat_map(|it| of_document(&statement.namespace, it)));
                }
                if let Edit::Insert(document) = &statement.edit {
                    values.stored.extend(of_document(&statement.namespace, document));
                }
            }
            values
                .stored
                .extend(step.documents().iter().take(1).flat_map(|it| of_document(step.request.namespace(), it)));
        }
        values
    }

    pub fn with_slots(self, slots: Vec<Slot>) -> Self {
        Self { who: who(&slots), slots, ..self }
    }

    /// What it has looked up with success.
    pub fn found(&self) -> impl Iterator<Item = &Stored> {
        self.looked_up.iter().filter(|(_, has_found)| *has_found).map(|(it, _)| it)
    }

    /// Whether it asked the database for this, or made it the `_id` of a document.
    pub fn looks_up(&self, value: &str) -> bool {
        let ids = self.stored.iter().filter(|it| it.field == "_id");
        self.looked_up.iter().map(|(it, _)| it).chain(ids).any(|it| it.value.eq_ignore_ascii_case(value))
    }

    /// Whether both were about one document.
    pub fn shares_a_document(&self, other: &Self) -> bool {
        let found = |values: &Self| {
            values.found().chain(&values.stored).filter(|it| it.field == "_id").cloned().collect::<Vec<_>>()
        };
        let theirs = found(other);
        found(self).iter().any(|document| theirs.contains(document))
    }
}
