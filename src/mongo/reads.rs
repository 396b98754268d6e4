//! Sends the methods that read.

use std::rc::Rc;

use bytesize::ByteSize;
use futures_util::TryStreamExt;
use mongodb::ClientSession;
use mongodb::options::*;
use mongodb::raw_batch_cursor::SessionRawBatchCursor;

use super::reply::{Change, Cursor, Done, Output, Sent, done};
use super::{Connection, Operation};

/// The most that a scenario's memory can hold.
pub const LARGEST_RESULT: ByteSize = ByteSize::mib(512);

/// Makes the driver's options. It is not called where they are not needed.
pub trait Options<T>: FnOnce() -> Option<T> {}
impl<T, F: FnOnce() -> Option<T>> Options<T> for F {}

pub async fn find_one(op: &Operation, to: Connection<'_>, options: impl Options<FindOneOptions>) -> Sent {
    let found = op.on(to.database).find_one(op.document(0)).with_options(options()).session(to.session).await?;
    Ok(Done { output: Output::Document(found), change: Change::None })
}

pub async fn find(op: &Operation, to: Connection<'_>, options: impl Options<FindOptions>) -> Sent {
    let collection = op.on(to.database);
    let cursor = collection.find(op.document(0)).with_options(options()).session(&mut *to.session).batch().await?;
    fetch(op, new(cursor), to.session).await
}

pub async fn aggregate(op: &Operation, to: Connection<'_>, options: impl Options<AggregateOptions>) -> Sent {
    let collection = op.on(to.database);
    let cursor = collection.aggregate(op.stages(0)).with_options(options()).session(&mut *to.session).batch().await?;
    fetch(op, new(cursor), to.session).await
}

pub async fn get_more(op: &Operation, to: Connection<'_>) -> Sent {
    fetch(op, op.cursor.clone().expect("getMore is only sent for a cursor"), to.session).await
}

pub(super) fn new(cursor: SessionRawBatchCursor) -> Cursor {
    Cursor(Rc::new(cursor.into()))
}

/// The next batch if the operation streams, and otherwise all of them.
pub(super) async fn fetch(op: &Operation, cursor: Cursor, session: &mut ClientSession) -> Sent {
    let mut batches = Vec::new();
    let mut bytes = 0;
    let output = loop {
        let Some(batch) = cursor.0.lock().await.stream(session).try_next().await? else {
            break Output::Batches(batches, None);
        };
        let reply = batch.as_raw_document();
        let has_more = reply.get_document("cursor").and_then(|it| it.get_i64("id")).is_ok_and(|id| id != 0);
        bytes += reply.as_bytes().len() as u64;
        batches.push(batch);
        if bytes > LARGEST_RESULT.0 {
            break Output::TooLarge;
        }
        if op.streams || !has_more {
            break Output::Batches(batches, has_more.then(|| cursor.clone()));
        }
    };
    Ok(Done { output, change: if op.writes() { Change::Possible } else { Change::None } })
}

pub async fn count(op: &Operation, to: Connection<'_>, options: impl Options<CountOptions>) -> Sent {
    let count = op.on(to.database).count_documents(op.document(0)).with_options(options()).session(to.session).await?;
    done(count as i64, Change::None)
}

/// The driver's own method takes no session, and so would count outside a transaction where the server refuses.
pub async fn estimate(
    op: &Operation,
    to: Connection<'_>,
    options: impl Options<EstimatedDocumentCountOptions>,
) -> Sent {
    if to.in_transaction {
        let reply = super::commands::send(bson::doc! { "count": &op.collection }, to).await?;
        return done(reply.get("n").cloned(), Change::None);
    }
    done(op.on(to.database).estimated_document_count().with_options(options()).await? as i64, Change::None)
}

pub async fn distinct(op: &Operation, to: Connection<'_>, options: impl Options<DistinctOptions>) -> Sent {
    let collection = op.on(to.database);
    let field = op.args[0].as_str().unwrap_or_default();
    done(collection.distinct(field, op.document(1)).with_options(options()).session(to.session).await?, Change::None)
}
