//! The user's program or service: start, call, settle, stop. `lab app` and `lab race` share it.

pub mod keeper;
mod output;
mod process;
mod service;
mod site;

use std::path::PathBuf;
use std::time::Duration;

pub use output::Output;
pub use process::Process;
pub use service::Service;
pub use site::{Observed, Site};

use crate::data::Ignored;
use crate::link::RoundTrips;
use crate::results::{MEMBER_RTT, Meta, RTT, millis};
use crate::text::{redacted, span};

/// The flags that `lab app` and `lab race` have in common.
pub struct ProgramOptions {
    pub setup: Option<String>,
    /// The variable that gets the connection string.
    pub variable: String,
    pub ignored: Ignored,
    pub timeout: Duration,
    pub serve: Option<String>,
    pub ready: Option<String>,
    pub restart: bool,
    pub settle: Duration,
    pub round_trips: RoundTrips,
    pub verify: Option<String>,
    pub verify_only: bool,
    pub effects: Option<String>,
    pub label: Option<String>,
    pub results: PathBuf,
    /// The command line that repeats this run, up to the program.
    pub flags: Vec<String>,
}

impl ProgramOptions {
    /// Notes the flags and the program in a run's description.
    pub fn describe(&self, command: &[String], meta: &mut Meta) {
        let hidden = |words: &[String]| words.iter().map(|word| redacted(word)).collect();
        meta.about = redacted(&shell_words::join(command));
        meta.label = self.label.clone();
        meta.settings.insert("command".into(), hidden(command));
        meta.settings.insert("flags".into(), hidden(&self.flags));
        meta.settings.insert("timeout".into(), span(self.timeout).into());
        for (name, time) in [(RTT, self.round_trips.client), (MEMBER_RTT, self.round_trips.member)] {
            meta.settings.extend(time.map(|time| (name.into(), millis(time).to_string().into())));
        }
    }
}

pub fn shell(command: &str) -> Vec<String> {
    vec!["sh".to_owned(), "-c".to_owned(), command.to_owned()]
}

/// "exited with 3". An exit of `None` is a timeout.
pub fn how_it_ended(exit: Option<i32>) -> String {
    exit.map_or("ran past --timeout".to_owned(), |code| format!("exited with {code}"))
}
