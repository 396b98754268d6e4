//! A request's method and path, with its ids taken out.

use bson::Bson;
use itertools::Itertools;

use super::Message;

/// "PUT /orders/{id}/pay". Numbers, ObjectIds, UUIDs and secrets are ids, and so is whatever `is_id` says.
pub fn route(request: &Message, is_id: impl Fn(&str) -> bool) -> String {
    let is_id = |segment: &str| {
        let text = percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
        let is_digest = text.len() >= 24 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
        let has_a_secret = crate::secret::hide(&text) != text;
        !text.is_empty()
            && (is_number || is_digest || has_a_secret || crate::data::is_id(&Bson::from(&*text)) || is_id(&text))
    };
    let path = request.path().split('/').map(|segment| if is_id(segment) { "{id}" } else { segment }).join("/");
    crate::secret::hide(&format!("{} {path}", request.method)).into_owned()
}
