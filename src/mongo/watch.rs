//! Watches one session's commands go by. The driver and its transaction helper hide commit retries
//! and their errors, so every strategy is counted here, by the same means.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use bson::Document;
use mongodb::event::EventHandler;
use mongodb::event::command::CommandEvent;

use super::{Failure, WRITE_CONFLICT};

tokio::task_local! {
    /// The driver reports a command from inside the task that sent it.
    static WATCH: Watch;
}

#[derive(Clone, Default)]
pub struct Watch(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    seen: Seen,
    counts: TransactionCounts,
    in_flight: Option<(Sent, Instant)>,
    /// The latest reply, if it had write errors. The driver's error leaves out which key was a duplicate.
    refused_write: Option<Document>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    FirstStatement,
    Commit,
    Other,
}

/// What one transaction sent and got back.
#[derive(Default)]
pub struct Seen {
    /// Absent if no statement was sent.
    pub txn_number: Option<i64>,
    /// Each time that the commit was sent. One without an end has had no reply.
    pub commits: Vec<CommitSend>,
    pub last_reply: Option<Instant>,
}

pub struct CommitSend {
    pub sent: Instant,
    pub end: Option<(Instant, Result<(), Failure>)>,
}

/// Counts over all of a session's transactions.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct TransactionCounts {
    /// Transactions whose first statement was sent.
    pub started: u64,
    /// Those of them that the server may not have counted, because that statement failed.
    pub uncertain: u64,
    /// Those whose first statement met a write conflict. The server counts them, unless a fail point made it up.
    pub conflicted: u64,
    pub commit_retries: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitState {
    /// Never sent, or definitely refused.
    NotCommitted,
    InDoubt,
    Acknowledged,
}

impl Watch {
    pub fn handler() -> EventHandler<CommandEvent> {
        EventHandler::callback(|event| {
            let _ = WATCH.try_with(|watch| watch.0.borrow_mut().note(event));
        })
    }

    /// Watches the commands that `work` sends.
    pub fn over<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        WATCH.scope(self.clone(), work)
    }

    /// Of the task that is running.
    pub(super) fn take_refused_write() -> Option<Document> {
        WATCH.try_with(|watch| watch.0.try_borrow_mut().ok()?.refused_write.take()).ok().flatten()
    }

    /// What has been seen since this was last called.
    pub fn take(&self) -> Seen {
        std::mem::take(&mut self.0.borrow_mut().seen)
    }

    pub fn counts(&self) -> TransactionCounts {
        let state = self.0.borrow();
        let unanswered = matches!(state.in_flight, Some((Sent::FirstStatement, _)));
        TransactionCounts { uncertain: state.counts.uncertain + u64::from(unanswered), ..state.counts }
    }

    pub fn has_sent_commit(&self) -> bool {
        !self.0.borrow().seen.commits.is_empty()
    }

    pub fn commit_retries(&self) -> u64 {
        self.0.borrow().counts.commit_retries
    }

    /// When the command that still has no reply was sent, and whether it is a commit.
    pub fn waiting(&self) -> Option<(Instant, bool)> {
        self.0.borrow().in_flight.map(|(sent, since)| (since, sent == Sent::Commit))
    }
}

impl State {
    fn note(&mut self, event: CommandEvent) {
        let now = Instant::now();
        match event {
            CommandEvent::Started(event) => {
                let sent = if event.command_name == "commitTransaction" {
                    self.counts.commit_retries += u64::from(!self.seen.commits.is_empty());
                    self.seen.commits.push(CommitSend { sent: now, end: None });
                    Sent::Commit
                } else if event.command.contains_key("startTransaction") {
                    self.counts.started += 1;
                    self.seen.txn_number = event.command.get_i64("txnNumber").ok();
                    Sent::FirstStatement
                } else {
                    Sent::Other
                };
                self.in_flight = Some((sent, now));
            }
            CommandEvent::Succeeded(event) => {
                self.replied(now, false, || Failure::in_reply(&event.reply));
                self.refused_write = Some(event.reply).filter(|reply| reply.contains_key("writeErrors"));
            }
            CommandEvent::Failed(event) => self.replied(now, true, || Some(event.failure.into())),
            _ => {}
        }
    }

    fn replied(&mut self, now: Instant, refused: bool, failure: impl FnOnce() -> Option<Failure>) {
        self.seen.last_reply = Some(now);
        match (self.in_flight.take(), self.seen.commits.last_mut()) {
            (Some((Sent::Commit, _)), Some(commit)) => {
                commit.end = Some((now, failure().map(Failure::of_commit).map_or(Ok(()), Err)));
            }
            (Some((Sent::FirstStatement, _)), _) if refused => match failure().and_then(|failure| failure.code) {
                Some(WRITE_CONFLICT) => self.counts.conflicted += 1,
                _ => self.counts.uncertain += 1,
            },
            _ => {}
        }
    }
}

impl Seen {
    pub fn commit_state(&self) -> CommitState {
        use CommitState::*;
        self.commits.iter().fold(NotCommitted, |state, commit| match &commit.end {
            _ if state == Acknowledged => Acknowledged,
            Some((_, Ok(()))) => Acknowledged,
            Some((_, Err(failure))) if failure.proves_abort() => NotCommitted,
            Some((_, Err(failure))) if !failure.leaves_doubt() => state,
            _ => InDoubt,
        })
    }

    pub fn commit_failures(&self) -> impl Iterator<Item = &Failure> {
        self.commits.iter().filter_map(|commit| commit.end.as_ref()?.1.as_ref().err())
    }
}

impl std::iter::Sum for TransactionCounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            started: a.started + b.started,
            uncertain: a.uncertain + b.uncertain,
            conflicted: a.conflicted + b.conflicted,
            commit_retries: a.commit_retries + b.commit_retries,
        })
    }
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::CommitState::*;
    use super::*;

    fn after(replies: &[&Document]) -> CommitState {
        let now = Instant::now();
        let send = |reply| CommitSend { sent: now, end: Some((now, Failure::in_reply(reply).map_or(Ok(()), Err))) };
        Seen { commits: replies.iter().copied().map(send).collect(), ..Seen::default() }.commit_state()
    }

    #[test]
    fn doubt_ends_only_with_an_acknowledgement_or_proof_of_an_abort() {
        let ok = doc! { "ok": 1 };
        let unlabelled = doc! { "ok": 1, "writeConcernError": { "code": 100 } };
        let conflict = doc! { "ok": 0, "code": 112, "errorLabels": ["TransientTransactionError"] };
        let gone = doc! { "ok": 0, "code": 251, "errorLabels": ["TransientTransactionError"] };
        let perhaps_gone = doc! { "ok": 0, "code": 251, "writeConcernError": { "code": 64 } };
        assert_eq!(after(&[]), NotCommitted);
        assert_eq!(after(&[&conflict]), NotCommitted);
        assert_eq!(after(&[&unlabelled]), InDoubt);
        assert_eq!(after(&[&unlabelled, &conflict]), InDoubt);
        assert_eq!(after(&[&unlabelled, &perhaps_gone]), InDoubt);
        assert_eq!(after(&[&unlabelled, &gone]), NotCommitted);
        assert_eq!(after(&[&unlabelled, &ok]), Acknowledged);
    }
}
