//! A request that reads what it then adds to may run into a limit. The **edge** is the last one before it fares
//! otherwise, and only there can a race overstep the limit. It is all pure.

use std::collections::{HashMap, HashSet};

use bson::{Bson, Document};
use itertools::Itertools;

use super::slots::Slot;
use super::values::{Values, named_values};
use crate::data::{hash, is_a_time};
use crate::oracle::{Seen, Touch};
use crate::results::StepKind;
use crate::trace::step::{MOST_KEPT, Statement, Step};

/// The ends of the names of fields in which two documents seldom may have the same value.
const UNIQUE: [&str; 7] = ["email", "name", "title", "slug", "key", "id", "reference"];

/// Of a request that may have an edge.
#[derive(Clone)]
pub struct Growth {
    /// How often it counts documents before it writes.
    pub counts: usize,
    /// What it stores and another such request may have to change, such as a name that is then taken.
    pub own_values: Vec<String>,
}

/// What one sending came to.
#[derive(Clone)]
pub struct Look {
    /// Its status, its shapes, and whether it failed or wrote.
    course: u64,
    /// What it wrote, by collection and field, but for times and for what it was sent.
    values: HashMap<u64, u64>,
}

/// Follows the sendings to one object.
#[derive(Clone)]
pub struct Watch {
    last: Look,
    /// The last two took the same course.
    pub is_steady: bool,
    /// The fields that had the same value in the last two.
    constant: HashSet<u64>,
}

/// Whether it makes a document, or changes a number or a list.
fn adds(step: &Step, seen: &Seen) -> bool {
    let can_grow = |statement: &Statement, name: &String| {
        let fields = statement.edit.document().map(|edit| edit.get_document("$set").unwrap_or(edit));
        let is_plain = |new: &Bson| matches!(new, Bson::String(_) | Bson::Boolean(_) | Bson::Null) || is_a_time(new);
        !fields.and_then(|fields| fields.get(name)).is_some_and(is_plain)
    };
    let grows = |statement| seen.changed_by(statement).iter().any(|name| can_grow(statement, name));
    step.has_created() || step.has_written() && step.request.statements.iter().any(grows)
}

fn values_in<'a>(documents: impl Iterator<Item = &'a Document>) -> HashSet<String> {
    documents.flat_map(|it| named_values(&it.into())).map(|(_, value)| value).collect()
}

impl Growth {
    pub fn of(steps: &[Step], seen: &Seen, values: &Values) -> Option<Self> {
        let call = steps.iter().take(MOST_KEPT).collect_vec();
        let last_write = call.iter().rposition(|step| step.has_written())?;
        let added = |after: usize| -> Vec<Touch> {
            let adding = call[after..].iter().filter(|step| adds(step, seen));
            adding.flat_map(|step| seen.touches(step, &call)).collect()
        };
        let reads = call[..last_write].iter().enumerate().filter(|(_, step)| step.request.kind == StepKind::Read);
        // The next such request has another name, and finds nothing either.
        let (vain, reads): (Vec<_>, Vec<_>) =
            reads.partition(|(_, step)| step.request.asks_for_any_one && step.found_nothing());
        let is_added_to = |(at, read): &(usize, &&Step)| {
            seen.touches(read, &call).iter().cartesian_product(&added(*at)).any(|(read, write)| read.meets(write))
        };
        let is_upserted = |read: &&(usize, &&Step)| {
            let mut statements = call.iter().flat_map(|it| &it.request.statements);
            is_added_to(read) && statements.any(|it| it.is_upsert && it.namespace == read.1.request.namespace())
        };
        let growing = reads.iter().filter(|it| is_added_to(it)).chain(vain.iter().filter(is_upserted)).collect_vec();
        let counts =
            reads.iter().filter(|read| is_a_count(read.1) || is_of_a_range(read.1) && is_added_to(read)).count();
        if growing.is_empty() && counts == 0 {
            return None;
        }

        let filters = |step: &Step| values_in(step.request.statements.iter().map(|it| &it.filter));
        let of_the_object: HashSet<_> = growing.iter().flat_map(|(_, step)| filters(step)).collect();
        let asked_in_vain: HashSet<_> = values.looked_up.iter().filter(|it| !it.1).map(|it| &it.0.value).collect();
        let stored = values_in(call.iter().flat_map(|it| &it.request.statements).filter_map(|it| it.edit.document()));
        let is_of_another = |slot: &Slot| {
            of_the_object.contains(&slot.value)
                || values.who.contains(slot)
                || values.found().any(|it| it.value == slot.value)
        };
        let is_its_own = |slot: &&Slot| {
            let may_be_unique = UNIQUE.iter().any(|end| slot.place.name().to_lowercase().ends_with(end));
            stored.contains(&slot.value)
                && (may_be_unique || asked_in_vain.contains(&slot.value))
                && !is_of_another(slot)
        };
        Some(Self { counts, own_values: values.slots.iter().filter(is_its_own).map(|it| it.value.clone()).collect() })
    }

    /// Whether a request like it, which was refused after these steps, has met the limit on its count. Of several counts,
    /// any one may only look for a duplicate.
    pub fn is_at_its_limit(&self, steps: &[Step]) -> bool {
        self.counts == 1
            && steps
                .iter()
                .rfind(|it| !it.is_background && it.request.kind == StepKind::Read)
                .is_some_and(|it| is_a_count(it) || is_of_a_range(it))
    }
}

/// The service may count or add up what it gets.
fn is_of_a_range(read: &Step) -> bool {
    read.request.kind == StepKind::Read
        && !read.request.asks_for_any_one
        && read.request.statements.iter().all(|it| !it.filter.contains_key("_id"))
}

fn is_a_count(step: &Step) -> bool {
    step.is_count() || step.request.method.ends_with(".count")
}

impl Look {
    /// `sent` are the slots of its request.
    pub fn of(status: Option<u16>, has_failed: bool, steps: &[Step], sent: &[Slot]) -> Self {
        let steps = steps.iter().filter(|step| !step.is_background);
        let shapes = steps.clone().map(|step| (step.request.shape, step.has_written())).sorted().dedup().collect_vec();
        let sent: HashSet<_> = sent.iter().map(|slot| &slot.value).collect();
        let mut values = HashMap::new();
        for statement in steps.filter(|step| step.has_written()).flat_map(|step| &step.request.statements) {
            let mut waiting = statement.edit.document().into_iter().flatten().collect_vec();
            while let Some((name, value)) = waiting.pop() {
                if let Some(fields) = value.as_document() {
                    waiting.extend(fields);
                    continue;
                }
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                if !is_a_time(value) && !sent.contains(&text) {
                    values.insert(hash((&statement.namespace, name)), hash(text));
                }
            }
        }
        Self { course: hash((status, has_failed, shapes)), values }
    }
}

impl Watch {
    pub fn new(first: Look) -> Self {
        Self { last: first, is_steady: false, constant: HashSet::new() }
    }

    /// If the sending before this one was an edge, gives a number for the kind of change.
    pub fn add(&mut self, look: Look) -> Option<u64> {
        let last = std::mem::replace(&mut self.last, look);
        let stays = |field: &u64| last.values.get(field) == self.last.values.get(field);
        let changed = self.constant.iter().copied().filter(|field| !stays(field)).min();
        self.constant = self.last.values.keys().copied().filter(stays).collect();
        self.is_steady = last.course == self.last.course;
        if self.is_steady { changed } else { Some(self.last.course) }
    }
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::trace::step::Edit;

    fn insert(document: Document) -> Step {
        Step::made(0, "app.a", Edit::Insert(document), Vec::new())
    }

    #[test]
    fn an_edge_is_where_the_course_or_a_constant_value_changes() {
        let look = |(number, (status, state)): (i32, (u16, &str))| {
            let at = bson::DateTime::from_millis(1_700_000_000_000 + i64::from(number / 3));
            Look::of(Some(status), false, &[insert(doc! { "n": number, "state": state, "at": at })], &[])
        };
        let sendings = [(200, "owner"), (200, "in"), (200, "in"), (200, "in"), (200, "waiting"), (202, "waiting")];
        let mut looks = (0..).zip(sendings).map(look);
        let mut watch = Watch::new(looks.next().unwrap());
        assert_eq!(looks.map(|look| watch.add(look).is_some()).collect_vec(), [false, false, false, true, true]);
    }
}
