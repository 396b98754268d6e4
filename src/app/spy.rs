//! Follows one execution of the program through the proxy, and puts the trial's fault where it belongs.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use bson::{Document, RawDocument};

use super::points::{Site, Sites, Target};
use crate::mongo::Failure;
use crate::proxy::{Command, Handling, Tap};
use crate::results::{AppFault, FAULT_LANE, Step, StepOutcome};
use crate::trial::TrialLog;

/// The commands that are saved from before the fault, and from the fault on.
const BEFORE: usize = 20;
const AFTER: usize = 200;
const HOUSEKEEPING: [&str; 6] = ["ping", "buildInfo", "buildinfo", "endSessions", "killCursors", "getMore"];
const COMMIT: &str = "commitTransaction";

type Transaction = (Vec<u8>, i64);

#[derive(Default)]
pub struct Spy(RefCell<Execution>);

#[derive(Default)]
pub struct Execution {
    target: Option<Target>,
    log: Option<Rc<TrialLog>>,
    pub sites: Sites,
    pub has_fired: bool,
    shapes: HashMap<Transaction, Vec<String>>,
    /// Commits and retryable writes that have been sent, so that sending one again is no new point.
    sent: HashSet<Transaction>,
    /// The driver sends a lost command once more by itself. That is lost too, or the program would never know.
    resend: Option<(Transaction, String, Handling)>,
    sessions: HashMap<Vec<u8>, usize>,
    steps: VecDeque<Step>,
}

impl Spy {
    pub fn begin(&self, target: Option<Target>, log: Option<Rc<TrialLog>>) {
        self.0.replace(Execution { target, log, ..Execution::default() });
    }

    /// Saves the commands around the fault.
    pub fn end(&self) -> Execution {
        let execution = self.0.take();
        execution.log.iter().for_each(|log| execution.steps.iter().for_each(|step| log.writer.add(step)));
        execution
    }
}

impl Execution {
    fn site(&mut self, command: &Command) -> Option<Site> {
        let transaction = command.transaction();
        if !command.is_in_transaction() {
            let is_point =
                command.is_write() && command.expects_reply && transaction.is_none_or(|it| self.sent.insert(it));
            return is_point.then(|| Site::Write(command.target()));
        }
        let transaction = transaction?;
        if command.name == COMMIT || command.name == "abortTransaction" {
            let shape = self.shapes.remove(&transaction)?;
            return (command.name == COMMIT).then_some(Site::Commit(shape));
        }
        let (shape, statement) = (self.shapes.entry(transaction).or_default(), command.target());
        if shape.last() != Some(&statement) && !HOUSEKEEPING.contains(&command.name) {
            shape.push(statement);
        }
        command.is_write().then(|| Site::Statement(shape.clone()))
    }

    fn record(&mut self, command: &Command, handling: Handling, sent: Instant, reply: Option<&RawDocument>) {
        let Some(log) = self.log.clone().filter(|_| !HOUSEKEEPING.contains(&command.name)) else { return };
        let next = self.sessions.len() + 1;
        let session = command.session().map_or("no session".to_owned(), |id| {
            format!("session {}", self.sessions.entry(id.to_vec()).or_insert(next))
        });
        let number = command
            .transaction()
            .filter(|_| command.is_in_transaction())
            .map(|(_, number)| format!(" in transaction {number}"));
        let (note, is_lost) = match handling {
            Handling::Pass => ("", false),
            Handling::LoseRequest => (": never arrives", true),
            Handling::LoseReply => (": runs, and its reply is lost", true),
            Handling::Conflict => (": injected conflict", false),
            Handling::TimeOut => (": runs, and reports a timeout", false),
        };
        let mut step = log.step(
            &session,
            format!("{}{}{note}", command.target(), number.unwrap_or_default()),
            sent..Instant::now(),
            None,
        );
        let failure = reply.and_then(|reply| Failure::in_reply(&Document::try_from(reply).ok()?)).filter(|_| !is_lost);
        if is_lost || failure.is_some() || reply.is_none() && command.expects_reply {
            let labels = failure.as_ref().map(Failure::labels_cell).unwrap_or_default();
            step = Step { outcome: StepOutcome::Error, code: failure.and_then(|failure| failure.code), labels, ..step };
        }
        if let Some(target) = self.target.as_ref().filter(|_| handling != Handling::Pass && !self.has_fired) {
            self.steps.push_back(log.step(FAULT_LANE, target.fault.to_string(), sent..Instant::now(), None));
        } else if self.target.is_some() && !self.has_fired && self.steps.len() >= BEFORE {
            self.steps.pop_front();
        }
        if self.steps.len() < BEFORE + AFTER {
            self.steps.push_back(step);
        }
    }
}

impl Tap for Spy {
    fn handling(&self, command: &Command) -> Handling {
        let execution = &mut *self.0.borrow_mut();
        let is_resend = |(transaction, name, _): &mut (Transaction, String, _)| {
            name == command.name && command.transaction().as_ref() == Some(transaction)
        };
        if let Some((.., handling)) = execution.resend.take_if(is_resend) {
            return handling;
        }
        let Some(site) = execution.site(command) else { return Handling::Pass };
        let count = execution.sites.entry(site.clone()).or_default();
        *count += 1;
        let handling = match execution
            .target
            .as_ref()
            .filter(|it| it.site == site && it.occurrence == *count)
            .map(|it| it.fault)
        {
            None => return Handling::Pass,
            Some(AppFault::WriteConflict) => return Handling::Conflict,
            Some(AppFault::CommitTimeout) => return Handling::TimeOut,
            Some(AppFault::LostCommit) => Handling::LoseRequest,
            Some(AppFault::LostCommitReply | AppFault::LostWriteReply) => Handling::LoseReply,
        };
        execution.resend = command.transaction().map(|transaction| (transaction, command.name.to_owned(), handling));
        handling
    }

    fn handled(&self, command: &Command, handling: Handling, sent: Instant, reply: Option<&RawDocument>) {
        let execution = &mut *self.0.borrow_mut();
        execution.record(command, handling, sent, reply);
        execution.has_fired |= handling == Handling::LoseRequest || handling != Handling::Pass && reply.is_some();
    }
}
