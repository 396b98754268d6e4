//! The names that say that a value is a secret.

use std::sync::LazyLock;

use regex::Regex;

/// Every secret's name has one of these.
pub const STEMS: &str = "token|secret|passw|passphrase|pwd|key|authorization|cookie|credential|authMechanism";

/// "accessToken" and "X-ACCESS-TOKEN" as "access token" and "x access token".
fn words(name: &str) -> String {
    static HUMP: LazyLock<Regex> = LazyLock::new(|| Regex::new("([a-z0-9])([A-Z])").expect("a valid pattern"));
    HUMP.replace_all(name, "$1 $2").to_lowercase().replace(|each: char| !each.is_ascii_alphabetic(), " ")
}

/// Of a field, a path, a flag or a header.
pub fn is_name(name: &str) -> bool {
    static STEM: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("(?i-u){STEMS}")).expect("a valid pattern"));
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let names = r"(token|secret|passphrase|credential)s?\b|passw(or)?d|\bpwd\b|(api|access|private) ?keys?\b";
        Regex::new(&format!(r"{names}|\b(authorization|cookies?) *$|auth mechanism properties"))
            .expect("a valid pattern")
    });
    STEM.is_match(name) && SECRET.is_match(&words(name))
}

pub fn is_variable(name: &str) -> bool {
    name != "PWD" && (is_name(name) || name.to_uppercase().ends_with("KEY"))
}

/// `tokens: 100` is an amount, and `password: 1234` is not.
pub fn can_be_number(name: &str, digits: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "secret"].iter().any(|end| name.ends_with(end))
        || digits.len() >= 6 && ["token", "key"].iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_by_its_words() {
        for name in ["accessToken", "csrftoken", "X-Api-Key", "apikey", "user.password_hash", "--client-secret"] {
            assert!(is_name(name), "{name}");
        }
        for name in ["key", "Idempotency-Key", "TOKENIZERS", "secretary", "authorization_amount", "cookies_sold"] {
            assert!(!is_name(name), "{name}");
        }
        assert!(is_variable("STRIPE_KEY") && !is_variable("PWD") && !is_variable("OLDPWD"));
    }
}
