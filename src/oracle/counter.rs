//! A call that fails may spend a number, as with any sequence.

use std::collections::BTreeSet;

use bson::Bson;

use super::evidence::{at_path, fields_in};
use crate::data::without_indexes;
use crate::mongo::value::integer;
use crate::results::{Difference, RESULTS};
use crate::trace::Trace;
use crate::trace::step::{Edit, Step};

/// A field that a clean run raises by one, reads, and stores in another document.
pub struct Counter {
    namespace: String,
    path: String,
    shape: u64,
    /// The collections and fields that get its value.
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
        let changes = || clean.left.snapshot.changes().take(1000).filter_map(|(name, it)| Some((name, it.document()?)));
        let value = changes().filter(|(name, _)| name == namespace).find_map(|(_, it)| integer(at_path(&it, path)?))?;
        let mut read = since.iter().filter(|it| it.request.namespace() == namespace).flat_map(Step::documents);
        read.find(|document| at_path(document, path).is_some())?;
        let mut copies = BTreeSet::new();
        for (name, document) in changes().filter(|(name, it)| name != namespace || at_path(it, path).is_none()) {
            find(&document.into(), "", value, &mut |path| _ = copies.insert((name.to_owned(), without_indexes(path))));
        }
        let namespace = namespace.clone();
        let path = path.clone();
        (!copies.is_empty()).then_some(Self { namespace, path, shape: step.request.shape, copies })
    }

    /// Whether drawing a number is all that the actor has done.
    pub fn is_all_of(&self, actor: usize, trace: &Trace) -> bool {
        let published = trace.landed().filter(|step| step.actor == actor);
        // What is ignored is no point.
        let shapes: BTreeSet<u64> =
            published.filter(|step| step.point.is_some()).map(|step| step.request.shape).collect();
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
