//! Answers a read as of an earlier time, as a secondary that lags would.

use bson::{Bson, Document, Timestamp, doc};

pub fn request(mut read: Document, time: Timestamp) -> Document {
    // `count` takes no snapshot, so it is asked as a pipeline.
    if let Some(collection) = read.remove("count") {
        let mut pipeline = vec![doc! { "$match": read.remove("query").unwrap_or(doc! {}.into()) }];
        for key in ["skip", "limit"] {
            let amount = read.remove(key).as_ref().and_then(crate::mongo::value::integer).filter(|amount| *amount != 0);
            pipeline.extend(amount.map(|amount| doc! { format!("${key}"): amount.abs() }));
        }
        pipeline.push(doc! { "$count": "n" });
        read = doc! { "aggregate": collection, "pipeline": pipeline, "cursor": {} }.into_iter().chain(read).collect();
    }
    read.insert("readConcern", doc! { "level": "snapshot", "atClusterTime": time });
    read
}

/// `name` is that of the command as the program sent it.
pub fn reply(name: &str, mut reply: Document) -> Document {
    if name == "count"
        && let Some(Bson::Document(cursor)) = reply.remove("cursor")
    {
        let first = cursor.get_array("firstBatch").ok().and_then(|batch| batch.first()?.as_document()?.get("n"));
        reply.insert("n", first.cloned().unwrap_or(0.into()));
    }
    reply
}
