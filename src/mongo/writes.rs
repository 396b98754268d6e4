//! Sends the methods that write documents.
//!
//! The driver's own methods retry a write outside a transaction, which a raw command cannot ask for. Inside
//! one nothing is retried, so there an update or a delete goes to the wire as the bytes that it already is.

use std::borrow::Cow;

use bson::{Bson, Document, RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, cstr, doc, rawdoc};
use mongodb::options::*;
use mongodb::results::UpdateResult;

use super::reads::Options;
use super::reply::{Change, Done, Output, Sent, done};
use super::value::{append_all, parsed, raw_integer};
use super::{Connection, Failure, Method, Operation, commands};

/// The options that belong to one statement of a write command, and not to the command.
const OF_A_STATEMENT: [&str; 4] = ["upsert", "arrayFilters", "hint", "collation"];

/// The Node driver, and so mongosh, generates an `_id` in place of one that is null or undefined.
pub(super) fn without_null_id(document: &RawDocument) -> Cow<'_, RawDocument> {
    if !matches!(document.get("_id"), Ok(Some(RawBsonRef::Null))) {
        return Cow::Borrowed(document);
    }
    Cow::Owned(document.into_iter().flatten().filter(|(key, _)| key.as_str() != "_id").collect())
}

pub async fn insert_one(op: &Operation, to: Connection<'_>, options: impl Options<InsertOneOptions>) -> Sent {
    let collection = op.on(to.database);
    let document = without_null_id(op.raw(0)).into_owned();
    let result = collection.insert_one(document).with_options(options()).session(to.session).await?;
    done(doc! { "acknowledged": true, "insertedId": result.inserted_id }, Change::Proven)
}

pub async fn insert_many(op: &Operation, to: Connection<'_>, options: impl Options<InsertManyOptions>) -> Sent {
    let collection = op.on(to.database);
    let documents = op.documents(0).map(|it| without_null_id(it).into_owned());
    let result = collection.insert_many(documents).with_options(options()).session(to.session).await?;
    let ids: Document = result.inserted_ids.into_iter().map(|(at, id)| (at.to_string(), id)).collect();
    done(doc! { "acknowledged": true, "insertedIds": ids }, Change::Proven)
}

/// Whether this is a pipeline or a document of operators, and not a replacement.
pub(super) fn is_update(value: RawBsonRef) -> bool {
    let first_key =
        |document: &RawDocument| Some(document.iter_elements().next()?.ok()?.key().as_str().starts_with('$'));
    value.as_document().is_none_or(|document| first_key(document) == Some(true))
}

/// A statement with its own write concern is left to the driver, which refuses it.
fn goes_as_bytes(op: &Operation, to: &Connection) -> bool {
    to.in_transaction && op.option("writeConcern").is_none()
}

/// Completes `command`, whose one statement goes under `key`, and sends it.
async fn send_statement(
    op: &Operation,
    to: Connection<'_>,
    mut command: RawDocumentBuf,
    (key, mut statement): (&bson::raw::CStr, RawDocumentBuf),
) -> Result<RawDocumentBuf, Failure> {
    if let Some(options) = &op.options {
        append_all(&mut statement, options.iter().filter(|(name, _)| OF_A_STATEMENT.contains(&name.as_str())));
        append_all(&mut command, options.iter().filter(|(name, _)| !OF_A_STATEMENT.contains(&name.as_str())));
    }
    command.append(key, RawArrayBuf::from_iter([statement]));
    let reply = commands::send_write(command, to.database, to.session).await?;
    Failure::in_raw_reply(&reply).map_or(Ok(reply), Err)
}

async fn update_as_bytes(op: &Operation, to: Connection<'_>, many: bool) -> Sent {
    let mut statement = RawDocumentBuf::new();
    statement.append(cstr!("q"), op.raw(0));
    statement.append(cstr!("u"), op.args[1].as_raw_bson_ref());
    if many {
        statement.append(cstr!("multi"), true);
    }
    let reply =
        send_statement(op, to, rawdoc! { "update": op.collection.as_str() }, (cstr!("updates"), statement)).await?;
    let upserted = reply.get("upserted").ok().flatten().and_then(|all| all.as_array()?.get_document(0).ok());
    let upserted = upserted.and_then(|first| first.get("_id").ok()?).map(parsed);
    updated(raw_integer(&reply, "n"), raw_integer(&reply, "nModified"), upserted)
}

fn updated(matched: u64, modified: u64, upserted: Option<Bson>) -> Sent {
    let Some(id) = upserted else {
        return Ok(Done {
            output: Output::Updated { matched, modified },
            change: Change::of_counts(matched, modified),
        });
    };
    let counts =
        doc! { "acknowledged": true, "insertedId": id, "matchedCount": 0, "modifiedCount": 0, "upsertedCount": 1 };
    done(counts, Change::Proven)
}

fn updated_by_driver(result: UpdateResult) -> Sent {
    updated(result.matched_count, result.modified_count, result.upserted_id)
}

pub async fn update<const MANY: bool>(
    op: &Operation,
    to: Connection<'_>,
    options: impl Options<UpdateOptions>,
) -> Sent {
    if goes_as_bytes(op, &to) && is_update(op.args[1].as_raw_bson_ref()) {
        return update_as_bytes(op, to, MANY).await;
    }
    let collection = op.on(to.database);
    let filter = op.document(0);
    let update = op.update(1);
    let call = if MANY { collection.update_many(filter, update) } else { collection.update_one(filter, update) };
    updated_by_driver(call.with_options(options()).session(to.session).await?)
}

pub async fn replace(op: &Operation, to: Connection<'_>, options: impl Options<ReplaceOptions>) -> Sent {
    if goes_as_bytes(op, &to) && !is_update(op.args[1].as_raw_bson_ref()) {
        return update_as_bytes(op, to, false).await;
    }
    let collection = op.on(to.database);
    let call = collection.replace_one(op.document(0), op.raw(1).to_owned());
    updated_by_driver(call.with_options(options()).session(to.session).await?)
}

pub async fn delete<const MANY: bool>(
    op: &Operation,
    to: Connection<'_>,
    options: impl Options<DeleteOptions>,
) -> Sent {
    let deleted = if goes_as_bytes(op, &to) {
        let mut statement = rawdoc! { "limit": i32::from(!MANY) };
        statement.append(cstr!("q"), op.raw(0));
        let command = rawdoc! { "delete": op.collection.as_str() };
        raw_integer(&send_statement(op, to, command, (cstr!("deletes"), statement)).await?, "n")
    } else {
        let collection = op.on(to.database);
        let filter = op.document(0);
        let call = if MANY { collection.delete_many(filter) } else { collection.delete_one(filter) };
        call.with_options(options()).session(to.session).await?.deleted_count
    };
    done(doc! { "acknowledged": true, "deletedCount": deleted as i64 }, Change::proven_if(deleted > 0))
}

/// Finding the document does not prove a change, unless the update is one that `always_changes` it.
fn found(op: &Operation, document: Option<RawDocumentBuf>, always_changes: bool) -> Sent {
    let change = match document {
        Some(_) if always_changes => Change::Proven,
        None if op.option("upsert") != Some(&Bson::Boolean(true)) => Change::None,
        _ => Change::Possible,
    };
    Ok(Done { output: Output::Document(document), change })
}

fn always_changes(update: &Document) -> bool {
    let any = |operator, changes: fn(&Bson) -> bool| {
        // A path with `$[…]` may match no element.
        update.get_document(operator).into_iter().flatten().any(|(path, value)| !path.contains("$[") && changes(value))
    };
    any("$inc", |by| super::value::integer(by).is_some_and(|by| by != 0))
        || any("$push", |value| value.as_document().is_none_or(|it| !it.contains_key("$each")))
}

pub async fn find_and_update(
    op: &Operation,
    to: Connection<'_>,
    options: impl Options<FindOneAndUpdateOptions>,
) -> Sent {
    let collection = op.on(to.database);
    let update = op.update(1);
    let always_changes = matches!(&update, UpdateModifications::Document(update) if always_changes(update));
    let call = collection.find_one_and_update(op.document(0), update);
    found(op, call.with_options(options()).session(to.session).await?, always_changes)
}

pub async fn find_and_replace(
    op: &Operation,
    to: Connection<'_>,
    options: impl Options<FindOneAndReplaceOptions>,
) -> Sent {
    let collection = op.on(to.database);
    let call = collection.find_one_and_replace(op.document(0), op.raw(1).to_owned());
    found(op, call.with_options(options()).session(to.session).await?, false)
}

pub async fn find_and_delete(
    op: &Operation,
    to: Connection<'_>,
    options: impl Options<FindOneAndDeleteOptions>,
) -> Sent {
    let collection = op.on(to.database);
    found(op, collection.find_one_and_delete(op.document(0)).with_options(options()).session(to.session).await?, true)
}

/// As in mongosh, it is one of the three methods above.
pub async fn find_and_modify(op: &Operation, to: Connection<'_>) -> Sent {
    let mut options = op.all_options();
    let [query, update, remove, new, fields] =
        ["query", "update", "remove", "new", "fields"].map(|it| options.remove(it));
    options.extend(fields.map(|fields| ("projection".to_owned(), fields)));
    options.extend(new.filter(|new| *new != Bson::Boolean(false)).map(|new| ("returnNewDocument".to_owned(), new)));
    let to_raw = |value: Bson| bson::RawBson::try_from(value).unwrap_or(bson::RawBson::Null);
    let update = update.map(to_raw);
    let method = match (&update, remove == Some(Bson::Boolean(true))) {
        (None, true) => "findOneAndDelete",
        (Some(update), false) if is_update(update.as_raw_bson_ref()) => "findOneAndUpdate",
        (Some(_), false) => "findOneAndReplace",
        _ => return Err(Failure::refused("findAndModify needs either `update` or `remove: true`")),
    };
    let args = [Some(to_raw(query.unwrap_or(Bson::Document(doc! {})))), update, Some(to_raw(options.into()))];
    let method = Method::named(method).expect("it is in the table");
    let same = Operation::new(method, None, op.collection.clone(), args.into_iter().flatten().collect());
    same.map_err(|problem| Failure::refused(&problem.message))?.run(to).await
}
