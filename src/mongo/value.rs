//! Compares BSON values and writes them as text.

use std::fmt::Write;

use bson::spec::BinarySubtype;
use bson::{Bson, Document, RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use crate::problem::{Context, Result};
use crate::secret;

/// The bytes are the server's or `lab`'s own, and so are valid.
pub fn parsed(value: RawBsonRef) -> Bson {
    value.try_into().unwrap_or_default()
}

pub fn raw(document: &Document) -> Result<RawDocumentBuf> {
    document.try_into().or_mistake("this is not a document that MongoDB can take")
}

/// The fields must have come from bytes, so that their names are valid.
pub fn append_all<'a>(to: &mut RawDocumentBuf, fields: impl IntoIterator<Item = (&'a String, &'a Bson)>) {
    for (name, value) in fields {
        if let (Ok(name), Ok(value)) = (<&bson::raw::CStr>::try_from(name.as_str()), RawBson::try_from(value.clone())) {
            to.append(name, value);
        }
    }
}

pub fn raw_field(document: &RawDocument, key: &str) -> Option<Bson> {
    document.get(key).ok().flatten().map(parsed)
}

/// The values at any depth that are neither documents nor arrays, in no fixed order.
pub fn leaves(document: &Document) -> impl Iterator<Item = &Bson> {
    let mut waiting: Vec<&Bson> = document.values().collect();
    std::iter::from_fn(move || {
        loop {
            match waiting.pop()? {
                Bson::Document(fields) => waiting.extend(fields.values()),
                Bson::Array(values) => waiting.extend(values),
                leaf => return Some(leaf),
            }
        }
    })
}

/// A count in a reply, or 0.
pub fn raw_integer(document: &RawDocument, key: &str) -> u64 {
    raw_field(document, key).as_ref().and_then(integer).unwrap_or(0).unsigned_abs()
}

pub fn number(value: &Bson) -> Option<f64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number as f64),
        Bson::Double(number) => Some(number),
        _ => None,
    }
}

pub fn integer(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int64(number) => Some(number),
        _ => number(value).filter(|number| number.fract() == 0.0 && number.abs() < 9e18).map(|number| number as i64),
    }
}

/// Deep equality: numbers by value across types, and documents whatever the order of their fields.
pub fn equal(a: &Bson, b: &Bson) -> bool {
    match (a, b) {
        (Bson::Array(a), Bson::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Bson::Document(a), Bson::Document(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b || decimal_form(a).is_some_and(|a| Some(a) == decimal_form(b)),
    }
}

/// A text that is the same for two values exactly if they are equal, the order of fields included.
pub fn canonical(value: &Bson) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    match value {
        Bson::String(text) => format!("{text:?}"),
        Bson::Array(values) => format!("[{}]", joined(values.iter().map(canonical).collect())),
        Bson::Document(fields) => {
            format!("{{{}}}", joined(fields.iter().map(|(key, it)| format!("{key:?}:{}", canonical(it))).collect()))
        }
        _ => decimal_form(value).map_or_else(|| format!("{value:?}"), |form| format!("{form:?}")),
    }
}

/// A number's sign, significant digits and exponent, which are the same however it is stored.
fn decimal_form(value: &Bson) -> Option<(bool, String, i64)> {
    let text = match value {
        Bson::Decimal128(decimal) => decimal.to_string().replace("Infinity", "inf"),
        _ => integer(value).map(|whole| whole.to_string()).or_else(|| number(value).map(|each| each.to_string()))?,
    };
    let (mantissa, exponent) = text.split_once('E').unwrap_or((&text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let significant = digits.trim_end_matches('0');
    let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64 + (digits.len() - significant.len()) as i64;
    Some(match significant.trim_start_matches('0') {
        "" => (false, String::new(), 0),
        digits => (text.starts_with('-'), digits.to_owned(), exponent),
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// `{"_id":1}`
    Json,
    /// `{_id: 1}`
    Shell,
}

/// At most `most` characters, at a cost that does not depend on the size of `value`.
pub fn render(value: &Bson, style: Style, most: usize) -> String {
    render_field("", value, style, most)
}

/// The value of a field with this name or path, which may say that it is a secret.
pub fn render_field(name: &str, value: &Bson, style: Style, most: usize) -> String {
    let mut writer = Writer { text: String::new(), style, most, name: name.to_owned() };
    writer.value(value);
    crate::text::shortened(&writer.text, most)
}

pub fn render_document(document: &Document, style: Style, most: usize) -> String {
    let mut writer = Writer { text: String::new(), style, most, name: String::new() };
    writer.document(document);
    crate::text::shortened(&writer.text, most)
}

struct Writer {
    text: String,
    style: Style,
    most: usize,
    /// Of the field that is being written.
    name: String,
}

impl Writer {
    fn value(&mut self, value: &Bson) {
        let text = match value {
            _ if let Some(hidden) = secret::in_field(&self.name, value) => hidden,
            Bson::Document(document) => return self.document(document),
            Bson::Array(values) => return self.sequence(('[', ']'), values, Self::value),
            Bson::String(text) => return self.string(&crate::text::quoted(text, self.most)),
            Bson::Int32(_) | Bson::Int64(_) | Bson::Null | Bson::Undefined | Bson::Boolean(_) => value.to_string(),
            Bson::Double(number) => number.to_string().replace("inf", "Infinity"),
            Bson::Decimal128(decimal) => format!("NumberDecimal(\"{decimal}\")"),
            Bson::DateTime(date) => {
                format!("ISODate(\"{}\")", date.try_to_rfc3339_string().unwrap_or(date.to_string()))
            }
            Bson::Binary(binary) if binary.subtype == BinarySubtype::Uuid => {
                binary.to_uuid().map_or(value.to_string(), |uuid| format!("UUID(\"{uuid}\")"))
            }
            _ => value.to_string(),
        };
        self.text += &text;
    }

    fn document(&mut self, document: &Document) {
        self.sequence(('{', '}'), document, |writer, (key, value)| {
            let is_word = !key.is_empty() && key.chars().all(|each| each.is_alphanumeric() || "_$".contains(each));
            if writer.style == Style::Shell && is_word {
                writer.text += key
            } else {
                writer.string(&crate::text::shortened(key, writer.most))
            }
            writer.separator(':');
            let name = secret::name_within(&writer.name, key).to_owned();
            let above = std::mem::replace(&mut writer.name, name);
            writer.value(value);
            writer.name = above;
        });
    }

    fn string(&mut self, text: &str) {
        let _ = write!(self.text, "{}", serde_json::Value::from(text));
    }

    fn separator(&mut self, mark: char) {
        self.text.push(mark);
        if self.style == Style::Shell {
            self.text.push(' ');
        }
    }

    fn sequence<T>(&mut self, brackets: (char, char), items: impl IntoIterator<Item = T>, item: fn(&mut Self, T)) {
        self.text.push(brackets.0);
        for (index, each) in items.into_iter().enumerate() {
            // A character takes at most four bytes.
            if self.text.len() > 4 * self.most {
                break;
            }
            if index > 0 {
                self.separator(',');
            }
            item(self, each);
        }
        self.text.push(brackets.1);
    }
}

#[cfg(test)]
mod tests {
    use bson::bson;

    use super::*;

    fn decimal(text: &str) -> Bson {
        Bson::Decimal128(text.parse().unwrap())
    }

    #[test]
    fn numbers_are_equal_across_types_only_when_their_values_are() {
        assert!(equal(&bson!({ "a": [1, 2.0], "b": 0.0 }), &bson!({ "b": -0.0, "a": [1_i64, 2] })));
        assert!(equal(&decimal("10.50"), &bson!(10.5)) && equal(&decimal("1E+3"), &bson!(1000)));
        assert!(!equal(&bson!(9_007_199_254_740_993_i64), &bson!(9_007_199_254_740_992.0)));
        assert!(!equal(&decimal("0.3"), &bson!(0.1 + 0.2)) && !equal(&decimal("-1"), &bson!(1)));
        assert!(!equal(&bson!("1"), &bson!(1)) && !equal(&Bson::Null, &Bson::Undefined));
        assert!(!equal(&bson!({ "a": 1 }), &bson!({ "a": 1, "b": null })) && !equal(&bson!([1]), &bson!([1, 1])));
    }

    #[test]
    fn a_long_value_is_cut_and_marked() {
        let value = bson!({ "_id": 1, "pad": "x".repeat(1000) });
        assert_eq!(render(&value, Style::Shell, 18), "{_id: 1, pad: \"xxx…");
        assert_eq!(render(&bson!({ "_id": [1, "a"] }), Style::Json, 99), r#"{"_id":[1,"a"]}"#);
    }
}
