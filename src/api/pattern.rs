//! A pattern for routes, as in `POST /orders*`.

use std::str::FromStr;

use itertools::Itertools;
use regex::Regex;

#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    regex: Regex,
}

impl FromStr for Pattern {
    type Err = &'static str;

    /// Without a method it is about every method. Whatever stands in braces stands for an id.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a method and a path, as in 'POST /orders*'; the method may be left out";
        let (method, path) =
            text.trim().split_once(' ').map_or(("*", text.trim()), |(method, path)| (method, path.trim()));
        if !path.starts_with(['/', '*'])
            || path.contains(' ')
            || !method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'*')
        {
            return Err(FORM);
        }
        let path = path
            .split('/')
            .map(|segment| if segment.starts_with('{') && segment.ends_with('}') { "{id}" } else { segment })
            .join("/");
        let regex = format!("{} {path}", method.to_uppercase()).split('*').map(regex::escape).join(".*");
        Ok(Self { text: text.to_owned(), regex: Regex::new(&format!("^{regex}$")).map_err(|_| FORM)? })
    }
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
        assert_eq!(["orders", "", "PUT /a b"].map(matches), [None; 3]);
    }
}
