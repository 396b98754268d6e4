//! The rows of a saved run's tables. A field's name is its column's name.

use std::ops::Range;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::words::{
    AppFault, CoverageState, Outcome, Role, Severity, Status, StepKind, StepOutcome, TrialOutcome, Twice, WorkKind,
};
use super::{Cause, Location, Routes, cell, millis};

pub trait Record: Serialize + DeserializeOwned {
    const FILE: &str;
    const COLUMNS: &[&str];
}

macro_rules! record {
    ($(#[$doc:meta])* $name:ident in $file:literal { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }

        impl Record for $name {
            const FILE: &str = $file;
            const COLUMNS: &[&str] = &[$(stringify!($field)),*];
        }
    };
}

record! {
    RaceRow in "race.csv" {
        trial: u32,
        #[serde(with = "cell")] schedule: String,
        switches: u32,
        outcome: TrialOutcome,
        #[serde(with = "cell")] detail: String,
        #[serde(default)] cause: Option<Cause>,
        #[serde(default, with = "cell")] evidence: String,
        #[serde(default, with = "cell")] fault: String,
        #[serde(default, with = "cell")] finding: String,
        #[serde(default, with = "cell")] culprit: String,
    }
}

record! {
    /// The first schedule of each kind of result has these.
    RaceStep in "race_steps.csv" {
        trial: u32,
        #[serde(with = "cell")] schedule: String,
        step: Option<u32>,
        #[serde(with = "cell")] actor: String,
        kind: StepKind,
        #[serde(with = "cell")] collection: String,
        in_transaction: bool,
        #[serde(with = "cell")] command: String,
        #[serde(with = "cell")] result: String,
        #[serde(default, with = "cell")] fault: String,
    }
}

record! {
    AttemptRow in "attempts.csv" {
        trial: u32,
        client: u32,
        request: u64,
        attempt: u32,
        due_ms: f64,
        start_ms: f64,
        duration_ms: f64,
        outcome: Outcome,
        code: Option<i32>,
        #[serde(with = "cell")] labels: String,
        #[serde(default, with = "cell")] r#type: String,
    }
}

record! {
    /// What `--find-rate` found for one variant. A rate is empty if none passed, or none failed.
    RateRow in "rates.csv" {
        #[serde(with = "cell")] variant: String,
        passed_rate: Option<f64>,
        failed_rate: Option<f64>,
    }
}

record! {
    /// The errors of one kind at one line, with the first one's message.
    ErrorCount in "errors.csv" {
        trial: u32,
        #[serde(with = "cell")] operation: String,
        #[serde(with = "cell")] location: String,
        code: Option<i32>,
        #[serde(with = "cell")] code_name: String,
        #[serde(with = "cell")] labels: String,
        count: u64,
        #[serde(with = "cell")] message: String,
    }
}

record! {
    Conflict in "conflicts.csv" {
        trial: u32,
        #[serde(with = "cell")] collection: String,
        #[serde(with = "cell")] filter: String,
        #[serde(with = "cell")] location: String,
        count: u64,
    }
}

record! {
    Check in "checks.csv" {
        trial: u32,
        #[serde(with = "cell")] name: String,
        status: Status,
        #[serde(with = "cell")] expected: String,
        #[serde(with = "cell")] actual: String,
        #[serde(with = "cell")] location: String,
    }
}

record! {
    /// An operation of a script, or a fault from its start until it was undone.
    Step in "steps.csv" {
        trial: u32,
        start_ms: f64,
        duration_ms: f64,
        #[serde(with = "cell")] session: String,
        #[serde(with = "cell")] step: String,
        outcome: StepOutcome,
        code: Option<i32>,
        #[serde(with = "cell")] labels: String,
        #[serde(with = "cell")] location: String,
    }
}

record! {
    Sample in "server.csv" {
        trial: u32,
        time_ms: f64,
        #[serde(with = "cell")] node: String,
        counter: String,
        value: i64,
    }
}

record! {
    AppTrial in "app.csv" {
        trial: u32,
        fault: AppFault,
        #[serde(with = "cell")] target: String,
        exit_code: Option<i32>,
        outcome: TrialOutcome,
        #[serde(with = "cell")] detail: String,
        #[serde(default)] cause: Option<Cause>,
        #[serde(default, with = "cell")] evidence: String,
        #[serde(default, with = "cell")] answer: String,
        #[serde(default, with = "cell")] note: String,
        #[serde(default, with = "cell")] route: String,
        #[serde(default, with = "cell")] finding: String,
        #[serde(default, with = "cell")] culprit: String,
    }
}

record! {
    /// An outcome, on a route or a pair of routes, in a set of collections.
    Finding in "findings.csv" {
        #[serde(with = "cell")] finding: String,
        cause: u32,
        outcome: TrialOutcome,
        routes: Routes,
        fault: Option<AppFault>,
        trials: u32,
        #[serde(with = "cell")] detail: String,
        #[serde(with = "cell")] remedy: String,
        accepted: bool,
        // A run of release 0.1.0 has none of the rest.
        #[serde(default)] severity: Option<Severity>,
        #[serde(default)] location: Option<Location>,
        #[serde(default, with = "cell")] test: String,
        #[serde(default, with = "cell")] harm: String,
        #[serde(default, with = "cell")] source: String,
        #[serde(default, with = "cell")] culprit: String,
        // These speak for it.
        #[serde(default)] trial: Option<u32>,
        #[serde(default, with = "cell")] schedule: String,
    }
}

record! {
    /// An HTTP request of the trial that speaks for a finding. `headers` has one on each line.
    FindingRequest in "finding_requests.csv" {
        #[serde(with = "cell")] finding: String,
        #[serde(with = "cell")] actor: String,
        #[serde(with = "cell")] request: String,
        #[serde(with = "cell")] headers: String,
        #[serde(with = "cell")] body: String,
        #[serde(with = "cell")] test: String,
        #[serde(default, with = "cell")] made: String,
    }
}

record! {
    /// A step of that trial. `brief` has what matters of its `command` and its `result`.
    FindingStep in "finding_steps.csv" {
        #[serde(with = "cell")] finding: String,
        #[serde(with = "cell")] actor: String,
        kind: StepKind,
        role: Role,
        #[serde(with = "cell")] brief: String,
        #[serde(with = "cell")] command: String,
        #[serde(with = "cell")] result: String,
        location: Option<Location>,
    }
}

record! {
    RouteRow in "routes.csv" {
        #[serde(with = "cell")] route: String,
        requests: u64,
        faults: u64,
        pairs: u64,
        schedules: u64,
        findings: u64,
        #[serde(with = "cell")] not_tried: String,
        #[serde(default)] twice: Option<Twice>,
    }
}

record! {
    /// The two requests of one race in `lab api`.
    PairRow in "pairs.csv" {
        trial: u32,
        routes: Routes,
        #[serde(with = "cell")] first: String,
        #[serde(with = "cell")] second: String,
    }
}

record! {
    /// How many pieces of work of one kind have ended in one state.
    CoverageRow in "coverage.csv" {
        routes: Routes,
        kind: WorkKind,
        state: CoverageState,
        count: u64,
        #[serde(with = "cell")] reason: String,
        #[serde(with = "cell")] gap: String,
    }
}

record! {
    GapRow in "gaps.csv" {
        #[serde(with = "cell")] gap: String,
        routes: Routes,
        #[serde(with = "cell")] reason: String,
        accepted: bool,
    }
}

record! {
    /// Something that a run left out, with the flag that would try it.
    NotTried in "not_tried.csv" {
        #[serde(with = "cell")] text: String,
    }
}

record! {
    /// One way in which a trial's data is not the expected data. With no field, it is about a whole document.
    Difference in "differences.csv" {
        trial: u32,
        #[serde(with = "cell")] collection: String,
        #[serde(with = "cell")] document: String,
        #[serde(with = "cell")] field: String,
        #[serde(with = "cell")] actual: String,
        #[serde(with = "cell")] expected: String,
        #[serde(default, with = "cell")] finding: String,
        #[serde(default, with = "cell")] schedule: String,
    }
}

/// The values of a [`Difference`] for what is there, and for what is not.
pub const PRESENT: &str = "present";
pub const MISSING: &str = "missing";
/// The `collection` that stands for the lines of `--effects`.
pub const EFFECTS: &str = "--effects";
/// The one that stands for what the actors of a race returned.
pub const RESULTS: &str = "the result of";
/// The default database of a user's program, which its collections are named without.
pub const APP_DATABASE: &str = "app";

/// The names of what the clean runs of a program showed, in `checks.csv`.
pub const CLEAN_WRITES: &str = "with no fault";
pub const VARYING_FIELDS: &str = "varies by itself";
/// That of a collection which every request writes, and which is behind most findings.
pub const NOISE: &str = "behind most findings";

/// The check that a race makes by itself.
pub const SERIALIZABLE: &str = "serializable";

pub fn short_name(namespace: &str) -> &str {
    namespace.strip_prefix(APP_DATABASE).and_then(|rest| rest.strip_prefix('.')).unwrap_or(namespace)
}

impl Difference {
    /// A whole document is missing.
    pub fn is_lack(&self) -> bool {
        self.field.is_empty() && self.actual == MISSING
    }

    /// A whole document is too many.
    pub fn is_surplus(&self) -> bool {
        self.field.is_empty() && self.actual == PRESENT
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { document, field, actual, expected, .. } = self;
        let collection = short_name(&self.collection);
        let thing = if self.collection == EFFECTS { "line" } else { "document" };
        match actual.as_str() {
            PRESENT if field.is_empty() => write!(f, "{collection} has a {thing} too many: {document}"),
            _ if field.is_empty() => write!(f, "{collection} lacks a {thing}: {document}"),
            _ if expected == MISSING => {
                write!(f, "{collection} {document}: {field} is {actual}, and should not be there")
            }
            _ => write!(f, "{collection} {document}: {field} is {actual}, not {expected}"),
        }
    }
}

/// The `session` of an HTTP request.
pub const CALLER_LANE: &str = "caller";
/// The `session` of a fault's step.
pub const FAULT_LANE: &str = "fault";
/// Steps that begin a transaction start with one of these.
pub const START_STEP: &str = "startTransaction";
pub const HELPER_STEP: &str = "withTransaction";
/// The `operation` of an [`ErrorCount`] that is the scenario's own refusal.
pub const REJECT_OPERATION: &str = "reject";
/// The `operation` of one that is about a whole request.
pub const REQUEST_OPERATION: &str = "request";
/// Its `message`, for a request that counts as failed only because it was still under way.
pub const CUT_OFF: &str = "the end of the trial";
/// The same for requests that the deadline ended.
pub const NEVER_STARTED: &str = "the deadline, before a first attempt";
pub const PAST_DEADLINE: &str = "the deadline, before another attempt";
/// The check that a search for a rate fails if it finds none.
pub const SOME_RATE: &str = "some rate meets every requirement";
/// The observation that says why a variant gets no further. Its trial is the one that stands for the variant.
pub const RATE_LIMIT: &str = "what limits the rate";

impl Step {
    /// One that ended well, in a trial whose clock started at `began`.
    pub fn new(trial: u32, began: Instant, session: &str, step: String, time: &Range<Instant>) -> Self {
        Self {
            trial,
            start_ms: millis(time.start.saturating_duration_since(began)),
            duration_ms: millis(time.end - time.start),
            session: session.to_owned(),
            step,
            outcome: StepOutcome::Ok,
            code: None,
            labels: String::new(),
            location: String::new(),
        }
    }

    pub fn is_fault(&self) -> bool {
        self.session == FAULT_LANE
    }

    pub fn end_ms(&self) -> f64 {
        self.start_ms + self.duration_ms
    }
}

impl ErrorCount {
    pub fn is_cut_off(&self) -> bool {
        self.operation == REQUEST_OPERATION && self.message == CUT_OFF
    }

    pub fn is_deadline(&self) -> bool {
        self.operation == REQUEST_OPERATION && [NEVER_STARTED, PAST_DEADLINE].contains(&self.message.as_str())
    }

    /// The server leaves the name out of a write error.
    pub fn name(&self) -> &str {
        match self.code {
            Some(121) => "DocumentValidationFailure",
            Some(388) => "TransactionTooLargeForCache",
            Some(11000) => "DuplicateKey",
            _ => &self.code_name,
        }
    }

    /// "WriteConflict (112)", or the message of an error that has no code.
    pub fn cause(&self) -> String {
        match self.code {
            Some(code) if self.name().is_empty() => format!("error {code}"),
            Some(code) => format!("{} ({code})", self.name()),
            None => crate::text::shortened(&self.message, 100),
        }
    }
}
