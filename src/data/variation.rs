//! What varies by itself in each field, and how a value is compared in view of that.

use std::collections::{HashMap, HashSet};

use bson::Bson;

use super::Snapshot;
use super::atom::{atoms, fingerprint, hash, is_id};
use super::flat::{ID, Leaf, Part, Value, flatten};
use super::snapshot::{Change, parsed};

/// The shape of every value that does not count.
const ARBITRARY: u64 = u64::MAX;

#[derive(Clone, Debug, Default)]
pub struct Variation {
    /// The atoms that every clean run had in this field. Only the others vary.
    pub stable: HashSet<u64>,
    /// The times among them moved with the clock.
    pub is_clock: bool,
    /// They are too long to be equal by chance, so two that are equal refer to each other.
    pub are_names: bool,
    pub has_numbers: bool,
    /// Even so the clean runs differed. Only a value's type and origin count.
    pub is_opaque: bool,
    /// Those differed too, as with one of a few values, which two actors may both draw. Nothing of it counts.
    pub is_arbitrary: bool,
}

/// Of one collection, by field.
#[derive(Clone, Debug, Default)]
pub struct Variations {
    pub values: HashMap<String, Variation>,
    /// The objects that have generated keys, with their other keys.
    pub keys: HashMap<String, HashSet<String>>,
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub enum Origin {
    Start,
    Actor(std::rc::Rc<str>),
    New,
}

/// A value as it is compared. Two are the same if their shapes are, their names are under the renaming, and their
/// times are near.
#[derive(Default)]
pub struct Term {
    pub shape: u64,
    pub names: Vec<u64>,
    /// In milliseconds after the run's start.
    pub times: Vec<i64>,
    /// Of a value that varies, and is no time.
    pub origin: Option<Origin>,
}

impl Term {
    pub fn varies(&self) -> bool {
        self.origin.is_some() || !self.times.is_empty()
    }

    pub fn is_arbitrary(&self) -> bool {
        self.shape == ARBITRARY
    }
}

impl Variations {
    pub fn parts(&self, document: &bson::RawDocumentBuf) -> Vec<Part> {
        flatten(parsed(document), |object, key| self.keys.get(object).is_some_and(|stable| !stable.contains(key)))
    }

    /// The fingerprints of the values that a document had before, by path. Only those that may be asked for.
    pub fn starting_values(&self, change: &Change) -> HashMap<String, u64> {
        let parts = change.before.iter().filter(|_| !self.values.is_empty()).flat_map(|before| self.parts(before));
        let leaves = parts.flat_map(|part| part.leaves.into_values()).filter(|it| self.values.contains_key(&it.field));
        leaves.filter_map(|leaf| leaf.plain().map(fingerprint).map(|print| (leaf.path, print))).collect()
    }

    pub fn term(&self, leaf: &Leaf, starting: &HashMap<String, u64>, run: &Snapshot) -> Term {
        let exactly = |shape| Term { shape, ..Term::default() };
        let value = match &leaf.value {
            Value::Plain(value) => value,
            Value::Array(length) => return exactly(hash(("array", length))),
            Value::Keyed(count) => return exactly(hash(("keyed", count))),
        };
        let print = fingerprint(value);
        let Some(variation) = self.values.get(&leaf.field) else { return exactly(print) };
        if variation.is_arbitrary {
            return Term { origin: Some(Origin::New), ..exactly(ARBITRARY) };
        }
        let mut term = Term::default();
        let mut pattern = Vec::new();
        let mut has_other = false;
        for atom in atoms(value) {
            match atom.millis {
                _ if variation.stable.contains(&atom.name) => pattern.push(atom.name),
                Some(millis) if variation.is_clock && !variation.is_opaque => {
                    term.times.push(millis - run.span.start);
                    pattern.push(0);
                }
                _ => {
                    if variation.are_names && !variation.is_opaque {
                        term.names.push(atom.name);
                    }
                    pattern.push(1);
                    has_other = true;
                }
            }
        }
        term.origin = has_other.then(|| origin(leaf, value, print, starting, run));
        if !term.varies() {
            return exactly(print);
        }
        let pattern = if variation.is_opaque { Vec::new() } else { pattern };
        Term { shape: hash((leaf.kind().map(|kind| kind as u8), pattern, &term.origin)), ..term }
    }
}

fn origin(leaf: &Leaf, value: &Bson, print: u64, starting: &HashMap<String, u64>, run: &Snapshot) -> Origin {
    match run.makers.get(&print) {
        _ if starting.get(&leaf.path) == Some(&print) => Origin::Start,
        Some(actor) if leaf.field != ID && !is_id(value) => Origin::Actor(actor.clone()),
        _ => Origin::New,
    }
}
