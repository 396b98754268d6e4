//! Patterns in the steps of a trace.

use std::collections::BTreeSet;

use bson::{Bson, Document};
use itertools::Itertools;

use crate::data::{overlaps, without_indexes};
use crate::mongo::value::{equal, integer};
use crate::results::{StepKind, short_name};
use crate::trace::Trace;
use crate::trace::faults::{self, Action};
use crate::trace::step::{Edit, Fate, Statement, Step};

pub const DUPLICATE_KEY: i32 = 11000;

/// An actor read a collection, another changed what it then changes itself, and it wrote without reading again.
pub struct Overtaken<'a> {
    pub read: &'a Step,
    pub other: &'a Statement,
    pub write: &'a Step,
    pub own: &'a Statement,
}

/// The value at a dotted path.
pub fn at_path<'a>(document: &'a Document, path: &str) -> Option<&'a Bson> {
    let mut parts = path.split('.');
    let first = document.get(parts.next()?);
    document.get(path).or_else(|| {
        parts.try_fold(first?, |value, part| match value {
            Bson::Array(values) => values.get(part.parse::<usize>().ok()?),
            _ => value.as_document()?.get(part),
        })
    })
}

/// A value as an answer or a path would have it.
pub fn plain(value: &Bson) -> String {
    match value {
        Bson::String(text) => text.clone(),
        Bson::ObjectId(id) => id.to_hex(),
        other => other.to_string(),
    }
}

/// The paths that a statement changes, each with its operator. The empty path is the whole document.
pub fn changes(statement: &Statement) -> Vec<(&str, String)> {
    let path = |path: &String| {
        without_indexes(&path.split('.').filter(|part| !part.starts_with('$')).collect::<Vec<_>>().join("."))
    };
    match &statement.edit {
        Edit::None => Vec::new(),
        Edit::Update(operators) if !operators.is_empty() => {
            let fields =
                operators.iter().filter_map(|(operator, fields)| Some((operator.as_str(), fields.as_document()?)));
            fields.flat_map(|(operator, fields)| fields.keys().map(move |key| (operator, path(key)))).collect()
        }
        Edit::Replace(_) => vec![("$set", String::new())],
        _ => vec![("", String::new())],
    }
}

/// The fields that a filter asks to be equal to a value.
pub fn equalities(filter: &Document) -> Vec<(&str, &Bson)> {
    fn of<'a>((key, value): (&'a String, &'a Bson)) -> Vec<(&'a str, &'a Bson)> {
        match value {
            Bson::Array(filters) if key == "$and" => {
                filters.iter().filter_map(Bson::as_document).flat_map(equalities).collect()
            }
            _ if key.starts_with('$') => Vec::new(),
            Bson::Document(test) if test.keys().any(|key| key.starts_with('$')) => {
                test.get("$eq").map(|value| (key.as_str(), value)).into_iter().collect()
            }
            _ => vec![(key, value)],
        }
    }
    filter.iter().flat_map(of).collect()
}

/// Whether the filter asks for nothing but equal values. It may leave out the document that is being changed.
pub fn is_only_equalities(filter: &Document) -> bool {
    filter.iter().all(|(key, value)| match value {
        Bson::Array(filters) if key == "$and" => filters.iter().filter_map(Bson::as_document).all(is_only_equalities),
        Bson::Document(test) if test.keys().any(|key| key.starts_with('$')) => {
            !key.starts_with('$') && test.keys().all(|test| test == "$eq" || test == "$ne" && key == "_id")
        }
        _ => !key.starts_with('$') && !matches!(value, Bson::RegularExpression(_)),
    })
}

/// Of the one document that a statement is about, if it says.
pub fn id_of(statement: &Statement) -> Option<&Bson> {
    let inserted = if let Edit::Insert(document) = &statement.edit { document.get("_id") } else { None };
    inserted.or(equalities(&statement.filter).into_iter().find(|(key, _)| *key == "_id").map(|(_, id)| id))
}

/// False if their filters or documents show that they are about different documents.
pub fn may_meet(a: &Statement, b: &Statement) -> bool {
    a.namespace == b.namespace && id_of(a).zip(id_of(b)).is_none_or(|(a, b)| equal(a, b))
}

/// Of the documents that a step got, the one that a statement may be about.
pub fn document_for<'a>(step: &'a Step, statement: &Statement) -> Option<&'a Document> {
    let is_it = |document: &&Document| id_of(statement).zip(document.get("_id")).is_none_or(|(a, b)| equal(a, b));
    step.documents().iter().find(is_it)
}

/// Whether a write only raises counts by 1 and notes the time, as one does that keeps track of a key's use.
pub fn only_counts(write: &Step) -> bool {
    let is_a_tick = |(operator, fields): (&String, &Bson)| {
        fields.as_document().into_iter().flat_map(Document::values).all(|value| match operator.as_str() {
            "$inc" => integer(value) == Some(1),
            _ => operator == "$currentDate" || value.as_datetime().is_some(),
        })
    };
    let is_ticks =
        |it: &Statement| matches!(&it.edit, Edit::Update(all) if !all.is_empty() && all.iter().all(is_a_tick));
    write.request.statements.iter().all(is_ticks)
}

/// Whether these writes could be made in a transaction. GridFS refuses one, and so do `$out` and `$merge`.
pub fn fit_a_transaction(writes: &[&Step]) -> bool {
    writes.iter().all(|step| step.request.kind != StepKind::Other && !step.request.namespace().ends_with(".chunks"))
}

pub fn overtaken(trace: &Trace) -> Vec<Overtaken<'_>> {
    let steps = &trace.steps;
    let published = trace.publications();
    let mut all = Vec::new();
    let is_kept = |step: &Step| {
        step.transaction().is_none_or(|it| steps.iter().any(|end| end.transaction() == Some(it) && end.has_committed()))
    };
    let writes = steps
        .iter()
        .enumerate()
        .filter(|(_, it)| it.request.kind.is_write() && it.reply.as_ref().is_some_and(|it| it.error.is_none()));
    for (at, write, own) in
        writes.flat_map(|(at, write)| write.request.statements.iter().map(move |own| (at, write, own)))
    {
        let has_read = |step: &Step| {
            let is_read = step.request.kind == StepKind::Read || !step.documents().is_empty();
            let has_another = !step.documents().is_empty() && document_for(step, own).is_none();
            step.actor == write.actor
                && is_read
                && !has_another
                && step.request.statements.iter().any(|read| may_meet(read, own))
        };
        let Some(read) = steps[..at].iter().rposition(has_read) else { continue };
        let others = steps
            .iter()
            .zip(&published)
            .filter(|(step, seen)| step.actor != write.actor && seen.is_some_and(|seen| (read..at).contains(&seen)));
        let meets = |other: &&Statement| may_meet(other, own) && !matches!(other.edit, Edit::Insert(_));
        for other in others.flat_map(|(step, _)| &step.request.statements).filter(meets).filter(|_| is_kept(write)) {
            all.push(Overtaken { read: &steps[read], other, write, own });
        }
    }
    all
}

impl Overtaken<'_> {
    /// The document as the actor had read it.
    pub fn as_read(&self) -> Option<&Document> {
        document_for(self.read, self.own)
    }

    /// Whether it sets this path to a value of its own, after the other has changed it.
    pub fn overwrites(&self, namespace: &str, path: &str) -> bool {
        self.own.namespace == namespace
            && changes(self.own).iter().any(|(operator, own)| *operator == "$set" && overlaps(own, path))
            && changes(self.other).iter().any(|(_, other)| overlaps(other, path))
            && !self.write.found_nothing()
    }
}

/// Whether the program may have been handed an error that it has not dealt with on the wire.
pub fn has_reached_the_program(trace: &Trace) -> bool {
    trace.steps.iter().enumerate().any(|(at, step)| {
        let Fate::Fault(fault) = step.fate else { return false };
        let is_made_good =
            || trace.steps[at..].iter().any(|later| later.has_committed() && later.fate == Fate::Deliver);
        match faults::row(fault).action {
            Action::ReadEarlier | Action::RollBack | Action::Kill | Action::Age | Action::CallAgain => false,
            _ => step.request.transaction.is_none() || !is_made_good(),
        }
    })
}

/// "wallets.balance", or as [`fields_in`] if there is not just one field.
pub fn subject(fields: &BTreeSet<String>, namespace: &str) -> String {
    match fields.iter().filter(|field| !field.is_empty()).exactly_one() {
        Ok(field) => format!("{}.{field}", fields_in(&BTreeSet::new(), namespace)),
        Err(_) => fields_in(fields, namespace),
    }
}

/// "balance and fee in wallets"
pub fn fields_in(fields: &BTreeSet<String>, namespace: &str) -> String {
    let collection = namespace.split_once('.').map_or(short_name(namespace), |(_, name)| name);
    match Vec::from_iter(fields.iter().filter(|field| !field.is_empty()).take(5)) {
        none if none.is_empty() => collection.to_owned(),
        fields => format!("{} in {collection}", crate::text::listed(&fields)),
    }
}
