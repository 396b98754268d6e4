//! An HTTP request as a finding shows it, without its secrets.

use hyper::header::CONTENT_TYPE;
use itertools::Itertools;
use serde_json::Value;

use crate::proxy::http::{LARGEST_BODY, multipart_fields};
use crate::secret;
use crate::trace::HttpRequest;

/// They are about the connection, or about bytes that are not shown as they were sent.
const LEFT_OUT: [&str; 8] = [
    "host",
    "connection",
    "keep-alive",
    "user-agent",
    "accept-encoding",
    "content-length",
    "content-encoding",
    "transfer-encoding",
];

fn field(name: &str, value: &str) -> String {
    secret::in_field(name, &value.into()).unwrap_or_else(|| secret::hide_quoted(value).into_owned())
}

/// One on each line.
pub fn headers(request: &HttpRequest) -> String {
    let shown = request.headers.iter().filter(|(name, _)| !LEFT_OUT.contains(&name.as_str()));
    shown
        .map(|(name, value)| format!("{name}: {}", field(name.as_str(), &String::from_utf8_lossy(value.as_bytes()))))
        .join("\n")
}

/// Of a multipart body, the fields that are text, written as a form.
pub fn body(request: &HttpRequest) -> String {
    let Some(bytes) = &request.body else { return format!("<more than {LARGEST_BODY}>") };
    let kind = request.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let json = serde_json::from_slice::<Value>(bytes).ok();
    match (multer::parse_boundary(kind), json, std::str::from_utf8(bytes)) {
        (Ok(boundary), ..) => form(multipart_fields(bytes.clone(), boundary)),
        (_, Some(json @ (Value::Object(_) | Value::Array(_))), _) => without_secrets("", json).to_string(),
        _ if kind.contains("urlencoded") => form(form_urlencoded::parse(bytes).into_owned()),
        (_, _, Ok(text)) => secret::hide_quoted(text).into_owned(),
        _ => format!("<{}>", crate::text::counted(bytes.len() as u64, "byte")),
    }
}

/// `name` is that of the field which has it.
fn without_secrets(name: &str, value: Value) -> Value {
    match value {
        Value::String(text) => field(name, &text).into(),
        Value::Number(number) => {
            let hidden = number.as_i64().and_then(|number| secret::in_field(name, &number.into()));
            hidden.map_or(number.into(), Value::from)
        }
        Value::Array(values) => values.into_iter().map(|value| without_secrets(name, value)).collect(),
        Value::Object(fields) => {
            let shown = |(key, value): (String, Value)| {
                let value = without_secrets(secret::name_within(name, &key), value);
                (key, value)
            };
            Value::Object(fields.into_iter().map(shown).collect())
        }
        Value::Null | Value::Bool(_) => value,
    }
}

fn form(fields: impl IntoIterator<Item = (String, String)>) -> String {
    let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let pair = |(name, value): (String, String)| {
        let shown = field(&name, &value);
        // Encoded, a stand-in would pass for a secret itself.
        let value = if shown == value { encoded(&value) } else { shown.replace('&', "%26") };
        format!("{}={value}", encoded(&name))
    };
    fields.into_iter().map(pair).join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(kind: &str, bytes: &[u8]) -> String {
        let mut request = HttpRequest { body: Some(bytes.into()), ..HttpRequest::made("POST /a", None) };
        request.headers.insert(CONTENT_TYPE, kind.parse().unwrap());
        body(&request)
    }

    #[test]
    fn a_body_of_any_kind_is_shown_without_its_secrets() {
        let hidden = secret::stand_in("Shown 1st!");
        let json = shown("application/json", br#"{"n": 5, "password": "Shown 1st!"}"#);
        assert_eq!(json, format!(r#"{{"n":5,"password":"{hidden}"}}"#));
        let expected = format!("to=a+b&password={hidden}");
        assert_eq!(shown("application/x-www-form-urlencoded", b"to=a+b&password=Shown+1st%21"), expected);
        let part = |name, value| format!("--x\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
        let parts = part("to", "a b") + &part("password", "Shown 1st!") + "--x--\r\n";
        assert_eq!(shown("multipart/form-data; boundary=x", parts.as_bytes()), expected);
        assert_eq!(shown("image/png", &[0xff, 0xfe]), "<2 bytes>");
    }
}
