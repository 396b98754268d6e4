//! A request and its answer, as they are kept.

use std::convert::Infallible;
use std::io::Read;
use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{FutureExt, stream};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderMap, HeaderValue, LOCATION};
use hyper::{Method, StatusCode};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::route::is_random;

/// Of a longer body only a hash is kept.
pub const LARGEST_BODY: ByteSize = ByteSize::mib(1);
const SHOWN_OF_A_TOKEN: usize = 6;

#[derive(Clone)]
pub struct Message {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Content,
}

#[derive(Clone)]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Content,
    /// False if its body had not ended when the caller hung up.
    pub is_whole: bool,
}

impl Response {
    /// Where a redirect leads.
    pub fn location(&self) -> Option<&HeaderValue> {
        self.headers.get(LOCATION).filter(|_| self.status.is_redirection())
    }
}

#[derive(Clone)]
pub struct Exchange {
    pub request: Message,
    /// Absent if the connection closed first.
    pub response: Option<Response>,
    pub time: Range<Instant>,
}

#[derive(Clone)]
pub enum Content {
    Whole(Vec<u8>),
    Hashed(Box<Sha256>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Whole(Vec::new())
    }
}

impl Content {
    pub fn add(&mut self, bytes: &[u8]) {
        match self {
            Self::Whole(all) if (all.len() + bytes.len()) as u64 <= LARGEST_BODY.0 => all.extend(bytes),
            Self::Whole(all) => *self = Self::Hashed(Sha256::new().chain_update(all).chain_update(bytes).into()),
            Self::Hashed(hash) => hash.update(bytes),
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::Whole(bytes) = self { Some(bytes) } else { None }
    }

    /// Without its `Content-Encoding`. One that cannot be read stays as it is.
    pub fn decoded(&self, headers: &HeaderMap) -> Self {
        let decode = || {
            let bytes = self.bytes()?;
            let encoding = headers.get(CONTENT_ENCODING)?.to_str().ok()?;
            let reader: Box<dyn Read> = match encoding.to_lowercase().as_str() {
                "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
                "deflate" => Box::new(flate2::read::ZlibDecoder::new(bytes)),
                "br" => Box::new(brotli_decompressor::Decompressor::new(bytes, 4096)),
                "zstd" => Box::new(zstd::Decoder::new(bytes).ok()?),
                _ => return None,
            };
            let mut plain = Vec::new();
            let mut content = Self::default();
            reader.take(64 * LARGEST_BODY.0).read_to_end(&mut plain).ok()?;
            content.add(&plain);
            Some(content)
        };
        decode().unwrap_or_else(|| self.clone())
    }
}

/// The fields that are text, each with its name. Of a damaged body, those before the damage.
pub fn multipart_fields(body: Vec<u8>, boundary: String) -> Vec<(String, String)> {
    let mut parts = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(Bytes::from(body))]), boundary);
    let mut fields = Vec::new();
    // Nothing waits, since the whole body is at hand.
    while let Some(Ok(Some(field))) = parts.next_field().now_or_never() {
        let name = field.name().unwrap_or_default().to_owned();
        if let Some(Ok(bytes)) = field.bytes().now_or_never()
            && let Ok(text) = std::str::from_utf8(&bytes)
        {
            fields.push((name, text.to_owned()));
        }
    }
    fields
}

impl Message {
    /// However its JSON is spaced.
    pub fn is_same(&self, other: &Self) -> bool {
        let json = |it: &Self| serde_json::from_slice::<serde_json::Value>(it.body.bytes()?).ok();
        let headers = |it: &Self| {
            it.headers
                .iter()
                .filter(|(name, _)| **name != CONTENT_LENGTH)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect::<HeaderMap>()
        };
        (&self.method, &self.target) == (&other.method, &other.target)
            && headers(self) == headers(other)
            && (self.body.bytes() == other.body.bytes() || json(self).is_some_and(|own| Some(own) == json(other)))
    }

    /// Of its bytes.
    pub fn fingerprint(&self) -> u64 {
        crate::data::hash((&self.method, &self.target, self.headers.iter().collect::<Vec<_>>(), self.body.bytes()))
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn query(&self) -> &str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }

    pub fn content_type(&self) -> &str {
        self.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default()
    }

    /// "POST /orders/42?now=1". A random segment may be a token, so only its start is shown.
    pub fn line(&self) -> String {
        let shown = |segment: &str| {
            let text = percent_decode_str(segment).decode_utf8_lossy();
            if is_random(&text) { crate::text::shortened(&text, SHOWN_OF_A_TOKEN) } else { segment.to_owned() }
        };
        let path = self.path().split('/').map(shown).join("/");
        let query = &self.target[self.path().len()..];
        crate::secret::hide_quoted(&format!("{} {path}{query}", self.method)).into_owned()
    }

    /// What says who the caller is: the values of its cookies, and of its headers that are secrets.
    pub fn credentials(&self) -> Vec<String> {
        let mut all = Vec::new();
        for (name, value) in self.headers.iter().filter(|(name, _)| crate::secret::is_name(name.as_str())) {
            let text = value.to_str().unwrap_or_default();
            if name == COOKIE {
                all.extend(text.split(';').filter_map(|cookie| cookie.split_once('=')).map(|(_, value)| value));
            } else {
                all.extend(text.rsplit(' ').next());
            }
        }
        all.into_iter().map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned()).collect()
    }
}

impl Exchange {
    /// For tests. `line` is a method and a path.
    #[cfg(test)]
    pub fn made(line: &str, body: &str, status: u16, answer: &str) -> Self {
        let (method, target) = line.split_once(' ').unwrap();
        let now = Instant::now();
        let headers = HeaderMap::new;
        let content = |text: &str| Content::Whole(text.into());
        let request =
            Message { method: method.parse().unwrap(), target: target.into(), headers: headers(), body: content(body) };
        let response = Some(Response {
            status: status.try_into().unwrap(),
            headers: headers(),
            body: content(answer),
            is_whole: true,
        });
        Self { request, response, time: now..now }
    }

    pub fn status(&self) -> Option<u16> {
        self.response.as_ref().map(|response| response.status.as_u16())
    }
}
