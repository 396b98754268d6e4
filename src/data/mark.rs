//! A moment to compare the data with, and to put it back to.
//!
//! Nothing is copied when the mark is set. The oplog says which documents have been touched since, and
//! the server still has them as they were, for a read at that time.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::{Document, RawDocumentBuf, Timestamp, doc};
use bytesize::ByteSize;
use indexmap::IndexMap;
use itertools::Itertools;
use mongodb::Client;

use super::catalog::{self, Catalog, Definition};
use super::snapshot::Change;
use super::writes::{MOST_DOCUMENTS, Touched, Writes};
use super::{Counts, Ignored, Snapshot};
use crate::mongo::Failure;
use crate::mongo::oplog::Oplog;
use crate::mongo::value::{canonical, raw_field};
use crate::problem::{Context, Problem, Result};
use crate::text::thousands;

pub(super) const LISTING: &str = "cannot list the collections";
const IDS_IN_A_QUERY: usize = 5000;
/// Of the changed documents of one collection.
const MOST_BYTES: ByteSize = ByteSize::mib(256);

pub struct Mark {
    pub(super) client: Client,
    /// The one database that counts, if not all do.
    pub(super) only: Option<String>,
    pub(super) start: Moment,
    pub(super) writes: Writes,
    pub(super) oplog: Oplog,
    /// Collections or indexes that the start lacks have been left in place.
    pub(super) has_additions: bool,
    pub(super) ignored: Ignored,
    /// That of the cluster which has the recording, if this one only has copies of its moments.
    pub(super) source: Option<Oplog>,
}

/// All that is needed to read the data as it once was.
#[derive(Clone, Default)]
pub struct Moment {
    /// Where it can be read, and as of which time.
    pub(super) cluster: Option<Client>,
    pub(super) at: Option<Timestamp>,
    /// When the recording had this data. Putting it back makes copies of that.
    pub(super) origin: Option<Timestamp>,
    /// How it differs from the recording at that time.
    pub(super) detour: Rc<Writes>,
    pub(super) catalog: Rc<Catalog>,
    /// The contents of the collections that need a copy.
    pub(super) copies: BTreeMap<String, Rc<Documents>>,
}

impl Moment {
    /// For tests.
    #[cfg(test)]
    pub fn made(time: Timestamp) -> Self {
        Self { origin: Some(time), ..Self::default() }
    }

    /// In the recording.
    pub fn time(&self) -> Option<Timestamp> {
        self.origin
    }
}

/// By the canonical form of their `_id`, in the collection's order.
pub(super) type Documents = IndexMap<String, RawDocumentBuf>;

pub(super) fn trouble<T>(result: mongodb::error::Result<T>, doing: &str) -> Result<T> {
    result.map_err(Failure::from).or_trouble(doing)
}

fn too_much(what: &str) -> Problem {
    let limit = format!("{} documents, or {MOST_BYTES} in one collection", thousands(MOST_DOCUMENTS as u64));
    Problem::inconclusive(format!("{what} is past the limit of what lab compares: {limit}")).help("give it less data")
}

impl Mark {
    /// `oplog` must have been marked just now.
    pub async fn new(client: &Client, oplog: Oplog, only: Option<String>, ignored: Ignored) -> Result<Self> {
        let client = client.clone();
        let writes = Writes::default();
        let at = oplog.marked_at();
        let mut mark =
            Self { client, only, start: Moment::default(), writes, oplog, has_additions: false, ignored, source: None };
        mark.align_clocks().await?;
        mark.start = mark.moment(at, None).await?;
        Ok(mark)
    }

    /// The definitions as they are now.
    pub(super) async fn catalog(&self, doing: &str) -> Result<Catalog> {
        trouble(catalog::read(&self.client, self.only.as_deref()).await, doing)
    }

    /// The data as it is now, which is at the time `at`. Its definitions are read unless they are known.
    pub(super) async fn moment(&self, at: Option<Timestamp>, known: Option<Rc<Catalog>>) -> Result<Moment> {
        let catalog = match known {
            Some(catalog) => catalog,
            None => self.catalog(LISTING).await?.into(),
        };
        let mut copies = BTreeMap::new();
        for (name, _) in catalog.iter().filter(|(_, it)| it.needs_copy()) {
            copies.insert(name.clone(), self.find(name, None, None).await?.into());
        }
        Ok(Moment { cluster: Some(self.client.clone()), at, origin: at, detour: Rc::default(), catalog, copies })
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
        let mut counts = false;
        let prefix = self.only.as_ref().map(|name| format!("{name}.")).unwrap_or_default();
        let read = self.oplog.new_writes(|write| {
            counts |= write.namespace.starts_with(&prefix) && self.writes.add(write, &self.ignored);
            !self.writes.is_full()
        });
        read.await.map_err(Problem::inconclusive)?;
        if self.writes.is_full() { Err(too_much("what one run changed")) } else { Ok(counts) }
    }

    /// Waits until no data has changed for `quiet`, which must come within `limit`.
    pub async fn settle(&mut self, quiet: Duration, limit: Duration) -> Result<()> {
        let began = Instant::now();
        let mut changed = Instant::now();
        while changed - began <= limit {
            if self.poll().await? {
                changed = Instant::now();
            }
            if changed.elapsed() >= quiet {
                return Ok(());
            }
            tokio::time::sleep(quiet.saturating_sub(changed.elapsed()).min(Duration::from_millis(25))).await;
        }
        let busiest = self.counts().writes.iter().max_by_key(|(_, count)| **count).map(|((name, _), _)| name.as_str());
        Err(Problem::inconclusive(format!("{} was still changing after --timeout", busiest.unwrap_or("the data")))
            .help("leave out what never rests, such as a heartbeat, with --ignore or --ignore-field"))
    }

    /// Those at the mark in which a document can change although no command names it.
    pub fn indirect_collections(&self) -> BTreeSet<String> {
        let indirect = self.start.catalog.iter().filter(|(_, it)| it.is_view() || it.needs_copy());
        indirect.map(|(name, _)| name.clone()).collect()
    }

    /// The time at which the data can be read as it was at the mark.
    pub fn time(&self) -> Option<Timestamp> {
        self.start.at
    }

    /// As of the last poll.
    pub fn counts(&self) -> &Counts {
        &self.writes.counts
    }

    /// What has changed, as of the last poll. The caller sets its span.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot { expired: self.writes.expired.clone(), ..Snapshot::default() };
        for (name, touched) in self.writes.touched.iter().filter(|(name, _)| !self.ignored.has_collection(name)) {
            let (mut before, mut after) = self.versions(&self.start, name, touched).await?;
            let others = after.keys().chain(before.keys()).filter(|id| !touched.ids.contains_key(*id));
            for id in touched.ids.keys().chain(&others.unique().cloned().collect_vec()) {
                let change = Change { before: before.swap_remove(id), after: after.swap_remove(id) };
                snapshot.add(name, change, &self.ignored);
            }
            let indexes = self.start.catalog.get(name).into_iter().flat_map(|it| it.indexes.values());
            for (field, _) in indexes.filter_map(catalog::time_to_live) {
                snapshot.expiring.entry(name.clone()).or_default().push(field.clone());
            }
        }
        Ok(snapshot)
    }

    /// The touched documents as they were at `moment`, and as they are.
    pub(super) async fn versions(
        &self,
        moment: &Moment,
        name: &str,
        touched: &Touched,
    ) -> Result<(Documents, Documents)> {
        let touched = Some(touched).filter(|it| !it.is_whole && !moment.copies.contains_key(name));
        tokio::try_join!(self.find_at(moment, name, touched), self.find(name, touched, None))
    }

    /// All of them, if none are named.
    pub(super) async fn find_at(&self, moment: &Moment, name: &str, touched: Option<&Touched>) -> Result<Documents> {
        match moment.copies.get(name) {
            Some(copy) => Ok(Documents::clone(copy)),
            None if moment.catalog.get(name).is_none_or(Definition::is_view) => Ok(Documents::new()),
            None => self.find(name, touched, Some(moment)).await,
        }
    }

    pub(super) async fn find(&self, name: &str, touched: Option<&Touched>, then: Option<&Moment>) -> Result<Documents> {
        let cluster = then.and_then(|moment| moment.cluster.as_ref()).unwrap_or(&self.client);
        let namespace = catalog::namespace(name);
        let doing = format!("cannot read {name}");
        let mut documents = Documents::new();
        let mut bytes = 0;
        for chunk in 0..touched.map_or(1, |touched| touched.ids.len().div_ceil(IDS_IN_A_QUERY)) {
            let ids = touched.map(|it| it.ids.values().skip(chunk * IDS_IN_A_QUERY).take(IDS_IN_A_QUERY).cloned());
            let filter: Document = ids.map(|ids| doc! { "_id": { "$in": ids.collect_vec() } }).unwrap_or_default();
            let mut command =
                doc! { "find": &namespace.coll, "filter": filter, "batchSize": IDS_IN_A_QUERY as i32 + 1 };
            if let Some(at) = then.and_then(|moment| moment.at) {
                command.insert("readConcern", doc! { "level": "snapshot", "atClusterTime": at });
            }
            let mut cursor = trouble(cluster.database(&namespace.db).run_cursor_command(command).await, &doing)?;
            while trouble(cursor.advance().await, &doing)? {
                let document = cursor.current().to_owned();
                bytes += document.as_bytes().len() as u64;
                documents.insert(id_of(&document).as_ref().map(canonical).unwrap_or_default(), document);
                if documents.len() > MOST_DOCUMENTS || bytes > MOST_BYTES.0 {
                    return Err(too_much(name));
                }
            }
        }
        Ok(documents)
    }
}

pub(super) fn id_of(document: &RawDocumentBuf) -> Option<bson::Bson> {
    raw_field(document, "_id")
}
