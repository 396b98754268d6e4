//! A request's method, path and operation, with its ids taken out.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::{Message, Operation};
use crate::data::ID_IN_TEXT;

/// What stands in a route in place of an id.
pub const ID: &str = "{id}";
const SHORTEST_RANDOM: usize = 16;

/// An ObjectId, a UUID or a digest.
pub static KNOWN_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(ID_IN_TEXT).expect("a valid pattern"));

/// "PUT /orders/{id}/pay", or "POST /graphql restock". `is_id` knows of ids that do not look like one.
pub fn route(request: &Message, is_id: impl Fn(&str) -> bool) -> String {
    let path = path_template(request.path(), is_id);
    let operation = Operation::of(request).map(|it| format!(" {}", it.name())).unwrap_or_default();
    crate::secret::hide(&format!("{} {path}{operation}", request.method)).into_owned()
}

/// Of a route.
pub fn path_of(route: &str) -> &str {
    route.split(' ').nth(1).unwrap_or_default()
}

/// Numbers, ObjectIds, UUIDs, secrets and long random words are ids, and so is whatever `is_id` says.
pub fn path_template(path: &str, is_id: impl Fn(&str) -> bool) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new("[[:alnum:]]+").expect("a valid pattern"));
    let template = |segment: &str| {
        let text = percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
        let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
        let has_a_secret = crate::secret::hide(&text) != text;
        if text.is_empty() {
            return String::new();
        }
        if is_number || has_a_secret || is_id(&text) {
            return ID.to_owned();
        }
        if KNOWN_ID.is_match(&text) && !is_random(&KNOWN_ID.replace_all(&text, "")) {
            return KNOWN_ID.replace_all(&text, ID).into_owned();
        }
        if is_random(&text) {
            return ID.to_owned();
        }
        // As in "order-42" or "42.json".
        let part = PART.find_iter(&text).find(|it| it.as_str().contains(char::is_numeric) && is_id(it.as_str()));
        part.map_or(segment.to_owned(), |it| format!("{}{ID}{}", &text[..it.start()], &text[it.end()..]))
    };
    path.split('/').map(template).join("/")
}

/// Whether it is long, and not made of words as "sendPasswordResetEmail" is. An ObjectId is not random.
pub(super) fn is_random(segment: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Z]?[a-z]+|[A-Z]+|[0-9]+").expect("a valid pattern"));
    /// Hexadecimal digits, a word without end, six consonants in a row, or two numbers among letters.
    static NO_NAME: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = "[0-9a-f]{16}|[a-z]{24}|[a-z&&[^aeiouy]]{6}|[A-Z&&[^AEIOUY]]{6}|([a-zA-Z]+[0-9]+){2}[a-z]";
        Regex::new(pattern).expect("a valid pattern")
    });
    let segment = &*KNOWN_ID
        .replace_all(segment, |id: &Captures| if id[0].len() == 24 { String::new() } else { id[0].to_owned() });
    if segment.len() < SHORTEST_RANDOM || !segment.is_ascii() {
        return false;
    }
    let words = WORD.find_iter(segment).map(|word| word.as_str()).collect_vec();
    let is_a_vowel = |letter: char| "aeiouy".contains(letter.to_ascii_lowercase());
    let numbers = words.iter().filter(|word| word.starts_with(char::is_numeric)).count();
    let scraps = words.iter().filter(|word| word.len() == 1 || !word.contains(is_a_vowel)).count();
    let mean_length = words.concat().len() as f64 / words.len() as f64;
    numbers >= 3 || scraps >= 4 || mean_length < 2.7 || NO_NAME.is_match(segment)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::proxy::http::Exchange;

    #[test]
    fn an_id_may_be_a_part_of_a_segment() {
        let template = |path| path_template(path, |text| text == "42");
        assert_eq!(template("/orders/ord_6b35f0a1c2d3e4f5a6b7b533/pay"), "/orders/ord_{id}/pay");
        assert_eq!(template("/v2/order-42.json"), "/v2/order-{id}.json");
        assert_eq!(template("/v2/top-10"), "/v2/top-10");
        assert_eq!(template("/reset/6b35f0a1c2d3e4f5a6b7b533.x7Kq2mZ9vB4nR8tW"), "/reset/{id}");
    }

    #[test]
    fn a_long_name_is_not_random() {
        let names = ["sendPasswordResetEmail", "getUserByIdOrName", "oauth2-callback-v2", "RESET_ALL_PASSWORDS"];
        for name in names.into_iter().chain(["exportPDFReportsV2", "send-sms-2fa-reminder", "accounts.v1.SignUp"]) {
            assert!(!is_random(name), "{name}");
        }
    }

    #[test]
    fn a_token_is_an_id_and_is_shown_by_its_start() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..1000 {
            let mut bytes = [0; 24];
            random.fill_bytes(&mut bytes);
            let token = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes);
            let request = Exchange::made(&format!("POST /invites/{token}/accept"), "", 200, "").request;
            assert_eq!(route(&request, |_| false), "POST /invites/{id}/accept");
            assert_eq!(request.line(), format!("POST /invites/{}…/accept", &token[..6]));
        }
        let request = Exchange::made("POST /reset/x7Kq2mZ9vB4nR8tW%3D", "", 200, "").request;
        assert_eq!(request.line(), "POST /reset/x7Kq2m…");
    }
}
