//! An operation's error, by code and label.

use std::fmt::{self, Display};

use bson::{Document, RawDocument, doc};
use mongodb::error::{Error, ErrorKind, RETRYABLE_WRITE_ERROR, WriteFailure};
pub use mongodb::error::{
    TRANSIENT_TRANSACTION_ERROR as TRANSIENT, UNKNOWN_TRANSACTION_COMMIT_RESULT as UNKNOWN_COMMIT,
};

use super::value::{integer, raw_integer};

pub const WRITE_CONFLICT: i32 = 112;
const NO_SUCH_TRANSACTION: i32 = 251;
const UNAUTHORIZED: i32 = 13;
/// With these, a commit gets the label `UnknownTransactionCommitResult` from the driver.
const COMMIT_TIMEOUTS: [i32; 3] = [50, 64, 91];
/// Errors that can cut a command short after it took effect: faults, timeouts, kills and elections.
const INTERRUPTIONS: [i32; 22] =
    [1, 6, 7, 8, 50, 64, 79, 89, 91, 100, 134, 189, 262, 279, 290, 9001, 10107, 11600, 11601, 11602, 13435, 13436];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum FailureKind {
    Server,
    Network,
    /// The driver refused to send the operation.
    Client,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub code: Option<i32>,
    pub code_name: String,
    pub labels: Vec<String>,
    pub message: String,
    /// `writeErrors`, `keyPattern`, `keyValue` and `errInfo`, where the reply has them.
    pub details: Option<Box<Document>>,
    /// The command ran, and only its write concern failed.
    is_write_concern: bool,
    /// The driver's own error, which its transaction helper needs back.
    source: Option<Box<Error>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let other = |kind, message: String| Self { kind, code: None, ..Self::server(0, "", &message) };
        let concern = |e: &mongodb::error::WriteConcernError| Self {
            is_write_concern: true,
            ..Self::server(e.code, &e.code_name, &e.message)
        };
        let mut failure = match &*error.kind {
            ErrorKind::Command(e) => Self::server(e.code, &e.code_name, &e.message),
            ErrorKind::Write(WriteFailure::WriteError(e)) => {
                Self::server(e.code, e.code_name.as_deref().unwrap_or_default(), &e.message)
            }
            ErrorKind::Write(WriteFailure::WriteConcernError(e)) => concern(e),
            ErrorKind::InsertMany(many) => match (many.write_errors.iter().flatten().next(), &many.write_concern_error)
            {
                (Some(e), _) => Self::server(e.code, e.code_name.as_deref().unwrap_or_default(), &e.message),
                (None, Some(e)) => concern(e),
                (None, None) => other(FailureKind::Network, error.kind.to_string()),
            },
            ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } | ErrorKind::ServerSelection { .. } => {
                other(FailureKind::Network, error.kind.to_string())
            }
            ErrorKind::InvalidArgument { message, .. } | ErrorKind::Transaction { message, .. } => {
                other(FailureKind::Client, message.clone())
            }
            kind => other(FailureKind::Client, kind.to_string()),
        };
        failure.labels = error.labels().iter().cloned().collect();
        failure.labels.sort();
        // A conflict is the commonest error by far, and has none.
        let reply = error.server_response().filter(|_| failure.code != Some(WRITE_CONFLICT));
        let is_write = matches!(*error.kind, ErrorKind::Write(_) | ErrorKind::InsertMany(_));
        let reply = reply.and_then(|reply| Document::try_from(reply).ok());
        failure.details = reply.or_else(|| is_write.then(super::Watch::take_refused_write)?).as_ref().and_then(details);
        if let ErrorKind::InsertMany(many) = &*error.kind {
            // The driver joins the errors of several batches.
            let errors = many.write_errors.iter().flatten().map(|it| {
                doc! { "index": it.index as i64, "code": it.code, "errmsg": &it.message, "errInfo": it.details.as_ref() }
            });
            failure.details.get_or_insert_default().insert("writeErrors", errors.collect::<Vec<_>>());
        }
        Self { source: Some(Box::new(error)), ..failure }
    }
}

fn details(reply: &Document) -> Option<Box<Document>> {
    let errors = reply.get_array("writeErrors").ok();
    let first =
        errors.and_then(|errors| errors.first()?.as_document()).or(reply.get_document("writeConcernError").ok());
    let field = |key: &str| Some((key.to_owned(), first.unwrap_or(reply).get(key)?.clone()));
    let mut details: Document = ["keyPattern", "keyValue", "errInfo"].into_iter().filter_map(field).collect();
    details.extend(errors.map(|errors| ("writeErrors".to_owned(), errors.clone().into())));
    (!details.is_empty()).then(|| details.into())
}

impl Failure {
    /// An operation that was never sent.
    pub(super) fn refused(message: &str) -> Self {
        Self { kind: FailureKind::Client, code: None, ..Self::server(0, "", message) }
    }

    pub fn in_raw_reply(reply: &RawDocument) -> Option<Self> {
        let mut keys = reply.iter_elements().flatten().map(|element| element.key().as_str());
        let has_error = keys.any(|key| matches!(key, "errmsg" | "writeErrors" | "writeConcernError"))
            || raw_integer(reply, "nErrors") > 0;
        has_error.then(|| Self::in_reply(&reply.try_into().ok()?)).flatten()
    }

    fn server(code: i32, code_name: &str, message: &str) -> Self {
        Self {
            kind: FailureKind::Server,
            code: Some(code),
            code_name: code_name.to_owned(),
            labels: Vec::new(),
            message: message.to_owned(),
            details: None,
            is_write_concern: false,
            source: None,
        }
    }

    /// The error in a raw reply, which may say `ok: 1` all the same.
    pub fn in_reply(reply: &Document) -> Option<Self> {
        let refusal = (reply.get("ok").and_then(integer) == Some(0)).then_some(reply);
        let write_error = || reply.get_array("writeErrors").ok()?.first()?.as_document();
        // `bulkWrite` has the result of each statement in a cursor, and only counts the errors of later batches.
        let bulk_error = || {
            reply.get("nErrors").and_then(integer).filter(|count| *count > 0)?;
            let batch = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
            let mut results = batch.into_iter().flatten().filter_map(bson::Bson::as_document);
            results.find(|result| result.get("ok").and_then(integer) == Some(0)).or(Some(reply))
        };
        let concern_error = reply.get_document("writeConcernError").ok();
        let error = refusal.or_else(write_error).or_else(bulk_error).or(concern_error)?;
        let text = |key| error.get_str(key).unwrap_or_default();
        let labels = reply.get_array("errorLabels").into_iter().flatten();
        Some(Self {
            labels: labels.filter_map(|label| label.as_str().map(str::to_owned)).collect(),
            details: details(reply),
            is_write_concern: concern_error.is_some(),
            ..Self::server(error.get("code").and_then(integer).unwrap_or(0) as i32, text("codeName"), text("errmsg"))
        })
    }

    /// Command monitoring shows a commit's error before the driver labels it; this adds that label.
    pub fn of_commit(mut self) -> Self {
        let is_unknown = self.kind == FailureKind::Network
            || self.has_label(RETRYABLE_WRITE_ERROR)
            || self.code.is_some_and(|code| COMMIT_TIMEOUTS.contains(&code));
        if is_unknown && !self.has_label(TRANSIENT) && !self.has_label(UNKNOWN_COMMIT) {
            self.labels.push(UNKNOWN_COMMIT.to_owned());
        }
        self
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|each| each == label)
    }

    /// Whether a command that was sent may have taken effect in spite of this error.
    pub fn leaves_doubt(&self) -> bool {
        self.kind != FailureKind::Server
            || self.is_write_concern
            || self.has_label(UNKNOWN_COMMIT)
            || self.code.is_some_and(|code| INTERRUPTIONS.contains(&code))
    }

    /// Whether this reply to a commit proves that no earlier send of it took effect either. The server
    /// withholds the label until a majority agrees that it has no such transaction.
    pub fn proves_abort(&self) -> bool {
        self.code == Some(NO_SUCH_TRANSACTION) && self.has_label(TRANSIENT) && !self.is_write_concern
    }

    pub fn is_unauthorized(&self) -> bool {
        self.code == Some(UNAUTHORIZED)
    }

    /// The `labels` cell of a result file.
    pub fn labels_cell(&self) -> String {
        self.labels.join(" ")
    }

    pub fn into_driver_error(self) -> Error {
        self.source.map_or_else(|| Error::custom(self.message), |source| *source)
    }

    /// "WriteConflict (112) with TransientTransactionError"
    pub fn brief(&self) -> String {
        let what = match (self.code, self.kind) {
            (Some(code), _) if self.code_name.is_empty() => format!("error {code}"),
            (Some(code), _) => format!("{} ({code})", self.code_name),
            (None, kind) => format!("a {kind} error"),
        };
        if self.labels.is_empty() { what } else { format!("{what} with {}", crate::text::listed(&self.labels)) }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.brief(), crate::text::quoted(&self.message, 400))
    }
}
