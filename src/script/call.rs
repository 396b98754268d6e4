//! What a scenario can ask of `lab`, and what it gets back.

use std::time::Duration;

use bson::Bson;
use mongodb::options::{SessionOptions, TransactionOptions};

use crate::data::DataFile;
use crate::fault::{FaultSpec, NodeRole};
use crate::mongo::{Failure, Operation, Output};
use crate::problem::{Place, Problem, Result};
use crate::results::Outcome;
use crate::trace::Assertion;

/// The functions that a scenario can export.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Hook {
    Load,
    Setup,
    Script,
    Request,
    Transaction,
    Keys,
    Meanwhile,
    Verify,
    Actors,
}

pub type SessionId = u64;

pub enum Call {
    /// On a session, or else on the function's own `db`.
    Send(Option<SessionId>, SessionCall),
    Print(String),
    Check(String, Assertion),
    /// With the value as JSON, and as a number if it is one.
    Observe(String, String, Option<f64>),
    Anywhere(Anywhere),
    Reject(String),
    ExpectViolation(String),
    /// From an offset on, of all the requests or of one type in a mix.
    History(Outcome, u64, Option<usize>),
    /// Inserts a file's documents into a collection.
    Import(String, DataFile),
    Session(SessionVerb),
    Lab(Lab),
}

pub enum SessionCall {
    Operate(Operation),
    Start(Box<TransactionOptions>),
    Commit,
    Abort,
}

/// The calls that mean the same in every function that may wait.
pub enum Anywhere {
    Skip(String),
    Sleep(Duration),
    Until(String, Duration),
    NotYet,
    UntilEnded,
}

pub enum SessionVerb {
    Open(Option<String>, Box<SessionOptions>),
    End(SessionId),
    IsInTransaction(SessionId),
    WithTransaction(SessionId, Box<TransactionOptions>),
    /// What the body threw: a database error, or something else.
    BodyEnded(SessionId, Result<(), Option<Box<Failure>>>),
}

/// The calls of `script` and `meanwhile`.
pub enum Lab {
    Version,
    Background(String, Option<SessionId>, SessionCall),
    Blocked(usize),
    Join(usize),
    Oplog(SessionId),
    ServerLog(Option<i64>),
    Fault(FaultSpec),
    Undo(usize),
    Reached(usize),
    Shards,
    /// In the shard with this index, if one is named.
    Member(NodeRole, Option<usize>),
    /// Opens a session on this member alone.
    MemberSession(usize),
    IsPrimary(usize),
    StepUp(usize),
}

pub enum Answer {
    Output(Output),
    /// Requests that the scenario drew, which come back with the number types that they had.
    Requests(Bson),
    Failed(Failure),
    /// Ends the function, in a way that it cannot catch.
    Stop,
}

/// Answers the calls of a function that is running.
pub trait Host {
    async fn answer(&mut self, call: Call, place: Option<&Place>) -> Result<Answer>;

    /// Told after each [`Answer::Failed`] where the call was. Finding that out for every call would be slow.
    fn failed_at(&mut self, _place: Option<&Place>) {}
}

impl Answer {
    pub fn nothing() -> Self {
        Self::value(Bson::Undefined)
    }

    pub fn value(value: impl Into<Bson>) -> Self {
        Self::Output(Output::Value(value.into()))
    }
}

impl From<Result<Output, Failure>> for Answer {
    fn from(result: Result<Output, Failure>) -> Self {
        result.map_or_else(Self::Failed, Self::Output)
    }
}

impl Call {
    /// The mistake of making this call in a function that does not have it.
    pub fn misplaced(&self, hook: Hook) -> Problem {
        let only = |what, home| Problem::mistake(format!("{what} can be used only in {home}, not in `{hook}`"));
        let problem = match self {
            Self::Reject(_) => only("reject", "`transaction` and an actor"),
            Self::ExpectViolation(_) => only("expectViolation", "`verify`"),
            Self::History(..) => only("the history", "`verify`"),
            Self::Import(..) => only("`load` of a collection", "`setup`"),
            Self::Lab(_) => only("`lab`", "`script` and `meanwhile`"),
            Self::Session(_)
            | Self::Send(..)
            | Self::Print(_)
            | Self::Check(..)
            | Self::Observe(..)
            | Self::Anywhere(_) => Problem::mistake(format!("`{hook}` cannot have a session of its own"))
                .help("its `db` is already inside a transaction, which the strategy starts, commits and retries"),
        };
        Problem { is_unknown_name: true, ..problem }
    }
}
