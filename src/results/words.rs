//! The fixed words that a saved run's cells can hold.

use serde::{Deserialize, Serialize};

use super::Verdict;

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames, strum::VariantArray, strum::EnumCount, strum::IntoStaticStr)]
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
    /// What came of one fault, or of one schedule of a race. Those that damage data come first.
    TrialOutcome {
        Race = "race",
        UnsafeToRepeat = "unsafe-to-repeat",
        Duplicated = "duplicated",
        Lost = "lost",
        WrongData = "wrong-data",
        HalfDone = "half-done",
        OrderMatters = "order-matters",
        WrongAnswer = "wrong-answer",
        ServerError = "server-error",
        Hung = "hung",
        TestFailed = "test-failed",
        Differs = "differs",
        NotFired = "not-fired",
        Diverged = "diverged",
        GaveUp = "gave-up",
        Safe = "safe",
        Serial = "serial",
        TestPassed = "test-passed",
    }
}

impl TrialOutcome {
    /// `fail_on` has the outcomes that count as findings although they need not.
    pub fn verdict(self, fail_on: &[Self]) -> Verdict {
        match self {
            _ if self <= Self::TestFailed || fail_on.contains(&self) => Verdict::Violated,
            Self::Differs | Self::NotFired | Self::Diverged => Verdict::Inconclusive,
            _ => Verdict::Held,
        }
    }
}

words! {
    /// The faults that a program or a service can get.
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
        FailedRead = "failed-read",
        StaleRead = "stale-read",
        Rollback = "rollback",
        Stall = "stall",
    }
}

words! {
    /// What a request does when it is sent again. Of a route's requests, the last of these counts.
    Twice {
        Refused = "refused",
        NoChange = "no change",
        Repeats = "repeats",
    }
}

words! {
    /// What a row of the coverage counts.
    WorkKind {
        /// The recording of the tests' requests.
        Suite = "suite",
        /// Or a program.
        Route = "route",
        /// Of a route, those that are not sent again.
        Request = "request",
        /// Requests that pass through and do not end: a WebSocket, a long poll or a stream.
Stream = "stream",
Fault = "fault",
        /// Or all the actors of `lab race`.
        Pair = "pair",
    }
}

words! {
    CoverageState {
        Tried = "tried",
        Needless = "needless",
        LeftOut = "left-out",
        Gap = "gap",
    }
}

words! {
    #[derive(Default)]
    StepKind {
        Read = "read",
        /// Or an upsert.
        Insert = "insert",
        Update = "update",
        Delete = "delete",
        Commit = "commit",
        Abort = "abort",
        #[default]
        Other = "other",
        /// No step: how the actor ended.
        End = "end",
    }
}

impl StepKind {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Insert | Self::Update | Self::Delete)
    }
}

words! {
    Severity {
        /// The data is right, and the caller can do no harm with its answer.
        Low = "low",
        High = "high",
    }
}

words! {
    /// What a step has to do with a finding.
    Role {
        None = "none",
        /// The driver sends a command again that has met a fault, and it meets that too.
        Resend = "resend",
        Matters = "matters",
        /// It is the command to change.
        Blamed = "blamed",
    }
}
