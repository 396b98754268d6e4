//! A document as its paths and their values, which is the form in which documents are compared.

use std::collections::BTreeMap;

use bson::spec::ElementType;
use bson::{Bson, Document};

use crate::mongo::value::{Style, render_field};

pub const ID: &str = "_id";
/// Stands in a path for a generated key.
pub const ANY_KEY: &str = "*";
/// Ends the path of the leaf that has such a key as its value.
const THE_KEY: &str = "(key)";

/// A document, or one of its entries under a generated key. Entries have no order, so each is matched by itself.
#[derive(Default)]
pub struct Part {
    /// Of an entry: its path, and that of the object that it is in.
    pub entry: Option<(String, String)>,
    /// By their paths, with `*` for generated keys.
    pub leaves: BTreeMap<String, Leaf>,
}

pub struct Leaf {
    pub path: String,
    /// Its path without indexes, and with `*` for generated keys.
    pub field: String,
    pub value: Value,
}

pub enum Value {
    Plain(Bson),
    /// With its length. The elements are leaves of their own.
    Array(usize),
    /// With the number of its generated keys.
    Keyed(usize),
}

impl Leaf {
    pub fn plain(&self) -> Option<&Bson> {
        if let Value::Plain(value) = &self.value { Some(value) } else { None }
    }

    /// All numbers are of one kind.
    pub fn kind(&self) -> Option<ElementType> {
        Some(match self.plain()?.element_type() {
            ElementType::Int32 | ElementType::Int64 | ElementType::Decimal128 => ElementType::Double,
            kind => kind,
        })
    }

    pub fn shown(&self) -> String {
        match &self.value {
            Value::Plain(value) => render_field(&self.field, value, Style::Shell, 80),
            Value::Array(0) => "empty".to_owned(),
            Value::Array(length) => format!("an array of {length}"),
            Value::Keyed(count) => format!("an object with {}", crate::text::counted(*count as u64, "generated key")),
        }
    }
}

#[derive(Clone, Default)]
struct Paths {
    path: String,
    place: String,
    field: String,
}

pub fn below(above: &str, key: &str) -> String {
    if above.is_empty() { key.to_owned() } else { format!("{above}.{key}") }
}

impl Paths {
    fn field(&self, key: &str, written: &str) -> Self {
        Self { path: below(&self.path, key), place: below(&self.place, written), field: below(&self.field, written) }
    }

    fn element(&self, index: usize) -> Self {
        Self {
            path: format!("{}.{index}", self.path),
            place: format!("{}.{index}", self.place),
            field: self.field.clone(),
        }
    }
}

/// The document comes first. `is_generated` is asked about each key, with the field of the object that has it.
pub fn flatten(document: Document, mut is_generated: impl FnMut(&str, &str) -> bool) -> Vec<Part> {
    let mut parts = vec![Part::default()];
    let mut waiting = vec![(0, Paths::default(), Bson::from(document))];
    while let Some((part, paths, value)) = waiting.pop() {
        let value = match value {
            Bson::Document(fields) if !fields.is_empty() => {
                let before = parts.len();
                for (key, value) in fields {
                    if !is_generated(&paths.field, &key) {
                        waiting.push((part, paths.field(&key, &key), value));
                        continue;
                    }
                    let entry = paths.field(&key, ANY_KEY);
                    parts.push(Part { entry: Some((entry.path.clone(), paths.path.clone())), ..Part::default() });
                    waiting.push((parts.len() - 1, entry.field(THE_KEY, THE_KEY), key.into()));
                    waiting.push((parts.len() - 1, entry, value));
                }
                match parts.len() - before {
                    0 => continue,
                    count => Value::Keyed(count),
                }
            }
            Bson::Array(values) => {
                let length = values.len();
                waiting.extend(values.into_iter().enumerate().map(|(at, value)| (part, paths.element(at), value)));
                Value::Array(length)
            }
            value => Value::Plain(value),
        };
        parts[part].leaves.insert(paths.place, Leaf { path: paths.path, field: paths.field, value });
    }
    parts
}

/// Services rename `created_at` to `createdAt`, and `_id` to `id`.
pub fn plain_name(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

/// Whether a key or a word of a path may be an id that a program made up.
pub fn looks_generated(word: &str) -> bool {
    let has_inner_digit = word.bytes().rev().skip(1).any(|byte| byte.is_ascii_digit());
    word.len() >= 6 && has_inner_digit || word.len() >= 20 && !word.contains(' ') && word != word.to_lowercase()
}
