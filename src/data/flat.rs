//! A document as its paths and their values, which is the form in which documents are compared.

use std::collections::BTreeMap;

use bson::spec::ElementType;
use bson::{Bson, Document};
use itertools::Itertools;

use crate::mongo::value::{Style, canonical, render};

pub const ID: &str = "_id";

pub type Flat = BTreeMap<String, Leaf>;

#[derive(Clone, Debug)]
pub struct Leaf {
    /// Of an array, its length. The elements are leaves of their own.
    pub value: Bson,
    pub kind: ElementType,
    /// The same for two values exactly if they are equal.
    pub key: String,
}

impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Leaf {
    fn new(value: &Bson) -> Self {
        let kind = match value.element_type() {
            ElementType::Int32 | ElementType::Int64 | ElementType::Decimal128 => ElementType::Double,
            kind => kind,
        };
        match value {
            Bson::Array(values) => {
                Self { value: (values.len() as i64).into(), kind, key: format!("[{}]", values.len()) }
            }
            _ => Self { value: value.clone(), kind, key: canonical(value) },
        }
    }

    pub fn is_number(&self) -> bool {
        self.kind == ElementType::Double
    }

    pub fn millis(&self) -> Option<i64> {
        self.value.as_datetime().map(|date| date.timestamp_millis())
    }

    pub fn shown(&self) -> String {
        let text = render(&self.value, Style::Shell, 80);
        if self.kind == ElementType::Array { format!("an array of {text}") } else { text }
    }
}

pub fn flatten(document: &Document, is_ignored: impl Fn(&str) -> bool) -> Flat {
    let mut flat = Flat::new();
    let mut waiting: Vec<(String, &Bson)> = document.iter().map(|(key, value)| (key.clone(), value)).collect();
    while let Some((path, value)) = waiting.pop() {
        match value {
            _ if is_ignored(&path) => continue,
            // An `_id` is one value, whatever is in it.
            Bson::Document(inner) if !inner.is_empty() && path != ID => {
                waiting.extend(inner.iter().map(|(key, value)| (format!("{path}.{key}"), value)));
                continue;
            }
            Bson::Array(values) => {
                waiting.extend(values.iter().enumerate().map(|(at, it)| (format!("{path}.{at}"), it)))
            }
            _ => {}
        }
        flat.insert(path, Leaf::new(value));
    }
    flat
}

/// "{amount: 100, order: 42}"
pub fn shown<'a>(leaves: impl Iterator<Item = (&'a String, &'a Leaf)>) -> String {
    let field = |(path, leaf): (&String, &Leaf)| format!("{path}: {}", leaf.shown());
    let fields = leaves.filter(|(_, leaf)| leaf.kind != ElementType::Array).take(12).map(field).join(", ");
    crate::text::shortened(&format!("{{{fields}}}"), 160)
}
