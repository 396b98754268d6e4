//! A finding's request as a line for a shell.

use itertools::Itertools;
use shell_words::quote;

use crate::results::FindingRequest;

pub fn line(request: &FindingRequest) -> String {
    let (method, target) = request.request.split_once(' ').unwrap_or_default();
    let is_multipart = |header: &&str| header.starts_with("content-type: multipart/");
    let mut flags =
        request.headers.lines().filter(|it| !is_multipart(it)).map(|it| ("-H", it.to_owned())).collect_vec();
    if request.headers.lines().any(|it| is_multipart(&it)) {
        let fields = form_urlencoded::parse(request.body.as_bytes());
        flags.extend(fields.map(|(name, value)| ("--form-string", format!("{name}={value}"))));
    } else if !request.body.is_empty() {
        flags.push(("--data-raw", request.body.clone()));
    }
    let flags = flags.iter().map(|(flag, value)| format!(" {flag} {}", word(value))).join("");
    format!("curl -g -X {} \"$BASE_URL\"{}{flags}", word(method), word(target))
}

/// A page shows a control character spelt out, so the shell must be told to read it so.
fn word(text: &str) -> String {
    if crate::text::spelt_out(text) == text {
        return quote(text).into_owned();
    }
    let escaped = |byte: u8| match byte {
        b' '..=b'~' if !b"'\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("$'{}'", text.bytes().map(escaped).join(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_text_stays_text_in_a_shell() {
        let request = FindingRequest {
            finding: String::new(),
            actor: String::new(),
            request: "POST /a?b=$(id)&c".to_owned(),
            headers: "x-a: `id`\nx-b: it's".to_owned(),
            body: "a'\n$b".to_owned(),
            test: String::new(),
            made: String::new(),
        };
        let expected =
            r#"curl -g -X POST "$BASE_URL"'/a?b=$(id)&c' -H 'x-a: `id`' -H 'x-b: it'\''s' --data-raw $'a\x27\x0a$b'"#;
        assert_eq!(line(&request), expected);
    }
}
