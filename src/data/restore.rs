//! Puts the data back as it was at a mark.

use bson::{Bson, Document, doc};
use itertools::Itertools;
use mongodb::options::{CollectionOptions, WriteConcern};
use mongodb::{Client, Collection};

use super::catalog::{self, Definition};
use super::mark::{Documents, trouble};
use super::{Mark, writes::Touched};
use crate::mongo::value::canonical;
use crate::problem::{Problem, Result};

const DOING: &str = "cannot put the data back";
/// A deleted document comes back at the end, where an unsorted query would meet it in another place.
/// A collection up to this size is therefore written again in its old order.
const REWRITTEN: u64 = 1000;

impl Mark {
    /// Puts the documents back, and sets the mark anew. `with_definitions` does so for collections and
    /// indexes too; without it, a collection that is new stays, and is empty.
    pub async fn restore(&mut self, with_definitions: bool) -> Result<()> {
        self.poll().await?;
        let mut rebuilt = Vec::new();
        if !self.writes.redefined.is_empty() {
            let now = trouble(catalog::read(&self.client, self.only.as_deref()).await, DOING)?;
            for name in &self.writes.redefined {
                match (self.catalog.get(name), now.get(name)) {
                    (was, is) if was == is => {}
                    // Rebuilding it would take longer, and leave a sharded collection on one shard.
                    (Some(was), Some(is)) if with_definitions && let Some(added) = is.indexes_added_to(was) => {
                        for index in added {
                            trouble(self.writable(name).drop_index(index).await, DOING)?;
                        }
                    }
                    (Some(was), is) if with_definitions || is.is_none() => {
                        let documents = if was.options.contains_key("viewOn") {
                            Documents::new()
                        } else {
                            self.all_before(name).await?
                        };
                        trouble(rebuild(&self.client, name, was, documents).await, DOING)?;
                        rebuilt.push(name);
                    }
                    (None, _) if with_definitions => {
                        trouble(self.writable(name).drop().await, DOING)?;
                        rebuilt.push(name);
                    }
                    _ => {}
                }
            }
        }
        let others = self.writes.touched.iter().filter(|(name, _)| !rebuilt.contains(name));
        futures_util::future::try_join_all(others.map(|(name, touched)| self.put_back(name, touched))).await?;
        self.writes = Default::default();
        self.oplog.mark_again().await.map_err(Problem::inconclusive)?;
        self.align_clocks().await
    }

    fn writable(&self, name: &str) -> Collection<Document> {
        let namespace = catalog::collection(&self.client, name).namespace();
        let majority = CollectionOptions::builder().write_concern(WriteConcern::majority()).build();
        self.client.database(&namespace.db).collection_with_options(&namespace.coll, majority)
    }

    async fn put_back(&self, name: &str, touched: &Touched) -> Result<()> {
        let (collection, (before, after)) = (self.writable(name), self.versions(name, touched).await?);
        let is_copied = touched.is_whole || self.catalog.get(name).is_some_and(Definition::needs_copy);
        let has_deleted = before.keys().any(|id| !after.contains_key(id));
        if is_copied || has_deleted && trouble(collection.estimated_document_count().await, DOING)? <= REWRITTEN {
            let all = if is_copied { before } else { self.all_before(name).await? };
            trouble(collection.delete_many(doc! {}).await, DOING)?;
            return trouble(insert(&collection, all.values()).await, DOING);
        }
        let is_changed = |id: &String, was: &Document| {
            after.get(id).is_some_and(|is| canonical(&is.into()) != canonical(&was.into()))
        };
        let changed = before.iter().filter(|(id, was)| is_changed(id, was)).map(|(_, was)| was).collect_vec();
        let put_back = async {
            delete(&collection, after.iter().filter(|(id, _)| !before.contains_key(*id)).map(|(_, it)| it)).await?;
            // In place, to keep the order. A unique index can refuse that while other documents still differ.
            if !replace(&collection, &changed).await? {
                delete(&collection, changed.iter().copied()).await?;
                insert(&collection, changed.iter().copied()).await?;
            }
            insert(&collection, before.iter().filter(|(id, _)| !after.contains_key(*id)).map(|(_, it)| it)).await
        };
        trouble(put_back.await, DOING)
    }
}

async fn insert(to: &Collection<Document>, documents: impl Iterator<Item = &Document>) -> mongodb::error::Result<()> {
    match documents.collect_vec() {
        none if none.is_empty() => Ok(()),
        documents => to.insert_many(documents).bypass_document_validation(true).await.map(drop),
    }
}

async fn delete(from: &Collection<Document>, documents: impl Iterator<Item = &Document>) -> mongodb::error::Result<()> {
    for ids in documents.filter_map(|document| document.get("_id").cloned()).collect_vec().chunks(5000) {
        from.delete_many(doc! { "_id": { "$in": ids } }).await?;
    }
    Ok(())
}

/// Says whether the server took them all.
async fn replace(collection: &Collection<Document>, documents: &[&Document]) -> mongodb::error::Result<bool> {
    let size = |document: &&Document| document.to_vec().map_or(0, |bytes| bytes.len());
    let each_command = ((8 << 20) / documents.iter().map(size).max().unwrap_or(1).max(100)).max(1);
    for documents in documents.chunks(each_command) {
        let updates = documents.iter().map(|&it| doc! { "q": { "_id": it.get("_id") }, "u": it }).collect_vec();
        let command = doc! {
            "update": collection.name(),
            "updates": updates,
            "bypassDocumentValidation": true,
            "writeConcern": { "w": "majority" },
        };
        if collection
            .client()
            .database(&collection.namespace().db)
            .run_command(command)
            .await?
            .contains_key("writeErrors")
        {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn rebuild(
    client: &Client,
    name: &str,
    definition: &Definition,
    documents: Documents,
) -> mongodb::error::Result<()> {
    let collection = catalog::collection(client, name);
    let database = client.database(&collection.namespace().db);
    collection.drop().await?;
    let mut create = doc! { "create": collection.name() };
    create.extend(definition.options.clone());
    database.run_command(create).await?;
    if !definition.indexes.is_empty() {
        let indexes: Vec<Bson> = definition.indexes.iter().map(Bson::from).collect();
        database.run_command(doc! { "createIndexes": collection.name(), "indexes": indexes }).await?;
    }
    insert(&collection, documents.values()).await
}

/// Removes every database, user and role that is not the server's own.
pub async fn empty_everything(client: &Client) -> Result<()> {
    let emptied = async {
        let admin = client.database("admin");
        for name in catalog::user_databases(client).await? {
            client.database(&name).drop().await?;
        }
        for name in admin.list_collection_names().await? {
            let command = match name.as_str() {
                "system.users" => "dropAllUsersFromDatabase",
                "system.roles" => "dropAllRolesFromDatabase",
                _ if name.starts_with("system.") => continue,
                _ => {
                    admin.collection::<Document>(&name).drop().await?;
                    continue;
                }
            };
            for database in admin.collection::<Document>(&name).distinct("db", doc! {}).await? {
                client.database(database.as_str().unwrap_or("admin")).run_command(doc! { command: 1 }).await?;
            }
        }
        Ok(())
    };
    trouble(emptied.await, "cannot empty the databases")
}
