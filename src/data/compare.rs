//! Holds what a run changed against what was expected, and says how it differs.

use bson::spec::ElementType;
use itertools::Itertools;

use super::flat::Leaf;
use super::matching::{self, Allowance, Renaming, Row};
use super::reading::{Item, Reading};
use super::variation::{Origin, Term};
use super::{Expected, Snapshot};
use crate::results::{Difference, MISSING, PRESENT, short_name};

/// Of the documents of a collection that match nothing, this many are told.
pub const MOST_TOLD: usize = 100;

/// Empty exactly if the run ends with the same data. `trial` is left at 0.
pub fn differences(expected: &Expected, run: &Snapshot) -> Vec<Difference> {
    let has_expired = |it: &Difference| it.is_lack() && run.expired.iter().flatten().any(|name| *name == it.collection);
    mismatches(expected, run).into_iter().map(|it| it.difference).filter(|it| !has_expired(it)).collect()
}

pub(super) struct Mismatch {
    pub difference: Difference,
    /// If both have a value there.
    pub of_values: Option<Field>,
}

pub(super) struct Field {
    pub name: String,
    pub is_number: bool,
}

pub(super) fn mismatches(expected: &Expected, run: &Snapshot) -> Vec<Mismatch> {
    let wanted = Reading::new(&expected.first, &expected.variations);
    let found = Reading::new(run, &expected.variations);
    let rows = found.rows();
    let allowance = expected.allowance(run);
    let unmatched = matching::unmatched(&expected.rows, &rows, allowance);
    let mut lacking = by_collection(&wanted, &expected.rows, &unmatched.expected);
    let mut extra = by_collection(&found, &rows, &unmatched.actual);
    let names = lacking.keys().chain(extra.keys()).copied().sorted().dedup().collect_vec();
    let renaming = unmatched.renaming;
    let rows = &expected.rows[..];
    let mut comparer = Comparer { wanted: &wanted, found: &found, rows, renaming, allowance, collection: "" };
    let mut all = Vec::new();
    for name in names {
        comparer.collection = name;
        all.extend(comparer.compare(lacking.remove(name).unwrap_or_default(), extra.remove(name).unwrap_or_default()));
    }
    all
}

/// An item, with the number of its change.
type Numbered = (usize, Item);

fn by_collection<'a>(
    reading: &Reading<'a>,
    rows: &[Row],
    left: &[usize],
) -> std::collections::HashMap<&'a str, Vec<Numbered>> {
    let sources = left.iter().map(|&at| rows[at].source).into_group_map_by(|source| reading.changes[source.0].0);
    let read =
        |sources: Vec<(usize, usize)>| sources.into_iter().take(MOST_TOLD).map(|it| (it.0, reading.item(it))).collect();
    sources.into_iter().map(|(name, sources)| (name, read(sources))).collect()
}

struct Comparer<'a> {
    wanted: &'a Reading<'a>,
    found: &'a Reading<'a>,
    /// Of `wanted`.
    rows: &'a [Row],
    renaming: Renaming,
    allowance: Allowance,
    collection: &'a str,
}

impl Comparer<'_> {
    fn compare(&mut self, mut lacking: Vec<Numbered>, extra: Vec<Numbered>) -> Vec<Mismatch> {
        let mut all = Vec::new();
        for (at, actual) in extra {
            let was_there = self.found.changes[at].1.before.is_some();
            let is_counterpart = |(other, expected): &Numbered| {
                (expected.id(), expected.entry.is_some()) == (actual.id(), actual.entry.is_some())
                    && self.wanted.changes[*other].1.before.is_some() == was_there
            };
            let candidates = lacking.iter().positions(is_counterpart).collect_vec();
            match candidates.into_iter().min_by_key(|&other| self.differing(&lacking[other].1, &actual).len()) {
                Some(other) => all.extend(self.pair(&lacking.remove(other).1, &actual)),
                None => all.extend(self.alone(&actual, self.found.as_it_was(at), Side::Actual)),
            }
        }
        for (at, expected) in lacking {
            all.extend(self.alone(&expected, self.wanted.as_it_was(at), Side::Expected));
        }
        all
    }

    /// Gives nothing only if it has extended the renaming so that the two are the same.
    fn pair(&mut self, expected: &Item, actual: &Item) -> Vec<Mismatch> {
        let told = self.between(expected, actual);
        let [wanted, found] = [expected, actual].map(|item| item.row(self.collection));
        if !told.is_empty() || self.renaming.extend(&wanted.names, &found.names).is_some() {
            return told;
        }
        vec![self.whole(actual, PRESENT, MISSING), self.whole(expected, MISSING, PRESENT)]
    }

    /// A change that only one of the runs made.
    fn alone(&mut self, item: &Item, as_it_was: Option<Item>, side: Side) -> Vec<Mismatch> {
        let Some(as_it_was) = as_it_was.filter(|_| item.entry.is_none()) else {
            return vec![if side == Side::Actual {
                self.whole(item, PRESENT, MISSING)
            } else {
                self.whole(item, MISSING, PRESENT)
            }];
        };
        let is_changed = |(place, (leaf, _)): &(&String, &(Leaf, Term))| {
            as_it_was.leaves.get(*place).is_none_or(|(was, _)| was.plain() != leaf.plain())
        };
        let changed = item.leaves.iter().filter(is_changed).map(|(_, leaf)| leaf).collect_vec();
        // The other run may have drawn the values that were there.
        let is_by_chance = !changed.is_empty() && changed.iter().all(|(_, term)| term.is_arbitrary());
        let (told, found, wanted) = match side {
            Side::Actual => (self.apart_from_names(&as_it_was, item), NEW, AS_IT_WAS),
            Side::Expected => (self.apart_from_names(item, &as_it_was), AS_IT_WAS, NEW),
        };
        if !told.is_empty() || is_by_chance {
            return told;
        }
        let path = changed.first().map_or("", |(leaf, _)| &leaf.path);
        vec![self.mismatch(item, path, found.to_owned(), wanted.to_owned())]
    }

    /// For two versions from one run, between which there is no renaming.
    fn apart_from_names(&mut self, expected: &Item, actual: &Item) -> Vec<Mismatch> {
        let renaming = std::mem::take(&mut self.renaming);
        let told = self.between(expected, actual);
        self.renaming = renaming;
        told
    }

    fn differing<'i>(&mut self, expected: &'i Item, actual: &'i Item) -> Vec<&'i String> {
        let mut added = Vec::new();
        let places = expected.leaves.keys().merge(actual.leaves.keys()).dedup().filter(|place| {
            let (Some((_, wanted)), Some((_, found))) = (expected.leaves.get(*place), actual.leaves.get(*place)) else {
                return true;
            };
            let is_alike = wanted.shape == found.shape && self.allowance.covers(&wanted.times, &found.times);
            !is_alike || self.renaming.extend(&wanted.names, &found.names).map(|new| added.extend(new)).is_none()
        });
        let places = places.collect();
        self.renaming.forget(&added);
        places
    }

    fn between(&mut self, expected: &Item, actual: &Item) -> Vec<Mismatch> {
        match (expected.is_deleted, actual.is_deleted) {
            (true, false) => return vec![self.whole(actual, PRESENT, MISSING)],
            (false, true) => return vec![self.whole(expected, MISSING, PRESENT)],
            _ => {}
        }
        let field = |comparer: &Self, place: &String| {
            let wanted = expected.leaves.get(place);
            let found = actual.leaves.get(place);
            let (leaf, _) = found.or(wanted).expect("one of them has the path");
            let (is, should_be) = comparer.told(wanted, found);
            let is_of_values =
                wanted.zip(found).is_some_and(|((a, _), (b, _))| a.kind().is_some() && b.kind().is_some());
            let is_number = [wanted, found].iter().flatten().any(|(leaf, _)| leaf.kind() == Some(ElementType::Double));
            Mismatch {
                of_values: is_of_values.then(|| Field { name: leaf.field.clone(), is_number }),
                ..comparer.mismatch(actual, &leaf.path, is, should_be)
            }
        };
        self.differing(expected, actual).into_iter().map(|place| field(self, place)).collect()
    }

    /// What it is, and what it should be.
    fn told(&self, wanted: Option<&(Leaf, Term)>, found: Option<&(Leaf, Term)>) -> (String, String) {
        let shown = |side: Option<&(Leaf, Term)>| side.map_or(MISSING.to_owned(), |(leaf, _)| leaf.shown());
        let (Some((expected, wanted_term)), Some((actual, found_term))) = (wanted, found) else {
            let varies = wanted.is_some_and(|(_, term)| term.varies());
            return (shown(found), if varies { format!("a value like {}", shown(wanted)) } else { shown(wanted) });
        };
        let mut times = wanted_term.times.iter().zip(&found_term.times);
        let is_as_it_was = expected.kind() == actual.kind() && !found_term.varies() && wanted_term.origin.is_some();
        match (&wanted_term.origin, &found_term.origin) {
            _ if let Some((a, b)) = times.find(|(a, b)| !self.allowance.covers(&[**a], &[**b])) => {
                (after_the_start(*b), after_the_start(*a))
            }
            _ if wanted_term.shape == found_term.shape => (actual.shown(), self.referent(&wanted_term.names)),
            (Some(a), Some(Origin::Start)) if *a != Origin::Start => (AS_IT_WAS.to_owned(), told_origin(a)),
            (Some(a), Some(b)) if a != b => (told_origin(b), told_origin(a)),
            (Some(a), _) if is_as_it_was => (actual.shown(), told_origin(a)),
            _ if wanted_term.varies() => (actual.shown(), format!("a value like {}", expected.shown())),
            _ => (actual.shown(), expected.shown()),
        }
    }

    /// "the _id of a document in orders"
    fn referent(&self, names: &[u64]) -> String {
        let find = || {
            let name = names.iter().find(|name| self.renaming.has(**name))?;
            let holders = self.rows.iter().filter(|row| row.names.contains(name));
            let source = holders
                .min_by_key(|row| (self.wanted.changes[row.source.0].0 == self.collection, row.names.len()))?
                .source;
            let (leaf, _) =
                self.wanted.item(source).leaves.into_values().find(|(_, term)| term.names.contains(name))?;
            Some(format!("the {} that it belongs with in {}", leaf.field, short_name(self.wanted.changes[source.0].0)))
        };
        find().unwrap_or_else(|| "a value of its own".to_owned())
    }

    fn whole(&self, item: &Item, actual: &str, expected: &str) -> Mismatch {
        self.mismatch(item, item.entry.as_deref().unwrap_or_default(), actual.to_owned(), expected.to_owned())
    }

    fn mismatch(&self, item: &Item, path: &str, actual: String, expected: String) -> Mismatch {
        let collection = self.collection.to_owned();
        let document = item.name(path);
        let field = path.to_owned();
        Mismatch {
            difference: Difference {
                trial: 0,
                collection,
                document,
                field,
                actual,
                expected,
                finding: String::new(),
                schedule: String::new(),
            },
            of_values: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Expected,
    Actual,
}

const AS_IT_WAS: &str = "as it was";
const NEW: &str = "a new value";

fn told_origin(origin: &Origin) -> String {
    match origin {
        Origin::Start => AS_IT_WAS.to_owned(),
        Origin::Actor(name) => format!("what {name} wrote"),
        Origin::New => NEW.to_owned(),
    }
}

fn after_the_start(millis: i64) -> String {
    let seconds = millis.unsigned_abs().div_ceil(500) / 2;
    let distance = match seconds {
        ..172_800 => crate::text::span(std::time::Duration::from_secs(seconds)),
        _ => format!("{:.1} days", seconds as f64 / 86_400.0),
    };
    format!("{distance} {} the run's start", if millis < 0 { "before" } else { "after" })
}
