//! Typed access to the arguments and options of a call, with errors that name the call.

use std::str::FromStr;
use std::time::Duration;

use bson::{Bson, Document};
use serde::de::DeserializeOwned;
use strum::VariantNames;

use super::value::{Style, integer, number, render};
use crate::problem::{Problem, Result};

const LONGEST_TIME_MS: f64 = 1e9;

/// A type that an argument or an option can have.
pub trait FromBson: Sized {
    const NAME: &str;
    fn from_bson(value: Bson) -> Result<Self, Bson>;
}

macro_rules! from_bson {
    ($($type:ty, $name:literal, $value:ident => $body:expr;)*) => {$(
        impl FromBson for $type {
            const NAME: &str = $name;
            fn from_bson($value: Bson) -> Result<Self, Bson> { $body }
        }
    )*};
}

from_bson! {
    Bson, "a value", value => Ok(value);
    Document, "a document", value => if let Bson::Document(doc) = value { Ok(doc) } else { Err(value) };
    String, "a string", value => if let Bson::String(text) = value { Ok(text) } else { Err(value) };
    bool, "true or false", value => value.as_bool().ok_or(value);
    f64, "a number", value => number(&value).filter(|number| number.is_finite()).ok_or(value);
    i64, "a whole number", value => integer(&value).ok_or(value);
    u64, "a whole number, not negative", value => integer(&value).and_then(|n| n.try_into().ok()).ok_or(value);
    Duration, "a number of milliseconds", value => number(&value)
        .filter(|ms| (0.0..=LONGEST_TIME_MS).contains(ms))
        .map(|ms| Duration::from_secs_f64(ms / 1000.0))
        .ok_or(value);
    Vec<Document>, "an array of documents", value => elements(value);
    Vec<Duration>, "an array of milliseconds", value => elements(value);
    Vec<String>, "an array of strings", value => elements(value);
    Vec<i64>, "an array of whole numbers", value => elements(value);
}

fn elements<T: FromBson>(value: Bson) -> Result<Vec<T>, Bson> {
    let Bson::Array(values) = value else { return Err(value) };
    values.into_iter().map(|each| T::from_bson(each).map_err(|wrong| Bson::Array(vec![wrong]))).collect()
}

pub(super) fn too_many(call: &str, extra: &Bson) -> Problem {
    Problem::mistake(format!("{call} was given an argument too many: {}", render(extra, Style::Shell, 60)))
}

pub(super) fn convert<T: FromBson>(value: Bson, owner: &str, name: &str) -> Result<T> {
    T::from_bson(value).map_err(|wrong| {
        Problem::mistake(format!("{owner}: `{name}` must be {}, not {}", T::NAME, render(&wrong, Style::Shell, 60)))
    })
}

fn present(value: Option<Bson>) -> Option<Bson> {
    value.filter(|value| !matches!(value, Bson::Undefined | Bson::Null))
}

/// Positional arguments, taken from the left.
pub struct Args {
    pub call: &'static str,
    values: std::vec::IntoIter<Bson>,
}

impl Args {
    pub fn new(call: &'static str, values: Vec<Bson>) -> Self {
        Self { call, values: values.into_iter() }
    }

    /// Under another name in errors.
    pub fn of(self, call: &'static str) -> Self {
        Self { call, ..self }
    }

    pub fn required<T: FromBson>(&mut self, name: &str) -> Result<T> {
        convert(self.values.next().unwrap_or(Bson::Undefined), self.call, name)
    }

    pub fn optional<T: FromBson>(&mut self, name: &str) -> Result<Option<T>> {
        present(self.values.next()).map(|value| convert(value, self.call, name)).transpose()
    }

    /// A string that names one of an enum's values.
    pub fn word<T: FromStr + VariantNames>(&mut self, what: &str) -> Result<T> {
        let word: String = self.required(what)?;
        word.parse().map_err(|_| Problem::unknown(self.call, what, &word, T::VARIANTS))
    }

    /// An options document, which may only have the `known` fields.
    pub fn fields(&mut self, name: &str, known: &[&str]) -> Result<Fields> {
        Fields::new(self.call, self.optional(name)?.unwrap_or_default(), known)
    }

    pub fn rest(self) -> Vec<Bson> {
        self.values.collect()
    }

    pub fn end(mut self) -> Result<()> {
        match self.values.find(|value| *value != Bson::Undefined) {
            Some(extra) => Err(too_many(self.call, &extra)),
            None => Ok(()),
        }
    }
}

/// Named options.
pub struct Fields {
    owner: &'static str,
    fields: Document,
}

impl Fields {
    pub fn new(owner: &'static str, fields: Document, known: &[&str]) -> Result<Self> {
        match fields.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Problem::unknown(owner, "option", name, known)),
            None => Ok(Self { owner, fields }),
        }
    }

    /// For fields whose names have been checked.
    pub(super) fn unchecked(owner: &'static str, fields: Document) -> Self {
        Self { owner, fields }
    }

    pub fn is_null(&self, name: &str) -> bool {
        self.fields.get(name) == Some(&Bson::Null)
    }

    pub fn take<T: FromBson>(&mut self, name: &str) -> Result<Option<T>> {
        present(self.fields.remove(name)).map(|value| convert(value, self.owner, name)).transpose()
    }

    /// A string that must be one of `choices`.
    pub fn choice(&mut self, name: &'static str, choices: &[&str]) -> Result<Option<String>> {
        match self.take::<String>(name)? {
            Some(word) if !choices.contains(&word.as_str()) => Err(Problem::unknown(name, "value", &word, choices)),
            word => Ok(word),
        }
    }

    /// A document with only the `known` fields, as the driver's type for it.
    pub fn nested<T: DeserializeOwned>(&mut self, name: &'static str, known: &[&str]) -> Result<Option<T>> {
        let Some(fields) = self.take(name)? else { return Ok(None) };
        bson::deserialize_from_document(Fields::new(name, fields, known)?.fields)
            .map_err(|error| Problem::mistake(format!("{}: `{name}` is not valid: {error}", self.owner)))
    }

    /// The fields that have not been taken.
    pub fn rest(self) -> Document {
        self.fields
    }
}
