//! The collections and their indexes.

use std::collections::BTreeMap;

use bson::{Document, doc};
use futures_util::TryStreamExt;
use mongodb::error::Result;
use mongodb::{Client, Collection, Database};

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub options: Document,
    pub indexes: Vec<Document>,
}

/// By namespace.
pub type Catalog = BTreeMap<String, Definition>;

impl Definition {
    /// Their names, if nothing else has changed.
    pub fn indexes_added_to(&self, was: &Self) -> Option<Vec<&str>> {
        let added = self.indexes.iter().filter(|index| !was.indexes.contains(index));
        (self.options == was.options && was.indexes.iter().all(|index| self.indexes.contains(index)))
            .then(|| added.flat_map(|index| index.get_str("name")).collect())
    }
    /// The server cannot read these as of an earlier time, or cannot find one document of them by its `_id`.
    pub fn needs_copy(&self) -> bool {
        self.options.contains_key("timeseries") || self.options.contains_key("capped")
    }
}

pub fn collection(client: &Client, namespace: &str) -> Collection<Document> {
    let (database, name) = namespace.split_once('.').unwrap_or((namespace, ""));
    client.database(database).collection(name)
}

pub async fn user_databases(client: &Client) -> Result<Vec<String>> {
    let names = client.list_database_names().await?.into_iter();
    Ok(names.filter(|name| !["admin", "config", "local"].contains(&name.as_str())).collect())
}

async fn listed(database: &Database, command: Document) -> Result<Vec<Document>> {
    database.run_cursor_command(command).await?.try_collect().await
}

/// Of one database, or of all that are not the server's own.
pub async fn read(client: &Client, only: Option<&str>) -> Result<Catalog> {
    let databases = match only {
        Some(name) => vec![name.to_owned()],
        None => user_databases(client).await?,
    };
    let mut catalog = Catalog::new();
    for database in databases.iter().map(|name| client.database(name)) {
        for entry in listed(&database, doc! { "listCollections": 1 }).await? {
            let (name, options) = (entry.get_str("name").unwrap_or_default(), entry.get_document("options"));
            if name.starts_with("system.") {
                continue;
            }
            let is_view = entry.get_str("type").is_ok_and(|kind| kind == "view");
            let indexes = if is_view { Vec::new() } else { listed(&database, doc! { "listIndexes": name }).await? };
            let definition = Definition { options: options.cloned().unwrap_or_default(), indexes };
            catalog.insert(format!("{}.{name}", database.name()), definition);
        }
    }
    Ok(catalog)
}
