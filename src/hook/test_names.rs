//! Learns from the hooks which test has sent each request, where the tests call a URL.
//!
//! A hook adds a line of JSON to a file before it sends a request.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;

use itertools::Itertools;
use serde::Deserialize;

use super::install::Task;
use super::{Hooks, Test};
use crate::proxy::http::Message;

pub(super) const FILE: &str = "names";

pub struct TestNames {
    hooks: Hooks,
    file: BufReader<File>,
    /// By method and target, the tests whose requests have not arrived yet.
    awaited: HashMap<String, Vec<Test>>,
}

#[derive(Deserialize)]
struct Sent {
    line: String,
    test: Test,
}

impl TestNames {
    /// A run does without them if it must.
    pub fn install() -> Option<Self> {
        let hooks = Hooks::install(Task::NameRequests, None).ok()?;
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(hooks.folder().join(FILE));
        Some(Self { hooks, file: BufReader::new(file.ok()?), awaited: HashMap::new() })
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        self.hooks.variables()
    }

    /// For a request that has just arrived. There is none if tests that run in parallel have sent the like.
    pub fn take(&mut self, request: &Message) -> Option<Test> {
        let lines = (&mut self.file).lines().map_while(Result::ok);
        for Sent { line, test } in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
            self.awaited.entry(line).or_default().push(test);
        }
        self.awaited.remove(&format!("{} {}", request.method, request.target))?.into_iter().all_equal_value().ok()
    }
}
