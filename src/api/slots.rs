//! The places in a request that hold a value, to read and to change.

use std::borrow::Cow;
use std::sync::LazyLock;

use hyper::header::{AUTHORIZATION, COOKIE, HOST, HeaderValue, ORIGIN, REFERER};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::bytes::{Captures, Regex};
use serde_json::Value;

use crate::proxy::http::{Content, ID, Message, path_of};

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
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)(; name="([^"]*)"\r\n\r\n)([^\r\n]*)"#).expect("a valid pattern"));
    // `curl -d` calls JSON a form.
    if let Ok(original @ (Value::Object(_) | Value::Array(_))) = serde_json::from_slice(bytes) {
        let mut value = original.clone();
        json("", &mut value, change);
        return (value != original).then(|| value.to_string().into_bytes());
    }
    if kind.starts_with("multipart/") {
        let part = |found: &Captures| {
            let [name, value] = [2, 3].map(|group| String::from_utf8_lossy(&found[group]));
            change(Place::Field(name.into_owned()), &value)
                .map_or(found[0].to_vec(), |new| [&found[1], new.as_bytes()].concat())
        };
        return Some(PART.replace_all(bytes, part).into_owned());
    }
    kind.contains("urlencoded").then(|| form(bytes, change))?.map(String::into_bytes)
}

fn form(bytes: &[u8], change: Change) -> Option<String> {
    let pairs = form_urlencoded::parse(bytes)
        .map(|(name, value)| (change(Place::Field(name.to_string()), &value), name, value))
        .collect_vec();
    let new = pairs.iter().map(|(new, name, value)| (name, new.as_deref().unwrap_or(value)));
    pairs
        .iter()
        .any(|(new, ..)| new.is_some())
        .then(|| form_urlencoded::Serializer::new(String::new()).extend_pairs(new).finish())
}

fn json(name: &str, value: &mut Value, change: Change) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| json(name, value, change)),
        Value::Array(values) => values.iter_mut().for_each(|value| json(name, value, change)),
        Value::String(text) => {
            if let Some(new) = change(Place::Field(name.to_owned()), text) {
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
}
