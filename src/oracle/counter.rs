//! A call that fails may spend a number, as with any sequence.

use std::collections::BTreeSet;

use bson::Bson;

use super::evidence::{at_path, fields_in};
use super::leftover::Leftover;
use crate::data::without_indexes;
use crate::mongo::value::integer;
use crate::results::{Difference, RESULTS};
use crate::trace::Trace;
use crate::trace::step::{Edit, Step};

/// A field that a clean run raises by one and reads, and whose value it has in another document too. That may be a
/// coincidence, until [`Counter::followed_in`] has shown that it is a copy.
pub struct Counter {
    pub namespace: String,
    path: String,
    shape: u64,
    /// After the clean run.
    value: i64,
    /// The collections and fields that have that value.
    copies: BTreeSet<(String, String)>,
}

pub fn counters(clean: &Trace) -> Vec<Counter> {
    clean.steps.iter().enumerate().filter_map(|(at, step)| Counter::at(step, &clean.steps[at..], clean)).collect()
}

impl Counter {
    fn at(step: &Step, since: &[Step], clean: &Trace) -> Option<Self> {
        let [statement] = &step.request.statements[..] else { return None };
        let Edit::Update(operators) = &statement.edit else { return None };
        let raised =
            operators.get_document("$inc").ok().filter(|it| it.len() == 1 && !operators.contains_key("$set"))?;
        let (path, _) =
            raised.iter().find(|(path, by)| integer(by) == Some(1) && !statement.filter.contains_key(path))?;
        let namespace = &statement.namespace;
        let mut read = since.iter().filter(|it| it.request.namespace() == namespace).flat_map(Step::documents);
        read.find(|document| at_path(document, path).is_some())?;
        let (value, copies) = value_and_copies(namespace, path, clean)?;
        let counter =
            Self { namespace: namespace.clone(), path: path.clone(), shape: step.request.shape, value, copies };
        (!counter.copies.is_empty()).then_some(counter)
    }

    /// Whether the counter has another value after that run than after the clean one.
    pub fn has_moved_on(&self, run: &Trace) -> bool {
        value_and_copies(&self.namespace, &self.path, run).is_some_and(|(value, _)| value != self.value)
    }

    /// With only the copies that have its value after that run too, if there are any.
    pub fn followed_in(mut self, run: &Trace) -> Option<Self> {
        let (_, copies) = value_and_copies(&self.namespace, &self.path, run)?;
        self.copies.retain(|copy| copies.contains(copy));
        (!self.copies.is_empty()).then_some(self)
    }

    /// Whether drawing a number is all that the actor's first call has done, beside `harmless`.
    pub fn is_all_of(&self, actor: usize, trace: &Trace, harmless: &[Leftover]) -> bool {
        let is_harmless = |step: &Step| harmless.iter().any(|it| it.namespace() == step.request.namespace());
        // What is ignored is no point.
        let counts = |step: &&Step| step.actor == actor && step.point.is_some() && !is_harmless(step);
        let shapes: BTreeSet<u64> = trace.landed_in_first_calls().filter(counts).map(|it| it.request.shape).collect();
        shapes == [self.shape].into()
    }

    /// Whether a gap in the numbers would give this difference.
    pub fn explains(&self, difference: &Difference) -> bool {
        let Difference { collection, field, .. } = difference;
        let is_copy = |(name, path): &(String, String)| match collection.as_str() {
            RESULTS => field.rsplit('.').next() == path.rsplit('.').next(),
            _ => name == collection && (*path == without_indexes(field) || path == "_id" && field.is_empty()),
        };
        *collection == self.namespace && (*field == self.path || difference.is_surplus())
            || self.copies.iter().any(is_copy)
    }

    pub fn warning(&self) -> String {
        format!(
            "a call that fails can spend a number, which leaves a gap in {}",
            fields_in(&[self.path.clone()].into(), &self.namespace)
        )
    }
}

/// The number at `path` after a run, and the collections and fields of its other documents that have the same.
fn value_and_copies(namespace: &str, path: &str, run: &Trace) -> Option<(i64, BTreeSet<(String, String)>)> {
    let changes = || run.left.snapshot.changes().take(1000).filter_map(|(name, it)| Some((name, it.document()?)));
    let value = changes().filter(|(name, _)| *name == namespace).find_map(|(_, it)| integer(at_path(&it, path)?))?;
    let mut copies = BTreeSet::new();
    for (name, document) in changes().filter(|(name, it)| *name != namespace || at_path(it, path).is_none()) {
        find(&document.into(), "", value, &mut |path| {
            copies.insert((name.to_owned(), without_indexes(path)));
        });
    }
    Some((value, copies))
}

/// Gives the paths that have the number, as it is or at the end of a text such as "INV-0042".
fn find(value: &Bson, path: &str, number: i64, found: &mut impl FnMut(&str)) {
    let below = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
    match value {
        Bson::Document(fields) => fields.iter().for_each(|(key, value)| find(value, &below(key), number, found)),
        Bson::Array(values) => values.iter().for_each(|value| find(value, path, number, found)),
        Bson::String(text)
            if text.rsplit(|each: char| !each.is_ascii_digit()).next().and_then(|it| it.parse().ok())
                == Some(number)
                && !crate::data::is_id(value) =>
        {
            found(path)
        }
        _ if integer(value) == Some(number) => found(path),
        _ => {}
    }
}
