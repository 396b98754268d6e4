//! Sends the methods that are one command: indexes, collections, and `runCommand`.

use bson::{Bson, Document, RawDocumentBuf, doc};
use itertools::Itertools;
use mongodb::options::ReadPreference;
use mongodb::{ClientSession, Database};

use super::reply::{Change, Sent, done};
use super::{Connection, Failure, Operation, reads};

/// A write error in the reply is a failure.
pub(super) async fn send(command: Document, to: Connection<'_>) -> Result<Document, Failure> {
    let reply = to.database.run_command(command).session(to.session).await?;
    Failure::in_reply(&reply).map_or(Ok(reply), Err)
}

/// To the primary, whatever the transaction's read preference.
pub(super) async fn send_write(
    command: RawDocumentBuf,
    database: &Database,
    session: &mut ClientSession,
) -> Result<RawDocumentBuf, Failure> {
    let call = database.run_raw_command(command).selection_criteria(ReadPreference::Primary.into());
    Ok(call.session(session).as_raw().await?)
}

pub(super) fn name_of(command: &Document) -> &str {
    command.keys().next().map_or("", String::as_str)
}

/// A raw command counts as a write unless it is a known read.
pub(super) fn may_write(op: &Operation) -> bool {
    !matches!(name_of(&op.document(0)), "find" | "count" | "distinct" | "ping" | "hello")
}

pub async fn run(op: &Operation, to: Connection<'_>) -> Sent {
    let command = op.document(0);
    let counter = match name_of(&command) {
        "insert" | "delete" => Some("n"),
        "update" => Some("nModified"),
        _ => None,
    };
    let reply = send(command, to).await?;
    let is_proven = counter.is_some_and(|counter| reply.get_i32(counter).is_ok_and(|count| count > 0));
    done(reply, Change::proven_if(is_proven).max(if op.writes() { Change::Possible } else { Change::None }))
}

async fn with_options(op: &Operation, mut command: Document, to: Connection<'_>) -> Sent {
    command.extend(op.all_options());
    done(send(command, to).await?, Change::Possible)
}

pub async fn create_collection(op: &Operation, to: Connection<'_>) -> Sent {
    with_options(op, doc! { "create": op.args[0].as_str() }, to).await
}

pub async fn drop_index(op: &Operation, to: Connection<'_>) -> Sent {
    let index = super::value::parsed(op.args[0].as_raw_bson_ref());
    with_options(op, doc! { "dropIndexes": &op.collection, "index": index }, to).await
}

pub(super) fn index_name(op: &Operation, keys: &Document) -> String {
    let part =
        |(field, kind): (&String, &Bson)| format!("{field}_{}", kind.as_str().map_or(kind.to_string(), str::to_owned));
    op.option("name").and_then(Bson::as_str).map_or_else(|| keys.iter().map(part).join("_"), str::to_owned)
}

/// Each of `given` is mongosh's keys, or the Node driver's `{ key, …options }`. Gives their names.
async fn create(op: &Operation, given: Vec<Document>, to: Connection<'_>) -> Result<Vec<Bson>, Failure> {
    let is_commands =
        |(name, _): &(String, Bson)| ["commitQuorum", "maxTimeMS", "writeConcern"].contains(&name.as_str());
    let (of_command, of_index): (Document, Document) = op.all_options().into_iter().partition(is_commands);
    let index = |given: Document| {
        let own = if given.get_document("key").is_ok() {
            given
        } else {
            doc! { "key": given }
        };
        let mut index = doc! { "name": own.get_document("key").map(|keys| index_name(op, keys)).ok() };
        index.extend(of_index.clone().into_iter().chain(own));
        index
    };
    let indexes: Vec<Document> = given.into_iter().map(index).collect();
    let names = indexes.iter().filter_map(|index| index.get("name").cloned()).collect();
    let mut command = doc! { "createIndexes": &op.collection, "indexes": indexes };
    command.extend(of_command);
    send(command, to).await.map(|_| names)
}

pub async fn create_index(op: &Operation, to: Connection<'_>) -> Sent {
    done(create(op, vec![doc! { "key": op.document(0) }], to).await?.pop(), Change::Possible)
}

pub async fn create_indexes(op: &Operation, to: Connection<'_>) -> Sent {
    done(create(op, op.stages(0), to).await?, Change::Possible)
}

pub async fn indexes(op: &Operation, to: Connection<'_>) -> Sent {
    let cursor = op.on(to.database).list_indexes().session(&mut *to.session).batch().await?;
    reads::fetch(op, reads::new(cursor), to.session).await
}

pub async fn drop(op: &Operation, to: Connection<'_>) -> Sent {
    op.on(to.database).drop().session(to.session).await?;
    done(true, Change::Possible)
}

pub async fn collection_names(_: &Operation, to: Connection<'_>) -> Sent {
    let mut names = to.database.list_collection_names().session(to.session).await?;
    names.sort();
    done(names, Change::None)
}
