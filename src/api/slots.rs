//! The places in a request that hold a value, to read and to change.

use std::borrow::Cow;
use std::sync::LazyLock;

use hyper::header::{AUTHORIZATION, COOKIE, HOST, HeaderValue, ORIGIN, REFERER};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::proxy::http::{Content, ID, KNOWN_ID, Message, path_of};

/// A longer file in a multipart body is no value.
const LONGEST_PART: usize = 64 << 10;
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// An id, by the part of the route before it.
    Path(String),
    Header(String),
    Cookie(String),
    /// Of the query or the body, by its own name.
    Field(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub place: Place,
    pub value: String,
}

impl Place {
    pub fn name(&self) -> &str {
        let (Self::Path(name) | Self::Header(name) | Self::Cookie(name) | Self::Field(name)) = self;
        name
    }
}

/// Gives a new value for a slot, or leaves it.
type Change<'a> = &'a mut dyn FnMut(Place, &str) -> Option<String>;

pub fn slots(request: &Message, route: &str) -> Vec<Slot> {
    let mut all = Vec::new();
    changed(request, route, &mut |place, value| {
        all.push(Slot { place, value: value.to_owned() });
        None
    });
    all
}

/// What is not changed keeps its bytes.
pub fn changed(request: &Message, route: &str, change: Change) -> Message {
    let mut request = request.clone();
    let templates = path_of(route).split('/').collect_vec();
    let segment = |(at, segment): (usize, &str)| {
        let text = percent_decode_str(segment).decode_utf8_lossy();
        let new = templates.get(at).and_then(|template| {
            let (before, after) = template.split_once(ID)?;
            let id = text.strip_prefix(before)?.strip_suffix(after)?;
            Some(format!("{before}{}{after}", change(Place::Path(templates[..at].join("/")), id)?))
        });
        new.map_or(segment.to_owned(), |new| utf8_percent_encode(&new, IN_A_PATH).to_string())
    };
    let mut target = request.path().split('/').enumerate().map(segment).join("/");
    if let Some((_, query)) = request.target.split_once('?') {
        target += &format!("?{}", form(query.as_bytes(), change).as_deref().unwrap_or(query));
    }
    request.target = target;
    for (name, value) in request.headers.iter_mut().filter(|(name, _)| ![HOST, ORIGIN, REFERER].contains(name)) {
        let Ok(text) = value.to_str() else { continue };
        let new = match text.split_once(' ') {
            _ if name == COOKIE => Some(text.split("; ").map(|cookie| in_cookie(cookie, change)).join("; ")),
            Some((scheme, token)) if name == AUTHORIZATION => {
                change(Place::Header(name.to_string()), token).map(|new| format!("{scheme} {new}"))
            }
            _ => change(Place::Header(name.to_string()), unquoted(text)).map(|new| text.replace(unquoted(text), &new)),
        };
        if let Some(new) = new.and_then(|new| HeaderValue::try_from(new).ok()) {
            *value = new;
        }
    }

    if let Some(new) = request.body.bytes().and_then(|bytes| body(bytes, request.content_type(), change)) {
        request.body = Content::Whole(new);
    }
    request
}

/// The request with a new value in each of these slots.
pub fn with_values(request: &Message, route: &str, new: &[(&Slot, String)]) -> Message {
    changed(request, route, &mut |place, value| {
        new.iter().find(|(slot, _)| slot.place == place && slot.value == value).map(|(_, new)| new.clone())
    })
}

/// An ETag without its quotes.
pub fn unquoted(text: &str) -> &str {
    text.trim_start_matches("W/").trim_matches('"')
}

fn in_cookie<'a>(cookie: &'a str, change: Change) -> Cow<'a, str> {
    let new = cookie
        .split_once('=')
        .and_then(|(name, value)| Some(format!("{name}={}", change(Place::Cookie(name.to_owned()), value)?)));
    new.map_or(cookie.into(), Into::into)
}

fn body(bytes: &[u8], kind: &str, change: Change) -> Option<Vec<u8>> {
    if let Ok(boundary) = multer::parse_boundary(kind) {
        return multipart(bytes, &boundary, change);
    }
    let text = std::str::from_utf8(bytes).ok()?;
    // `curl -d` calls JSON a form.
    let new = match structure(text) {
        Some(value) => json_text("", value, change),
        None if kind.starts_with("application/graphql") => graphql(text, change),
        None if kind.contains("urlencoded") => form(bytes, change),
        None => None,
    };
    new.map(String::into_bytes)
}

/// The text of a field may have fields of its own, as GraphQL's `query` and `variables` have.
fn field(name: &str, text: &str, change: Change) -> Option<String> {
    match structure(text) {
        Some(value) => json_text(name, value, change),
        None if name == "query" && graphql_parser::parse_query::<&str>(text).is_ok() => graphql(text, change),
        None => change(Place::Field(name.to_owned()), text).or_else(|| ids_within(name, text, change)),
    }
}

/// As in "ord_6b35…b533", in a link, or in a list with commas.
fn ids_within(name: &str, text: &str, change: Change) -> Option<String> {
    let id = |found: &Captures| {
        let new = (found[0] != *text).then(|| change(Place::Field(name.to_owned()), &found[0]));
        new.flatten().unwrap_or_else(|| found[0].to_owned())
    };
    Some(KNOWN_ID.replace_all(text, id)).filter(|new| new != text).map(Cow::into_owned)
}

fn structure(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|it: &Value| it.is_object() || it.is_array())
}

fn multipart(bytes: &[u8], boundary: &str, change: Change) -> Option<Vec<u8>> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?si)^(.*?;\s*name="?([^";\r]*).*?\r\n\r\n)(.*)\r\n$"#).expect("a valid pattern")
    });
    let line = format!("--{boundary}");
    let mut part = |bytes: &[u8]| {
        let found = PART.captures(std::str::from_utf8(bytes).ok().filter(|it| it.len() <= LONGEST_PART)?)?;
        Some(format!("{}{}\r\n", &found[1], field(&found[2], &found[3], change)?).into_bytes())
    };
    let lines = regex::bytes::Regex::new(&regex::escape(&line)).ok()?;
    let parts = lines.split(bytes).map(|bytes| part(bytes).unwrap_or_else(|| bytes.to_vec()));
    Some(parts.collect_vec().join(line.as_bytes()))
}

fn form(bytes: &[u8], change: Change) -> Option<String> {
    let pairs =
        form_urlencoded::parse(bytes).map(|(name, value)| (field(&name, &value, change), name, value)).collect_vec();
    let new = pairs.iter().map(|(new, name, value)| (name, new.as_deref().unwrap_or(value)));
    pairs
        .iter()
        .any(|(new, ..)| new.is_some())
        .then(|| form_urlencoded::Serializer::new(String::new()).extend_pairs(new).finish())
}

/// The arguments that are written into a query.
fn graphql(query: &str, change: Change) -> Option<String> {
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"((\w+)\s*:\s*)("(?:[^"\\]|\\.)*"|-?[0-9.]+|\[[^\[\]{}]*\])"#).expect("a valid pattern")
    });
    let argument = |found: &Captures| {
        let new = serde_json::from_str(&found[3]).ok().and_then(|value| json_text(&found[2], value, change));
        new.map_or(found[0].to_owned(), |new| format!("{}{new}", &found[1]))
    };
    Some(ARGUMENT.replace_all(query, argument).into_owned()).filter(|new| new != query)
}

fn json_text(name: &str, original: Value, change: Change) -> Option<String> {
    let mut value = original.clone();
    json(name, &mut value, change);
    (value != original).then(|| value.to_string())
}

fn json(name: &str, value: &mut Value, change: Change) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| json(name, value, change)),
        Value::Array(values) => values.iter_mut().for_each(|value| json(name, value, change)),
        Value::String(text) => {
            if let Some(new) = field(name, text, change) {
                *text = new;
            }
        }
        Value::Number(number) => {
            let new = change(Place::Field(name.to_owned()), &number.to_string());
            if let Some(new) = new.and_then(|new| new.parse().ok()) {
                *number = new;
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::http::Exchange;

    fn replaced(headers: &[(&'static str, &str)], body: &str) -> (Message, String) {
        let mut request = Exchange::made("PUT /old/old?q=old&r=a%20b", body, 200, "").request;
        for (name, value) in headers.iter() {
            request.headers.insert(*name, value.parse().unwrap());
        }
        let new = changed(&request, "PUT /old/{id}", &mut |_, value| (value == "old").then(|| "n/w".to_owned()));
        let body = String::from_utf8(new.body.bytes().unwrap().to_vec()).unwrap();
        (new, body)
    }

    #[test]
    fn a_value_is_replaced_in_every_kind_of_place() {
        let headers =
            [("authorization", "Bearer old"), ("cookie", "a=old; b=x"), ("if-match", "W/\"old\""), ("host", "old")];
        let (request, body) = replaced(&headers, r#"{"a": [{"b": "old"}], "old": 1.50}"#);
        assert_eq!(
            (request.target.as_str(), body.as_str()),
            ("/old/n%2Fw?q=n%2Fw&r=a+b", r#"{"a":[{"b":"n/w"}],"old":1.5}"#)
        );
        assert_eq!(
            headers.map(|(name, _)| request.headers[name].to_str().unwrap()),
            ["Bearer n/w", "a=n/w; b=x", "W/\"n/w\"", "old"]
        );
        assert_eq!(replaced(&[("content-type", "application/x-www-form-urlencoded")], "a=old&b=1").1, "a=n%2Fw&b=1");
        let part = "--x\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\nold\r\n--x--";
        assert_eq!(
            replaced(&[("content-type", "multipart/form-data; boundary=x")], part).1,
            part.replace("old", "n/w")
        );
        assert_eq!(replaced(&[], "{ \"signed\" : 1.50 }").1, "{ \"signed\" : 1.50 }");
    }

    #[test]
    fn a_value_is_replaced_within_another_and_in_any_part() {
        let id = "6b35f0a1c2d3e4f5a6b7b533";
        let request = Exchange::made(&format!("POST /a?order=ord_{id}"), "", 200, "").request;
        assert_eq!(
            changed(&request, "POST /a", &mut |_, value| (value == id).then(|| "7".into())).target,
            "/a?order=ord_7"
        );

        let graphql =
            r#"{"query":"mutation { old(id: \"old\", ids: [\"old\"], n: 1) }","variables":"{\"id\":\"old\"}"}"#;
        assert_eq!(replaced(&[], graphql).1, graphql.replace(r#"\"old"#, r#"\"n/w"#));
        let part = |head, value| format!("--x\r\nContent-Disposition: form-data; {head}\r\n\r\n{value}\r\n");
        let parts = part("name=a\r\nContent-Type: text/plain", "old")
            + &part("name=\"b\"; filename=\"blob\"\r\nContent-Type: application/json", r#"{"id":"old"}"#)
            + "--x--\r\n";
        assert_eq!(
            replaced(&[("content-type", "multipart/form-data; boundary=x")], &parts).1,
            parts.replace("old", "n/w")
        );
    }
}
