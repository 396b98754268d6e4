//! A request and its answer, as they are kept.

use std::io::Read;
use std::ops::Range;
use std::time::Instant;

use bytesize::ByteSize;
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use hyper::{Method, StatusCode};
use sha2::{Digest, Sha256};

/// Of a longer body only a hash is kept.
pub const LARGEST_BODY: ByteSize = ByteSize::mib(1);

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

impl Message {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// "POST /orders/42?now=1"
    pub fn line(&self) -> String {
        crate::secret::hide_quoted(&format!("{} {}", self.method, self.target)).into_owned()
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
        let response = Some(Response { status: status.try_into().unwrap(), headers: headers(), body: content(answer) });
        Self { request, response, time: now..now }
    }

    pub fn status(&self) -> Option<u16> {
        self.response.as_ref().map(|response| response.status.as_u16())
    }
}
