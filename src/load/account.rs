//! Keeps the account of one client's request and its attempts. It goes by what the scenario's body did
//! and by what went over the wire, so the driver's helper is counted exactly as the other strategies are.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use bson::RawBson;

use super::ledger::Entry;
use super::outcome::{self, AttemptFacts, BodyEnd, Closing};
use super::shared::{Phase, Shared};
use crate::mongo::{Change, Failure, Watch};

use crate::results::{self, CUT_OFF, NEVER_STARTED, Outcome, PAST_DEADLINE, REQUEST_OPERATION, Series, millis};

const COMMIT: &str = "commitTransaction";

pub struct Account {
    pub client: u32,
    pub watch: Watch,
    pub shared: Rc<Shared>,
    open: RefCell<Option<Request>>,
}

struct Request {
    number: u64,
    kind: usize,
    due: Instant,
    data: Rc<RawBson>,
    /// The strategy would have tried again, if the deadline had let it.
    is_past_deadline: bool,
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

    pub fn begin_request(&self, number: u64, kind: usize, due: Instant, data: Rc<RawBson>) {
        let in_line = due.elapsed();
        let mut batch = self.shared.batch.borrow_mut();
        self.shared.meter.borrow_mut().times.in_line += in_line;
        batch.longest_in_line = batch.longest_in_line.max(in_line);
        let outcome = Outcome::Failed;
        let request = Request {
            number,
            kind,
            due,
            data,
            is_past_deadline: false,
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

    pub fn note_deadline(&self) {
        if let Some(request) = &mut *self.open.borrow_mut() {
            request.is_past_deadline = true;
        }
    }

    /// The call whose reply the client is waiting for.
    pub fn awaited_call(&self) -> String {
        let of_body =
            self.with_attempt(|it| it.end.is_none().then(|| format!("{}.{}", it.call.1, it.call.0))).flatten();
        let is_commit = self.watch.waiting().is_some_and(|(_, is_commit)| is_commit);
        of_body.unwrap_or_else(|| if is_commit { COMMIT } else { "abortTransaction" }.to_owned())
    }

    /// Does nothing once the request has been closed.
    pub fn with_attempt<T>(&self, visit: impl FnOnce(&mut OpenAttempt) -> T) -> Option<T> {
        self.open.borrow_mut().as_mut()?.attempt.as_mut().map(visit)
    }

    fn end_attempt(&self, request: &mut Request, closing: Closing, at_commit: Option<&Failure>) {
        let seen = self.watch.take();
        let Some(attempt) = request.attempt.take() else { return };
        let Shared { plan, trial, began, meter, batch, .. } = &*self.shared;
        let mut meter = meter.borrow_mut();
        let mut batch = batch.borrow_mut();
        let body = attempt.end.map(|(_, body)| body);
        let returned = body == Some(BodyEnd::Returned);
        let in_transaction = plan.strategy.uses_transactions();
        let commit = seen.commit_state();
        let outcome =
            outcome::of_attempt(AttemptFacts { in_transaction, body, change: attempt.change, commit, closing });

        // A commit that found no server to go to left no trace on the wire.
        let unsent = at_commit.filter(|_| returned && seen.commits.is_empty());
        for failure in seen.commit_failures().chain(unsent) {
            meter.errors.add(COMMIT, None, failure);
        }
        let cause = seen.commit_failures().chain(unsent).last().or(attempt.failure.as_ref());
        let cause = cause.filter(|_| outcome != Outcome::Committed);

        let is_cut_off = matches!(closing, Closing::Abandoned) || unsent.is_some();
        let end =
            attempt.end.map(|(at, _)| at).max(seen.last_reply).filter(|_| !is_cut_off).unwrap_or_else(Instant::now);
        let took = end - attempt.start;
        batch.attempts.push(results::AttemptRow {
            trial: *trial,
            r#type: plan.mix.get(request.kind).map(|each| each.name.clone()).unwrap_or_default(),
            client: self.client,
            request: request.number,
            attempt: request.attempts,
            due_ms: millis(request.due - *began),
            start_ms: millis(attempt.start - *began),
            duration_ms: millis(took),
            outcome,
            code: cause.and_then(|failure| failure.code),
            labels: cause.map(Failure::labels_cell).unwrap_or_default(),
        });
        meter.tallies[request.kind].attempts += 1;
        meter.tallies[request.kind].commit_retries += seen.commits.len().saturating_sub(1) as u64;
        meter.times.in_attempts += took;
        if self.shared.is_warm(request.due) {
            batch.latencies.push((Series::Attempt, took));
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
    pub fn end_request(&self, closing: Closing, at_commit: Option<&Failure>) {
        let now = Instant::now();
        let shared = &self.shared;
        let Some(mut request) = self.open.take() else { return };
        self.end_attempt(&mut request, closing, at_commit);
        let Request { number, kind, due, data, attempts, outcome, transactions, change, is_past_deadline, .. } =
            request;
        let mut meter = shared.meter.borrow_mut();
        let mut batch = shared.batch.borrow_mut();
        let is_committed = outcome == Outcome::Committed;
        meter.tallies[kind].add_request(outcome);
        meter.tallies[kind].warm_commits += u64::from(is_committed && shared.is_warm(now));
        meter.last_due = meter.last_due.max(due - shared.began);
        meter.never_started += u64::from(attempts == 0);
        batch.requests += 1;
        if is_committed {
            batch.commits.push(now - shared.began);
        }
        if shared.is_warm(due) {
            let of_type = (!shared.plan.mix.is_empty()).then_some(kind);
            batch.latencies.extend(Series::of_request(outcome, of_type).map(|series| (series, now - due)));
        }
        let reason = match (outcome, is_past_deadline) {
            (Outcome::Failed, true) => Some(if attempts == 0 { NEVER_STARTED } else { PAST_DEADLINE }),
            (Outcome::Failed, false) if closing == Closing::Abandoned || shared.phase.get() > Phase::Running => {
                Some(CUT_OFF)
            }
            _ => None,
        };
        if let Some(reason) = reason {
            meter.errors.add_reason(REQUEST_OPERATION, None, reason);
        }
        let request = Rc::unwrap_or_clone(data);
        Entry { client: self.client, number, kind, outcome, transactions, change, request }.write(&mut batch.ledger);
    }
}
