//! The names that say that a value is a secret.

use std::sync::LazyLock;

use regex::Regex;

/// Every secret's name has one of these.
pub const STEMS: &str = "token|secret|pass|pwd|key|authorization|cookie|credential|authMechanism|sig|sess|sid|dsn|hook";

/// "accessToken" and "X-ACCESS-TOKEN" as "access token" and "x access token".
fn words(name: &str) -> String {
    static HUMP: LazyLock<Regex> = LazyLock::new(|| Regex::new("([a-z0-9])([A-Z])").expect("a valid pattern"));
    HUMP.replace_all(name, "$1 $2").to_lowercase().replace(|each: char| !each.is_ascii_alphabetic(), " ")
}

/// Of a field, a path, a flag or a header.
pub fn is_name(name: &str) -> bool {
    static STEM: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("(?i-u){STEMS}")).expect("a valid pattern"));
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let anywhere = r"(token|secret|passphrase|credential)s?\b|passw(or)?d|\bpwd\b|(api|access|private) ?keys?\b";
        let at_the_end = [
            "authorization|cookies?|auth mechanism properties",
            "(db|smtp|mail|user|admin)?pass( ?code| hash)?",
            "sig|signatures?",
            "sid|[a-z]*sess(ion)? ?id",
            "dsn|web ?hooks? ?ur[il]s?",
        ];
        Regex::new(&format!(r"{anywhere}|\b({}) *$", at_the_end.join("|"))).expect("a valid pattern")
    });
    STEM.is_match(name) && SECRET.is_match(&words(name))
}

pub fn is_variable(name: &str) -> bool {
    name != "PWD" && (is_name(name) || name.to_uppercase().ends_with("KEY"))
}

/// `SLACK_WEBHOOK` is a secret if it holds an address, and not if it holds the name of an event.
pub fn is_webhook(name: &str, value: &str) -> bool {
    value.starts_with("http") && name.to_lowercase().contains("webhook")
}

/// `tokens: 100` is an amount, and `password: 1234` is not.
pub fn can_be_number(name: &str, digits: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "secret"].iter().any(|end| name.ends_with(end))
        || digits.len() >= 4 && ["pass", "passcode"].iter().any(|end| name.ends_with(end))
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
        for name in ["SMTP_PASS", "X-Hub-Signature-256", "sig", "sessionId", "PHPSESSID", "SENTRY_DSN", "webhookUrl"] {
            assert!(is_name(name), "{name}");
        }
        for name in ["bypass", "passenger", "pass_type", "design", "signature_kind", "session", "lsid", "webhook"] {
            assert!(!is_name(name), "{name}");
        }
        assert!(is_variable("STRIPE_KEY") && !is_variable("PWD") && !is_variable("OLDPWD"));
    }
}
