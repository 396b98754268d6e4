//! Learns from the hooks which line of the user's code has sent each command of a trial.
//!
//! That costs time, so a hook does it only while a certain file is there. It adds a line of JSON to that file before it
//! sends a command.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::iproduct;
use serde::Deserialize;
use serde_json::json;

use super::Hooks;
use super::install::Task;
use crate::results::Location;
use crate::trace::step::{SourceLine, Step};

/// A hook makes this file when its process turns out to have a driver.
const PRESENT: &str = "present";
const LOCATIONS: &str = "locations";
/// A line that calls one of these packages is the command's own. Any other only encloses it.
const DRIVERS: &str = "mongo|motor|beanie|odmantic|bunnet|kareem|gridfs|^django/db";
const LONGEST_SOURCE: usize = 200;

pub struct Locator {
    hooks: Hooks,
}

#[derive(Deserialize)]
struct Sent {
    /// The one in its message's header.
    number: i32,
    /// Empty if the hook could not tell.
    command: String,
    /// From 1. Two copies of a service, and two forks of a test, give their messages the same numbers.
    actor: Option<String>,
    file: PathBuf,
    line: usize,
    is_near: bool,
}

pub(super) fn settings(folder: &Path) -> serde_json::Value {
    let path = |name| folder.join(name).to_string_lossy().into_owned();
    json!({ "present": path(PRESENT), "locations": path(LOCATIONS), "drivers": DRIVERS })
}

impl Locator {
    /// A run does without one if it must.
    pub fn install() -> Option<Self> {
        Hooks::install(Task::Nothing, None).ok().map(|hooks| Self { hooks })
    }

    pub(super) fn folder(&self) -> &Path {
        self.hooks.folder()
    }

    /// For a program or a service.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.hooks.variables()
    }

    pub fn has_a_hook(&self) -> bool {
        self.folder().join(PRESENT).exists()
    }

    /// Has the hooks locate the commands of `work`, and gives what then puts their locations on its steps.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> (T, Located) {
        let path = self.folder().join(LOCATIONS);
        // If that fails, no command is located.
        let _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let result = work.await;
        let lines = fs::read_to_string(&path).unwrap_or_default();
        let _ = fs::remove_file(path);
        (result, Located::new(&lines))
    }
}

/// By number, command and actor, in the order of their sending. A program that is called again counts from the start.
pub struct Located(HashMap<(i32, String, Option<String>), VecDeque<Sent>>);

impl Located {
    fn new(lines: &str) -> Self {
        let mut all: HashMap<_, VecDeque<Sent>> = HashMap::new();
        for sent in lines.lines().filter_map(|line| serde_json::from_str::<Sent>(line).ok()) {
            all.entry((sent.number, sent.command.clone(), sent.actor.clone())).or_default().push_back(sent);
        }
        Self(all)
    }

    pub fn put_on(mut self, steps: &mut [Step]) {
        let mut sources = HashMap::new();
        for step in steps {
            let command = step.request.target.split(' ').next().unwrap_or_default();
            let mut keys = iproduct!([command, ""], [Some((step.actor + 1).to_string()), None]);
            let take = |(command, actor): (&str, _)| {
                self.0.get_mut(&(step.request.number, command.into(), actor))?.pop_front()
            };
            let Some(sent) = keys.find_map(take) else { continue };
            let source = sources.entry(sent.file.clone()).or_insert_with(|| fs::read(&sent.file).unwrap_or_default());
            step.source = Some(Rc::new(sent.quote(&String::from_utf8_lossy(source))));
        }
    }
}

impl Sent {
    /// `source` is the text of its file.
    fn quote(&self, source: &str) -> SourceLine {
        let relative = std::env::current_dir().ok().and_then(|project| pathdiff::diff_paths(&self.file, project));
        let file = relative.as_ref().unwrap_or(&self.file).to_string_lossy().into_owned();
        let text = source.trim_start_matches('\u{feff}').lines().nth(self.line.saturating_sub(1)).unwrap_or_default();
        SourceLine {
            location: Location { file, line: self.line, is_near: self.is_near },
            text: crate::text::quoted(text.trim(), LONGEST_SOURCE),
        }
    }
}
