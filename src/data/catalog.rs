//! The collections and views, with their options and indexes.

use std::collections::BTreeMap;

use bson::{Document, doc};
use futures_util::TryStreamExt;
use mongodb::error::Result;
use mongodb::{Client, Database, Namespace};

use crate::mongo::oplog::is_the_users;
use crate::mongo::value::number;

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub options: Document,
    /// By name, without the one on `_id`.
    pub indexes: BTreeMap<String, Document>,
}

/// By namespace.
pub type Catalog = BTreeMap<String, Definition>;

impl Definition {
    pub fn is_view(&self) -> bool {
        self.options.contains_key("viewOn")
    }

    pub fn is_time_series(&self) -> bool {
        self.options.contains_key("timeseries")
    }

    /// The server cannot read these as of an earlier time, or cannot find one document of them by its `_id`.
    pub fn needs_copy(&self) -> bool {
        self.is_time_series() || self.options.contains_key("capped")
    }
}

/// Of a TTL index, its field and its seconds.
pub fn time_to_live(index: &Document) -> Option<(&String, f64)> {
    Some((index.get_document("key").ok()?.keys().next()?, number(index.get("expireAfterSeconds")?)?))
}

pub fn namespace(name: &str) -> Namespace {
    let (database, collection) = name.split_once('.').unwrap_or((name, ""));
    Namespace::new(database, collection)
}

pub async fn user_databases(client: &Client) -> Result<Vec<String>> {
    let names = client.list_database_names().await?.into_iter();
    Ok(names.filter(|name| !["admin", "config", "local"].contains(&name.as_str())).collect())
}

async fn listed(database: &Database, command: Document) -> Result<Vec<Document>> {
    database.run_cursor_command(command).await?.try_collect().await
}

/// Of one database, or of all that a program can write to.
pub async fn read(client: &Client, only: Option<&str>) -> Result<Catalog> {
    let databases = match only {
        Some(name) => vec![name.to_owned()],
        None => [user_databases(client).await?, vec!["admin".to_owned()]].concat(),
    };
    let mut catalog = Catalog::new();
    for database in databases.iter().map(|name| client.database(name)) {
        for entry in listed(&database, doc! { "listCollections": 1 }).await? {
            let name = entry.get_str("name").unwrap_or_default();
            if !is_the_users(name) {
                continue;
            }
            let options = entry.get_document("options").cloned().unwrap_or_default();
            let mut definition = Definition { options, indexes: BTreeMap::new() };
            if !definition.is_view() {
                let indexes = listed(&database, doc! { "listIndexes": name }).await?;
                definition.indexes = indexes.into_iter().filter_map(|it| by_name(it, &definition.options)).collect();
            }
            catalog.insert(format!("{}.{name}", database.name()), definition);
        }
    }
    Ok(catalog)
}

/// An index as it must be asked for. The server lists no collation for the simple one, but gives an index that
/// names none the collation of its collection.
fn by_name(mut index: Document, options: &Document) -> Option<(String, Document)> {
    if options.contains_key("collation") && !index.contains_key("collation") {
        index.insert("collation", doc! { "locale": "simple" });
    }
    let name = index.get_str("name").ok().filter(|name| *name != "_id_" && !index.contains_key("clustered"))?;
    Some((name.to_owned(), index))
}
