//! A pattern for routes, as in `POST /orders*`.

use std::str::FromStr;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::proxy::http::ID;

#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    regex: Regex,
}

impl FromStr for Pattern {
    type Err = &'static str;

    /// Without a method it is about every method, and without an operation about every operation. Whatever stands in
    /// braces stands for an id.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a method and a path, as in 'POST /orders*'; the method may be left out";
        let (method, path, operation) = match text.split_whitespace().collect_vec()[..] {
            [path] => ("*", path, None),
            [path, operation] if path.starts_with('/') => ("*", path, Some(operation)),
            [method, path] => (method, path, None),
            [method, path, operation] => (method, path, Some(operation)),
            _ => return Err(FORM),
        };
        if !path.starts_with(['/', '*']) || !method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'*') {
            return Err(FORM);
        }
        let with_stars = |text: &str| text.split('*').map(regex::escape).join(".*");
        let start = with_stars(&format!("{} {}", method.to_uppercase(), with_ids(path)));
        let end = operation.map_or("( .*)?".to_owned(), |operation| format!(" {}", with_stars(operation)));
        Ok(Self { text: text.to_owned(), regex: Regex::new(&format!("^{start}{end}$")).map_err(|_| FORM)? })
    }
}

/// "/orders/{order_id}" as "/orders/{id}"
pub fn with_ids(path: &str) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^{}/]*\}").expect("a valid pattern"));
    NAME.replace_all(path, ID).into_owned()
}

/// Whether `route` is `template` with values in place of some of its ids.
pub fn fits(template: &str, route: &str) -> bool {
    let segment_fits = |(template, segment): (&str, &str)| match template.split_once(ID) {
        Some((before, after)) => {
            segment.starts_with(before) && segment.ends_with(after.rsplit(ID).next().unwrap_or_default())
        }
        None => template == segment,
    };
    template.split(['/', ' ']).zip_longest(route.split(['/', ' '])).all(|it| it.both().is_some_and(segment_fits))
}

impl Pattern {
    pub fn matches(&self, route: &str) -> bool {
        self.regex.is_match(route)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_a_whole_route() {
        let matches = |pattern: &str| pattern.parse::<Pattern>().map(|it| it.matches("PUT /orders/{id}/pay")).ok();
        assert_eq!(["put /orders*", "/orders/{order_id}/pay", "*pay"].map(matches), [Some(true); 3]);
        assert_eq!(["POST /orders*", "/orders", "/order./*"].map(matches), [Some(false); 3]);
        assert_eq!(["orders", "", "PUT /a b c"].map(matches), [None; 3]);
    }

    #[test]
    fn a_pattern_without_an_operation_matches_every_one() {
        let matches = |pattern: &str| pattern.parse::<Pattern>().unwrap().matches("POST /graphql restock");
        assert_eq!(["POST /graphql", "/graphql re*", "POST /graphql addNote"].map(matches), [true, true, false]);
    }
}
