//! Finds secrets by what stands around them: in a URL, a command line, a header, a form or JSON.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::JWT_START;
use super::known::{MARK, stand_in};
use super::names::{STEMS, is_name, is_variable};

macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(&$text).expect("a valid pattern"));
        &*PATTERN
    }};
}

/// The flags of `curl` that take a login or cookies.
const CURL_FLAG: &str = r"(?:-[a-zA-Z]*?[uUb]|--user|--proxy-user|--cookie|--oauth2-bearer)";

pub fn hide(text: &str) -> Cow<'_, str> {
    if !text.contains([':', '=', '-']) && !text.contains(JWT_START) {
        return text.into();
    }
    let mut found: Vec<_> = in_urls(text).chain(named(text)).chain(after_curl(text)).chain(by_form(text)).collect();
    found.sort_by_key(|range| range.start);
    let mut hidden = String::new();
    let mut copied = 0;
    for range in found {
        if range.start >= copied && !range.is_empty() && !text[range.start..].starts_with(MARK) {
            hidden += &text[copied..range.start];
            hidden += &stand_in(&text[range.clone()]);
            copied = range.end;
        }
    }
    if copied == 0 { text.into() } else { (hidden + &text[copied..]).into() }
}

/// A command line that has been split into its words.
pub fn hide_words(words: &[String]) -> Vec<String> {
    let curl = words.iter().position(|word| word == "curl" || word.ends_with("/curl")).unwrap_or(usize::MAX);
    let hide = |(at, word): (usize, &String)| {
        let flag = at.checked_sub(1).map(|before| words[before].as_str()).filter(|it| it.starts_with('-'));
        if flag == Some("--mongo-login")
            && let Some((name, password)) = word.split_once(':')
        {
            return format!("{name}:{}", stand_in(password));
        }
        let flag = flag.filter(|flag| !flag.contains('=') && !word.starts_with('-')).unwrap_or_default();
        if is_name(flag) || at > curl && pattern!(format!("^{CURL_FLAG}$")).is_match(flag) {
            return stand_in(word);
        }
        // Only a shell would end the value of a field or a variable at a space.
        let is_data = at > curl && pattern!("^(-[a-zA-Z]*[dFH]|--data.*|--form.*|--header)$").is_match(flag);
        let field = |field: &str| match field.find(['=', ':']).map(|at| field.split_at(at + 1)) {
            Some((name, value)) if pattern!(r"^[\w.\[\]-]+.$").is_match(name) && is_name(name) => {
                format!("{name}{}{}", if value.starts_with(' ') { " " } else { "" }, stand_in(value.trim()))
            }
            _ => field.to_owned(),
        };
        let word = if is_data { word.split('&').map(field).collect::<Vec<_>>().join("&") } else { word.clone() };
        let context = if at > curl { "curl " } else { "" };
        super::hide_quoted(&format!("{context}{word}"))[context.len()..].to_owned()
    };
    words.iter().enumerate().map(hide).collect()
}

/// A connection string's password may have `@` and `/` in it, unescaped. In a web address those end the login.
fn in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    let urls = pattern!(
        r#"(?:https?|wss?)://(?:[^:/@\s]*:)?(?:([^/@\s"']+)@)?|://[^:/@\s]*:(\S*)@|(?:^|\s)[\w.-]+:([^/@\s]+)@(?:127\.0\.0\.1|localhost)\b"#
    );
    captured(urls, text)
}

/// A JWT, `key` in a query, and the password of `--mongo-login`, which `lab`'s own help calls PASSWORD.
fn by_form(text: &str) -> impl Iterator<Item = Range<usize>> {
    let forms = pattern!(
        [
            format!(r"(?-u:({JWT_START}[\w-]+\.[\w-]*\.[\w-]*(?:\.[\w-]+\.[\w-]+)?))").as_str(),
            r#"\?(?:[^\s"'?]*?&)??key=([^\s"'&#]+)"#,
            r#"mongo-login[= \[]+(?:NAME:PASSWORD|"[^:"]*:(.*)"|'[^:']*:(.*)'|[^\s:]+:([^\s'"]+))"#,
        ]
        .join("|")
    );
    captured(forms, text)
}

/// Of each match, the first group that has taken part in it.
fn captured(pattern: &Regex, text: &str) -> impl Iterator<Item = Range<usize>> {
    pattern.captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
}

/// Whether what follows `before` is part of a path, and not of its query.
pub fn ends_in_a_path(before: &str) -> bool {
    const LONGEST_PATH: usize = 2048;
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LONGEST_PATH))..];
    let word = near.rsplit(|each: char| each.is_whitespace() || "\"'`(,=>".contains(each)).next().unwrap_or_default();
    let has_a_path = word.starts_with('/') || word.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
    has_a_path && !word.contains('?')
}

fn named(text: &str) -> impl Iterator<Item = Range<usize>> {
    let names = pattern!(format!(r#"(?i-u)([\w.\[\]-]*(?:{STEMS})[\w.\[\]-]*)(=|\\?["']?: *| +)"#));
    names.captures_iter(text).filter_map(|found| {
        let name = &found[1];
        let mark = found[2].trim_end();
        let whole = found.get_match().range();
        let before = &text[..whole.start];
        let rest = &text[whole.end..];
        // Without a space after its colon, it is a host with its port.
        let is_spaced = found[2].ends_with(' ');
        let is_header = || {
            name.contains('-') && !name.contains('.') && is_spaced
                || pattern!("^(?i:authorization|cookie)$").is_match(name)
                || ["-H '", "-H \"", "--header '", "--header \""].iter().any(|flag| before.ends_with(flag))
        };
        let value = match mark {
            "=" if name == name.to_uppercase() && is_variable(name) => shell_word(rest),
            _ if !is_name(name) => return None,
            "=" => shell_word(rest),
            // A route, and then what `lab` says about it.
            _ if ends_in_a_path(before) => return None,
            "" if name.starts_with('-') && !rest.starts_with('-') => shell_word(rest),
            "" => return None,
            _ if let Some(value) = quoted(rest) => value,
            ":" if is_header() => 0..rest.find(['"', '\'', '\r', '\n']).unwrap_or(rest.len()),
            ":" if !is_spaced && name.contains(['-', '.']) => return None,
            _ => 0..pattern!(r"^\d*").find(rest).filter(|it| super::names::can_be_number(name, it.as_str()))?.end(),
        };
        Some(whole.end + value.start..whole.end + value.end)
    })
}

fn after_curl(text: &str) -> impl Iterator<Item = Range<usize>> {
    let commands = pattern!(r#"\bcurl(?:"[^"\n]*"|'[^'\n]*'|[^|;&\n])*"#).find_iter(text);
    commands.flat_map(move |command| {
        let flags = pattern!(format!(r"\s(?:{CURL_FLAG}(?: +|=)|-[uUb])")).find_iter(command.as_str());
        flags.map(move |flag| {
            let start = command.start() + flag.end();
            let value = shell_word(&text[start..]);
            start + value.start..start + value.end
        })
    })
}

/// What is inside the quotes that `text` begins with. They may be escaped, or a shell's `'\''`.
fn quoted(text: &str) -> Option<Range<usize>> {
    let quotes = pattern!(r#"^(?:'\\''(.*?)'\\''|\\"(.*?)\\"|"((?:\\.|[^"\n])*)"|'([^'\n]*)')"#);
    Some(quotes.captures(text)?.iter().skip(1).flatten().next()?.range())
}

fn shell_word(text: &str) -> Range<usize> {
    let end = || text.find(|each: char| each.is_whitespace() || "&;'\"".contains(each)).unwrap_or(text.len());
    quoted(text).unwrap_or_else(|| 0..end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unnumbered(text: &str) -> String {
        pattern!(r"<secret \d+>").replace_all(text, "#").into_owned()
    }

    #[test]
    fn a_secret_is_hidden_however_short_where_its_place_shows_it() {
        for (text, hidden) in [
            ("mongodb://ann:p@ss/w@db:1/x", "mongodb://ann:#@db:1/x"),
            ("mongodb://db/?tlsCertificateKeyFilePassword=x&w=1", "mongodb://db/?tlsCertificateKeyFilePassword=#&w=1"),
            ("https://t0k@host/a?api_key=k&key=k2&monkey=1", "https://#@host/a?api_key=#&key=#&monkey=1"),
            ("GET /a?key=k&sig=s", "GET /a?key=#&sig=#"),
            ("last eyJhbGciOiJub25lIn0.e30. next", "last # next"),
            ("X-Signature: t=1,v1=x", "X-Signature: #"),
            ("--mongo-login ann:x --mongo-login=bob:y", "--mongo-login ann:# --mongo-login=bob:#"),
            (r#"mongo-login = ["ann:a b"]"#, r##"mongo-login = ["ann:#"]"##),
            ("STRIPE_KEY='a b' ./shop --token t -u x", "STRIPE_KEY='#' ./shop --token # -u x"),
            ("curl -fsu ann:x -b 'a=1; b=2' url | sort -u x", "curl -fsu # -b '#' url | sort -u x"),
            ("curl -H 'Authorization: Bearer x' -H 'token: y'", "curl -H 'Authorization: #' -H 'token: #'"),
            (r#"{"password": "a\"b", "pin_token": 123456}"#, r##"{"password": "#", "pin_token": #}"##),
            (r#"-d "{\"secret\":\"x\"}""#, r##"-d "{\"secret\":\"#\"}""##),
        ] {
            assert_eq!(unnumbered(&hide(text)), hidden);
            assert_eq!(hide(&hide(text)), hide(text));
        }
    }

    #[test]
    fn what_only_looks_alike_stays() {
        for text in [
            "mongodb://127.0.0.1:1,127.0.0.1:2/",
            "http://127.0.0.1:80/users/ann@example.com",
            "gunicorn -b 127.0.0.1:$PORT shop:app",
            "invalid token: it has expired",
            "PUT /me/password: 40%",
            "POST /users/{id}:reset-password: it failed in the suite",
            "--allow my-token:8080 --allow vault.secret:8200",
            "give it with --mongo-login NAME:PASSWORD",
            "sort key=total",
            r#"{"tokens": 100, "key": "order 42"}"#,
        ] {
            assert_eq!(hide(text), text);
        }
    }

    #[test]
    fn a_secret_that_was_met_once_is_found_anywhere_and_keeps_its_number() {
        let words = ["curl", "-u", "ann:a long p&ss", "-d", "user=ann&password=my other", "-H", "Cookie: id=1"];
        let hidden = hide_words(&words.map(String::from));
        assert_eq!(unnumbered(&hidden.join(" ")), "curl -u # -d user=ann&password=# -H Cookie: #");
        assert_eq!(crate::secret::hide("no a long p&ss, a+long+p%26ss"), format!("no {0}, {0}", hidden[2]));
        assert!(!hidden[4].ends_with(&hidden[2]));
    }
}
