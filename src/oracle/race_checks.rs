//! The mistake behind a race in which each actor checks several documents, and then writes one of its own.

use bson::Document;
use itertools::Itertools;

use super::Remedy;
use super::evidence::{at_path, changes, equalities, id_of, is_only_equalities, may_meet};
use super::race_remedy::{MOST_PAIRED, Rules, statements, top};
use crate::mongo::value::{equal, integer, leaves};
use crate::results::Cause::{self, *};
use crate::results::StepKind;
use crate::trace::Trace;
use crate::trace::step::Step;

impl Rules<'_> {
    /// Two actors asked whether any document has the same values, and now two have them.
    pub fn no_unique_index(&self) -> Option<Remedy> {
        // A count of none may have been held against a limit that is 1 only this time.
        let has_read_a_one = |actor: usize| {
            let own = self.trace.steps.iter().filter(|step| step.actor == actor);
            own.flat_map(Step::documents).flat_map(leaves).any(|value| integer(value) == Some(1))
        };
        self.both_added(NoUniqueIndex, |step| {
            let asks_whether = step.request.kind == StepKind::Update
                || step.request.asks_for_any_one
                || step.is_count() && !has_read_a_one(step.actor);
            asks_whether && step.found_nothing()
        })
    }

    /// Two actors counted the same documents, and each added one.
    pub fn limit_by_count(&self) -> Option<Remedy> {
        let is_before_its_writes = |count: &Step| {
            let mut own = self.landed.iter().filter(|write| write.actor == count.actor);
            own.all(|write| write.time.start > count.time.start)
        };
        let remedy = self.both_added(LimitByCount, |step| {
            step.is_count() && is_before_its_writes(step) && self.has_surplus(step.request.namespace())
        });
        remedy.filter(|_| self.suits_a_transaction())
    }

    /// Two actors looked for the same values and nothing else. Two changed documents have them, which no order gives.
    fn both_added(&self, cause: Cause, is_lookup: impl Fn(&Step) -> bool) -> Option<Remedy> {
        let lookups = statements(self.trace.steps.iter().filter(|step| is_lookup(step)));
        let lookups = lookups.filter(|(_, it)| is_only_equalities(&it.filter)).take(MOST_PAIRED).collect_vec();
        lookups.iter().array_combinations().find_map(|[(first, a), (second, b)]| {
            let namespace = &a.namespace;
            let fields = equalities(&a.filter);
            let has_them = |document: &Document| {
                fields.iter().all(|(path, value)| at_path(document, path).is_some_and(|it| equal(it, value)))
            };
            let has_twins = |run: &Trace| {
                let changed = run.left.snapshot.changes().filter(|(name, _)| name == namespace).take(1000);
                changed.filter(|(_, change)| change.document().as_ref().is_some_and(has_them)).count() > 1
            };
            let is_same_lookup =
                first.actor != second.actor && b.namespace == *namespace && equalities(&b.filter) == fields;
            let write = self.landed.iter().rfind(|step| step.request.namespace() == namespace)?;
            let is_new = || has_twins(self.trace) && !self.whole_orders().any(|it| has_twins(&it.first));
            (is_same_lookup && !fields.is_empty() && is_new())
                .then(|| self.remedy(cause, write, fields.iter().map(|it| it.0.to_owned())))
        })
    }

    /// Each looked through one collection, and then added a document to it, or removed one.
    pub fn both_passed_a_check(&self) -> Option<Remedy> {
        let is_of_several = |read: &Step| read.request.statements.iter().all(|it| id_of(it).is_none());
        self.crossed_writes(is_of_several).into_iter().find_map(|[a, b]| {
            let namespace = b.request.namespace();
            let has_a_lack = self.differences.iter().any(|it| it.collection == namespace && it.is_lack());
            let cause = match (a.request.kind, b.request.kind) {
                _ if a.request.namespace() != namespace => return None,
                (StepKind::Insert, StepKind::Insert) if self.has_surplus(namespace) => CheckBeforeInsert,
                (StepKind::Delete, StepKind::Delete) if has_a_lack => LastTwoRemoved,
                _ => return None,
            };
            Some(self.remedy(cause, b, []))
        })
    }

    pub fn write_skew(&self) -> Option<Remedy> {
        let [_, write] = self.crossed_writes(|_| true).into_iter().next()?;
        let fields = write.request.statements.iter().flat_map(changes).map(|(_, path)| top(&path));
        Some(self.remedy(WriteSkew, write, fields))
    }

    /// The writes of two actors, each of whom had read what the other writes before that could be seen.
    fn crossed_writes(&self, is_a_check: impl Fn(&Step) -> bool) -> Vec<[&Step; 2]> {
        let steps = &self.trace.steps;
        let published = self.trace.publications();
        let has_missed = |own: &Step, other: &Step| {
            let seen = published[self.place_of(other)].unwrap_or_default();
            // A transaction reads as of its first command.
            let time_of = |read: &Step| {
                let begin =
                    read.transaction().and_then(|it| steps.iter().position(|step| step.transaction() == Some(it)));
                begin.unwrap_or_else(|| self.place_of(read))
            };
            let reads = steps[..self.place_of(own)].iter().filter(|it| it.actor == own.actor);
            let reads = reads.filter(|it| it.request.kind == StepKind::Read && is_a_check(it) && time_of(it) < seen);
            statements(reads).any(|(_, read)| other.request.statements.iter().any(|write| may_meet(read, write)))
        };
        let writes = self.landed.iter().copied().take(MOST_PAIRED / 4).filter(|_| self.suits_a_transaction());
        let pairs = writes.array_combinations();
        pairs.filter(|[a, b]| a.actor != b.actor && has_missed(a, b) && has_missed(b, a)).collect()
    }
}
