//! Keeps secrets out of all that `lab` saves or prints. Each is shown as `<secret 1>`.
//!
//! Text passes [`hide`] on its way into or out of a saved run (`results/`), and on its way to a screen
//! (`text::printable`). It also passes before it is cut short, since half a secret is no longer found.

mod known;
mod names;
mod syntax;

use std::borrow::Cow;

use bson::Bson;

pub use known::{count, stand_in};
pub use names::is_name;
pub use syntax::hide_words;

/// Hides what the syntax around it shows to be a secret, and every secret that has been met before.
pub fn hide(text: &str) -> Cow<'_, str> {
    match syntax::hide(text) {
        Cow::Borrowed(text) => known::hide(text),
        Cow::Owned(text) => known::hide(&text).into_owned().into(),
    }
}

pub fn learn_variable(name: &str, value: &str) {
    if names::is_variable(name) {
        stand_in(value);
    } else {
        syntax::hide(value);
    }
}

/// What to show in place of a field's value, if its name or its path makes it a secret.
pub fn in_field(name: &str, value: &Bson) -> Option<String> {
    let text = match value {
        Bson::String(text) if !text.is_empty() => Cow::from(text),
        Bson::Binary(binary) => String::from_utf8_lossy(&binary.bytes),
        Bson::Int32(_) | Bson::Int64(_) if names::can_be_number(name, &value.to_string()) => value.to_string().into(),
        _ => return None,
    };
    is_name(name).then(|| stand_in(&text))
}

/// Notes the secrets among the fields of a command, a document or an answer.
pub fn learn_fields(name: &str, value: &Bson) {
    match value {
        Bson::Document(fields) => {
            fields.iter().for_each(|(key, value)| learn_fields(name_within(name, key), value));
        }
        Bson::Array(values) => values.iter().for_each(|value| learn_fields(name, value)),
        _ => drop(in_field(name, value)),
    }
}

/// The name that decides about a field: its own, or the one above it, as in `{password: {$eq: …}}`.
pub fn name_within<'a>(above: &'a str, key: &'a str) -> &'a str {
    if is_name(above) { above } else { key }
}
