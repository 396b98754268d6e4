//! The fixed words that a saved run's cells can hold.

use serde::{Deserialize, Serialize};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames, strum::VariantArray, strum::EnumCount)]
        pub enum $name { $($(#[$attribute])* #[serde(rename = $word)] #[strum(serialize = $word)] $variant,)* }
    };
}
pub(super) use words;

words! {
    /// What a client knows of a request or an attempt.
    Outcome {
        Committed = "committed",
        Rejected = "rejected",
        Failed = "failed",
        Unknown = "unknown",
    }
}

words! {
    Status {
        Held = "held",
        Violated = "violated",
        Observed = "observed",
        /// A violation that the scenario expected.
        Shown = "shown",
    }
}

words! {
    StepOutcome {
        Ok = "ok",
        Error = "error",
        Unfinished = "unfinished",
    }
}

words! {
    /// What one fault did to the user's program.
    AppOutcome {
        Safe = "safe",
        GaveUp = "gave-up",
        UnsafeToRepeat = "unsafe-to-repeat",
        Duplicated = "duplicated",
        Lost = "lost",
        Hung = "hung",
        Differs = "differs",
        NotFired = "not-fired",
        WrongData = "wrong-data",
        TestFailed = "test-failed",
        TestPassed = "test-passed",
    }
}

words! {
    /// The faults that `lab app` injects.
    AppFault {
        WriteConflict = "write-conflict",
        LostCommit = "lost-commit",
        LostCommitReply = "lost-commit-reply",
        CommitTimeout = "commit-timeout",
        LostWriteReply = "lost-write-reply",
        AbortedCommit = "aborted-commit",
        LostWrite = "lost-write",
        Crash = "crash",
        Resend = "resend",
    }
}

words! {
    /// The likeliest mistake behind a finding of `lab app`.
    Cause {
        CommitRunAgain = "commit-run-again",
        WriteOutsideTransaction = "write-outside-transaction",
        InsertRepeated = "insert-repeated",
        UpdateRepeated = "update-repeated",
        EffectRepeated = "effect-repeated",
        EffectMissed = "effect-missed",
        NoKey = "no-key",
        NoKeyNoTransaction = "no-key-no-transaction",
        KeyStoredApart = "key-stored-apart",
        StatementErrorSwallowed = "statement-error-swallowed",
        CommitErrorSwallowed = "commit-error-swallowed",
        WriteErrorSwallowed = "write-error-swallowed",
        StateKeptAcrossRetries = "state-kept-across-retries",
        UnknownTakenForFailure = "unknown-taken-for-failure",
        NoRetry = "no-retry",
        NeverEnds = "never-ends",
        NotComparable = "not-comparable",
        NotRepeatable = "not-repeatable",
    }
}

words! {
    /// What came of one schedule of a race.
    RaceOutcome {
        Serial = "serial",
        GaveUp = "gave-up",
        Race = "race",
        Hung = "hung",
        Diverged = "diverged",
    }
}

words! {
    StepKind {
        Read = "read",
        /// Or an upsert.
        Insert = "insert",
        Update = "update",
        Delete = "delete",
        Commit = "commit",
        Abort = "abort",
        Other = "other",
        /// No step: how the actor ended.
        End = "end",
    }
}
