//! A moment to compare the data with, and to put it back to.
//!
//! Nothing is copied when the mark is set. The oplog says which documents have been touched since, and
//! the server still has them as they were, for a read at that time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bson::{Document, doc};
use futures_util::TryStreamExt;
use indexmap::IndexMap;
use itertools::Itertools;
use mongodb::Client;

use super::catalog::{self, Catalog};
use super::writes::{Touched, Writes};
use super::{Counts, Ignored, Snapshot};
use crate::mongo::Failure;
use crate::mongo::oplog::Oplog;
use crate::mongo::value::canonical;
use crate::problem::{Context, Problem, Result};

const IDS_IN_A_QUERY: usize = 5000;

pub struct Mark {
    pub(super) client: Client,
    /// The one database that counts, if not all do.
    pub(super) only: Option<String>,
    pub(super) catalog: Catalog,
    pub(super) writes: Writes,
    pub(super) oplog: Oplog,
    /// The contents of the collections that need a copy.
    copies: BTreeMap<String, Vec<Document>>,
    ignored: Ignored,
}

/// By the canonical form of their `_id`, in the collection's order.
pub(super) type Documents = IndexMap<String, Document>;

pub(super) fn trouble<T>(result: mongodb::error::Result<T>, doing: &str) -> Result<T> {
    result.map_err(Failure::from).or_trouble(doing)
}

fn by_id(documents: Vec<Document>) -> Documents {
    documents.into_iter().map(|document| (document.get("_id").map(canonical).unwrap_or_default(), document)).collect()
}

impl Mark {
    /// `oplog` must have been marked just now.
    pub async fn new(client: &Client, oplog: Oplog, only: Option<String>, ignored: Ignored) -> Result<Self> {
        let catalog = trouble(catalog::read(client, only.as_deref()).await, "cannot list the collections")?;
        let (writes, copies) = Default::default();
        let mut mark = Self { client: client.clone(), only, catalog, writes, oplog, copies, ignored };
        mark.align_clocks().await?;
        for name in mark.catalog.iter().filter(|(_, it)| it.needs_copy()).map(|(name, _)| name.clone()).collect_vec() {
            let copy = mark.find(&name, doc! {}, None).await?;
            mark.copies.insert(name, copy);
        }
        Ok(mark)
    }

    /// A command that reaches every shard tells the router their times. Without that, a later write to a shard
    /// whose clock is behind could seem to be from before the mark.
    pub(super) async fn align_clocks(&self) -> Result<()> {
        if self.oplog.spans_shards() {
            trouble(self.client.list_databases().await, "cannot reach the shards")?;
        }
        Ok(())
    }

    /// Reads the writes that are new, and says whether any of them counts.
    pub async fn poll(&mut self) -> Result<bool> {
        let (mut counts, prefix) = (false, self.only.as_ref().map(|name| format!("{name}.")).unwrap_or_default());
        let read = self.oplog.new_writes(|write| {
            counts |= write.namespace.starts_with(&prefix) && self.writes.add(write, &self.ignored);
        });
        read.await.map_err(Problem::inconclusive).map(|()| counts)
    }

    /// Waits until no data has changed for `quiet`, and says whether that came within `limit`.
    pub async fn settle(&mut self, quiet: Duration, limit: Duration) -> Result<bool> {
        let (began, mut changed) = (Instant::now(), Instant::now());
        loop {
            if self.poll().await? {
                changed = Instant::now();
            }
            if changed.elapsed() >= quiet || changed - began > limit {
                return Ok(changed.elapsed() >= quiet);
            }
            tokio::time::sleep(quiet.saturating_sub(changed.elapsed()).min(Duration::from_millis(25))).await;
        }
    }

    /// The collections that were there at the mark, and are neither views nor time series.
    pub fn plain_collections(&self) -> impl Iterator<Item = String> {
        let is_plain = |options: &Document| !options.contains_key("viewOn") && !options.contains_key("timeseries");
        self.catalog.iter().filter(move |(_, it)| is_plain(&it.options)).map(|(name, _)| name.clone())
    }

    /// As of the last poll.
    pub fn counts(&self) -> &Counts {
        &self.writes.counts
    }

    /// What has changed, as of the last poll. The caller sets its span.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        for (name, touched) in self.writes.touched.iter().filter(|(name, _)| !self.ignored.has_collection(name)) {
            let (before, after) = self.versions(name, touched).await?;
            for id in touched.ids.keys().chain(after.keys()).chain(before.keys()).unique() {
                snapshot.add(name, before.get(id), after.get(id), &self.ignored);
            }
        }
        Ok(snapshot)
    }

    /// The touched documents as they were at the mark, and as they are.
    pub(super) async fn versions(&self, name: &str, touched: &Touched) -> Result<(Documents, Documents)> {
        if touched.is_whole || self.copies.contains_key(name) {
            return Ok((self.all_before(name).await?, by_id(self.find(name, doc! {}, None).await?)));
        }
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for ids in touched.ids.values().collect_vec().chunks(IDS_IN_A_QUERY) {
            let filter = doc! { "_id": { "$in": ids.iter().copied().cloned().collect_vec() } };
            let (was, is) = tokio::try_join!(self.find_before(name, filter.clone()), self.find(name, filter, None))?;
            before.extend(was);
            after.extend(is);
        }
        Ok((by_id(before), by_id(after)))
    }

    pub(super) async fn all_before(&self, name: &str) -> Result<Documents> {
        Ok(by_id(match self.copies.get(name) {
            Some(copy) => copy.clone(),
            None => self.find_before(name, doc! {}).await?,
        }))
    }

    async fn find_before(&self, name: &str, filter: Document) -> Result<Vec<Document>> {
        if !self.catalog.contains_key(name) {
            return Ok(Vec::new());
        }
        self.find(name, filter, Some(doc! { "level": "snapshot", "atClusterTime": self.oplog.marked_at() })).await
    }

    async fn find(&self, name: &str, filter: Document, concern: Option<Document>) -> Result<Vec<Document>> {
        let namespace = catalog::collection(&self.client, name).namespace();
        let mut command = doc! { "find": namespace.coll, "filter": filter, "batchSize": IDS_IN_A_QUERY as i32 };
        command.extend(concern.map(|concern| ("readConcern".to_owned(), concern.into())));
        let found =
            async { self.client.database(&namespace.db).run_cursor_command(command).await?.try_collect().await };
        trouble(found.await, &format!("cannot read {name}"))
    }
}
