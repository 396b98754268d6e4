//! Reads the oplog from a mark onwards. A sharded cluster has one for each shard.

use std::collections::HashMap;

use bson::{Bson, Document, Timestamp, doc};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use mongodb::{Client, Collection};

use super::Failure;

/// The part of the oplog that was written after a mark.
#[derive(Clone)]
pub struct Oplog(Vec<Source>);

#[derive(Clone)]
struct Source {
    entries: Collection<Document>,
    mark: Timestamp,
    /// How far [`Oplog::new_writes`] has come.
    read: Timestamp,
    /// Where it stops, if not at the end.
    until: Option<Timestamp>,
    /// The writes of transactions that have not committed yet, by session and number.
    pending: HashMap<String, Vec<Write>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum WriteKind {
    Insert,
    Update,
    Delete,
    /// Of a whole collection, by a drop or a rename.
    Replacement,
    /// A collection was created, or its indexes or options changed.
    Definition,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub namespace: String,
    pub kind: WriteKind,
    /// Absent if any document of the collection may have changed.
    pub id: Option<Bson>,
    /// The paths that an update changed. The empty one stands for the whole document.
    pub fields: Vec<String>,
}

impl Oplog {
    /// Marks the present end of each replica set's oplog. An error says why one cannot be read.
    pub async fn from_now(replica_sets: &[Client]) -> Result<Self, String> {
        let source = |client: &Client| Source::new(client.database("local").collection("oplog.rs"));
        try_join_all(replica_sets.iter().map(source)).await.map(Self)
    }

    pub async fn mark_again(&mut self) -> Result<(), String> {
        try_join_all(self.0.iter().map(|source| Source::new(source.entries.clone())))
            .await
            .map(|sources| self.0 = sources)
    }

    /// What is still unread, up to a time.
    pub fn up_to(mut self, time: Option<Timestamp>) -> Self {
        for source in &mut self.0 {
            source.until = time;
        }
        self
    }

    /// The part that was written after one time, and up to another.
    pub fn between(&self, from: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        let part = |source: &Source| {
            let mark = from.unwrap_or(source.mark);
            Source { entries: source.entries.clone(), mark, read: mark, until, pending: HashMap::new() }
        };
        Self(self.0.iter().map(part).collect())
    }

    pub fn spans_shards(&self) -> bool {
        self.0.len() > 1
    }

    /// A cluster time at which everything before the mark can be read.
    pub fn marked_at(&self) -> Option<Timestamp> {
        self.0.iter().map(|source| source.mark).max()
    }

    pub async fn of_session(&self, session: &Document) -> Result<Vec<Document>, String> {
        let mut entries = Vec::new();
        for source in &self.0 {
            let filter = doc! { "lsid.id": session.get("id") };
            read(&source.entries, source.mark, filter, doc! {}, |entry| {
                entries.push(entry);
                true
            })
            .await?;
        }
        entries.sort_by_key(|entry| entry.get_timestamp("ts").ok());
        Ok(entries)
    }

    /// Gives the session id and number of each transaction that committed a write, once for each shard that it wrote to.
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
        for source in &self.0 {
            let note = |entry: Document| {
                if let (Some(session), Ok(number)) = (entry.get("session"), entry.get_i64("txnNumber")) {
                    visit(session, number);
                }
                true
            };
            read(&source.entries, source.mark, filter.clone(), projection.clone(), note).await?;
        }
        Ok(())
    }

    /// The committed writes since this was last called, to collections that are not the server's own.
    /// It stops when `visit` says no.
    pub async fn new_writes(&mut self, mut visit: impl FnMut(Write) -> bool) -> Result<(), String> {
        let of_a_write = ["op", "ns", "o2._id", "o._id", "o.diff", "o.to"].into_iter().map(str::to_owned);
        let of_a_write = of_a_write.chain(REPLACING.iter().chain(&DEFINING).map(|name| format!("o.{name}")));
        let others =
            ["ts", "lsid", "txnNumber", "o.partialTxn", "o.prepare", "o.commitTransaction", "o.abortTransaction"];
        let paths = of_a_write.flat_map(|path| [format!("o.applyOps.{path}"), path]).chain(others.map(str::to_owned));
        let projection: Document = paths.map(|path| (path, Bson::Int32(1))).collect();
        for Source { entries, read: position, until, pending, .. } in &mut self.0 {
            let mut filter = doc! { "op": { "$ne": "n" }, "fromMigrate": { "$ne": true } };
            filter.extend(until.map(|until| ("$and".to_owned(), bson::bson!([{ "ts": { "$lte": until } }]))));
            read(entries, *position, filter, projection.clone(), |entry| {
                *position = entry.get_timestamp("ts").unwrap_or(*position);
                committed(&entry, pending).into_iter().all(&mut visit)
            })
            .await?;
        }
        Ok(())
    }
}

impl Source {
    async fn new(entries: Collection<Document>) -> Result<Self, String> {
        let mark = edge(&entries, -1).await?;
        Ok(Self { entries, mark, read: mark, until: None, pending: HashMap::new() })
    }
}

async fn read(
    entries: &Collection<Document>,
    after: Timestamp,
    mut filter: Document,
    projection: Document,
    mut visit: impl FnMut(Document) -> bool,
) -> Result<(), String> {
    filter.insert("ts", doc! { "$gt": after });
    let mut cursor = entries.find(filter).batch_size(2000).projection(projection).await.map_err(unreadable)?;
    while let Some(entry) = cursor.try_next().await.map_err(unreadable)? {
        if !visit(entry) {
            break;
        }
    }
    // Asked last, because the server may drop old entries while they are being read.
    if edge(entries, 1).await? > after {
        return Err("the oplog no longer covers the trial".to_owned());
    }
    Ok(())
}

/// The writes that take effect with this entry. A prepared transaction may still abort.
fn committed(entry: &Document, pending: &mut HashMap<String, Vec<Write>>) -> Vec<Write> {
    let body = entry.get_document("o").ok().filter(|_| entry.get_str("op").is_ok_and(|op| op == "c"));
    let has = |key| body.is_some_and(|body| body.contains_key(key));
    if !["applyOps", "commitTransaction", "abortTransaction"].into_iter().any(has) {
        return writes(entry);
    }
    let transaction = format!("{:?} {:?}", entry.get("lsid"), entry.get("txnNumber"));
    let mut all = pending.remove(&transaction).unwrap_or_default();
    let batch = body.and_then(|body| body.get_array("applyOps").ok()).into_iter().flatten();
    all.extend(batch.filter_map(Bson::as_document).flat_map(writes));
    if has("partialTxn") || has("prepare") {
        pending.insert(transaction, std::mem::take(&mut all));
    }
    if has("abortTransaction") { Vec::new() } else { all }
}

const REPLACING: [&str; 2] = ["drop", "renameCollection"];
const DEFINING: [&str; 5] = ["create", "createIndexes", "commitIndexBuild", "dropIndexes", "collMod"];

fn writes(entry: &Document) -> Vec<Write> {
    let namespace = entry.get_str("ns").unwrap_or_default();
    let empty = Document::new();
    let body = entry.get_document("o").unwrap_or(&empty);
    let write = |namespace: &str, kind, id: Option<&Bson>, fields| Write {
        namespace: namespace.to_owned(),
        kind,
        id: id.cloned(),
        fields,
    };
    let whole = |name: &str, kind| write(&namespace.replace("$cmd", name), kind, None, Vec::new());
    let all = match entry.get_str("op").unwrap_or_default() {
        "i" => vec![write(namespace, WriteKind::Insert, body.get("_id"), Vec::new())],
        "d" => vec![write(namespace, WriteKind::Delete, body.get("_id"), Vec::new())],
        "u" => {
            let fields = body.get_document("diff").map_or(vec![String::new()], |diff| changed_paths(diff, ""));
            vec![write(
                namespace,
                WriteKind::Update,
                entry.get_document("o2").ok().and_then(|it| it.get("_id")),
                fields,
            )]
        }
        _ if let Ok(name) = body.get_str("drop") => vec![whole(name, WriteKind::Replacement)],
        _ if let (Ok(from), Ok(to)) = (body.get_str("renameCollection"), body.get_str("to")) => {
            [from, to].map(|name| write(name, WriteKind::Replacement, None, Vec::new())).to_vec()
        }
        _ => DEFINING.iter().filter_map(|key| Some(whole(body.get_str(key).ok()?, WriteKind::Definition))).collect(),
    };
    all.into_iter().filter_map(as_the_user_sees_it).collect()
}

fn as_the_user_sees_it(write: Write) -> Option<Write> {
    let (database, collection) = write.namespace.split_once('.')?;
    match collection.strip_prefix("system.buckets.") {
        _ if ["config", "local"].contains(&database) || collection.contains("tmp.agg_out.") => None,
        // A measurement goes into a new bucket, or updates one.
        Some(series) => {
            let kind = if write.kind == WriteKind::Update { WriteKind::Insert } else { write.kind };
            Some(Write { namespace: format!("{database}.{series}"), kind, id: None, fields: Vec::new() })
        }
        None if collection == "system.views" => Some(Write { kind: WriteKind::Definition, ..write }),
        None => is_the_users(collection).then_some(write),
    }
}

/// Whether a collection holds what a program put there, as opposed to the server's own records.
pub fn is_the_users(collection: &str) -> bool {
    collection.strip_prefix("system.").is_none_or(|name| ["js", "users", "roles"].contains(&name))
}

/// Reads an update's `diff`: `i`, `u` and `d` list fields, `sNAME` goes into one, and `uN` sets an array's element.
fn changed_paths(diff: &Document, above: &str) -> Vec<String> {
    let paths = |(key, value): (&String, &Bson)| match (key.split_at_checked(1), value) {
        (Some(("i" | "u" | "d", "")), Bson::Document(fields)) => {
            fields.keys().map(|name| format!("{above}{name}")).collect()
        }
        (Some(("s", name)), Bson::Document(inner)) => changed_paths(inner, &format!("{above}{name}.")),
        (Some(("u", index)), _) => vec![format!("{above}{index}")],
        (Some(("l", "")), _) => vec![above.trim_end_matches('.').to_owned()],
        _ => Vec::new(),
    };
    diff.iter().flat_map(paths).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prepared_write_counts_only_once_its_transaction_commits() {
        let entry =
            |number: i64, body: Document| doc! { "op": "c", "lsid": { "id": 1 }, "txnNumber": number, "o": body };
        let prepare = || doc! { "applyOps": [{ "op": "i", "ns": "a.b", "o": { "_id": 1 } }], "prepare": true };
        let entries = [
            entry(1, prepare()),
            entry(1, doc! { "abortTransaction": 1 }),
            entry(2, prepare()),
            entry(2, doc! { "commitTransaction": 1 }),
        ];
        let mut pending = HashMap::new();
        assert_eq!(entries.map(|entry| committed(&entry, &mut pending).len()), [0, 0, 0, 1]);
    }

    #[test]
    fn a_diff_gives_the_paths_that_changed() {
        let diff = doc! { "u": { "a": 1 }, "sb": { "d": { "c": false }, "slist": { "a": true, "u2": 5 } } };
        assert_eq!(changed_paths(&diff, ""), ["a", "b.c", "b.list.2"]);
    }
}
