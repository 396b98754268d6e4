//! The likeliest mistake behind a finding, which decides its remedy.

use crate::results::AppFault::{self, *};
use crate::results::AppOutcome::{self, *};
use crate::results::Cause::{self, *};

/// What is known about a finding beside its fault and its outcome.
#[derive(Clone, Copy, Default)]
pub struct Clues {
    pub has_no_transaction: bool,
    /// The fault was on an insert.
    pub is_at_insert: bool,
    /// The data in MongoDB is right, and the lines of `--effects` are not.
    pub only_effects_differ: bool,
    pub was_called_again: bool,
}

pub fn of(fault: AppFault, outcome: AppOutcome, clues: Clues) -> Option<Cause> {
    let no_key = if clues.has_no_transaction { NoKeyNoTransaction } else { NoKey };
    Some(match (outcome, fault) {
        (Safe | GaveUp | TestPassed, _) => return None,
        (Hung, _) => NeverEnds,
        (Differs, _) => NotComparable,
        (NotFired, _) => NotRepeatable,
        (TestFailed, _) => NoRetry,
        (Duplicated | UnsafeToRepeat, _) if clues.only_effects_differ => EffectRepeated,
        (Lost, _) if clues.only_effects_differ => EffectMissed,
        (UnsafeToRepeat, _) | (Duplicated, Crash | Resend) => no_key,
        (Lost | WrongData, Crash) => KeyStoredApart,
        (WrongData, Resend) | (Lost, Resend) => no_key,
        (Lost, _) if clues.was_called_again => KeyStoredApart,
        (Duplicated, WriteConflict | AbortedCommit | LostCommit) => WriteOutsideTransaction,
        (Duplicated, LostCommitReply | CommitTimeout) => CommitRunAgain,
        (Duplicated, LostWriteReply | LostWrite) if clues.is_at_insert => InsertRepeated,
        (Duplicated, LostWriteReply | LostWrite) => UpdateRepeated,
        (Lost, WriteConflict) => StatementErrorSwallowed,
        (Lost, LostCommit | AbortedCommit) => CommitErrorSwallowed,
        (Lost, LostWrite) => WriteErrorSwallowed,
        (Lost | WrongData, LostCommitReply | CommitTimeout | LostWriteReply) => UnknownTakenForFailure,
        (WrongData, WriteConflict | AbortedCommit | LostCommit | LostWrite) => StateKeptAcrossRetries,
    })
}
