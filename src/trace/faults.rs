//! The table of the faults that a program or a service can get.

use crate::results::AppFault::{self, *};

/// A kind of point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum At {
    /// A write in a transaction.
    Statement,
    Commit,
    /// A write outside any transaction.
    Write,
    /// A read outside any transaction.
    Read,
    /// In a schedule, where an actor could go on and another is chosen.
    Switch,
    End,
}

/// A place in an actor's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub at: At,
    /// Of one command, or of a transaction's statements so far.
    pub shape: u64,
    /// Among the points of this shape, from 1. Of a switch, the number of steps before it.
    pub occurrence: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strike {
    pub actor: usize,
    pub fault: AppFault,
    pub point: Point,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// The connection closes, and the server never sees the command.
    LoseRequest,
    /// The command's transaction is aborted on the server, and then the command is sent.
    AbortFirst,
    /// The command reads the data as it was before the call.
    ReadEarlier,
    LoseReply,
    /// The command's transaction is aborted on the server, and the reply is a write conflict.
    Conflict,
    /// The reply says that the write concern timed out.
    TimeOut,
    /// The program is killed in place of the reply.
    Kill,
    /// When the call has ended, this write and those after it are undone.
    RollBack,
    /// The stored times move a day back.
    Age,
    CallAgain,
}

/// Who gets a fault without naming it.
#[derive(Clone, Copy, PartialEq)]
pub enum Offer {
    /// All programs, and test suites too.
    Always,
    Programs,
    /// Nobody: it asks for more than a driver can give, namely a key from the caller.
    KeyedCalls,
    /// Nobody, and it needs a race.
    Races,
}

/// All that need no second actor.
pub const OF_ONE_CALL: &[Offer] = &[Offer::Always, Offer::Programs, Offer::KeyedCalls];

pub struct Row {
    pub fault: AppFault,
    pub at: &'static [At],
    pub action: Action,
    pub offer: Offer,
    /// What a timeline adds to the command.
    pub note: &'static str,
}

const LOST: &str = "never arrives";
const LOST_REPLY: &str = "runs, and its reply is lost";

#[rustfmt::skip]
pub const FAULTS: &[Row] = &[
    Row { fault: WriteConflict, at: &[At::Statement], action: Action::Conflict, offer: Offer::Always, note: "injected conflict" },
    Row { fault: LostCommit, at: &[At::Commit], action: Action::LoseRequest, offer: Offer::Always, note: LOST },
    Row { fault: LostCommitReply, at: &[At::Commit], action: Action::LoseReply, offer: Offer::Always, note: LOST_REPLY },
    Row { fault: CommitTimeout, at: &[At::Commit], action: Action::TimeOut, offer: Offer::Always, note: "runs, and reports a timeout" },
    Row { fault: AbortedCommit, at: &[At::Commit], action: Action::AbortFirst, offer: Offer::Always, note: "finds its transaction aborted" },
    Row { fault: LostWriteReply, at: &[At::Write], action: Action::LoseReply, offer: Offer::Always, note: LOST_REPLY },
    Row { fault: LostWrite, at: &[At::Write], action: Action::LoseRequest, offer: Offer::Always, note: LOST },
    Row { fault: FailedRead, at: &[At::Read], action: Action::LoseRequest, offer: Offer::Programs, note: "fails" },
    Row { fault: StaleRead, at: &[At::Read], action: Action::ReadEarlier, offer: Offer::Programs, note: "reads from a secondary that lags" },
    Row { fault: Rollback, at: &[At::Commit, At::Write], action: Action::RollBack, offer: Offer::Programs, note: "is acknowledged, and later rolled back" },
    Row { fault: Crash, at: &[At::Commit, At::Write], action: Action::Kill, offer: Offer::KeyedCalls, note: "runs, and the program is killed" },
    Row { fault: Resend, at: &[At::End], action: Action::CallAgain, offer: Offer::KeyedCalls, note: "" },
    Row { fault: Stall, at: &[At::Switch], action: Action::Age, offer: Offer::Races, note: "a day later" },
];

pub fn row(fault: AppFault) -> &'static Row {
    FAULTS.iter().find(|row| row.fault == fault).expect("every fault has a row")
}

pub fn offered(offers: &[Offer]) -> Vec<AppFault> {
    FAULTS.iter().filter(|row| offers.contains(&row.offer)).map(|row| row.fault).collect()
}

/// The names of those of `offers` that were not asked for.
pub fn left_off(offers: &[Offer], asked: &[AppFault]) -> Vec<String> {
    offered(offers).iter().filter(|fault| !asked.contains(fault)).map(AppFault::to_string).collect()
}

impl Strike {
    pub fn action(&self) -> Action {
        row(self.fault).action
    }
}
