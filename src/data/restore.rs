//! Puts the data back as it was at a mark.

use bson::{Bson, Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use itertools::Itertools;
use mongodb::error::Result as Sent;
use mongodb::options::{CollectionOptions, WriteConcern};
use mongodb::{Client, Collection};

use super::Mark;
use super::catalog::{self, Catalog, Definition};
use super::mark::{Moment, id_of, trouble};
use super::writes::Touched;
use crate::problem::{Problem, Result};

const DOING: &str = "cannot put the data back";
/// A deleted document comes back at the end, where an unsorted query would meet it in another place.
/// A collection up to this size is therefore written again in its old order.
const REWRITTEN: u64 = 1000;

/// What may stay of a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    /// New indexes, and new collections without their documents. A service that is still running will not make them again.
    Additions,
}

type Raw = Collection<RawDocumentBuf>;

impl Mark {
    /// Puts the documents and the definitions back, and sets the mark anew.
    pub async fn restore(&mut self, keep: Keep) -> Result<()> {
        self.poll().await?;
        let is_redefined = self.writes.has_definitions || self.has_additions && keep == Keep::Nothing;
        let mut now = None;
        if is_redefined {
            let catalog = self.catalog(DOING).await?;
            self.has_additions = keep == Keep::Additions;
            now = Some(self.redefine(catalog, keep).await?);
        }
        self.put_back(&self.start).await?;
        // Last, since a unique index may refuse the documents in between.
        if let Some(now) = &now {
            self.create_lacking_indexes(now).await?;
        }
        self.writes = Default::default();
        self.oplog.mark_again().await.map_err(Problem::inconclusive)?;
        self.start.cluster = Some(self.client.clone());
        self.start.at = self.oplog.marked_at();
        self.align_clocks().await
    }

    /// Brings back the collections and views, and drops the indexes that differ. Gives what is left of `now`.
    async fn redefine(&mut self, mut now: Catalog, keep: Keep) -> Result<Catalog> {
        let start = self.start.catalog.clone();
        for name in start.keys().chain(now.keys()).unique().cloned().collect_vec() {
            let collection = self.writable(&name);
            match (start.get(&name), now.get_mut(&name)) {
                (Some(was), Some(is)) if was.options == is.options => {
                    let must_go = |index: &String, is: &mut Document| {
                        was.indexes.get(index).map_or(keep == Keep::Nothing, |was| was != is)
                    };
                    for (index, _) in is.indexes.extract_if(.., must_go).collect_vec() {
                        trouble(collection.drop_index(index).await, DOING)?;
                    }
                }
                (None, Some(is)) if keep == Keep::Additions && !is.is_view() => {}
                // The server does not let its own collections go.
                (None, _) if collection.name().starts_with("system.") => {}
                _ => {
                    trouble(collection.drop().await, DOING)?;
                    self.writes.touched.remove(&name);
                    now.remove(&name);
                }
            }
        }
        for (name, was) in start.iter().filter(|(name, _)| !now.contains_key(*name)) {
            trouble(command(&self.writable(name), "create", was.options.clone()).await, DOING)?;
            if !was.is_view() {
                self.writes.touched.entry(name.clone()).or_default().is_whole = true;
            }
        }
        Ok(now)
    }

    async fn create_lacking_indexes(&self, now: &Catalog) -> Result<()> {
        for (name, was) in self.start.catalog.iter() {
            let has = |index: &String| now.get(name).is_some_and(|is| is.indexes.contains_key(index));
            let lacking = was.indexes.iter().filter(|(index, _)| !has(index)).map(|(_, it)| it.clone()).collect_vec();
            if !lacking.is_empty() {
                trouble(command(&self.writable(name), "createIndexes", doc! { "indexes": lacking }).await, DOING)?;
            }
        }
        Ok(())
    }

    pub(super) fn writable(&self, name: &str) -> Raw {
        let namespace = catalog::namespace(name);
        let majority = CollectionOptions::builder().write_concern(WriteConcern::majority()).build();
        self.client.database(&namespace.db).collection_with_options(&namespace.coll, majority)
    }

    /// Makes each document that has been touched what it was at `moment`.
    pub(super) async fn put_back(&self, moment: &Moment) -> Result<()> {
        let touched =
            self.writes.touched.iter().filter(|(name, _)| !moment.catalog.get(*name).is_some_and(Definition::is_view));
        let each = touched.map(|(name, touched)| self.put_collection_back(moment, name, touched));
        futures_util::future::try_join_all(each).await.map(drop)
    }

    pub(super) async fn put_collection_back(&self, moment: &Moment, name: &str, touched: &Touched) -> Result<()> {
        let collection = self.writable(name);
        let (before, after) = self.versions(moment, name, touched).await?;
        let is_whole = touched.is_whole || moment.copies.contains_key(name);
        let is_reordered = touched.has_deletions && !before.is_empty();
        if is_whole || is_reordered && trouble(collection.estimated_document_count().await, DOING)? <= REWRITTEN {
            let all = if is_whole { before } else { self.find_at(moment, name, None).await? };
            trouble(collection.delete_many(doc! {}).await, DOING)?;
            return trouble(insert(&collection, all.values()).await, DOING);
        }
        let changed = before.iter().filter(|(id, was)| after.get(*id).is_some_and(|is| is != *was));
        let changed = changed.map(|(_, was)| was).collect_vec();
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

async fn command(collection: &Raw, name: &str, fields: Document) -> Sent<Document> {
    let command = [(name.to_owned(), Bson::from(collection.name()))].into_iter().chain(fields).collect();
    collection.client().database(&collection.namespace().db).run_command(command).await
}

async fn insert(to: &Raw, documents: impl Iterator<Item = &RawDocumentBuf>) -> Sent<()> {
    for documents in documents.collect_vec().chunks(5000) {
        to.insert_many(documents.iter().copied()).bypass_document_validation(true).await?;
    }
    Ok(())
}

pub(super) async fn delete(from: &Raw, documents: impl Iterator<Item = &RawDocumentBuf>) -> Sent<()> {
    for documents in documents.collect_vec().chunks(5000) {
        from.delete_many(doc! { "_id": { "$in": documents.iter().filter_map(|it| id_of(it)).collect_vec() } }).await?;
    }
    Ok(())
}

/// Says whether the server took them all.
pub(super) async fn replace(collection: &Raw, documents: &[&RawDocumentBuf]) -> Sent<bool> {
    let largest = documents.iter().map(|document| document.as_bytes().len()).max().unwrap_or(0);
    for documents in documents.chunks(((7 << 20) / largest.max(1000)).max(1)) {
        let update = |&document: &&RawDocumentBuf| {
            let id = document.get("_id").ok().flatten().map_or(bson::RawBson::Null, Into::into);
            rawdoc! { "q": { "_id": { "$eq": id } }, "u": document.clone() }
        };
        let command = rawdoc! {
            "update": collection.name(),
            "updates": documents.iter().map(update).collect::<RawArrayBuf>(),
            "bypassDocumentValidation": true,
            "writeConcern": { "w": "majority" },
        };
        let database = collection.client().database(&collection.namespace().db);
        if database.run_raw_command(command).await?.contains_key("writeErrors") {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The databases whose names begin with this have only the users that `lab` has made, and those outlast an emptying.
pub const LOGIN_DATABASES: &str = "lab-login-";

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
                let database = database.as_str().unwrap_or("admin");
                if !database.starts_with(LOGIN_DATABASES) {
                    client.database(database).run_command(doc! { command: 1 }).await?;
                }
            }
        }
        Ok(())
    };
    trouble(emptied.await, "cannot empty the databases")
}
