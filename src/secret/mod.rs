//! Keeps secrets out of all that `lab` saves or prints. Each is shown as `<secret 1>`.
//!
//! Text passes [`hide`] on its way into or out of a saved run (`results/`), and on its way to a screen
//! (`text::printable`). It also passes before it is cut short, since half a secret is hard to find.
//! The user's own text passes [`hide_quoted`] first, where it enters one of `lab`'s sentences.

mod known;
mod names;
mod spellings;
mod syntax;

use std::borrow::Cow;

use bson::Bson;

pub use known::{count, stand_in};
pub use names::is_name;
pub use syntax::hide_words;

/// `{"` in Base64.
const JWT_START: &str = "eyJ";

/// Hides what the syntax around it shows to be a secret, and the secrets that have been met before. Those that `lab`
/// could have written by itself, such as a password that is `duplicated`, are left to [`hide_quoted`].
pub fn hide(text: &str) -> Cow<'_, str> {
    then(syntax::hide(text), known::hide_distinctive)
}

/// For text that is all the user's: a value, an answer, a command line, or what a program has printed.
pub fn hide_quoted(text: &str) -> Cow<'_, str> {
    then(hide(text), known::hide_ordinary)
}

fn then(text: Cow<'_, str>, hide: fn(&str) -> Cow<'_, str>) -> Cow<'_, str> {
    match text {
        Cow::Borrowed(text) => hide(text),
        Cow::Owned(text) => hide(&text).into_owned().into(),
    }
}

/// Notes the secrets that the syntax of `text` shows.
pub fn learn(text: &str) {
    syntax::hide(text);
}

pub fn learn_variable(name: &str, value: &str) {
    if names::is_variable(name) || names::is_webhook(name, value) {
        stand_in(value);
    } else {
        learn(value);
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
    (is_name(name) || names::is_webhook(name, &text)).then(|| stand_in(&text))
}

/// Notes the secrets among the fields of a command, a document or an answer.
pub fn learn_fields(name: &str, value: &Bson) {
    match value {
        Bson::Document(fields) => {
            // The server's signature of its clock is nobody's secret.
            for (key, value) in fields.iter().filter(|(key, _)| *key != "$clusterTime") {
                learn_fields(name_within(name, key), value);
            }
        }
        Bson::String(text) if text.starts_with(JWT_START) && !is_name(name) => learn(text),
        Bson::Array(values) => values.iter().for_each(|value| learn_fields(name, value)),
        _ => drop(in_field(name, value)),
    }
}

/// The name that decides about a field: its own, or the one above it, as in `{password: {$eq: …}}`.
pub fn name_within<'a>(above: &'a str, key: &'a str) -> &'a str {
    if is_name(above) { above } else { key }
}

/// What a signed token says, if it is one.
pub fn jwt_payload(token: &str) -> Option<Vec<u8>> {
    base64::Engine::decode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, token.split('.').nth(1)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_is_an_ordinary_word_is_hidden_only_in_the_users_text() {
        let word = stand_in("not-fired");
        let figure = stand_in("20261231");
        assert_eq!(hide("not-fired after 20261231"), "not-fired after 20261231");
        assert_eq!(hide_quoted("typed not-fired, 20261231"), format!("typed {word}, {figure}"));
        assert_eq!(hide_quoted("GET /not-fired?a=not-fired"), format!("GET /not-fired?a={word}"));
    }

    #[test]
    fn a_secret_that_is_its_own_name_stays_where_it_is_a_name() {
        let hidden = stand_in("passphrase");
        assert_eq!(
            hide_quoted("POST /forgot-passphrase old_passphrase {'passphrase': None, 'typed': 'passphrase'}"),
            format!("POST /forgot-passphrase old_passphrase {{'passphrase': None, 'typed': '{hidden}'}}")
        );
    }
}
