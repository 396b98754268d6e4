//! The secrets that this process has met.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

/// A shorter one is hidden only where it stands under its name, since it would be found all over.
const SHORTEST: usize = 8;
pub const MARK: &str = "<secret ";

#[derive(Default)]
struct Known {
    numbers: HashMap<String, usize>,
    /// Each spelling of a long secret with its number, by how it begins. The longest comes first.
    spellings: HashMap<[u8; SHORTEST], Vec<(String, usize)>>,
}

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(RwLock::default);

/// Notes a secret, and gives what is shown for it.
pub fn stand_in(secret: &str) -> String {
    if secret.starts_with(MARK) && secret.ends_with('>') {
        return secret.to_owned();
    }
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let next = known.numbers.len() + 1;
    let number = *known.numbers.entry(secret.to_owned()).or_insert(next);
    for spelling in if number == next { spellings(secret) } else { Vec::new() } {
        if let Some(start) = spelling.as_bytes().first_chunk().filter(|_| !spelling.contains(MARK)) {
            let alike = known.spellings.entry(*start).or_default();
            alike.insert(alike.partition_point(|(other, _)| other.len() >= spelling.len()), (spelling, number));
        }
    }
    format!("{MARK}{number}>")
}

/// As it is, as JSON and a URL write it, and the part that counts of `Bearer x`, `user:x` and `a=x; b=y`.
fn spellings(secret: &str) -> Vec<String> {
    let parts = secret.split(';').filter_map(|part| Some(part.trim().split_once([' ', ':', '='])?.1.trim()));
    let forms = |text: &str| {
        let json = serde_json::Value::from(text).to_string();
        let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let encoded = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        [text.to_owned(), json[1..json.len() - 1].to_owned(), decoded, encoded]
    };
    itertools::Itertools::unique([secret].into_iter().chain(parts).flat_map(forms)).collect()
}

/// It grows with each new secret.
pub fn count() -> usize {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner).numbers.len()
}

pub fn hide(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let (mut hidden, mut copied) = (String::new(), 0);
    for (at, start) in text.as_bytes().windows(SHORTEST).enumerate().take_while(|_| !known.spellings.is_empty()) {
        let mut alike = known.spellings.get(start).into_iter().flatten().filter(|_| at >= copied);
        if let Some((secret, number)) = alike.find(|(secret, _)| text.as_bytes()[at..].starts_with(secret.as_bytes())) {
            hidden += &format!("{}{MARK}{number}>", &text[copied..at]);
            copied = at + secret.len();
        }
    }
    if copied == 0 { text.into() } else { (hidden + &text[copied..]).into() }
}
