//! Reads the oplog from a mark onwards.

use std::collections::BTreeMap;

use bson::{Bson, Document, Timestamp, doc};
use futures_util::TryStreamExt;
use mongodb::{Client, Collection};

use super::Failure;

/// The part of the oplog that was written after a mark.
#[derive(Clone)]
pub struct Oplog {
    entries: Collection<Document>,
    mark: Timestamp,
}

/// How often each kind of write reached each collection: `(namespace, "insert")` and so on.
pub type Effects = BTreeMap<(String, &'static str), u64>;

impl Oplog {
    /// Marks the oplog's present end. An error says why it cannot be read.
    pub async fn from_now(client: &Client) -> Result<Self, String> {
        let entries = client.database("local").collection("oplog.rs");
        Ok(Self { mark: edge(&entries, -1).await?, entries })
    }

    async fn read(
        &self,
        mut filter: Document,
        projection: Option<Document>,
        mut visit: impl FnMut(Document),
    ) -> Result<(), String> {
        filter.insert("ts", doc! { "$gt": self.mark });
        let mut find = self.entries.find(filter).batch_size(2000);
        if let Some(projection) = projection {
            find = find.projection(projection);
        }
        let mut cursor = find.await.map_err(unreadable)?;
        while let Some(entry) = cursor.try_next().await.map_err(unreadable)? {
            visit(entry);
        }
        // Asked last, because the server may drop old entries while they are being read.
        if edge(&self.entries, 1).await? > self.mark {
            return Err("the oplog no longer covers the trial".to_owned());
        }
        Ok(())
    }

    pub async fn of_session(&self, session: &Document) -> Result<Vec<Document>, String> {
        let mut entries = Vec::new();
        self.read(doc! { "lsid.id": session.get("id") }, None, |entry| entries.push(entry)).await.map(|()| entries)
    }

    /// Gives the session id and number of each transaction that committed a write.
    pub async fn commits(&self, mut visit: impl FnMut(&Bson, i64)) -> Result<(), String> {
        // A transaction may span several entries, and only the last is its commit.
        let filter = doc! {
            "op": "c",
            "txnNumber": { "$exists": true },
            "o.partialTxn": { "$exists": false },
            "o.prepare": { "$exists": false },
            "$or": [{ "o.applyOps": { "$exists": true } }, { "o.commitTransaction": { "$exists": true } }],
        };
        let projection = doc! { "_id": 0, "session": "$lsid.id", "txnNumber": 1 };
        self.read(filter, Some(projection), |entry| {
            if let (Some(session), Ok(number)) = (entry.get("session"), entry.get_i64("txnNumber")) {
                visit(session, number);
            }
        })
        .await
    }

    /// The writes to collections that are not the server's own.
    pub async fn effects(&self) -> Result<Effects, String> {
        let mut effects = Effects::new();
        let mut count = |write: &Document| {
            let namespace = write.get_str("ns").unwrap_or_default();
            let kind = match write.get_str("op") {
                _ if namespace.starts_with("config.") || namespace.starts_with("admin.system.") => return,
                Ok("i") => "insert",
                Ok("u") => "update",
                Ok("d") => "delete",
                _ => return,
            };
            *effects.entry((namespace.to_owned(), kind)).or_default() += 1;
        };
        let projection = doc! { "op": 1, "ns": 1, "o.applyOps.op": 1, "o.applyOps.ns": 1 };
        self.read(doc! { "op": { "$ne": "n" } }, Some(projection), |entry| {
            count(&entry);
            let batch = entry.get_document("o").and_then(|body| body.get_array("applyOps"));
            let batch = batch.ok().filter(|_| entry.get_str("op").is_ok_and(|op| op == "c"));
            batch.into_iter().flatten().filter_map(Bson::as_document).for_each(&mut count);
        })
        .await?;
        Ok(effects)
    }
}

/// The time of the oldest entry (1) or of the newest (-1).
async fn edge(entries: &Collection<Document>, direction: i32) -> Result<Timestamp, String> {
    let find = entries.find_one(doc! {}).sort(doc! { "$natural": direction }).projection(doc! { "ts": 1 });
    let entry = find.await.map_err(unreadable)?;
    entry.and_then(|entry| entry.get_timestamp("ts").ok()).ok_or_else(|| "this server has no oplog".to_owned())
}

fn unreadable(error: mongodb::error::Error) -> String {
    format!("the oplog cannot be read: {}", Failure::from(error).brief())
}
