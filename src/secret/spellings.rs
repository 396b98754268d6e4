//! The ways in which one secret may turn up.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What `Set-Cookie` says about a cookie, which is no secret.
const COOKIE_ATTRIBUTES: [&str; 6] = ["path", "domain", "expires", "max-age", "samesite", "priority"];
/// Of the key that ends a webhook's URL.
const SHORTEST_KEY: usize = 16;

/// The secret and each part of it that is enough to misuse it, each in every encoding.
pub fn all(secret: &str) -> Vec<String> {
    let parts = [vec![secret.to_owned()], after_a_label(secret), in_basic(secret), in_url(secret)].concat();
    let signatures =
        parts.iter().filter(|part| part.starts_with(super::JWT_START)).filter_map(|jwt| jwt.rsplit('.').next());
    parts.iter().map(String::as_str).chain(signatures).flat_map(encodings).unique().collect()
}

/// Whether `lab` could write this by itself: one or two words, a number, or a route's path.
pub fn is_ordinary(spelling: &str) -> bool {
    static ORDINARY: LazyLock<Regex> = LazyLock::new(|| {
        let word = "[a-z]{1,15}";
        let in_a_path = format!("[A-Z]?{word}(?:[A-Z][a-z]{{2,14}})*[0-9]{{0,4}}|[0-9]{{1,4}}[a-z]{{0,3}}");
        Regex::new(&format!("^(?:[A-Z]?{word}(?:[ _-]{word})?|[0-9]+|(?:[/_.-](?:{in_a_path}))+/?)$"))
            .expect("a valid pattern")
    });
    ORDINARY.is_match(spelling)
}

/// As it is, as JSON writes it, and to and from a URL and a form.
fn encodings(text: &str) -> Vec<String> {
    let json = serde_json::Value::from(text).to_string();
    let json = &json[1..json.len() - 1];
    vec![
        text.to_owned(),
        json.to_owned(),
        in_ascii(json),
        decoded(text),
        decoded(&text.replace('+', " ")),
        utf8_percent_encode(text, RESERVED).to_string(),
        form_urlencoded::byte_serialize(text.as_bytes()).collect(),
    ]
}

/// As Python writes JSON.
fn in_ascii(json: &str) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escaped).collect()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The `x` of `Bearer x`, `user:x` and `a=x; b=x`. A signed cookie, such as `a=s:x.signature`, gives its pieces too.
fn after_a_label(secret: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for labelled in secret.split(';').map(str::trim) {
        let Some((label, value)) = labelled.split_once([' ', ':', '=']) else { continue };
        if COOKIE_ATTRIBUTES.contains(&label.to_lowercase().as_str()) {
            continue;
        }
        parts.push(value.trim().to_owned());
        if labelled[label.len()..].starts_with('=') {
            let value = decoded(value);
            parts.extend(value.split([':', '.', '|', '"']).flat_map(|piece| piece.split("--")).map(String::from));
        }
    }
    parts
}

/// The password of Basic authentication. Without one, the name is the key.
fn in_basic(secret: &str) -> Vec<String> {
    let login = secret.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
    let Some(login) = login.and_then(|(_, encoded)| STANDARD.decode(encoded.trim()).ok()) else { return Vec::new() };
    match String::from_utf8_lossy(&login).split_once(':') {
        Some((key, "") | (_, key)) => vec![key.to_owned()],
        None => Vec::new(),
    }
}

/// The login of a DSN, and the key that ends a webhook's URL.
fn in_url(secret: &str) -> Vec<String> {
    let Ok(url) = url::Url::parse(secret) else { return Vec::new() };
    let is_a_key = |segment: &&str| {
        segment.len() >= SHORTEST_KEY && segment.contains(|each: char| each.is_ascii_digit() || each.is_uppercase())
    };
    let key = url.path_segments().and_then(|mut segments| segments.next_back()).filter(is_a_key);
    [url.password().unwrap_or(url.username())].into_iter().chain(key).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_each_part_that_counts_and_in_each_encoding() {
        for (secret, spelling) in [
            ("two+words%21", "two words!"),
            ("two words!", "two%20words%21"),
            ("two words!", "two+words%21"),
            ("pässword", "p\\u00e4ssword"),
            ("Basic YW5uOm9wZW4gc2VzYW1l", "open sesame"),
            ("basic c2tfbGl2ZV8xMjM6", "sk_live_123"),
            ("a=1; connect.sid=s%3AtheSession1.c2lnbmF0dXJl", "theSession1"),
            ("session=\"2|1:0|theSession1|c2ln\"", "theSession1"),
            ("Bearer eyJhbGciOiJIUzI1NiJ9.e30.theSignature", "theSignature"),
            ("https://theKey123@errors.test/1", "theKey123"),
            ("https://chat.test/services/T1/B2/abcdEFGH12345678", "abcdEFGH12345678"),
        ] {
            assert!(all(secret).contains(&spelling.to_owned()), "{spelling} in {secret}");
        }
    }

    #[test]
    fn the_attributes_of_a_cookie_are_no_part_of_it() {
        let spellings = all("sid=theSession1; Path=/api/Orders2; Domain=shop.test");
        assert!(spellings.iter().all(|it| it.contains("theSession1")), "{spellings:?}");
    }

    #[test]
    fn words_numbers_and_paths_are_ordinary() {
        for text in ["password", "Duplicated", "half-done", "12345678", "/api/v1/forgot-password", "/oauth2/myCart/2fa"]
        {
            assert!(is_ordinary(text), "{text}");
        }
        for text in ["password1", "correct horse battery", "sk_live_abc", "/Zm9v/YmFy", "qwertzuiopasdfghjkl"] {
            assert!(!is_ordinary(text), "{text}");
        }
    }
}
