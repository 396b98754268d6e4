//! Finds the error in a message, as the drivers for Node, Python, Java, Go and C# print it.

use itertools::Itertools;
use regex::Regex;

use super::manual::{self, ERRORS, KnownError, LABELS, Label};
use super::phrases::{OF_THE_DRIVERS, OF_THE_SERVER};
use crate::problem::{Problem, Result};
use crate::text::shortened;

/// What the user chose, and so may look like any error: a duplicate's key and names, and a validator's details.
const USERS_OWN: &str = r#"(?s)collection: \S+( index: \S+)?|(dup key|keyValue|keyPattern|errInfo)\\?['"]?\s*[:=]\s*(\{([^{}]|\{([^{}]|\{[^{}]*\})*\})*\}|\{.*)"#;
/// Other things have codes too.
const OTHER_NUMBERS: &str = r"(?i)\b(os|socket|http|status|exit|zip|postal|country)[ _-]?(error|code)\W*\d+";
/// The frames of a stack name the driver's functions, such as one that selects a server, whatever has gone wrong.
const FRAMES: &str = r"(?m)^[ \t]+at .*";
const CODE: &str = r#"(?i)^\s*(\d{1,9})\s*$|(?:^|[^\w.$-])(?:(?:err|error)?code|error)\\?['"]?\s*[:=]?\s*(\d{1,9})(?:$|[^\w.-]|\.(?:$|\D))|\bE(1100[01])\b"#;

pub struct Recognised {
    /// A code that `lab` does not know has no entry.
    pub error: Option<&'static KnownError>,
    pub code: Option<i64>,
    /// The retry label that the message has. It says more than the code can.
    pub label: Option<&'static Label>,
    pub shows_a_transaction: bool,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A name that is an ordinary word counts only alone, or in quotes or brackets.
fn by_name(message: &str) -> Option<&'static KnownError> {
    let is_named = |error: &KnownError, found: regex::Match| {
        let before = &message[..found.start()];
        let word = found.as_str();
        let is_marked = word.chars().skip(1).any(char::is_uppercase)
            || word.contains(char::is_numeric)
            || before.ends_with(['(', '\'', '"']);
        error.names.iter().any(|name| {
            *name == word && is_marked && !before.ends_with('.') || name.eq_ignore_ascii_case(message.trim())
        })
    };
    pattern(r"\w+").find_iter(message).find_map(|word| ERRORS.iter().find(|error| is_named(error, word)))
}

pub fn recognise(message: &str) -> Result<Recognised> {
    let with_frames = pattern(&format!("{USERS_OWN}|{OTHER_NUMBERS}")).replace_all(message, " ");
    let own = pattern(FRAMES).replace_all(&with_frames, " ");
    let lower = own.to_lowercase();
    let found = pattern(CODE).captures(&own);
    let code = found.and_then(|found| found.iter().skip(1).flatten().next()?.as_str().parse().ok());
    let has = |phrase: &str| pattern(phrase).is_match(&lower);
    let of_the_server = || manual::with_code(OF_THE_SERVER.iter().find(|(_, phrase)| has(phrase))?.0);
    let of_a_driver = || {
        OF_THE_DRIVERS
            .iter()
            .find(|(_, phrase)| has(phrase))
            .and_then(|(key, _)| ERRORS.iter().find(|it| it.key == *key))
    };
    let error = match code {
        Some(code) => manual::with_code(code),
        None => by_name(&own).or_else(of_the_server).or_else(of_a_driver),
    };
    let label = LABELS.iter().find(|label| lower.contains(&label.name.to_lowercase()));
    if error.is_some() || label.is_some() {
        let shows_a_transaction = pattern("(?i)transaction|txnnumber").is_match(&with_frames);
        return Ok(Recognised { error, code, label, shows_a_transaction });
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
    fn the_users_own_words_are_no_error_and_a_drivers_own_error_is_one() {
        let duplicate =
            |key| format!("E11000 duplicate key error collection: a.WriteConflict index: code_112 dup key: {key}");
        for (key, message) in [
            ("11000", &*duplicate("{ code: 482913 }")),
            ("11000", &duplicate("{ a: { code: 112 } }, full error: {'keyValue': {'code': 112}, 'code': 11000}")),
            ("11000", &duplicate(r#"{ name: "WriteConflict"#)),
            ("11000", "{ keyValue: { code: 251 }, code: 11000 }"),
            ("112", "status code 500: zip_code=24: Write conflict during plan execution"),
            ("11601", "(Interrupted) operation was interrupted"),
            ("11600", "Interrupted at shutdown"),
            ("263", "MongoServerError: $out cannot be used in a transaction"),
            ("263", "Stage not supported inside of a multi-document transaction: $merge"),
            (
                "72",
                "The readConcern level must be either 'local' (default), 'majority' or 'snapshot' in order to run in a transaction",
            ),
            ("20", "This MongoDB deployment does not support retryable writes. Please add retryWrites=false"),
            ("session", "MongoExpiredSessionError: Cannot use a session that has ended"),
            ("session", "MongoError: Use of expired sessions is not permitted"),
            ("session", "ended session was used"),
            (
                "timeout",
                "MongoOperationTimeoutException: Operation exceeded the timeout limit.\n\tat a.withServerSelection(A.java:1)",
            ),
            ("pool", "com.mongodb.MongoTimeoutException: Timeout waiting for a pooled item after 100 MILLISECONDS"),
            ("timeout", "MongoOperationTimeoutError: Timed out during socket read (500ms)"),
            ("timeout", "connection(db:27017[-4]) incomplete read of message header: context canceled"),
            (
                "pool",
                "com.mongodb.MongoTimeoutException: Timed out after 5 ms while waiting for a connection to server db:27017.",
            ),
            (
                "pool",
                "MongoWaitQueueFullException: The wait queue for acquiring a connection to server db:27017 is full.",
            ),
            ("network", "Connection pool for ServerId{clusterId=ClusterId{value='1'}, address=db:27017} is paused"),
            ("network", "The connection pool is in paused state for server db:27017."),
            ("network", "write tcp 10.0.0.1:4->10.0.0.2:27017: write: broken pipe"),
            (
                "network",
                "MongoDB.Driver.MongoConnectionException: An exception occurred while receiving a message from the server.",
            ),
            (
                "network",
                "System.TimeoutException: A timeout occurred after 30000ms selecting a server using CompositeServerSelector",
            ),
        ] {
            assert_eq!(recognise(message).unwrap().error.unwrap().key, key, "{message}");
        }
    }

    #[test]
    fn an_unknown_code_is_not_guessed_at_but_its_label_still_counts() {
        assert!(recognise("{ code: 9999, errmsg: 'write conflict' }").is_err());
        let labelled = recognise("{ code: 9999, errorLabels: ['UnknownTransactionCommitResult'] }").unwrap();
        assert!(labelled.error.is_none() && labelled.label.unwrap().run_again.contains("Only the commit"));
    }
}
