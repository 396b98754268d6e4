//! Text in a table. It has no secret, and a leading apostrophe, which readers take off, keeps it from becoming a formula.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serializer};

use crate::secret;

fn looks_like_formula(text: &str) -> bool {
    let bare = text.trim_start_matches(['\'', ' ']);
    bare.starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) && !text.parse::<f64>().is_ok_and(f64::is_finite)
}

pub fn guarded(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) { format!("'{text}").into() } else { text.into() }
}

pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(cell)
}

pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&guarded(&secret::hide(text)))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(secret::hide(unguarded(&String::deserialize(deserializer)?)).into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn formulas_are_guarded_and_negative_numbers_are_not() {
        assert_eq!(guarded("=1+1"), "'=1+1");
        assert_eq!(guarded("-2+3"), "'-2+3");
        assert_eq!(guarded("-5"), "-5");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn guarding_loses_nothing(text in "['=+@ 5a-]{0,5}") {
            let cell = guarded(&text);
            prop_assert_eq!(unguarded(&cell), &text);
        }
    }
}
