//! The user's processes with their data: reset, call, settle, stop.

// Elsewhere no connection is seen, so what redirects one has no caller.
#![cfg_attr(not(target_os = "linux"), allow(unused))]

mod answer;
mod connection_string;
mod entrance;
mod examine;
mod host;
mod http_secrets;
mod inherited;
pub mod keeper;
mod logins;
pub mod network;
mod output;
mod process;
mod programs;
mod project_files;
mod seat;
mod service;
mod set_name;
mod signs;
mod site;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

pub use answer::{AnswerScope, Heard, Reader, body};
use connection_string::ConnectionString;
pub use entrance::Entrance;
pub use examine::examine;
pub use host::Host;
pub use http_secrets::learn_secrets;
pub use inherited::Inherited;
pub use logins::Login;
use logins::Logins;
pub use network::{Allowed, Network};
pub use output::Output;
pub use process::Process;
pub use programs::Programs;
pub use project_files::database_file_changed_since;
use seat::Seat;
pub use seat::time_to_die;
pub use signs::Signs;
use site::Site;

use crate::cluster::Deployment;
use crate::data::Ignored;
use crate::engine::{Policy, Stage, Subject, Waits};
use crate::hook::Locator;
use crate::link::RoundTrips;
use crate::oracle::Answers;
use crate::problem::Problem;
use crate::proxy::ClusterFacts;
use crate::results::{MEMBER_RTT, Meta, RTT, SEVERITY, Severity, millis};
use crate::text::span;

/// The flags that `lab api`, `lab app` and `lab race` have in common.
pub struct ProgramOptions {
    pub setup: Option<String>,
    /// The variable that gets the connection string.
    pub variable: String,
    pub inherited: Inherited,
    pub allowed: Vec<Allowed>,
    pub logins: Vec<Login>,
    /// All of the user's, each as one line.
    pub commands: Vec<String>,
    pub ignored: Ignored,
    pub timeout: Duration,
    pub serve: Option<String>,
    pub ready: Option<String>,
    pub restart: bool,
    pub settle: Option<Duration>,
    pub ignored_answers: Vec<String>,
    pub policy: Policy,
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
    /// `names` are those of the actors. `facts` is what is known of them beyond these options.
    pub fn stage<'a>(
        &self,
        deployment: &'a Deployment,
        names: Vec<String>,
        facts: ClusterFacts,
        waits: Waits,
    ) -> Stage<'a> {
        let subject = if self.serve.is_some() { Subject::Service } else { Subject::Program };
        let facts = ClusterFacts { ignored: self.ignored.clone(), ..facts };
        let locator = Locator::install().map(Rc::new);
        Stage { always_restarts: self.restart, locator, ..Stage::new(subject, deployment, names, facts, waits) }
    }

    pub fn answer_scope(&self) -> AnswerScope {
        if self.verify_only { AnswerScope::Statuses } else { AnswerScope::Everything }
    }

    pub fn answers(&self) -> Answers {
        if self.verify_only { Answers::Unjudged } else { Answers::AsToldToCallers }
    }

    /// For when a call has ended, and nothing has connected.
    pub fn never_connected(&self, hint: &str) -> Problem {
        let who = if self.serve.is_some() { "service" } else { "program" };
        Problem::inconclusive(format!(
            "the {who} never connected to lab's cluster, so it may have used another database"
        ))
        .help(format!(
            "give it the connection string in {}, or in the variable that --env names; {hint}",
            self.variable
        ))
    }

    /// Notes the flags and the program in a run's description.
    pub fn describe(&self, command: &[String], meta: &mut Meta) {
        meta.about = command_line(command);
        meta.label = self.label.clone();
        meta.settings.insert("command".into(), command.into());
        meta.settings.insert("flags".into(), self.flags.clone().into());
        let severity = if self.policy.lets_low_pass { Severity::High } else { Severity::Low };
        meta.settings.insert(SEVERITY.into(), severity.to_string().into());
        meta.settings.insert("timeout".into(), span(self.timeout).into());
        for (name, time) in [(RTT, self.round_trips.client), (MEMBER_RTT, self.round_trips.member)] {
            meta.settings.extend(time.map(|time| (name.into(), millis(time).to_string().into())));
        }
    }
}

/// As it would be typed, without its secrets.
pub fn command_line(words: &[String]) -> String {
    shell_words::join(crate::secret::hide_words(words))
}

pub fn shell(command: &str) -> Vec<String> {
    vec!["sh".to_owned(), "-c".to_owned(), command.to_owned()]
}

/// "exited with 3". An exit of `None` is a timeout.
pub fn how_it_ended(exit: Option<i32>) -> String {
    exit.map_or("ran past --timeout".to_owned(), |code| format!("exited with {code}"))
}
