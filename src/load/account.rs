//! Keeps the account of one client's request and its attempts. It goes by what the scenario's body did
//! and by what went over the wire, so the driver's helper is counted exactly as the other strategies are.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use bson::RawBson;

use super::ledger::Entry;
use super::outcome::{self, AttemptFacts, BodyEnd, Closing};
use super::shared::Shared;
use crate::mongo::{Change, Failure, Watch};
use crate::problem::Result;
use crate::results::{self, CUT_OFF, Outcome, REQUEST_OPERATION, Series, millis};

const COMMIT: &str = "commitTransaction";

pub struct Account {
    pub client: u32,
    pub watch: Watch,
    pub shared: Rc<Shared>,
    open: RefCell<Option<Request>>,
}

struct Request {
    number: u64,
    due: Instant,
    data: Rc<RawBson>,
    attempts: u32,
    attempt: Option<OpenAttempt>,
    outcome: Outcome,
    transactions: Option<(i64, i64)>,
    change: Change,
}

pub struct OpenAttempt {
    start: Instant,
    pub change: Change,
    /// The latest call, as its method and collection.
    pub call: (&'static str, String),
    pub failure: Option<Failure>,
    pub end: Option<(Instant, BodyEnd)>,
}

impl Account {
    pub fn new(client: u32, shared: Rc<Shared>) -> Self {
        Self { client, watch: Watch::default(), shared, open: RefCell::default() }
    }

    pub fn begin_request(&self, number: u64, due: Instant, data: Rc<RawBson>) {
        let outcome = Outcome::Failed;
        let request = Request {
            number,
            due,
            data,
            attempts: 0,
            attempt: None,
            outcome,
            transactions: None,
            change: Change::None,
        };
        self.open.replace(Some(request));
    }

    pub fn begin_attempt(&self) {
        if let Some(request) = &mut *self.open.borrow_mut() {
            self.end_attempt(request, Closing::Failed, None);
            request.attempts += 1;
            request.attempt = Some(OpenAttempt {
                start: Instant::now(),
                change: Change::None,
                call: ("", String::new()),
                failure: None,
                end: None,
            });
        }
    }

    /// Does nothing once the request has been closed.
    pub fn with_attempt<T>(&self, visit: impl FnOnce(&mut OpenAttempt) -> T) -> Option<T> {
        self.open.borrow_mut().as_mut()?.attempt.as_mut().map(visit)
    }

    fn end_attempt(&self, request: &mut Request, closing: Closing, at_commit: Option<&Failure>) {
        let seen = self.watch.take();
        let Some(attempt) = request.attempt.take() else { return };
        let Shared { plan, log, meter, .. } = &*self.shared;
        let mut meter = meter.borrow_mut();
        let body = attempt.end.map(|(_, body)| body);
        let returned = body == Some(BodyEnd::Returned);
        let (in_transaction, commit) = (plan.strategy.uses_transactions(), seen.commit_state());
        let outcome =
            outcome::of_attempt(AttemptFacts { in_transaction, body, change: attempt.change, commit, closing });

        // A commit that found no server to go to left no trace on the wire.
        let unsent = at_commit.filter(|_| returned && seen.commits.is_empty());
        seen.commit_failures().chain(unsent).for_each(|failure| meter.errors.add(COMMIT, None, failure));
        let cause = seen.commit_failures().chain(unsent).last().or(attempt.failure.as_ref());
        let cause = cause.filter(|_| outcome != Outcome::Committed);

        let is_cut_off = matches!(closing, Closing::Abandoned) || unsent.is_some();
        let end =
            attempt.end.map(|(at, _)| at).max(seen.last_reply).filter(|_| !is_cut_off).unwrap_or_else(Instant::now);
        let took = end - attempt.start;
        log.writer.add(&results::AttemptRow {
            trial: log.trial,
            client: self.client,
            request: request.number,
            attempt: request.attempts,
            due_ms: log.time_ms(request.due),
            start_ms: log.time_ms(attempt.start),
            duration_ms: millis(took),
            outcome,
            code: cause.and_then(|failure| failure.code),
            labels: cause.map(Failure::labels_cell).unwrap_or_default(),
        });
        meter.attempts += 1;
        if self.shared.is_warm(request.due) {
            meter.latencies.record(Series::Attempt, took);
        }

        if let Some(number) = seen.txn_number {
            request.transactions = Some((request.transactions.map_or(number, |(first, _)| first), number));
        }
        if outcome == Outcome::Committed {
            request.change = attempt.change;
            meter.hit_something |= attempt.change != Change::None;
        }
        request.outcome = outcome::of_request(request.outcome, outcome);
    }

    /// `at_commit` is the commit's error, if that was the end of it.
    pub fn end_request(&self, closing: Closing, at_commit: Option<&Failure>) -> Result<()> {
        let now = Instant::now();
        let Some(mut request) = self.open.take() else { return Ok(()) };
        self.end_attempt(&mut request, closing, at_commit);
        let Request { number, due, data, attempts, outcome, transactions, change, .. } = request;
        let mut meter = self.shared.meter.borrow_mut();
        let is_committed = outcome == Outcome::Committed;
        meter.add_request(outcome);
        meter.warm_commits += u64::from(is_committed && self.shared.is_warm(now));
        meter.last_due = meter.last_due.max(due - self.shared.log.began());
        if self.shared.is_warm(due) {
            meter.latencies.record(if is_committed { Series::Committed } else { Series::Other }, now - due);
        }
        if matches!(closing, Closing::Abandoned) && outcome == Outcome::Failed {
            meter.errors.add_reason(REQUEST_OPERATION, None, CUT_OFF);
        } else if attempts == 0 {
            meter.never_started += 1;
            meter.errors.add_reason(REQUEST_OPERATION, None, "the deadline, before a first attempt");
        }
        let request = Rc::unwrap_or_clone(data);
        meter.ledger.add(Entry { client: self.client, number, outcome, transactions, change, request })
    }
}
