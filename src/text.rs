//! Wording that every layer shares.

use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use regex::Regex;

use crate::secret;

/// The known name that `name` is probably a misspelling of.
pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let distance = |each: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &each.to_lowercase());
    let nearest = known.iter().copied().min_by_key(|each| distance(each))?;
    (distance(nearest) <= nearest.len().max(3) / 3).then_some(nearest)
}

/// Help for an unknown name: "did you mean `wallets`? Its parameters are wallets, balance and skew."
pub fn suggest(name: &str, known: &[&str], these: &str) -> String {
    let choices = if known.is_empty() { "none".to_owned() } else { listed(known) };
    match nearest(name, known) {
        Some(nearest) => format!("did you mean `{nearest}`? {these} are {choices}."),
        None => format!("{these} are {choices}."),
    }
}

/// "a, b and c"
pub fn listed(items: &[impl AsRef<str>]) -> String {
    joined(items, "and")
}

/// "a, b or c"
pub fn alternatives(items: &[impl AsRef<str>]) -> String {
    joined(items, "or")
}

fn joined(items: &[impl AsRef<str>], word: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {word} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// "1,200"
pub fn thousands(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// To about three digits.
pub fn rounded(value: f64) -> String {
    match value {
        999.5.. => thousands(value.round() as u64),
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// "1 request", "1,200 requests"
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

pub fn span(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

pub fn hex(bytes: &[u8]) -> String {
    format!("{:02x}", bytes.iter().format(""))
}

const LONGEST_SECRET: usize = 4096;

/// The user's own text without its secrets, cut to `most` characters.
pub fn quoted(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most + LONGEST_SECRET).map_or(text.len(), |(end, _)| end);
    cut(&secret::hide_quoted(&text[..end]), most)
}

/// Cuts `text` to `most` characters, and marks the cut.
pub fn shortened(text: &str, most: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(most) else { return text.to_owned() };
    cut(&secret::hide(&text[..text.floor_char_boundary(end + LONGEST_SECRET)]), most)
}

/// Each ObjectId and UUID by its two ends, as in 6b35…b533.
pub fn with_short_ids(text: &str) -> String {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        let id = r"\b([0-9a-f]{4})(?:[0-9a-f]{16}|[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{8})([0-9a-f]{4})\b";
        Regex::new(&format!(r#"(?-u)(?:ObjectId|UUID)\("{id}"\)|{id}"#)).expect("a valid pattern")
    });
    ID.replace_all(&secret::hide(text), "${1}${3}…${2}${4}").into_owned()
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// One line that a terminal shows as it is: control characters and direction overrides are spelt out.
/// It has no secret.
pub fn printable(text: &str) -> String {
    spelt_out(&secret::hide(text))
}

pub fn spelt_out(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for each in text.chars() {
        if each.is_control() || matches!(each, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(each.escape_default());
        } else {
            line.push(each);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_gets_a_suggestion_and_a_far_one_does_not() {
        let known = ["wallets", "balance", "skew"];
        assert_eq!(nearest("walets", &known), Some("wallets"));
        assert_eq!(nearest("Skew", &known), Some("skew"));
        assert_eq!(nearest("accounts", &known), None);
    }

    #[test]
    fn cutting_a_text_leaves_no_part_of_a_secret() {
        let hidden = secret::stand_in("cut-in-the-middle");
        assert_eq!(shortened("it is cut-in-the-middle", 22), format!("it is {hidden}"));
    }

    #[test]
    fn an_id_is_shown_by_its_ends() {
        let text =
            r#"ObjectId("6b35aaaaaaaaaaaaaaaab533") /a/12345678-aaaa-bbbb-cccc-ddddddddeeee 6b35aaaaaaaaaaaaaaaab5330"#;
        assert_eq!(with_short_ids(text), "6b35…b533 /a/1234…eeee 6b35aaaaaaaaaaaaaaaab5330");
    }

    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), "é\\u{1b}[2J\\n\\u{202e}");
    }
}
