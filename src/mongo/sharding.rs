//! Spreads a collection over the shards.

use bson::{Bson, Document, doc};
use itertools::Itertools;
use mongodb::Client;

use super::reply::{Change, Sent, done};
use super::{Connection, Failure, Operation, commands};

const COMMAND_NOT_FOUND: i32 = 59;

/// In order. A replica set has none.
pub async fn shard_names(client: &Client) -> Result<Vec<String>, Failure> {
    match client.database("admin").run_command(doc! { "listShards": 1 }).await.map_err(Failure::from) {
        Err(failure) if failure.code == Some(COMMAND_NOT_FOUND) => Ok(Vec::new()),
        reply => {
            let name = |shard: &Bson| Some(shard.as_document()?.get_str("_id").ok()?.to_owned());
            let names = reply?.get_array("shards").into_iter().flatten().filter_map(name).collect_vec();
            Ok(names.into_iter().sorted_by_key(|name| (name.len(), name.clone())).collect())
        }
    }
}

pub async fn shard(op: &Operation, to: Connection<'_>) -> Sent {
    let database = to.database;
    let key = op.document(0);
    let splits = op.stages(1);
    let index = doc! { "key": &key, "name": commands::index_name(op, &key) };
    commands::send(doc! { "createIndexes": &op.collection, "indexes": [index] }, to).await?;
    let admin = database.client().database("admin");
    let namespace = op.on(database).namespace().to_string();
    let shards = shard_names(database.client()).await?;
    if shards.is_empty() {
        return done(Bson::Undefined, Change::Possible);
    }
    admin.run_command(doc! { "shardCollection": &namespace, "key": &key }).await?;
    for middle in &splits {
        admin.run_command(doc! { "split": &namespace, "middle": middle }).await?;
    }
    let edge = |value: Bson| key.keys().map(|field| (field.clone(), value.clone())).collect::<Document>();
    let bounds = [vec![edge(Bson::MinKey)], splits.clone(), vec![edge(Bson::MaxKey)]].concat();
    for (range, shard) in bounds.windows(2).zip(shards.iter().cycle()).filter(|_| !splits.is_empty()) {
        // Until its old copy has been deleted, a range cannot move back.
        admin
            .run_command(doc! { "moveChunk": &namespace, "bounds": range, "to": shard, "_waitForDelete": true })
            .await?;
    }
    // Or the first transaction on each shard would fail while that shard learns of the change.
    op.on(database).count_documents(doc! {}).await?;
    done(Bson::Undefined, Change::Possible)
}
