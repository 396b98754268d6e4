//! `--openapi`: the routes that a service has, of which the tests may call only some.

use std::collections::BTreeSet;
use std::path::Path;

use hyper::header::{ACCEPT, HOST, HeaderMap, HeaderValue};
use itertools::Itertools;
use serde_json::Value;

use super::pattern::{fits, with_ids};
use crate::problem::{Context, Problem, Result};
use crate::processes::Host;
use crate::proxy::http::{Content, ID, Message, fetch, path_of};

const WRITING_METHODS: [&str; 4] = ["post", "put", "patch", "delete"];
const LARGEST: bytesize::ByteSize = bytesize::ByteSize::mib(64);

#[derive(Clone)]
pub enum OpenApi {
    /// Of a file.
    Read(Document),
    /// Where the service has it.
    Path(String),
}

/// Of version 2, 3.0 or 3.1, which agree on all that is read here.
#[derive(Clone)]
pub struct Document {
    /// Those that can write, as in "PUT /orders/{id}".
    routes: BTreeSet<String>,
    /// What may stand before each path. The first is the likeliest, and the last is empty.
    prefixes: Vec<String>,
}

impl OpenApi {
    pub fn find(name: &str) -> Result<Self> {
        let doing = format!("--openapi cannot read {name}");
        if name.starts_with('/') && !Path::new(name).is_file() {
            return Ok(Self::Path(name.to_owned()));
        }
        let size = std::fs::metadata(name).or_mistake(&doing);
        if size.map_err(|it| it.help("give a file, or a path of the service such as /openapi.json"))?.len() > LARGEST.0
        {
            return Err(Problem::mistake(format!("{doing}: it is over the limit of {LARGEST}")));
        }
        Document::parse(&std::fs::read(name).or_mistake(&doing)?).or_mistake(doing).map(Self::Read)
    }

    pub fn of_a_file(&self) -> Option<Document> {
        if let Self::Read(document) = self { Some(document.clone()) } else { None }
    }

    /// The service must be running.
    pub async fn document(&self, host: &Host<'_>) -> Result<Document> {
        let path = match self {
            Self::Read(document) => return Ok(document.clone()),
            Self::Path(path) => path,
        };
        let port = host.seats[0].ports()[0];
        let mut headers = HeaderMap::new();
        headers.insert(HOST, HeaderValue::from_str(&format!("127.0.0.1:{port}")).or_trouble("cannot ask the service")?);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*"));
        let request = Message { method: hyper::Method::GET, target: path.clone(), headers, body: Content::default() };
        let doing = format!("--openapi {path} is no file, and the service has no OpenAPI document there");
        let answer = tokio::time::timeout(host.stage.waits.timeout, fetch(port, &request, LARGEST)).await;
        match answer.or_mistake(&doing)?.or_mistake(&doing)? {
            (status, body) if status.is_success() => Document::parse(&body).or_mistake(doing),
            (status, _) => Err(Problem::mistake(format!("{doing}: it answers {status}"))),
        }
    }
}

impl Document {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = std::str::from_utf8(bytes).map_err(|_| "it is not text in UTF-8")?.trim_start_matches('\u{feff}');
        let document: Value = if text.trim_start().starts_with('{') {
            serde_json::from_str(text).map_err(|error| error.to_string())?
        } else {
            serde_yaml::from_str(text).map_err(|error| error.to_string())?
        };
        let mut routes = BTreeSet::new();
        let paths = document["paths"].as_object().ok_or("it has no `paths`")?;
        for (path, mut item) in paths.iter().filter(|(path, _)| path.starts_with('/')) {
            if let Some(reference) = item["$ref"].as_str() {
                let target = reference.strip_prefix('#').and_then(|pointer| document.pointer(pointer));
                item = target.ok_or(format!("{path} is in {reference}; bundle the document into one file"))?;
            }
            for method in WRITING_METHODS.iter().filter(|method| item.get(**method).is_some()) {
                routes.insert(format!("{} {}", method.to_uppercase(), with_ids(path)));
            }
        }
        let servers = document["servers"].as_array().into_iter().flatten().filter_map(|server| server["url"].as_str());
        let prefixes = servers.chain(document["basePath"].as_str()).map(prefix).chain([String::new()]);
        Ok(Self { routes, prefixes: prefixes.unique().collect() })
    }

    /// Its routes that none of the recorded ones is.
    pub fn uncalled<'a>(&self, recorded: impl Iterator<Item = &'a String>) -> Vec<String> {
        let with_prefix = |route: &str, prefix: &str| route.replacen(' ', &format!(" {prefix}"), 1);
        let mut uncalled = self.routes.clone();
        let mut used_prefix = None;
        for name in recorded {
            // An operation is no part of a path.
            let name =
                format!("{} {}", name.split(' ').next().unwrap_or_default(), path_of(name).trim_end_matches('/'));
            let candidates = self.prefixes.iter().cartesian_product(&self.routes);
            let fitting =
                candidates.filter(|(prefix, route)| fits(with_prefix(route, prefix).trim_end_matches('/'), &name));
            // "/users/me" is not "/users/{id}" if the document has both.
            if let Some((prefix, route)) = fitting.min_by_key(|(_, route)| route.matches(ID).count()) {
                uncalled.remove(route);
                used_prefix = Some(prefix);
            }
        }
        uncalled.iter().map(|route| with_prefix(route, used_prefix.unwrap_or(&self.prefixes[0]))).collect()
    }
}

/// The path of a server's address, which may be relative and may have variables.
fn prefix(address: &str) -> String {
    let after_the_scheme = address.split_once("://").map_or(address, |(_, rest)| rest);
    let path = after_the_scheme.find('/').map_or("", |start| &after_the_scheme[start..]);
    with_ids(path.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uncalled(document: &str, recorded: &[&str]) -> Vec<String> {
        let recorded = recorded.iter().map(|name| name.to_string()).collect_vec();
        Document::parse(document.as_bytes()).unwrap().uncalled(recorded.iter())
    }

    #[test]
    fn the_routes_that_can_write_and_that_no_test_calls_are_named() {
        let yaml = "\u{feff}openapi: 3.1.0\r
servers: [{url: 'https://{host}/v1/'}]
paths:
  /users/me: {put: {responses: {200: {}}}}
  /users/{user_id}: {get: {}, put: {}, delete: {}}
  /orders/: {$ref: '#/components/pathItems/orders'}
  /graphql: {post: {}}
components: {pathItems: {orders: {post: {}}}}";
        let recorded = ["PUT /v1/users/me", "DELETE /v1/users/ann", "POST /v1/orders", "POST /v1/graphql restock"];
        assert_eq!(uncalled(yaml, &recorded), ["PUT /v1/users/{id}"]);
        let json = r#"{"swagger": "2.0", "basePath": "/api", "paths": {"/a": {"post": {}}, "/b": {"patch": {}}}}"#;
        assert_eq!(uncalled(json, &["POST /a"]), ["PATCH /b"], "a gateway takes the prefix off");
    }

    #[test]
    fn a_document_that_cannot_be_read_in_full_is_refused() {
        let complaint = |text: &str| Document::parse(text.as_bytes()).err().unwrap();
        assert_eq!(complaint("<html>"), "it has no `paths`");
        assert!(complaint("paths: {/a: {$ref: a.yaml}}").contains("bundle the document"));
    }
}
