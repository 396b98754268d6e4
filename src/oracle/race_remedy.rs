//! The mistake behind a race, where the trace shows it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::evidence::{self, DUPLICATE_KEY, Overtaken, at_path, changes, equalities, fields_in, may_meet};
use super::{Judgement, Remedy};
use crate::data::{overlaps, without_indexes};
use crate::mongo::value::equal;
use crate::results::Cause::{self, *};
use crate::results::{AppFault, Difference, StepKind, TrialOutcome};
use crate::trace::step::{Edit, Statement, Step};
use crate::trace::{End, Trace};

pub fn of(trace: &Trace, judgement: &Judgement) -> Option<Remedy> {
    let rules = Rules { trace, differences: &judgement.differences, landed: trace.landed().collect() };
    match judgement.outcome {
        TrialOutcome::Hung => {
            let waiting = trace.ends.iter().find(|(_, end)| matches!(end, End::Blocked | End::Waiting))?.0;
            Some(remedy(Deadlock, trace.steps.iter().rfind(|step| step.actor == *waiting)?, []))
        }
        TrialOutcome::ServerError => rules
            .duplicate_key(false)
            .map(|step| remedy(DuplicateKeyUncaught, step, []))
            .or_else(|| rules.deleted_meanwhile()),
        TrialOutcome::Race | TrialOutcome::WrongAnswer | TrialOutcome::Differs => match trace.faults.first() {
            Some(&(actor, AppFault::Stall)) => rules.lease_not_fenced(actor),
            Some(_) => None,
            None => rules.without_a_fault(),
        },
        _ => None,
    }
}

fn remedy(cause: Cause, step: &Step, fields: impl IntoIterator<Item = String>) -> Remedy {
    let namespace = step.request.namespace();
    let fields = BTreeSet::from_iter(fields);
    let evidence = format!("{}, at {}", fields_in(&fields, namespace), step.request.text);
    Remedy { cause, evidence, culprit: (namespace.to_owned(), fields) }
}

fn statements<'a>(steps: impl IntoIterator<Item = &'a Step>) -> impl Iterator<Item = (&'a Step, &'a Statement)> {
    steps.into_iter().flat_map(|step| step.request.statements.iter().map(move |statement| (step, statement)))
}

fn top(path: &str) -> String {
    path.split('.').next().unwrap_or_default().to_owned()
}

struct Rules<'a> {
    trace: &'a Trace,
    differences: &'a [Difference],
    /// The writes that took effect.
    landed: Vec<&'a Step>,
}

impl Rules<'_> {
    fn without_a_fault(&self) -> Option<Remedy> {
        let overtaken = evidence::overtaken(self.trace);
        (self.duplicate_key(true).map(|step| remedy(DuplicateKeySwallowed, step, [])))
            .or_else(|| self.no_unique_index())
            .or_else(|| self.limit_by_count())
            .or_else(|| self.upsert_after_delete(&overtaken))
            .or_else(|| self.parent_deleted())
            .or_else(|| self.counter_beside_items())
            .or_else(|| overtaken.iter().find_map(|it| self.overwritten(it)))
            .or_else(|| overtaken.iter().find_map(|it| self.unchecked(it)))
            .or_else(|| self.write_skew())
    }

    /// The paths that differ in a collection.
    fn differing(&self, namespace: &str) -> impl Iterator<Item = String> {
        self.differences
            .iter()
            .filter(move |it| it.collection == namespace && !it.field.is_empty())
            .map(|it| without_indexes(&it.field))
    }

    fn has_surplus(&self, namespace: &str) -> bool {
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
            .map(|step| remedy(DeletedMeanwhile, step, []))
    }

    /// Two actors looked for the same values and found nothing, and now two documents have them.
    fn no_unique_index(&self) -> Option<Remedy> {
        self.both_added(NoUniqueIndex, |step| step.request.kind != StepKind::Insert && step.found_nothing())
    }

    /// Two actors counted the same documents, of which there were some, and each added one.
    fn limit_by_count(&self) -> Option<Remedy> {
        let is_before_its_writes = |count: &Step| {
            let mut own = self.landed.iter().filter(|write| write.actor == count.actor);
            own.all(|write| write.time.start > count.time.start)
        };
        let is_count = |step: &Step| step.reply.as_ref().is_some_and(|reply| reply.is_count);
        self.both_added(LimitByCount, |step| {
            is_count(step) && is_before_its_writes(step) && self.has_surplus(step.request.namespace())
        })
    }

    /// Two actors made the same lookup, and two new documents have its values.
    fn both_added(&self, cause: Cause, is_lookup: impl Fn(&Step) -> bool) -> Option<Remedy> {
        let lookups = statements(self.trace.steps.iter().filter(|step| is_lookup(step))).collect_vec();
        lookups.iter().array_combinations().find_map(|[(first, a), (second, b)]| {
            let namespace = &a.namespace;
            let fields = equalities(&a.filter);
            let has_them = |document: &bson::Document| {
                fields.iter().all(|(path, value)| at_path(document, path).is_some_and(|it| equal(it, value)))
            };
            let changed = self.trace.left.snapshot.changes().filter(|(name, _)| name == namespace).take(1000);
            let twins = changed.filter(|(_, change)| change.document().as_ref().is_some_and(has_them)).count();
            let is_same_lookup =
                first.actor != second.actor && b.namespace == *namespace && equalities(&b.filter) == fields;
            let write = self.landed.iter().rfind(|step| step.request.namespace() == namespace)?;
            (is_same_lookup && !fields.is_empty() && twins > 1)
                .then(|| remedy(cause, write, fields.iter().map(|it| it.0.to_owned())))
        })
    }

    fn upsert_after_delete(&self, overtaken: &[Overtaken]) -> Option<Remedy> {
        let revived = overtaken.iter().find(|it| {
            matches!(it.other.edit, Edit::Delete) && it.own.is_upsert && self.has_surplus(&it.own.namespace)
        });
        revived.map(|it| remedy(UpsertAfterDelete, it.write, []))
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
                Some(remedy(ParentDeleted, insert, [field.clone()]))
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
            is_beside.then(|| remedy(CounterBesideItems, write, [path]))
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
        let read = it.read.documents().first()?;
        let is_as_read = |field: &String| match (at_path(read, field), at_path(written, field)) {
            (Some(was), Some(is)) => equal(was, is),
            (None, None) => matches!(it.own.edit, Edit::Replace(_)),
            _ => false,
        };
        if lost.is_empty() {
            None
        } else if lost.iter().all(is_as_read) {
            Some(Remedy { culprit: (namespace.clone(), BTreeSet::new()), ..remedy(WrittenBackWhole, it.write, lost) })
        } else if it.write.request.transaction.is_some() && it.read.request.transaction.is_none() {
            Some(remedy(ReadOutsideTransaction, it.read, lost))
        } else {
            Some(remedy(StaleValue, it.write, lost))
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
        let is_own_too = |path: &str| changes(it.own).iter().any(|(_, own)| overlaps(own, path));
        let is_guarded =
            |path: &str| it.own.filter.keys().any(|key| key != "_id" && !path.is_empty() && overlaps(key, path));
        let is_set_as_read = |path: &str| {
            let Edit::Update(operators) = &it.other.edit else { return false };
            let set = operators.get_document("$set").ok().and_then(|set| set.get(path));
            set.zip(it.read.documents().first().and_then(|read| at_path(read, path))).is_some_and(|(a, b)| equal(a, b))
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
            Some(remedy(ReadOutsideTransaction, it.read, fields))
        } else {
            Some(remedy(ConditionNotInFilter, it.write, fields))
        }
    }

    /// Two transactions were open at once, each read a collection that the other wrote, and both committed.
    fn write_skew(&self) -> Option<Remedy> {
        let steps = &self.trace.steps;
        let span = |write: &Step| {
            steps.iter().positions(|step| step.transaction() == write.transaction()).minmax().into_option()
        };
        let reads = |reader: &Step, writer: &Step| {
            let mut own = steps.iter().filter(|step| step.transaction() == reader.transaction());
            own.any(|step| {
                step.request.kind == StepKind::Read && step.request.namespace() == writer.request.namespace()
            })
        };
        let writes = self.landed.iter().filter(|step| step.request.transaction.is_some()).take(100).collect_vec();
        let [_, write] = writes.into_iter().array_combinations().find(|[a, b]| {
            let overlap = span(a).zip(span(b)).is_some_and(|(a, b)| a.0 < b.1 && b.0 < a.1);
            a.actor != b.actor && overlap && reads(a, b) && reads(b, a)
        })?;
        Some(remedy(WriteSkew, write, write.request.statements.iter().flat_map(changes).map(|(_, path)| top(&path))))
    }

    /// Another actor set the same fields of the document that the stalled one had claimed, and that one still wrote.
    fn lease_not_fenced(&self, stalled: usize) -> Option<Remedy> {
        let mut own = self.landed.iter().filter(|step| step.actor == stalled);
        let claim = own.next()?;
        let last = own.next()?;
        self.landed.iter().find(|step| step.actor != stalled && step.request.shape == claim.request.shape)?;
        let fields = claim.request.statements.iter().flat_map(changes).map(|(_, path)| path).collect();
        Some(Remedy {
            evidence: format!("{}, at {}", fields_in(&fields, claim.request.namespace()), last.request.text),
            ..remedy(LeaseNotFenced, claim, fields)
        })
    }
}
