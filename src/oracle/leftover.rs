//! What a failed call may leave without harm.

use bson::{Bson, Document};
use itertools::Itertools;

use super::counter::Counter;
use crate::data::Change;
use crate::mongo::value::{equal, integer};
use crate::results::{Difference, StepKind, short_name};
use crate::trace::step::{Edit, Step};
use crate::trace::{Observed, Trace};

pub enum Leftover {
    SpentNumber(Counter),
    /// The chunks of a GridFS file that was never completed, by their collection.
    Chunks(String),
    /// A count in documents that a TTL index will delete, as a limit on requests keeps. By their collection.
    ExpiringCount(String),
}

impl Leftover {
    /// Those of the actor's first call that show in the data alone. `left` is what was there after that call.
    pub fn all(actor: usize, trace: &Trace, left: &Observed) -> Vec<Self> {
        let landed = trace.landed_in_first_calls().collect_vec();
        let own = landed.iter().filter(|step| step.actor == actor).collect_vec();
        let leftover = |namespace: &str| {
            let changes =
                left.snapshot.changes().filter(|(name, _)| *name == namespace).map(|(_, it)| it).collect_vec();
            let writes = landed.iter().copied().filter(|it| it.request.namespace() == namespace).collect_vec();
            if let Some(bucket) = namespace.strip_suffix(".chunks") {
                let is_complete = own.iter().any(|step| step.request.namespace() == format!("{bucket}.files"));
                let is_a_chunk = |it: &&Change| it.document().is_some_and(|it| it.contains_key("files_id"));
                let only_adds = writes.iter().all(|step| step.request.kind == StepKind::Insert);
                return (!is_complete && only_adds && changes.iter().all(is_a_chunk))
                    .then(|| Self::Chunks(namespace.to_owned()));
            }
            let dates = left.snapshot.expiring.get(namespace)?;
            let only_counts = changes.iter().all(|change| is_a_count(change, dates, &writes));
            only_counts.then(|| Self::ExpiringCount(namespace.to_owned()))
        };
        own.iter().map(|step| step.request.namespace()).unique().filter_map(leftover).collect()
    }

    pub fn namespace(&self) -> &str {
        match self {
            Self::SpentNumber(counter) => &counter.namespace,
            Self::Chunks(namespace) | Self::ExpiringCount(namespace) => namespace,
        }
    }

    pub fn explains(&self, difference: &Difference) -> bool {
        match self {
            Self::SpentNumber(counter) => counter.explains(difference),
            Self::Chunks(namespace) => difference.collection == *namespace && difference.is_surplus(),
            Self::ExpiringCount(namespace) => difference.collection == *namespace,
        }
    }

    /// It completes "a call only …".
    pub fn what(&self) -> &'static str {
        match self {
            Self::SpentNumber(_) => "spent a number",
            Self::Chunks(_) => "left the chunks of a file",
            Self::ExpiringCount(_) => "raised a count that expires",
        }
    }

    pub fn warning(&self) -> String {
        let collection = short_name(self.namespace());
        match self {
            Self::SpentNumber(counter) => counter.warning(),
            Self::Chunks(_) => format!("a call that fails can leave chunks in {collection} that belong to no file"),
            Self::ExpiringCount(_) => format!("a call that fails still counts in {collection}, until that expires"),
        }
    }
}

/// Whether the document expires by one of `dates`, and each of `writes` can have done no more than add 1 to a number.
fn is_a_count(change: &Change, dates: &[String], writes: &[&Step]) -> bool {
    let Some(after) = change.document() else { return false };
    let is_small = |rise: i64| (1..=writes.len() as i64).contains(&rise);
    let has_only_counted = match change.earlier_document() {
        Some(before) => rise(&before, &after).is_some_and(is_small),
        None => {
            // A pipeline shows no operators.
            let adds = |edit: &Edit| matches!(edit, Edit::Update(it) if it.is_empty() || it.contains_key("$inc"));
            let mut statements = writes.iter().flat_map(|step| &step.request.statements);
            statements.all(|it| it.is_upsert && adds(&it.edit))
                && after.iter().any(|(key, value)| key != "_id" && integer(value).is_some_and(is_small))
        }
    };
    has_only_counted && dates.iter().any(|field| after.get_datetime(field).is_ok())
}

/// By how much a number has risen, if nothing else has changed but dates.
fn rise(before: &Document, after: &Document) -> Option<i64> {
    let has_changed = |(key, value): &(&String, &Bson)| {
        value.as_datetime().is_none() && before.get(key).is_none_or(|was| !equal(was, value))
    };
    let (key, value) = after.iter().filter(has_changed).exactly_one().ok()?;
    integer(value)?.checked_sub(before.get(key).map_or(Some(0), integer)?)
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::data::Snapshot;

    fn is_harmless(namespace: &str, before: Document, after: Document) -> bool {
        let mut snapshot = Snapshot::default().with(namespace, before, after);
        snapshot.expiring = [("app.rates".to_owned(), vec!["since".to_owned()])].into();
        let step = Step::made(0, namespace, Edit::Update(Document::new()), Vec::new());
        let trace = Trace { steps: vec![step], left: Observed { snapshot, ..Observed::default() }, ..Trace::default() };
        !Leftover::all(0, &trace, &trace.left).is_empty()
    }

    #[test]
    fn only_a_count_of_one_in_a_document_that_expires_is_harmless() {
        let rate = |n: i32, state: &str| doc! { "_id": 1, "n": n, "state": state, "since": bson::DateTime::now() };
        assert!(is_harmless("app.rates", rate(1, "a"), rate(2, "a")));
        assert!(!is_harmless("app.rates", rate(1, "a"), rate(6, "a")));
        assert!(!is_harmless("app.rates", rate(1, "a"), rate(2, "b")));
        assert!(!is_harmless("app.rates", doc! { "_id": 1, "n": 1 }, doc! { "_id": 1, "n": 2 }), "it has no date");
        assert!(!is_harmless("app.stock", rate(1, "a"), rate(2, "a")));
    }
}
