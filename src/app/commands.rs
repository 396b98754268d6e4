//! The program's commands around a fault, as the steps of a timeline.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use bson::RawDocument;

use crate::mongo::{Failure, TRANSIENT, WRITE_CONFLICT};
use crate::proxy::{Command, OnReply};
use crate::results::{AppFault, FAULT_LANE, Step, StepOutcome};
use crate::trial::TrialLog;

/// The commands that are saved from before the fault, and from the fault on.
const BEFORE: usize = 20;
const AFTER: usize = 200;

pub struct CommandLog {
    log: Rc<TrialLog>,
    is_before_fault: bool,
    /// The fault whose command is about to be added.
    fault: Option<AppFault>,
    sessions: HashMap<Vec<u8>, usize>,
    steps: VecDeque<Step>,
}

impl CommandLog {
    pub fn new(log: Rc<TrialLog>, has_fault: bool) -> Self {
        Self { log, is_before_fault: has_fault, fault: None, sessions: HashMap::new(), steps: VecDeque::new() }
    }

    pub fn save(self) {
        self.steps.iter().for_each(|step| self.log.writer.add(step));
    }

    pub fn add_fault(&mut self, fault: AppFault) {
        (self.fault, self.is_before_fault) = (Some(fault), false);
    }

    pub fn add_lost(&mut self, command: &Command) {
        self.push(command, Instant::now(), ": never arrives", Some((None, String::new())));
    }

    pub fn add(&mut self, command: &Command, sent: Instant, reply: Option<&RawDocument>, handling: OnReply) {
        let (note, error) = match handling {
            OnReply::Lose if self.fault == Some(AppFault::Crash) => {
                (": runs, and the program is killed", Some((None, String::new())))
            }
            OnReply::Lose => (": runs, and its reply is lost", Some((None, String::new()))),
            OnReply::Conflict => (": injected conflict", Some((Some(WRITE_CONFLICT), TRANSIENT.to_owned()))),
            OnReply::TimeOut => (": runs, and reports a timeout", Some((Some(64), String::new()))),
            OnReply::Pass => match reply {
                Some(reply) => ("", Failure::in_raw_reply(reply).map(|failure| (failure.code, failure.labels_cell()))),
                None => ("", command.expects_reply.then_some((None, String::new()))),
            },
        };
        self.push(command, sent, note, error);
    }

    /// `error` is its code and its labels.
    fn push(&mut self, command: &Command, sent: Instant, note: &str, error: Option<(Option<i32>, String)>) {
        if command.is_housekeeping() || command.name == "getMore" || self.steps.len() >= BEFORE + AFTER {
            return;
        }
        let next = self.sessions.len() + 1;
        let number = command.session().map(|id| *self.sessions.entry(id.to_vec()).or_insert(next));
        let session = number.map_or("no session".to_owned(), |number| format!("session {number}"));
        let transaction = command.transaction().filter(|_| command.is_in_transaction());
        let transaction = transaction.map(|(_, number)| format!(" in transaction {number}")).unwrap_or_default();
        let mut step =
            self.log.step(&session, format!("{}{transaction}{note}", command.target()), sent..Instant::now(), None);
        if let Some((code, labels)) = error {
            step = Step { outcome: StepOutcome::Error, code, labels, ..step };
        }
        if let Some(fault) = self.fault.take() {
            self.steps.push_back(self.log.step(FAULT_LANE, fault.to_string(), sent..Instant::now(), None));
        } else if self.is_before_fault && self.steps.len() >= BEFORE {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
    }
}
