//! What one record of a server's log says about transactions.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::mongo::WRITE_CONFLICT;
use crate::text::shortened;

const LONGEST_NAME: usize = 120;
/// A transaction gives up on a lock after this long, by default.
const LOCK_TIMEOUT_MICROS: i64 = 5000;
/// Two plain writes conflict now and then. One that waits for a transaction does so again and again.
const MANY_CONFLICTS: i64 = 20;
const DDL: [&str; 6] = ["createIndexes", "dropIndexes", "collMod", "drop", "dropDatabase", "renameCollection"];

/// A session's id, and a number.
pub type TransactionId = (String, i64);

pub struct Record {
    /// In milliseconds.
    pub time: i64,
    pub event: Event,
}

pub enum Event {
    Connected {
        connection: String,
        application: String,
    },
    Disconnected {
        connection: String,
    },
    Expired(TransactionId),
    Ended {
        id: TransactionId,
        connection: String,
        has_committed: bool,
        took_ms: i64,
    },
    /// Between these two, an index build takes its lock. From 8.0 on, a command that only waited is not logged as slow.
    IndexBuildAsked {
        connection: String,
        namespace: String,
    },
    IndexBuildBegun {
        connection: String,
    },
    Operation(Operation),
    SteppedDown,
    Elected,
    Irrelevant,
}

/// A slow operation.
pub struct Operation {
    pub connection: String,
    pub application: String,
    /// Empty for a commit or an abort.
    pub namespace: String,
    pub session: Option<String>,
    pub took_ms: i64,
    /// The code and its name.
    pub error: Option<(i64, String)>,
    /// The log has no code for an insert that the server refused.
    pub has_inserted_nothing: bool,
    pub kind: Kind,
}

#[derive(PartialEq)]
pub enum Kind {
    /// With the number of its transaction.
    InTransaction(i64),
    /// One statement of an update or a delete. The whole command follows, with the session and without the error.
    Statement {
        has_waited: bool,
    },
    WaitingDdl,
    Other,
}

#[derive(Deserialize)]
struct Head<'a> {
    t: Time,
    id: i64,
    ctx: String,
    #[serde(borrow)]
    attr: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Time {
    #[serde(rename = "$date")]
    date: jiff::Timestamp,
}

fn text(value: &Value) -> String {
    shortened(value.as_str().unwrap_or_default(), LONGEST_NAME)
}

impl Record {
    pub fn read(json: &str) -> Option<Self> {
        let head: Head = serde_json::from_str(json).ok()?;
        Some(Self { time: head.t.date.as_millisecond(), event: head.event().unwrap_or(Event::Irrelevant) })
    }
}

impl Head<'_> {
    /// Goes by the entries' ids, which stay the same across versions.
    fn event(&self) -> Option<Event> {
        let attr = || serde_json::from_str::<Value>(self.attr?.get()).ok();
        let connection = || shortened(&self.ctx, LONGEST_NAME);
        Some(match self.id {
            51800 => {
                Event::Connected { connection: connection(), application: text(&attr()?["doc"]["application"]["name"]) }
            }
            22944 => Event::Disconnected { connection: connection() },
            20707 => {
                let attr = attr()?;
                let number = attr["txnNumberAndRetryCounter"]["txnNumber"].as_i64().or(attr["txnNumber"].as_i64());
                Event::Expired((text(&attr["sessionId"]["uuid"]["$uuid"]), number?))
            }
            51802 | 51805 => {
                let attr = attr()?;
                let id = (text(&attr["parameters"]["lsid"]["id"]["$uuid"]), attr["parameters"]["txnNumber"].as_i64()?);
                let has_committed = attr["terminationCause"] == "committed";
                let took_ms = attr["durationMillis"].as_i64()?;
                Event::Ended { id, connection: connection(), has_committed, took_ms }
            }
            20438 => Event::IndexBuildAsked { connection: connection(), namespace: text(&attr()?["namespace"]) },
            20440 => Event::IndexBuildBegun { connection: connection() },
            51803 => Event::Operation(operation(&attr()?, connection())),
            21358 if attr()?["oldState"] == "PRIMARY" => Event::SteppedDown,
            // The first term is the set's own start.
            21450 if attr()?["term"].as_i64()? > 1 => Event::Elected,
            _ => return None,
        })
    }
}

fn operation(attr: &Value, connection: String) -> Operation {
    let command = &attr["command"];
    let number = |value: &Value| value.as_i64().unwrap_or(0);
    let first = command.as_object().and_then(|command| command.iter().next());
    let (name, collection) =
        first.map_or(("", ""), |(name, value)| (name.as_str(), value.as_str().unwrap_or_default()));
    let lock_waits = ["Database", "Collection"].map(|lock| &attr["locks"][lock]["timeAcquiringMicros"]);
    let has_waited_for_lock =
        lock_waits.iter().any(|waits| number(&waits["W"]).max(number(&waits["R"])) > LOCK_TIMEOUT_MICROS);
    let mut error = attr["errCode"].as_i64().map(|code| (code, text(&attr["errName"])));
    let kind = match command["txnNumber"].as_i64() {
        Some(number) if command["autocommit"] == false => Kind::InTransaction(number),
        // A secondary repeats the command on a thread of its own.
        _ if DDL.contains(&name) && has_waited_for_lock && connection.starts_with("conn") => Kind::WaitingDdl,
        _ if attr["type"] == "update" || attr["type"] == "remove" => {
            let is_refused = error.as_ref().is_some_and(|(code, _)| *code == i64::from(WRITE_CONFLICT));
            Kind::Statement { has_waited: number(&attr["writeConflicts"]) >= MANY_CONFLICTS && !is_refused }
        }
        _ => Kind::Other,
    };
    // A write concern's error is in the reply, and only the wait is in the log.
    let limit = number(&attr["writeConcern"]["wtimeout"]);
    if name == "commitTransaction" && limit > 0 && number(&attr["waitForWriteConcernDurationMillis"]) >= limit {
        error.get_or_insert((64, "WriteConcernFailed".to_owned()));
    }
    let namespace = text(&attr["ns"]);
    Operation {
        namespace: match namespace.strip_suffix("$cmd") {
            Some(_) if collection.is_empty() => String::new(),
            Some(database) => shortened(&format!("{database}{collection}"), LONGEST_NAME),
            None => namespace,
        },
        application: text(&attr["appName"]),
        session: Some(text(&command["lsid"]["id"]["$uuid"])).filter(|id| !id.is_empty()),
        took_ms: number(&attr["durationMillis"]),
        has_inserted_nothing: name == "insert" && attr["ninserted"] == 0,
        connection,
        error,
        kind,
    }
}
