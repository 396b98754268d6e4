//! Changes what a run has left as a failover or the passing of time would.

use std::collections::HashSet;

use bson::{Bson, DateTime, Document, RawDocumentBuf, Timestamp, doc};
use itertools::Itertools;

use super::mark::{LISTING, id_of, trouble};
use super::snapshot::parsed;
use super::writes::Writes;
use super::{Mark, Snapshot, catalog, fingerprint, restore, time};
use crate::mongo::value::{equal, leaves};
use crate::problem::{Problem, Result};

/// The document that a request finds by its credential: the one that has this value in this field.
pub struct Session {
    pub namespace: String,
    pub field: String,
    pub value: Bson,
}

impl Session {
    fn is(&self, namespace: &str, document: &Document) -> bool {
        self.namespace == namespace && document.get(&self.field).is_some_and(|value| equal(value, &self.value))
    }
}

impl Mark {
    /// Undoes the writes to `namespaces` that came after `kept`, or all of them.
    pub async fn roll_back(&mut self, namespaces: &[&str], kept: Option<Timestamp>) -> Result<()> {
        self.poll().await?;
        let mut moment = self.start.clone();
        if kept.is_some() {
            moment.at = kept;
            moment.catalog = self.catalog(LISTING).await?.into();
        }
        for (name, touched) in self.writes.touched.iter().filter(|(name, _)| namespaces.contains(&name.as_str())) {
            self.put_collection_back(&moment, name, touched).await?;
        }
        let mut earlier = self.oplog.between(self.start.at, moment.at);
        let mut writes = Writes::default();
        let counted = earlier.new_writes(|write| writes.add(write, &self.ignored) || !writes.is_full());
        counted.await.map_err(Problem::inconclusive)?;
        self.poll().await?;
        self.writes.counts = writes.counts;
        Ok(())
    }

    /// Moves each time that the run has stored one day back, and deletes what a TTL index then would.
    /// A time that `earlier_run` has too does not come from the clock, and stays. So does a time with which
    /// that run too keeps one of `sessions` alive.
    pub async fn age(&mut self, earlier_run: &Snapshot, sessions: &[Session]) -> Result<()> {
        const DOING: &str = "cannot move the stored times";
        self.poll().await?;
        let counts = self.counts().clone();
        let mut fixed = HashSet::new();
        let mut expired = Vec::new();
        for it in earlier_run.changes().flat_map(|(_, change)| &change.after) {
            note_times(it, &mut fixed);
        }
        let now = self.catalog(DOING).await?;
        for (name, touched) in &self.writes.touched {
            let Some(definition) = now.get(name).filter(|it| !it.is_view() && !it.is_time_series()) else { continue };
            let (before, after) = self.versions(&self.start, name, touched).await?;
            let collection = self.writable(name);
            let aged = |(id, is): (&String, &RawDocumentBuf)| {
                aged(before.get(id), is, &fixed, &session_fields(name, is, sessions, earlier_run))
            };
            let moved = after.iter().filter_map(aged).collect_vec();
            if !trouble(restore::replace(&collection, &moved.iter().collect_vec()).await, DOING)? {
                return Err(Problem::inconclusive(format!("{name} refuses a document whose times are a day earlier")));
            }
            for filter in definition.indexes.values().filter_map(expiry) {
                let ours = doc! { "_id": { "$in": moved.iter().filter_map(id_of).collect_vec() } };
                let deleted = trouble(collection.delete_many(doc! { "$and": [ours, filter] }).await, DOING)?;
                if deleted.deleted_count > 0 {
                    expired.push(name.clone());
                }
            }
        }
        self.poll().await?;
        self.writes.counts = counts;
        self.writes.expired = Some(expired);
        Ok(())
    }
}

/// What a TTL index deletes now.
fn expiry(index: &Document) -> Option<Document> {
    let (field, seconds) = catalog::time_to_live(index)?;
    let oldest = DateTime::from_millis(DateTime::now().timestamp_millis() - (seconds * 1000.0) as i64);
    Some(
        doc! { "$and": [{ field: { "$lte": oldest } }, index.get_document("partialFilterExpression").cloned().unwrap_or_default()] },
    )
}

fn note_times(document: &RawDocumentBuf, all: &mut HashSet<u64>) {
    all.extend(leaves(&parsed(document)).filter(|value| time::a_day_earlier(value).is_some()).map(fingerprint));
}

/// If the document is a session, the fields in which `earlier_run` has left a new time there. A lease that it took and
/// gave back is not among them.
fn session_fields(name: &str, document: &RawDocumentBuf, sessions: &[Session], earlier_run: &Snapshot) -> Vec<String> {
    let Some(session) = sessions.iter().find(|it| it.namespace == name && it.is(name, &parsed(document))) else {
        return Vec::new();
    };
    let mut fields = Vec::new();
    for (name, change) in earlier_run.changes().filter(|(name, _)| *name == session.namespace) {
        let before = change.earlier_document().unwrap_or_default();
        for (key, value) in change.document().filter(|it| session.is(name, it)).unwrap_or_default() {
            if before.get(&key) != Some(&value) && value != Bson::Null {
                fields.push(key);
            }
        }
    }
    fields
}

/// The document with its new times moved, if it has any outside the fields `spared`.
fn aged(
    before: Option<&RawDocumentBuf>,
    after: &RawDocumentBuf,
    fixed: &HashSet<u64>,
    spared: &[String],
) -> Option<RawDocumentBuf> {
    fn age(value: &mut Bson, stays: &impl Fn(&Bson) -> bool) {
        match value {
            Bson::Document(fields) => fields.iter_mut().for_each(|(_, value)| age(value, stays)),
            Bson::Array(values) => values.iter_mut().for_each(|value| age(value, stays)),
            _ => {
                if let Some(moved) = time::a_day_earlier(value)
                    && !stays(value)
                {
                    *value = moved;
                }
            }
        }
    }
    let mut old = HashSet::new();
    let mut document = parsed(after);
    if let Some(before) = before {
        note_times(before, &mut old);
    }
    let stays = |value: &Bson| [&old, fixed].iter().any(|values| values.contains(&fingerprint(value)));
    for (_, value) in document.iter_mut().filter(|(key, _)| *key != "_id" && !spared.contains(key)) {
        age(value, &stays);
    }
    RawDocumentBuf::try_from(&document).ok().filter(|moved| moved != after)
}
