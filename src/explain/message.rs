//! Finds the error in a message, as the drivers for Node, Python, Java and Go print it.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::manual::{self, ERRORS, KnownError, LABELS, Label};
use crate::problem::{Problem, Result};
use crate::text::shortened;

/// What the server says, for a message that has neither the code nor its name. Each is a pattern in lower case.
#[rustfmt::skip]
const PHRASES: &[(i64, &str)] = &[
    (251, "has been aborted|does not match any in-progress transactions"),
    (256, "transaction .*has been committed"),
    (117, "can start a new transaction at the active transaction number"),
    (20, "transaction numbers are only allowed on"),
    (290, "exceeded the configured 'transactionlifetimelimitseconds'"),
    (388, "transaction is too large and will not fit"),
    (112, "write ?conflict|due to catalog changes|please retry your operation or multi-document transaction"),
    (24, "unable to acquire .*lock"),
    (11000, "e11000|duplicate key"),
    (64, "waiting for replication timed out"),
    (262, "exceeded time limit.* (refresh|migration|critical section)"),
    (50, "operation exceeded time limit"),
    (225, "a newer (transaction|retryable write)"),
    (246, "pending collection catalog changes|unable to read from a snapshot"),
    (272, "chunk has moved since|has undergone a catalog change operation at time"),
    (72, "(read|write) ?concern is not allowed within|only the first command in a transaction may specify"),
    (72, "does not support this transaction's"),
    (10107, "not primary|not master"),
    (189, "primary stepped down"),
    (11600, "interrupted at shutdown"),
    (91, "quiesce mode|shutdown in progress"),
    (11602, "operation was interrupted"),
    (50791, "cannot write to system collection"),
    (263, "in a multi-document transaction|within a transaction|database in a transaction|not allowed on capped"),
    (13388, "sharding status of collection|version mismatch detected"),
];
/// What the drivers say when they have no reply, or no server to ask.
const NETWORK: &[&str] = &[
    "mongonetwork|mongosocket|autoreconnect|networktimeout|connectionfailure",
    r"econnreset|connection reset|connection( \S+ to \S+)? closed|socket was unexpectedly closed",
    "incomplete read of|prematurely reached end|i/o error",
    "server ?selection|mongotimeoutexception|replicasetnoprimary|was cleared because another operation failed",
];

pub struct Recognised {
    /// A code that `lab` does not know has no entry.
    pub error: Option<&'static KnownError>,
    pub code: Option<i64>,
    /// The retry label that the message has. It says more than the code can.
    pub label: Option<&'static Label>,
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).expect("a valid pattern").is_match(text)
}

pub fn recognise(message: &str) -> Result<Recognised> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)^\s*(\d{1,9})\s*$|\b(?:(?:err|error)?code|error)['"]?\s*[:=]?\s*(\d{1,9})\b"#)
            .expect("a valid pattern")
    });
    let (lower, words) = (message.to_lowercase(), message.split(|each: char| !each.is_alphanumeric()).collect_vec());
    // The operating system's numbers are not the server's.
    let code = CODE
        .captures(&message.replace("os error", ""))
        .and_then(|found| found.get(1).or(found.get(2))?.as_str().parse().ok());
    let is_named = |error: &KnownError, word: &str| {
        error.names.iter().any(|name| *name == word || name.eq_ignore_ascii_case(message.trim()))
    };
    let by_name = || words.iter().find_map(|word| ERRORS.iter().find(|error| is_named(error, word)));
    // Of two phrases, the one that comes first in the table is the outer error, and the other its cause.
    let by_phrase =
        || PHRASES.iter().find(|(_, phrase)| matches(phrase, &lower)).and_then(|it| manual::with_code(it.0));
    let by_network = || ERRORS.iter().find(|error| error.code.is_none() && matches(&NETWORK.join("|"), &lower));
    let error = match code {
        Some(code) => manual::with_code(code),
        None => by_name().or_else(by_phrase).or_else(by_network),
    };
    let label = LABELS.iter().find(|label| lower.contains(&label.name.to_lowercase()));
    if error.is_some() || label.is_some() {
        return Ok(Recognised { error, code, label });
    }
    let names = ERRORS.iter().flat_map(|error| &error.names).copied().collect_vec();
    let hint =
        crate::text::nearest(message.trim(), &names).map(|it| format!("did you mean `{it}`? ")).unwrap_or_default();
    let codes = ERRORS.iter().filter_map(|error| error.code).sorted().join(", ");
    let what = match code {
        Some(code) => format!("lab does not know the error {code}"),
        None => format!("`{}` is no file, no error that lab knows, and no log in JSON", shortened(message.trim(), 60)),
    };
    Err(Problem::mistake(what)
        .help(format!("{hint}With its labels, any error says what to run again. lab knows {codes}.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_drivers_way_of_printing_an_error_is_read() {
        for (code, message) in [
            (Some(251), "251"),
            (Some(64), "writeconcerntimeout"),
            (Some(251), "MongoServerError: Transaction with { txnNumber: 112 } has been aborted."),
            (
                Some(112),
                "MongoServerError: Caused by :: Write conflict during plan execution and yielding is disabled.",
            ),
            (
                Some(11000),
                "MongoServerError: E11000 duplicate key error collection: a.b index: _id_ dup key: { _id: 24 }",
            ),
            (
                Some(24),
                "pymongo.errors.OperationFailure: Unable to acquire IX lock on 'a.b' within 5ms., full error: {'ok': 0.0, 'code': 24}",
            ),
            (
                Some(251),
                "com.mongodb.MongoCommandException: Command failed with error 251 (NoSuchTransaction): 'WriteConflict'",
            ),
            (Some(72), "MongoServerError: Only the first command in a transaction may specify a readConcern"),
            (Some(11602), "(InterruptedDueToReplStateChange) operation was interrupted"),
            (
                Some(290),
                "operation was interrupted because the transaction exceeded the configured 'transactionLifetimeLimitSeconds'",
            ),
            (None, "MongoNetworkError: connection 4 to 127.0.0.1:27017 closed"),
            (Some(20), "MongoServerError: Transaction numbers are only allowed on a replica set member or mongos"),
            (Some(112), "Command execution failed on MongoDB server with error 112 (WriteConflict): 'Caused by'"),
            (
                Some(272),
                "Transaction 1 was aborted on statement 1 due to: a non-retryable snapshot error :: caused by :: \
                 Collection a.b has undergone a catalog change operation at time Timestamp(1798333029, 11)",
            ),
            (Some(64), "WriteConcernError{code=64, codeName='WriteConcernFailed', message='timed out', details={}}"),
            (None, "I/O error: Connection reset by peer (os error 104)"),
            (Some(112), "WiredTigerIdIndex::_insert :: Please retry your operation or multi-document transaction."),
            (None, "connection(db:27017[-4]) incomplete read of message header: EOF"),
            (None, "server selection error: context deadline exceeded, current topology: { Type: Unknown }"),
            (None, "com.mongodb.MongoTimeoutException: Timed out while waiting for a server that matches"),
            (None, "Connection pool for db:27017 was cleared because another operation failed with: timed out"),
            (None, "pymongo.errors.AutoReconnect: 127.0.0.1:27017: connection closed"),
        ] {
            assert_eq!(recognise(message).unwrap().error.unwrap().code, code, "{message}");
        }
    }

    #[test]
    fn an_unknown_code_is_not_guessed_at_but_its_label_still_counts() {
        assert!(recognise("{ code: 9999, errmsg: 'write conflict' }").is_err());
        let labelled = recognise("{ code: 9999, errorLabels: ['UnknownTransactionCommitResult'] }").unwrap();
        assert!(labelled.error.is_none() && labelled.label.unwrap().run_again.contains("Only the commit"));
    }
}
