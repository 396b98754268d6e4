//! All that one trial of a program or a race showed. It is all that the oracle reads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use bson::Document;
use hyper::HeaderMap;

use super::checks::Checks;
use super::step::Step;
use crate::data::{Counts, Snapshot, fingerprint};
use crate::mongo::value::leaves;
use crate::results::AppFault;

#[derive(Clone, Default)]
pub struct Trace {
    /// In the order in which they were sent on.
    pub steps: Vec<Step>,
    /// By actor, of those that were called.
    pub ends: BTreeMap<usize, End>,
    /// The later calls of an actor whose first had met a fault.
    pub repeats: Vec<Repeat>,
    /// What is there at the end.
    pub left: Observed,
    /// The faults that fired, each with its actor.
    pub faults: Vec<(usize, AppFault)>,
    /// The user's own invariants.
    pub checks: Checks,
    /// A service died by itself, and was started again.
    pub has_lost_a_service: bool,
}

/// What has changed since a trial began.
#[derive(Clone, Default)]
pub struct Observed {
    /// With the lines of `--effects`.
    pub snapshot: Snapshot,
    pub counts: Counts,
}

#[derive(Clone)]
pub enum End {
    Answered(Rc<Answer>),
    /// The server holds its last command up.
    Blocked,
    /// It keeps sending the same commands.
    Waiting,
    /// It neither sent a command nor ended.
    Silent,
}

#[derive(Clone)]
pub struct Repeat {
    pub when: When,
    /// What the calls before it had left.
    pub before: Observed,
    pub steps_before: usize,
    pub end: End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    AtOnce,
    ADayLater,
}

/// What a caller is told.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub failure: Option<Refusal>,
    pub exit: Option<i32>,
    /// What is compared, by name: a returned value, the output, or the answer to one HTTP request.
    pub parts: Vec<(String, Document)>,
    /// For a scenario's `verify`: its value, or its error.
    pub result: Document,
    /// "returns 5"
    pub text: String,
    pub requests: Vec<HttpRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Status(u16),
    Exit(i32),
    /// Its status is that of a success, but its body or its redirect tells of a failure.
    InAnswer,
    /// An exception, or a connection that closed without an answer.
    Error,
}

#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// "POST /orders/{id}/pay"
    pub route: String,
    /// "POST /orders/42/pay"
    pub line: String,
    pub status: Option<u16>,
    /// They are secrets, and never saved.
    pub credentials: Vec<String>,
    pub time: Range<Instant>,
    /// With their secrets. The body is decoded, and absent if it is too large.
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
    /// The one that it comes from, if that is known.
    pub test: String,
    /// How `lab` has made it from that one's request, if it has.
    pub made: String,
    /// Its answer has a field that tells of a failure. Of a request that was refused in the tests, so may a redirect.
    pub complains: bool,
}

impl HttpRequest {
    /// For tests.
    #[cfg(test)]
    pub fn made(line: &str, status: Option<u16>) -> Self {
        let now = Instant::now();
        Self {
            route: line.to_owned(),
            line: line.to_owned(),
            status,
            credentials: Vec::new(),
            time: now..now,
            headers: HeaderMap::new(),
            body: Some(Vec::new()),
            test: String::new(),
            made: String::new(),
            complains: false,
        }
    }
}

impl End {
    pub fn answer(&self) -> Option<&Answer> {
        if let Self::Answered(answer) = self { Some(answer) } else { None }
    }

    pub fn has_succeeded(&self) -> bool {
        self.answer().is_some_and(|answer| answer.failure.is_none())
    }

    pub fn failure(&self) -> Option<Refusal> {
        self.answer()?.failure
    }

    pub fn requests(&self) -> &[HttpRequest] {
        self.answer().map_or(&[], |answer| &answer.requests)
    }

    pub fn last_request(&self) -> Option<&HttpRequest> {
        self.answer()?.requests.last()
    }

    pub fn text(&self) -> &str {
        self.answer().map_or("does not end", |answer| &answer.text)
    }
}

impl Refusal {
    /// A 4xx says that the request was not carried out.
    pub fn denies_the_work(self) -> bool {
        matches!(self, Self::Status(400..500))
    }

    /// The service does not take the caller's credential.
    pub fn is_of_the_credential(self) -> bool {
        matches!(self, Self::Status(401 | 403))
    }

    /// It is about the caller, whatever the request is for.
    pub fn is_at_the_door(self) -> bool {
        self.is_of_the_credential() || self == Self::Status(429)
    }
}

impl Trace {
    pub fn has_hung(&self) -> bool {
        self.ends.values().any(|end| end.answer().is_none())
    }

    pub fn has_met(&self, fault: AppFault) -> bool {
        self.faults.iter().any(|(_, each)| *each == fault)
    }

    /// Of the actor that met the first fault, or else of the first that was called.
    pub fn first_end(&self) -> &End {
        let struck = self.faults.first().and_then(|(actor, _)| self.ends.get(actor));
        struck.or(self.ends.values().next()).unwrap_or(&End::Silent)
    }

    pub fn last_end(&self) -> &End {
        self.repeats.last().map_or(self.first_end(), |repeat| &repeat.end)
    }

    /// The collections whose data it changed.
    pub fn written(&self) -> impl Iterator<Item = String> {
        self.left.counts.writes.keys().map(|(name, _)| name.clone())
    }

    pub fn first_calls_steps(&self) -> &[Step] {
        &self.steps[..self.repeats.first().map_or(self.steps.len(), |repeat| repeat.steps_before)]
    }

    /// Of one call of a service, the steps that began when its caller had its answer.
    pub fn after_the_reply(&self) -> impl Iterator<Item = &Step> {
        let replied = self.first_end().last_request().map(|request| request.time.end);
        self.steps.iter().filter(move |step| replied.is_some_and(|replied| step.time.start > replied))
    }

    /// The writes that took effect.
    pub fn landed(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().zip(self.publications()).filter_map(|(step, at)| at.map(|_| step))
    }

    pub fn landed_in_first_calls(&self) -> impl Iterator<Item = &Step> {
        self.first_calls_steps().iter().zip(self.publications()).filter_map(|(step, at)| at.map(|_| step))
    }

    /// As it was before any call was made again. The invariants were not checked then.
    pub fn of_first_calls(&self) -> Self {
        Self {
            steps: self.first_calls_steps().to_vec(),
            ends: self.ends.clone(),
            left: self.left_by_first_calls().clone(),
            faults: self.faults.clone(),
            has_lost_a_service: self.has_lost_a_service,
            ..Self::default()
        }
    }

    /// What was there before any call was made again.
    pub fn left_by_first_calls(&self) -> &Observed {
        self.repeats.first().map_or(&self.left, |repeat| &repeat.before)
    }

    /// For each step, the one at which others could first see what it wrote: itself, or its commit.
    pub fn publications(&self) -> Vec<Option<usize>> {
        let mut commits = BTreeMap::new();
        let mut all = vec![None; self.steps.len()];
        for (at, step) in self.steps.iter().enumerate().rev() {
            match step.transaction() {
                Some(transaction) if step.has_committed() => {
                    commits.insert(transaction, at);
                }
                _ if !step.has_written() => {}
                Some(transaction) => all[at] = commits.get(&transaction).copied(),
                None => all[at] = Some(at),
            }
        }
        all
    }
}

/// Which actor made each value: the first that wrote it, unless anybody had read it before.
pub fn makers(steps: &[Step], names: &[String]) -> HashMap<u64, Rc<str>> {
    let mut makers = HashMap::new();
    let mut met = HashSet::new();
    for step in steps {
        let name: Rc<str> = names[step.actor].as_str().into();
        let written = step.request.statements.iter().filter_map(|it| it.edit.document());
        for print in written.flat_map(leaves).map(fingerprint) {
            if met.insert(print) {
                makers.insert(print, name.clone());
            }
        }
        met.extend(step.documents().iter().flat_map(leaves).map(fingerprint));
    }
    makers
}
