//! Finds the secrets of an HTTP request and its answer, so that they are hidden wherever else they turn up.

use bson::Bson;

use hyper::header::{CONTENT_TYPE, HeaderMap};

use super::body;
use crate::proxy::http::{Content, Exchange, multipart_fields};
use crate::secret;

pub fn learn_secrets(Exchange { request, response, .. }: &Exchange) {
    secret::learn(&request.target);
    in_form(request.query().as_bytes());
    in_message(&request.headers, &request.body);
    if let Some(response) = response {
        in_message(&response.headers, &response.body);
    }
}

fn in_message(headers: &HeaderMap, content: &Content) {
    for (name, value) in headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        secret::learn(&format!("{name}: {value}"));
        in_field(name.as_str(), &value);
    }
    // Reading JSON notes the secrets among its fields. Other text comes as lines.
    if let Bson::Array(lines) = body(content, headers, &[]) {
        lines.iter().filter_map(Bson::as_str).for_each(secret::learn);
    }
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let bytes = || content.decoded(headers).bytes().unwrap_or_default().to_vec();
    if let Ok(boundary) = multer::parse_boundary(kind) {
        for (name, text) in multipart_fields(bytes(), boundary) {
            in_field(&name, &text);
        }
    } else if kind.to_lowercase().contains("urlencoded") {
        in_form(&bytes());
    }
}

fn in_form(bytes: &[u8]) {
    for (name, value) in form_urlencoded::parse(bytes) {
        in_field(&name, &value);
    }
}

/// Its value may be JSON, with fields of its own.
fn in_field(name: &str, value: &str) {
    let json = serde_json::from_str::<serde_json::Value>(value).ok().filter(serde_json::Value::is_object);
    let fields = json.and_then(|json| bson::serialize_to_bson(&json).ok());
    secret::learn_fields(name, &fields.unwrap_or_else(|| value.into()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_learnt(kind: &str, body: &str, secret: &str) -> bool {
        let mut exchange = Exchange::made("POST /login", body, 200, "");
        exchange.request.headers.insert(CONTENT_TYPE, kind.parse().unwrap());
        learn_secrets(&exchange);
        secret::hide(secret).starts_with("<secret ")
    }

    #[test]
    fn the_fields_of_a_form_are_read_as_the_service_reads_them() {
        let form = "application/x-www-form-urlencoded";
        assert!(is_learnt(form, "user%5Bpassword%5D=Form's+1st%21&a=1", "Form's 1st!"));
        assert!(is_learnt(form, "user=%7B%22password%22%3A%22Form+2nd%21%22%7D", "Form 2nd!"));
        assert!(!is_learnt(form, "title=Form+3rd%21", "Form 3rd!"));
    }

    #[test]
    fn so_are_the_parts_of_a_multipart_body() {
        let part = |name, value| format!("--x\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
        let body = part("title", "Part 1st!") + &part("password", "Part 2nd!") + "--x--\r\n";
        assert!(is_learnt("multipart/form-data; boundary=\"x\"", &body, "Part 2nd!"));
        assert!(!is_learnt("multipart/form-data; boundary=x", &body, "Part 1st!"));
    }
}
