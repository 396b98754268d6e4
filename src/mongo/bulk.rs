//! `bulkWrite`, as batches of insert, update and delete commands, which every server version has.

use bson::oid::ObjectId;
use bson::{Bson, Document, RawArray, RawArrayBuf, RawDocumentBuf, doc};
use itertools::Itertools;

use super::reply::{Change, Sent, done};
use super::value::{integer, parsed, raw};
use super::writes::is_update;
use super::{Connection, Failure, Fields, Operation, commands};
use crate::problem::{Context, Problem, Result};

/// The server's limits on one command, less some room for its other fields.
const MOST_STATEMENTS: usize = 100_000;
const MOST_BYTES: usize = 14 << 20;
const OPERATIONS: [&str; 6] = ["insertOne", "updateOne", "updateMany", "replaceOne", "deleteOne", "deleteMany"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Insert,
    Update,
    Delete,
}

pub struct Statement {
    kind: Kind,
    /// Its place among the operations.
    index: usize,
    body: RawDocumentBuf,
}

pub(super) fn statements(operations: &RawArray) -> Result<Vec<Statement>> {
    let statement = |(index, operation)| {
        let only = if let Bson::Document(it) = parsed(operation) { it.into_iter().exactly_one().ok() } else { None };
        let Some((name, Bson::Document(fields))) = only else {
            return Err(Problem::mistake(format!(
                "bulkWrite: operation {index} must look like {{ insertOne: {{ … }} }}"
            )));
        };
        let (kind, body) = read(&name, fields)?;
        Ok(Statement { kind, index, body: raw(&body)? })
    };
    let statements: Vec<_> = operations.into_iter().flatten().enumerate().map(statement).try_collect()?;
    if statements.is_empty() { Err(Problem::mistake("bulkWrite needs at least one operation")) } else { Ok(statements) }
}

fn read(name: &str, fields: Document) -> Result<(Kind, Document)> {
    let (kind, known): (_, &[&str]) = match name {
        "insertOne" => (Kind::Insert, &["document"]),
        "updateOne" | "updateMany" => {
            (Kind::Update, &["filter", "update", "upsert", "arrayFilters", "hint", "collation"])
        }
        "replaceOne" => (Kind::Update, &["filter", "replacement", "upsert", "hint", "collation"]),
        "deleteOne" | "deleteMany" => (Kind::Delete, &["filter", "hint", "collation"]),
        _ => return Err(Problem::unknown("bulkWrite", "operation", name, &OPERATIONS)),
    };
    let mut fields = Fields::new("bulkWrite", fields, known)?;
    let missing = |field: &str| Problem::mistake(format!("bulkWrite: {name} needs `{field}`"));
    let first: Document = fields.take(known[0])?.ok_or_else(|| missing(known[0]))?;
    let mut body = match kind {
        Kind::Insert if first.get("_id").is_some_and(|id| *id != Bson::Null) => first,
        Kind::Insert => [("_id".to_owned(), ObjectId::new().into())]
            .into_iter()
            .chain(first.into_iter().filter(|it| it.0 != "_id"))
            .collect(),
        Kind::Delete => doc! { "q": first, "limit": i32::from(name == "deleteOne") },
        Kind::Update => {
            let update: Bson = fields.take(known[1])?.ok_or_else(|| missing(known[1]))?;
            let as_bytes = bson::RawBson::try_from(update.clone()).or_mistake("bulkWrite")?;
            if is_update(as_bytes.as_raw_bson_ref()) == (name == "replaceOne") {
                let must = if name == "replaceOne" { "must not" } else { "must" };
                return Err(Problem::mistake(format!(
                    "bulkWrite: the `{}` of {name} {must} use operators such as $set",
                    known[1]
                )));
            }
            doc! { "q": first, "u": update, "multi": name == "updateMany" }
        }
    };
    body.extend(fields.rest().into_iter().filter(|(_, value)| *value != Bson::Null));
    Ok((kind, body))
}

#[derive(Default)]
pub struct Counts {
    inserted_ids: Document,
    upserted_ids: Document,
    matched: i64,
    modified: i64,
    deleted: i64,
    errors: Vec<Document>,
    concern_error: Option<Bson>,
}

impl Counts {
    fn add(&mut self, batch: &[Statement], reply: &Document, stops_at_error: bool) {
        let count = |key| reply.get(key).and_then(integer).unwrap_or(0);
        let listed = |key| {
            let entries = reply.get_array(key).into_iter().flatten().filter_map(Bson::as_document);
            entries.filter_map(|entry| Some((batch.get(integer(entry.get("index")?)? as usize)?.index, entry)))
        };
        let failed: std::collections::BTreeSet<usize> = listed("writeErrors").map(|(index, _)| index).collect();
        for (index, error) in listed("writeErrors") {
            let mut error = error.clone();
            error.insert("index", index as i64);
            self.errors.push(error);
        }
        self.concern_error = self.concern_error.take().or(reply.get("writeConcernError").cloned());
        match batch[0].kind {
            Kind::Insert => {
                let tried = batch.iter().take_while(|it| !stops_at_error || !failed.contains(&it.index));
                let id = |it: &Statement| Some((it.index.to_string(), parsed(it.body.get("_id").ok()??)));
                self.inserted_ids.extend(tried.filter(|it| !failed.contains(&it.index)).filter_map(id));
            }
            Kind::Update => {
                let id = |(index, it): (usize, &Document)| Some((index.to_string(), it.get("_id")?.clone()));
                self.upserted_ids.extend(listed("upserted").filter_map(id));
                self.matched += count("n") - listed("upserted").count() as i64;
                self.modified += count("nModified");
            }
            Kind::Delete => self.deleted += count("n"),
        }
    }

    pub fn result(&self) -> Document {
        doc! {
            "acknowledged": true,
            "insertedCount": self.inserted_ids.len() as i64,
            "insertedIds": &self.inserted_ids,
            "matchedCount": self.matched,
            "modifiedCount": self.modified,
            "deletedCount": self.deleted,
            "upsertedCount": self.upserted_ids.len() as i64,
            "upsertedIds": &self.upserted_ids,
        }
    }

    fn finish(mut self) -> Sent {
        let result = self.result();
        self.errors.sort_by_key(|error| error.get_i64("index").ok());
        let mut reply = doc! { "ok": 1, "writeErrors": self.errors };
        reply.extend(self.concern_error.map(|error| ("writeConcernError".to_owned(), error)));
        if let Some(mut failure) = Failure::in_reply(&reply) {
            let details = failure.details.get_or_insert_default();
            details.insert("result", &result);
            details.extend(result.into_iter().filter(|(key, _)| key != "acknowledged"));
            return Err(failure);
        }
        let changed = self.inserted_ids.len() + self.upserted_ids.len() + (self.modified + self.deleted) as usize;
        done(result, Change::of_counts(self.matched as u64, changed as u64))
    }
}

/// How many statements from the start of `rest` fit in one command.
fn batch_length(rest: &[Statement]) -> usize {
    let mut bytes = 0;
    let fits = |next: &&Statement| {
        bytes += next.body.as_bytes().len();
        next.kind == rest[0].kind && bytes <= MOST_BYTES
    };
    rest.iter().take(MOST_STATEMENTS).take_while(fits).count().max(1)
}

pub async fn write(op: &Operation, to: Connection<'_>) -> Sent {
    let operations = op.args[0].as_array().expect("its shape was checked");
    let mut statements = statements(operations).expect("they were checked");
    let is_ordered = op.option("ordered") != Some(&Bson::Boolean(false));
    if !is_ordered {
        statements.sort_by_key(|statement| statement.kind);
    }
    let mut options = op.all_options();
    if let Some(concern) = to.database.write_concern().filter(|_| !to.in_transaction) {
        options.entry("writeConcern").or_insert(bson::serialize_to_bson(concern).unwrap_or_default());
    }
    let mut counts = Counts::default();
    let mut rest = &statements[..];
    // A write error ends a transaction, so nothing can follow it there.
    let stops_at_error = is_ordered || to.in_transaction;
    while !rest.is_empty() && (counts.errors.is_empty() || !stops_at_error) {
        let batch;
        (batch, rest) = rest.split_at(batch_length(rest));
        let (name, key) = match batch[0].kind {
            Kind::Insert => (bson::cstr!("insert"), bson::cstr!("documents")),
            Kind::Update => (bson::cstr!("update"), bson::cstr!("updates")),
            Kind::Delete => (bson::cstr!("delete"), bson::cstr!("deletes")),
        };
        let mut command = RawDocumentBuf::new();
        command.append(name, op.collection.as_str());
        command.append(key, batch.iter().map(|it| &it.body).collect::<RawArrayBuf>());
        super::value::append_all(&mut command, &options);
        let reply = commands::send_write(command, to.database, to.session).await?;
        counts.add(batch, &reply.try_into().unwrap_or_default(), stops_at_error);
    }
    counts.finish()
}
