//! The server's counters, under names that are the same on every version.

use std::time::Duration;

use bson::{Bson, Document, RawBsonRef, RawDocument, doc};
use mongodb::Client;

use super::Failure;

pub const STARTED: &str = "transactions_started";
pub const COMMITTED: &str = "transactions_committed";
pub const ABORTED: &str = "transactions_aborted";
pub const OPEN: &str = "transactions_open";
pub const PREPARED: &str = "transactions_prepared";
pub const TWO_PHASE: &str = "two_phase_commits";
pub const WRITE_CONFLICTS: &str = "write_conflicts";
pub const CACHE_DIRTY: &str = "cache_dirty_bytes";
pub const LAG: &str = "replication_lag_ms";
pub const PRIMARY: &str = "is_primary";

/// A counter may have several places; the first that exists is used.
const COUNTERS: &[(&str, &[&str])] = &[
    (STARTED, &["transactions.totalStarted"]),
    (COMMITTED, &["transactions.totalCommitted"]),
    (ABORTED, &["transactions.totalAborted"]),
    (OPEN, &["transactions.currentOpen"]),
    (PREPARED, &["transactions.currentPrepared"]),
    (TWO_PHASE, &["transactions.commitTypes.twoPhaseCommit.successful"]),
    // On 7.0, `metrics.operation.writeConflicts` misses the conflicts inside transactions.
    (WRITE_CONFLICTS, &["wiredTiger.transaction.update conflicts"]),
    ("write_tickets_out", &["queues.execution.write.out", "wiredTiger.concurrentTransactions.write.out"]),
    (
        "write_tickets_available",
        &["queues.execution.write.available", "wiredTiger.concurrentTransactions.write.available"],
    ),
    ("read_tickets_out", &["queues.execution.read.out", "wiredTiger.concurrentTransactions.read.out"]),
    (
        "read_tickets_available",
        &["queues.execution.read.available", "wiredTiger.concurrentTransactions.read.available"],
    ),
    ("cache_bytes", &["wiredTiger.cache.bytes currently in the cache"]),
    (CACHE_DIRTY, &["wiredTiger.cache.tracked dirty bytes in the cache"]),
    ("cache_max_bytes", &["wiredTiger.cache.maximum bytes configured"]),
];

pub struct Status {
    /// A `mongos` counts as primary: transactions start there.
    pub is_primary: bool,
    pub uptime_ms: i64,
    pub counters: Vec<(&'static str, i64)>,
}

impl Status {
    pub async fn ask(client: &Client, limit: Duration) -> Result<Self, Failure> {
        let admin = client.database("admin");
        let command = doc! { "serverStatus": 1, "metrics": 0, "locks": 0, "tcmalloc": 0 };
        let reply = super::answered(limit, async move { admin.run_command(command).as_raw().await }).await?;
        let count = |path: &&str| match find(&reply, path)? {
            RawBsonRef::Int32(count) => Some(count.into()),
            RawBsonRef::Int64(count) => Some(count),
            RawBsonRef::Double(count) => Some(count as i64),
            _ => None,
        };
        let counters = COUNTERS.iter().filter_map(|(name, paths)| Some((*name, paths.iter().find_map(count)?)));
        Ok(Self {
            is_primary: find(&reply, "repl.isWritablePrimary").is_none_or(|is| is.as_bool() == Some(true)),
            uptime_ms: count(&"uptimeMillis").unwrap_or_default(),
            counters: counters.collect(),
        })
    }

    pub fn get(&self, counter: &str) -> Option<i64> {
        self.counters.iter().find(|(name, _)| *name == counter).map(|(_, value)| *value)
    }
}

fn find<'a>(document: &'a RawDocument, path: &str) -> Option<RawBsonRef<'a>> {
    path.split('.').try_fold(RawBsonRef::Document(document), |value, key| value.as_document()?.get(key).ok()?)
}

/// How far each member is behind the primary in milliseconds, as the primary sees it. That covers
/// members that are paused and cannot speak for themselves.
pub async fn lags(primary: &Client, limit: Duration) -> Result<Vec<(String, i64)>, Failure> {
    let reply = super::admin(primary, doc! { "replSetGetStatus": 1 }, limit).await?;
    let applied = |member: &Document| {
        let millis = member.get_datetime("lastAppliedWallTime").ok()?.timestamp_millis();
        Some((member.get_str("name").ok()?.to_owned(), millis)).filter(|_| millis > 0)
    };
    let members = reply.get_array("members").into_iter().flatten().filter_map(Bson::as_document);
    let members: Vec<_> = members.filter_map(applied).collect();
    let newest = members.iter().map(|(_, applied)| *applied).max().unwrap_or_default();
    Ok(members.into_iter().map(|(name, applied)| (name, newest - applied)).collect())
}
