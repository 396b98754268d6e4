//! How an attempt and a request ended, from what the client can know.

use crate::mongo::{Change, CommitState};
use crate::results::Outcome;

#[derive(Clone, Copy, PartialEq)]
pub enum BodyEnd {
    Returned,
    Rejected,
    Threw,
}

/// What the strategy says of an attempt.
#[derive(Clone, Copy, PartialEq)]
pub enum Closing {
    Succeeded,
    Failed,
    /// The trial ended first. The strategy may still send the commit.
    Abandoned,
}

#[derive(Clone, Copy)]
pub struct AttemptFacts {
    pub in_transaction: bool,
    /// Absent if the body was still running.
    pub body: Option<BodyEnd>,
    pub change: Change,
    pub commit: CommitState,
    pub closing: Closing,
}

pub fn of_attempt(AttemptFacts { in_transaction, body, change, commit, closing }: AttemptFacts) -> Outcome {
    match (commit, closing) {
        (CommitState::Acknowledged, _) | (_, Closing::Succeeded) => Outcome::Committed,
        (CommitState::InDoubt, _) => Outcome::Unknown,
        (_, Closing::Abandoned) if body == Some(BodyEnd::Returned) || !in_transaction => Outcome::Unknown,
        // Without a transaction, what was written stays.
        _ if !in_transaction && change >= Change::Possible => Outcome::Unknown,
        _ if body == Some(BodyEnd::Rejected) => Outcome::Rejected,
        _ => Outcome::Failed,
    }
}

/// Once an attempt may have committed, only an acknowledgement says more.
pub fn of_request(so_far: Outcome, attempt: Outcome) -> Outcome {
    if so_far == Outcome::Unknown && attempt != Outcome::Committed { so_far } else { attempt }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    const THREW: AttemptFacts = AttemptFacts {
        in_transaction: true,
        body: Some(BodyEnd::Threw),
        change: Change::Proven,
        commit: CommitState::NotCommitted,
        closing: Closing::Failed,
    };

    #[test]
    fn an_attempt_has_failed_only_if_nothing_of_it_can_have_stayed() {
        let returned = AttemptFacts { body: Some(BodyEnd::Returned), ..THREW };
        assert_eq!(of_attempt(THREW), Failed);
        assert_eq!(of_attempt(AttemptFacts { body: Some(BodyEnd::Rejected), ..THREW }), Rejected);
        assert_eq!(of_attempt(AttemptFacts { in_transaction: false, ..THREW }), Unknown);
        assert_eq!(of_attempt(AttemptFacts { in_transaction: false, change: Change::Unchanged, ..THREW }), Failed);
        assert_eq!(of_attempt(AttemptFacts { commit: CommitState::InDoubt, ..returned }), Unknown);
        assert_eq!(of_attempt(AttemptFacts { closing: Closing::Abandoned, ..returned }), Unknown);
        assert_eq!(of_attempt(AttemptFacts { closing: Closing::Abandoned, body: None, ..THREW }), Failed);
        assert_eq!(of_attempt(AttemptFacts { commit: CommitState::Acknowledged, ..returned }), Committed);
    }

    #[test]
    fn a_later_failure_does_not_settle_an_unknown_request() {
        assert_eq!([Failed, Rejected, Committed].map(|it| of_request(Unknown, it)), [Unknown, Unknown, Committed]);
        assert_eq!(of_request(Failed, Rejected), Rejected);
    }
}
