//! The table of the faults of `lab app`.

use crate::proxy::{OnReply, OnRequest};
use crate::results::AppFault::{self, *};

/// A kind of point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum At {
    /// A write in a transaction.
    Statement,
    Commit,
    /// A write outside any transaction.
    Write,
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Request(OnRequest),
    Reply(OnReply),
    /// The program is killed in place of the reply, and then called again.
    Kill,
    CallAgain,
}

pub struct Row {
    pub fault: AppFault,
    pub at: &'static [At],
    pub action: Action,
    /// The others ask for more than a driver can give, namely a key from the caller.
    pub is_default: bool,
    /// Trials are numbered round by round. A new fault gets a new round, so that no trial's number changes.
    pub round: u32,
}

#[rustfmt::skip]
pub const FAULTS: &[Row] = &[
    Row { fault: WriteConflict, at: &[At::Statement], action: Action::Reply(OnReply::Conflict), is_default: true, round: 0 },
    Row { fault: LostCommit, at: &[At::Commit], action: Action::Request(OnRequest::Lose), is_default: true, round: 0 },
    Row { fault: LostCommitReply, at: &[At::Commit], action: Action::Reply(OnReply::Lose), is_default: true, round: 0 },
    Row { fault: CommitTimeout, at: &[At::Commit], action: Action::Reply(OnReply::TimeOut), is_default: true, round: 0 },
    Row { fault: LostWriteReply, at: &[At::Write], action: Action::Reply(OnReply::Lose), is_default: true, round: 0 },
    Row { fault: AbortedCommit, at: &[At::Commit], action: Action::Request(OnRequest::AbortFirst), is_default: true, round: 1 },
    Row { fault: LostWrite, at: &[At::Write], action: Action::Request(OnRequest::Lose), is_default: true, round: 2 },
    Row { fault: Crash, at: &[At::Commit, At::Write], action: Action::Kill, is_default: false, round: 3 },
    Row { fault: Resend, at: &[At::End], action: Action::CallAgain, is_default: false, round: 4 },
];
