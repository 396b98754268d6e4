//! The mistake behind a race, where the trace shows it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::evidence::{
    self, DUPLICATE_KEY, Overtaken, at_path, changes, equalities, fit_a_transaction, id_of, may_meet, subject,
};
use super::{Judgement, Reference, Remedy};
use crate::data::{overlaps, without_indexes};
use crate::mongo::value::equal;
use crate::results::Cause::{self, *};
use crate::results::{AppFault, Difference, EFFECTS, StepKind, TrialOutcome};
use crate::trace::step::{Edit, Statement, Step};
use crate::trace::{End, Trace};

/// Of the steps of a long trace, so many are held against each other.
pub(super) const MOST_PAIRED: usize = 200;

pub fn of(trace: &Trace, judgement: &Judgement, serials: &[Reference]) -> Option<Remedy> {
    let rules = Rules { trace, serials, differences: &judgement.differences, landed: trace.landed().collect() };
    match judgement.outcome {
        TrialOutcome::Hung => {
            let waiting = trace.ends.iter().find(|(_, end)| matches!(end, End::Blocked | End::Waiting))?.0;
            Some(rules.remedy(Deadlock, trace.steps.iter().rfind(|step| step.actor == *waiting)?, []))
        }
        TrialOutcome::ServerError => rules
            .duplicate_key(false)
            .map(|step| rules.remedy(DuplicateKeyUncaught, step, []))
            .or_else(|| rules.deleted_meanwhile())
            .or_else(|| rules.conflict_uncaught()),
        TrialOutcome::Race | TrialOutcome::WrongAnswer | TrialOutcome::Differs => match trace.faults.first() {
            Some(&(actor, AppFault::Stall)) => rules.lease_not_fenced(actor),
            Some(_) => None,
            None => rules.without_a_fault(),
        },
        _ => None,
    }
}

pub(super) fn statements<'a>(
    steps: impl IntoIterator<Item = &'a Step>,
) -> impl Iterator<Item = (&'a Step, &'a Statement)> {
    steps.into_iter().flat_map(|step| step.request.statements.iter().map(move |statement| (step, statement)))
}

pub(super) fn top(path: &str) -> String {
    path.split('.').next().unwrap_or_default().to_owned()
}

pub(super) struct Rules<'a> {
    pub trace: &'a Trace,
    pub serials: &'a [Reference],
    pub differences: &'a [Difference],
    /// The writes that took effect.
    pub landed: Vec<&'a Step>,
}

impl Rules<'_> {
    /// The narrowest change comes first.
    fn without_a_fault(&self) -> Option<Remedy> {
        let overtaken = evidence::overtaken(self.trace);
        (self.duplicate_key(true).map(|step| self.remedy(DuplicateKeySwallowed, step, [])))
            .or_else(|| self.no_unique_index())
            .or_else(|| self.limit_by_count())
            .or_else(|| self.upsert_after_delete(&overtaken))
            .or_else(|| self.parent_deleted())
            .or_else(|| self.counter_beside_items())
            .or_else(|| self.both_passed_a_check())
            .or_else(|| overtaken.iter().find_map(|it| self.overwritten(it)))
            .or_else(|| overtaken.iter().find_map(|it| self.unchecked(it)))
            .or_else(|| self.went_on_after_a_delete(&overtaken))
            .or_else(|| self.not_atomic())
            .or_else(|| self.write_skew())
    }

    /// `step` is one of the trace's.
    pub fn remedy(&self, cause: Cause, step: &Step, fields: impl IntoIterator<Item = String>) -> Remedy {
        let namespace = step.request.namespace();
        let fields = BTreeSet::from_iter(fields);
        let evidence = format!("{}, at {}", subject(&fields, namespace), step.request.text);
        Remedy { cause, evidence, culprit: (namespace.to_owned(), fields), step: Some(self.place_of(step)) }
    }

    pub fn place_of(&self, step: &Step) -> usize {
        self.trace.steps.iter().position(|it| std::ptr::eq(it, step)).expect("a step of the trace")
    }

    /// The serial runs that have every actor.
    pub fn whole_orders(&self) -> impl Iterator<Item = &Reference> {
        self.serials.iter().filter(|it| it.order.len() == self.trace.ends.len() && it.first.faults.is_empty())
    }

    /// Whether an actor makes no such write when it comes after the others.
    fn leaves_out_if_last(&self, actor: usize, is_such: impl Fn(&Step) -> bool) -> bool {
        let mut orders = self.whole_orders().filter(|it| it.order.last() == Some(&actor));
        orders.any(|it| !it.first.landed().any(|step| step.actor == actor && is_such(step)))
    }

    /// Whether a transaction can take in all that the actors do, and all that is wrong.
    pub fn suits_a_transaction(&self) -> bool {
        fit_a_transaction(&self.landed) && self.differences.iter().all(|it| it.collection != EFFECTS)
    }

    /// The paths that differ in a collection.
    fn differing(&self, namespace: &str) -> impl Iterator<Item = String> {
        self.differences
            .iter()
            .filter(move |it| it.collection == namespace && !it.field.is_empty())
            .map(|it| without_indexes(&it.field))
    }

    pub fn has_surplus(&self, namespace: &str) -> bool {
        self.differences.iter().any(|it| it.collection == namespace && it.is_surplus())
    }

    /// A write that met a duplicate key, and that its actor did not make good.
    fn duplicate_key(&self, has_succeeded: bool) -> Option<&Step> {
        let steps = &self.trace.steps;
        let is_left = |(at, step): &(usize, &Step)| {
            let is_retry = |later: &Step| {
                later.actor == step.actor
                    && later.request.namespace() == step.request.namespace()
                    && later.has_written()
            };
            self.trace.ends[&step.actor].has_succeeded() == has_succeeded && !steps[at + 1..].iter().any(is_retry)
        };
        steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.code() == Some(DUPLICATE_KEY))
            .find(is_left)
            .map(|(_, step)| step)
    }

    /// An actor found a document, another deleted it, and the first failed when it no longer did.
    fn deleted_meanwhile(&self) -> Option<Remedy> {
        let steps = &self.trace.steps;
        let at = steps.iter().position(|step| step.request.kind == StepKind::Delete && step.has_written())?;
        let delete = &steps[at];
        let has_failed = |step: &&Step| {
            let is_there = step.actor != delete.actor && step.request.namespace() == delete.request.namespace();
            is_there && !self.trace.ends[&step.actor].has_succeeded()
        };
        steps[..at].iter().filter(has_failed).find(|step| !step.documents().is_empty() || step.has_written())?;
        steps[at..]
            .iter()
            .filter(has_failed)
            .rfind(|step| step.found_nothing())
            .map(|step| self.remedy(DeletedMeanwhile, step, []))
    }

    /// An actor failed after a conflict with another: that of a transaction, or of a version in its filter.
    fn conflict_uncaught(&self) -> Option<Remedy> {
        let has_failed = |step: &&Step| !self.trace.ends[&step.actor].has_succeeded();
        let is_a_conflict = |step: &&Step| step.reply.iter().flat_map(|it| &it.error).any(|error| error.is_transient);
        let overtaken = evidence::overtaken(self.trace);
        let in_vain = overtaken.iter().map(|it| it.write).filter(|write| write.found_nothing());
        let step = self.trace.steps.iter().filter(is_a_conflict).chain(in_vain).find(has_failed)?;
        Some(self.remedy(ConflictUncaught, step, []))
    }

    /// An actor found a document, another deleted it, and the first succeeded although its write matched nothing.
    fn went_on_after_a_delete(&self, overtaken: &[Overtaken]) -> Option<Remedy> {
        let in_vain = overtaken.iter().filter(|it| matches!(it.other.edit, Edit::Delete) && it.write.found_nothing());
        let is_its_first = |write: &&Step| {
            let mut earlier = self.landed.iter().filter(|it| self.place_of(it) < self.place_of(write));
            self.trace.ends[&write.actor].has_succeeded()
                && !earlier.any(|it| it.actor == write.actor && self.differs(it.request.namespace()))
        };
        in_vain.map(|it| it.write).find(is_its_first).map(|write| self.remedy(DeletedMeanwhile, write, []))
    }

    fn differs(&self, namespace: &str) -> bool {
        self.differences.iter().any(|it| it.collection == namespace)
    }

    /// Both wrote one document, so two transactions would conflict.
    fn not_atomic(&self) -> Option<Remedy> {
        let writes = statements(self.landed.iter().copied()).take(MOST_PAIRED).collect_vec();
        let is_about_data = self.landed.iter().any(|step| self.differs(step.request.namespace()));
        let shared = writes.into_iter().array_combinations().filter(|[(first, a), (second, b)]| {
            let is_one_document =
                id_of(a).zip(id_of(b)).map_or(!a.filter.is_empty() && a.filter == b.filter, |(a, b)| equal(a, b));
            first.actor != second.actor && a.namespace == b.namespace && is_one_document
        });
        let is_apart = |write: &&Step| {
            let own = self.trace.steps.iter().filter(|step| step.actor == write.actor).collect_vec();
            own.len() > 1 && own.iter().any(|step| step.request.transaction.is_none())
        };
        // One that every request writes, such as a count of requests, is no part of the work.
        let is_of_the_work = |write: &&Step| {
            let namespace = write.request.namespace();
            !is_about_data || self.differs(namespace) || !evidence::only_counts(write)
        };
        let write = shared.flat_map(|[a, b]| [b.0, a.0]).filter(is_apart).find(is_of_the_work)?;
        self.suits_a_transaction().then(|| self.remedy(NotAtomic, write, []))
    }

    fn upsert_after_delete(&self, overtaken: &[Overtaken]) -> Option<Remedy> {
        let revived = overtaken.iter().find(|it| {
            let is_revived =
                matches!(it.other.edit, Edit::Delete) && it.own.is_upsert && self.has_surplus(&it.own.namespace);
            // A route that creates or replaces needs its upsert.
            is_revived && self.leaves_out_if_last(it.write.actor, |step| step.request.namespace() == it.own.namespace)
        });
        revived.map(|it| self.remedy(UpsertAfterDelete, it.write, []))
    }

    /// An actor found a document, another deleted it, and the first stored one that refers to it.
    fn parent_deleted(&self) -> Option<Remedy> {
        let children = statements(self.landed.iter().copied()).filter(|(_, it)| self.has_surplus(&it.namespace));
        children.into_iter().find_map(|(insert, child)| {
            let Edit::Insert(document) = &child.edit else { return None };
            let deletes = statements(self.landed.iter().copied())
                .filter(|(step, it)| step.actor != insert.actor && matches!(it.edit, Edit::Delete));
            deletes.into_iter().find_map(|(_, delete)| {
                let mut reads = statements(
                    self.trace.steps.iter().filter(|step| step.actor == insert.actor && !step.documents().is_empty()),
                );
                reads.find(|(_, read)| may_meet(read, delete) && read.namespace != child.namespace)?;
                let keys = equalities(&delete.filter)
                    .into_iter()
                    .map(|(_, value)| crate::data::value_key(value))
                    .collect_vec();
                let (field, _) = document.iter().find(|(_, value)| keys.contains(&crate::data::value_key(value)))?;
                Some(self.remedy(ParentDeleted, insert, [field.clone()]))
            })
        })
    }

    /// A number differs. Its actor changed it although its write to the items changed nothing, or set it to a count of them.
    fn counter_beside_items(&self) -> Option<Remedy> {
        statements(self.landed.iter().copied()).find_map(|(write, statement)| {
            let Edit::Update(operators) = &statement.edit else { return None };
            let differs = |(_, path): &(&str, String)| self.differing(&statement.namespace).any(|it| it == *path);
            let (operator, path) = changes(statement).into_iter().find(differs)?;
            let amount = crate::mongo::value::integer(operators.get_document(operator).ok()?.get(&path)?)?;
            let own =
                || self.trace.steps.iter().filter(|step| step.actor == write.actor && !std::ptr::eq(*step, write));
            let is_item = |it: &Statement| match &it.edit {
                Edit::Update(operators) => {
                    it.is_upsert && !operators.contains_key("$set")
                        || ["$addToSet", "$pull"].iter().any(|key| operators.contains_key(key))
                }
                edit => matches!(edit, Edit::Insert(_) | Edit::Delete),
            };
            let items = statements(own()).find(|(_, it)| is_item(it))?.0;
            let has_counted = |step: &Step| {
                step.request.kind == StepKind::Read
                    && step.request.namespace() == items.request.namespace()
                    && step.reply.iter().any(|reply| reply.counts.contains(&amount.unsigned_abs()))
            };
            let is_beside =
                if operator == "$inc" { amount.abs() == 1 && !items.has_written() } else { own().any(has_counted) };
            is_beside.then(|| self.remedy(CounterBesideItems, write, [path]))
        })
    }

    /// A write set a field over another actor's change of it.
    fn overwritten(&self, it: &Overtaken) -> Option<Remedy> {
        let namespace = &it.own.namespace;
        let written = match &it.own.edit {
            Edit::Update(operators) => operators.get_document("$set").ok()?,
            edit => edit.document()?,
        };
        let lost: BTreeSet<String> =
            self.differing(namespace).filter(|path| it.overwrites(namespace, path)).map(|path| top(&path)).collect();
        let read = it.as_read()?;
        let is_as_read = |field: &String| match (at_path(read, field), at_path(written, field)) {
            (Some(was), Some(is)) => equal(was, is),
            (None, None) => matches!(it.own.edit, Edit::Replace(_)),
            _ => false,
        };
        if lost.is_empty() {
            None
        } else if lost.iter().all(is_as_read) {
            Some(Remedy {
                culprit: (namespace.clone(), BTreeSet::new()),
                ..self.remedy(WrittenBackWhole, it.write, lost)
            })
        } else if it.write.request.transaction.is_some() && it.read.request.transaction.is_none() {
            Some(self.remedy(ReadOutsideTransaction, it.read, lost))
        } else {
            Some(self.remedy(StaleValue, it.write, lost))
        }
    }

    /// An actor read a field, another changed it, and the first wrote on the strength of what it had read.
    fn unchecked(&self, it: &Overtaken) -> Option<Remedy> {
        let tested = |path: &str| {
            it.read
                .request
                .statements
                .iter()
                .flat_map(|read| read.filter.keys())
                .any(|key| key != "_id" && overlaps(key, path))
        };
        let is_alike = |step: &Step| {
            step.request
                .statements
                .iter()
                .any(|own| own.namespace == it.own.namespace && changes(own) == changes(it.own))
        };
        // It may also have tested the field in its own code.
        let is_own_too = |path: &str| {
            changes(it.own).iter().any(|(_, own)| overlaps(own, path))
                && self.leaves_out_if_last(it.write.actor, is_alike)
        };
        let is_guarded =
            |path: &str| it.own.filter.keys().any(|key| key != "_id" && !path.is_empty() && overlaps(key, path));
        let is_set_as_read = |path: &str| {
            let Edit::Update(operators) = &it.other.edit else { return false };
            let set = operators.get_document("$set").ok().and_then(|set| set.get(path));
            set.zip(it.as_read().and_then(|read| at_path(read, path))).is_some_and(|(a, b)| equal(a, b))
        };
        let changed = changes(it.other).into_iter().map(|(_, path)| path).filter(|path| !is_set_as_read(path));
        let fields = changed
            .filter(|path| (tested(path) || is_own_too(path)) && !is_guarded(path))
            .map(|path| top(&path))
            .collect_vec();
        let is_read_outside = it.write.request.transaction.is_some() && it.read.request.transaction.is_none();
        let last_write =
            self.trace.steps.iter().rfind(|step| step.actor == it.write.actor && step.request.kind.is_write());
        let is_idle = !it.write.has_written() && !last_write.is_some_and(|last| std::ptr::eq(last, it.write));
        if fields.is_empty() || it.write.found_nothing() || is_idle {
            None
        } else if is_read_outside {
            Some(self.remedy(ReadOutsideTransaction, it.read, fields))
        } else {
            Some(self.remedy(ConditionNotInFilter, it.write, fields))
        }
    }

    /// Another actor set the same fields of the document that the stalled one had claimed, and that one still wrote.
    fn lease_not_fenced(&self, stalled: usize) -> Option<Remedy> {
        let mut own = self.landed.iter().filter(|step| step.actor == stalled);
        let claim = own.next()?;
        let last = own.next()?;
        self.landed.iter().find(|step| step.actor != stalled && step.request.shape == claim.request.shape)?;
        let fields = claim.request.statements.iter().flat_map(changes).map(|(_, path)| path).collect();
        Some(Remedy {
            evidence: format!("{}, at {}", subject(&fields, claim.request.namespace()), last.request.text),
            step: Some(self.place_of(last)),
            ..self.remedy(LeaseNotFenced, claim, fields)
        })
    }
}
