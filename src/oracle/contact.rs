//! Whether two calls touch the same document, or the same range of documents.

use std::collections::{BTreeSet, HashMap, HashSet};

use bson::{Bson, Document};
use itertools::Itertools;

use super::evidence::{changes, equalities, id_of, may_meet};
use crate::data::fingerprint;
use crate::mongo::fields::FieldSet;
use crate::mongo::value::equal;
use crate::results::StepKind;
use crate::trace::Trace;
use crate::trace::step::{Edit, MOST_KEPT, Statement, Step};

/// Calls with more steps are taken to meet.
pub(super) const MOST_STEPS: usize = 200;

/// The documents that one statement may be about.
#[derive(Clone, Default)]
pub struct Touch {
    /// Absent if they may be in any collection.
    namespace: Option<String>,
    pub is_write: bool,
    /// What each of them has, before the statement and after it. A field that has no single value has `None`.
    values: HashMap<String, Option<u64>>,
    /// It is an insert, so the document has no other field.
    is_whole: bool,
    /// It is an insert that its call changes or deletes again, as a lock is. So no order shows a unique key that it held.
    is_passing: bool,
}

/// The documents that some calls have shown.
#[derive(Default)]
pub struct Seen {
    /// By collection and `_id`, as each was first seen.
    documents: HashMap<(String, u64), Document>,
    /// By collection. Two filters for different values of such a field may find one document.
    arrays: HashSet<(String, String)>,
}

/// The same for values that a filter may take for equal, in any collation.
fn single(value: &Bson) -> Option<u64> {
    match value {
        Bson::Array(_) | Bson::Document(_) | Bson::RegularExpression(_) | Bson::Null => None,
        Bson::String(text) => Some(fingerprint(&text.to_lowercase().into())),
        _ => Some(fingerprint(value)),
    }
}

fn values_of(document: &Document) -> impl Iterator<Item = (String, Option<u64>)> {
    document.iter().map(|(name, value)| (name.clone(), single(value)))
}

impl Seen {
    pub fn in_steps<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Self {
        let mut seen = Self::default();
        for step in steps {
            for document in step.documents() {
                seen.add(step.request.namespace(), document);
            }
            for statement in &step.request.statements {
                if let Edit::Insert(document) = &statement.edit {
                    seen.add(&statement.namespace, document);
                }
            }
        }
        seen
    }

    /// With the documents that they have changed.
    pub(super) fn in_traces(traces: &[&Trace]) -> Self {
        let mut seen = Self::in_steps(traces.iter().flat_map(|trace| &trace.steps));
        for (namespace, change) in traces.iter().flat_map(|trace| trace.left.snapshot.changes()) {
            for document in [change.earlier_document(), change.document()].iter().flatten() {
                seen.add(namespace, document);
            }
        }
        seen
    }

    fn add(&mut self, namespace: &str, document: &Document) {
        let arrays = document.iter().filter(|(_, value)| value.as_array().is_some());
        self.arrays.extend(arrays.map(|(name, _)| (namespace.to_owned(), name.clone())));
        if let Some(id) = document.get("_id") {
            self.documents.entry((namespace.to_owned(), fingerprint(id))).or_insert_with(|| document.clone());
        }
    }

    /// The one that a statement names by its `_id`.
    fn document_of(&self, statement: &Statement) -> Option<&Document> {
        self.documents.get(&(statement.namespace.clone(), fingerprint(id_of(statement)?)))
    }

    /// The top-level fields to which an update gives another value. The empty name stands for any.
    pub fn changed_by(&self, statement: &Statement) -> BTreeSet<String> {
        let before = self.document_of(statement);
        let stays = |fields: &Document, name: &str| {
            before.and_then(|it| it.get(name)).zip(fields.get(name)).is_some_and(|(was, is)| equal(was, is))
        };
        match (&statement.edit, before) {
            (Edit::None | Edit::Insert(_) | Edit::Delete, _) => BTreeSet::new(),
            (Edit::Replace(new), Some(before)) => {
                before.keys().chain(new.keys()).filter(|name| *name != "_id" && !stays(new, name)).cloned().collect()
            }
            (edit, _) => {
                let set = edit.document().and_then(|operators| operators.get_document("$set").ok());
                let paths = changes(statement).into_iter().map(|(_, path)| path);
                let changed = paths.filter(|path| !set.is_some_and(|set| stays(set, path)));
                changed.map(|path| path.split('.').next().unwrap_or_default().to_owned()).collect()
            }
        }
    }

    pub fn touches_of_call(&self, steps: &[Step]) -> Vec<Touch> {
        let call = steps.iter().take(MOST_KEPT).collect_vec();
        call.iter().flat_map(|step| self.touches(step, &call)).take(MOST_KEPT).collect()
    }

    /// `call` has all the steps of its call.
    pub fn touches(&self, step: &Step, call: &[&Step]) -> Vec<Touch> {
        let request = &step.request;
        let is_write = request.kind.is_write() || step.has_written();
        if request.joins {
            return vec![Touch { is_write, ..Touch::default() }];
        }
        if request.kind == StepKind::Other || request.lacks_statements {
            let all_of = |name: &String| Touch { namespace: Some(name.clone()), is_write, ..Touch::default() };
            return request.namespaces.iter().map(all_of).collect();
        }
        request.statements.iter().map(|statement| self.touch(statement, call)).collect()
    }

    pub(super) fn touch(&self, statement: &Statement, call: &[&Step]) -> Touch {
        let namespace = Some(statement.namespace.clone());
        if let Edit::Insert(document) = &statement.edit {
            let mut others = call.iter().flat_map(|step| &step.request.statements);
            let is_passing =
                others.any(|it| !matches!(it.edit, Edit::None | Edit::Insert(_)) && may_meet(it, statement));
            return Touch {
                namespace,
                is_write: true,
                values: values_of(document).collect(),
                is_whole: true,
                is_passing,
            };
        }
        let asked = equalities(&statement.filter).into_iter().map(|(name, value)| (name.to_owned(), single(value)));
        let mut values: HashMap<_, _> =
            self.document_of(statement).into_iter().flat_map(values_of).chain(asked).collect();
        let changed = self.changed_by(statement);
        values.retain(|name, _| {
            let may_have_several =
                name.contains('.') || self.arrays.contains(&(statement.namespace.clone(), name.clone()));
            name == "_id" || !may_have_several && !changed.contains(name) && !changed.contains("")
        });
        Touch { namespace, is_write: !matches!(statement.edit, Edit::None), values, ..Touch::default() }
    }
}

impl Touch {
    /// Whether one of the two writes, and nothing shows that they are about different documents.
    pub fn meets(&self, other: &Self) -> bool {
        let may_share_a_key = self.is_whole && other.is_whole && (self.is_passing || other.is_passing);
        (self.is_write || other.is_write)
            && self.namespace.as_ref().zip(other.namespace.as_ref()).is_none_or(|(a, b)| a == b)
            && (may_share_a_key || !self.rules_out(other) && !other.rules_out(self))
    }

    /// Goes by these fields no longer, since other statements change them.
    pub(super) fn forget(&mut self, fields: &FieldSet) {
        self.is_whole &= fields.is_empty();
        self.values.retain(|name, _| name == "_id" || !fields.has(name));
    }

    fn rules_out(&self, other: &Self) -> bool {
        self.values.iter().any(|(name, own)| match other.values.get(name) {
            Some(theirs) => own.zip(*theirs).is_some_and(|(own, theirs)| own != theirs),
            None => own.is_some() && other.is_whole,
        })
    }
}

/// Whether two actors meet in any of their serial `runs`. If they are `alike`, a call of one stands for the other's too.
pub fn have_contact(runs: &[&Trace], alike: bool) -> bool {
    if runs.iter().any(|trace| trace.steps.len() > MOST_STEPS) {
        return true;
    }
    let seen = Seen::in_traces(runs);
    // What a worker does for a call is a part of that call.
    let calls = |actor: usize| {
        let all = runs.iter().flat_map(|trace| trace.ends.keys().map(move |caller| (trace, *caller)));
        let own = all.filter(move |(_, caller)| alike || *caller == actor);
        own.map(|(trace, caller)| trace.steps.iter().filter(|step| step.actor == caller).collect_vec())
    };
    let touches = |actor| {
        calls(actor).flat_map(|call| call.iter().flat_map(|step| seen.touches(step, &call)).collect_vec()).collect_vec()
    };
    // So a unique index or a view shows.
    let feels_the_other = |actor| {
        let result = |it: &&Step| (it.request.shape, it.reply.as_ref().map(|reply| reply.results));
        !calls(actor).map(|call| call.iter().filter(|it| !it.is_background).map(result).collect_vec()).all_equal()
    };
    let theirs = touches(1);
    (0..2).any(feels_the_other) || touches(0).iter().any(|own| theirs.iter().any(|other| own.meets(other)))
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;

    fn step(filter: Document, edit: Edit, documents: &[Document]) -> Step {
        Step::filtered("app.a", filter, edit, documents.to_vec())
    }

    fn meet(a: &[Step], b: &[Step]) -> bool {
        let [a, b] = [a, b].map(|steps| Seen::in_steps(steps).touches_of_call(steps));
        a.iter().cartesian_product(&b).any(|(a, b)| a.meets(b))
    }

    /// It finds a document by its slug, and saves it with a change.
    fn save(id: i32, slug: &str, change: Document) -> [Step; 2] {
        let found = doc! { "_id": id, "slug": slug, "state": "open", "tags": ["a", "b"] };
        let saved = found.clone().into_iter().chain(change).collect();
        [step(doc! { "slug": slug }, Edit::None, &[found]), step(doc! { "_id": id }, Edit::Replace(saved), &[])]
    }

    #[test]
    fn a_write_meets_what_may_find_its_document_before_it_or_after_it() {
        let closes = save(1, "red", doc! { "state": "closed" });
        let meets = |filter| meet(&closes, &[step(filter, Edit::None, &[])]);
        let near =
            [doc! { "slug": "RED" }, doc! { "state": "closed" }, doc! { "tags": "b" }, doc! { "n": { "$gt": 1 } }];
        assert_eq!(near.map(meets), [true; 4]);
        assert_eq!([doc! { "_id": 2 }, doc! { "slug": "blue", "state": "open" }].map(meets), [false; 2]);
        assert!(!meet(&closes, &save(2, "blue", doc! { "state": "closed" })));
    }

    #[test]
    fn an_insert_meets_the_ranges_that_it_falls_into_and_another_only_as_a_lock() {
        let insert = |id: i32| step(doc! {}, Edit::Insert(doc! { "_id": id, "event": 7 }), &[]);
        let meets = |filter| meet(&[insert(1)], &[step(filter, Edit::None, &[])]);
        assert_eq!([doc! {}, doc! { "event": 7 }, doc! { "gone": null }].map(meets), [true; 3]);
        assert_eq!([doc! { "event": 8 }, doc! { "name": "a" }].map(meets), [false; 2]);
        assert!(!meet(&[insert(1)], &[insert(2)]));
        assert!(meet(&[insert(1), step(doc! { "_id": 1 }, Edit::Delete, &[])], &[insert(2)]));
    }
}
