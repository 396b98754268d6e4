//! What a scenario's body can do during one attempt.

use std::cell::RefMut;

use mongodb::ClientSession;

use super::account::Account;
use crate::mongo::value::{Style, render_document};
use crate::mongo::{Change, Connection, Failure, FailureKind, Operation, Output, Reach, WRITE_CONFLICT};
use crate::problem::{Place, Problem};
use crate::results::REJECT_OPERATION;
use crate::saving::Notebook;

pub struct Attempt<'a> {
    pub(super) account: &'a Account,
    pub(super) session: &'a mut ClientSession,
}

pub enum Ending {
    Returned,
    Rejected {
        reason: String,
        place: Option<Place>,
    },
    Threw(Box<Failure>),
    /// The trial is over.
    Stopped,
}

/// A call that failed.
pub struct FailedCall {
    pub failure: Failure,
    operation: Operation,
}

impl Attempt<'_> {
    pub fn is_stopped(&self) -> bool {
        self.account.shared.is_stopped()
    }

    pub fn say(&self, text: String) {
        self.account.shared.batch.borrow_mut().printed.push(text);
    }

    pub fn notebook(&self) -> RefMut<'_, Notebook> {
        RefMut::map(self.account.shared.meter.borrow_mut(), |meter| &mut meter.notebook)
    }

    /// Asks the trial whether an operation may reach beyond its database.
    pub async fn admit(&self, reach: Reach) -> Result<(), Problem> {
        self.account.shared.admit(reach).await
    }

    pub async fn run(&mut self, operation: Operation) -> Result<Output, Box<FailedCall>> {
        let method = operation.method.name;
        let writes = operation.writes();
        let shared = &self.account.shared;
        shared.meter.borrow_mut().add_call(&operation.collection, writes);
        self.account.with_attempt(|attempt| {
            attempt.call.0 = method;
            attempt.call.1.clone_from(&operation.collection);
        });
        let in_transaction = shared.plan.strategy.uses_transactions();
        let result =
            operation.run(Connection { database: &shared.database, session: self.session, in_transaction }).await;
        let change = match &result {
            Ok(done) => done.change,
            // A write of many documents may fail after some of them.
            Err(failure)
                if writes
                    && failure.kind != FailureKind::Client
                    && (failure.leaves_doubt() || operation.may_write_in_part()) =>
            {
                Change::Possible
            }
            Err(_) => Change::None,
        };
        self.account.with_attempt(|attempt| attempt.change = attempt.change.max(change));
        result.map(|done| done.output).map_err(|failure| Box::new(FailedCall { failure, operation }))
    }

    /// Counts an error, whether or not the body goes on to catch it.
    pub fn blame(&self, failed: &FailedCall, place: Option<&Place>) {
        let mut meter = self.account.shared.meter.borrow_mut();
        meter.errors.add(failed.operation.method.name, place, &failed.failure);
        if failed.failure.code == Some(WRITE_CONFLICT) {
            meter.conflicts.add(
                &failed.operation.collection,
                render_document(&failed.operation.identity(), Style::Json, 200),
                Place::cell(place),
            );
        }
    }

    pub(super) fn note(&self, ending: &Ending) {
        use super::outcome::BodyEnd;
        let (end, failure) = match ending {
            Ending::Returned => (BodyEnd::Returned, None),
            Ending::Rejected { reason, place } => {
                self.account.shared.meter.borrow_mut().errors.add_reason(REJECT_OPERATION, place.as_ref(), reason);
                (BodyEnd::Rejected, None)
            }
            Ending::Threw(failure) => (BodyEnd::Threw, Some(Failure::clone(failure))),
            Ending::Stopped => (BodyEnd::Threw, None),
        };
        self.account
            .with_attempt(|attempt| (attempt.end, attempt.failure) = (Some((std::time::Instant::now(), end)), failure));
    }
}
