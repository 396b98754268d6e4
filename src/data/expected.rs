//! What repeats of one run have in common, and what varies by itself.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::Snapshot;
use super::atom::{Atom, atoms};
use super::compare::{Field, mismatches};
use super::flat::{flatten, looks_generated};
use super::matching::{Allowance, Row};
use super::reading::Reading;
use super::snapshot::{Change, parsed};
use super::variation::{Variation, Variations};
use crate::results::{EFFECTS, RESULTS};
use crate::text::{listed, shortened};

#[derive(Clone, Debug)]
pub struct Expected {
    pub(super) first: Snapshot,
    /// By collection.
    pub(super) variations: HashMap<String, Variations>,
    /// Of `first`.
    pub(super) rows: Rc<Vec<Row>>,
    /// Of the longest run, in milliseconds.
    longest: i64,
}

impl Expected {
    pub fn new(first: &Snapshot) -> Self {
        let mut expected = Self {
            first: first.clone(),
            variations: Default::default(),
            rows: Default::default(),
            longest: first.span.end - first.span.start,
        };
        expected.read_again();
        expected
    }

    pub fn first(&self) -> &Snapshot {
        &self.first
    }

    /// How the data that `other` expects differs, whichever actor made each value.
    pub fn differences_in_kind(&self, other: &Self) -> Vec<crate::results::Difference> {
        let anonymous = |run: &Snapshot| Snapshot { makers: Rc::default(), ..run.clone() };
        let mut expected = Self { first: anonymous(&self.first), ..self.clone() };
        expected.read_again();
        super::differences(&expected, &anonymous(&other.first))
    }

    fn read_again(&mut self) {
        self.rows = Rc::new(Reading::new(&self.first, &self.variations).rows());
    }

    /// How far a time in `run` may be from where the clock would put it.
    pub(super) fn allowance(&self, run: &Snapshot) -> Allowance {
        Allowance { millis: self.longest.max(run.span.end - run.span.start) + 1000, is_aged: run.expired.is_some() }
    }

    /// Learns from a repeat of the same run. An error says how it differs in more than values, and nothing is learnt.
    pub fn learn(&mut self, repeat: &Snapshot) -> Result<(), String> {
        let mut learnt = Self { longest: self.longest.max(repeat.span.end - repeat.span.start), ..self.clone() };
        for (name, changes) in &self.first.collections {
            let again = repeat.collections.get(name).map_or(&[][..], |changes| changes);
            let variations = learnt.variations.entry(name.clone()).or_default();
            while learn_keys(variations, [changes, again]) {}
            let runs = [(&changes[..], self.first.span.start), (again, repeat.span.start)];
            learn_values(variations, runs, self.allowance(repeat));
        }
        loop {
            learnt.read_again();
            let found = mismatches(&learnt, repeat);
            let Some(first) = found.iter().min_by_key(|it| it.of_values.is_some()) else { break };
            let fields = found.iter().filter_map(|it| Some((&it.difference.collection, it.of_values.as_ref()?)));
            let fields = fields.unique_by(|(name, field)| (*name, &field.name));
            let loosened = fields.filter(|(name, field)| learnt.loosen(name, field)).count();
            if loosened == 0 {
                let it = &first.difference;
                return Err(match it.field.as_str() {
                    "" => format!("in {}, only one of them left {}", it.collection, it.document),
                    path => format!("in {}, {path} was {} and then {}", it.collection, it.expected, it.actual),
                });
            }
        }
        *self = learnt;
        Ok(())
    }

    /// Compares a field less strictly, and says whether that was still possible.
    fn loosen(&mut self, collection: &str, field: &Field) -> bool {
        let variations = self.variations.entry(collection.to_owned()).or_default();
        let variation = variations.values.entry(field.name.clone()).or_default();
        if variation.is_arbitrary {
            return false;
        }
        variation.has_numbers |= field.is_number && (variation.is_opaque || variation.stable.is_empty());
        if !variation.is_opaque {
            variation.is_opaque = true;
        } else if !variation.stable.is_empty() {
            // Values that were the same in both runs, but not in the same documents.
            variation.stable.clear();
        } else {
            variation.is_arbitrary = true;
        }
        true
    }

    fn varying(&self, is_wanted: impl Fn(&Variation) -> bool) -> BTreeSet<(String, String)> {
        let of = |(name, variations): (&String, &Variations)| {
            let fields = variations.values.iter().filter(|(_, variation)| is_wanted(variation));
            fields.map(|(field, _)| (name.clone(), field.clone())).collect_vec()
        };
        self.variations.iter().flat_map(of).collect()
    }

    /// The collections and paths that vary by themselves.
    pub fn varying_fields(&self) -> BTreeSet<(String, String)> {
        self.varying(|_| true)
    }

    /// Those of them that are numbers and no times, in which a second charge could hide.
    pub fn varying_numbers(&self) -> BTreeSet<(String, String)> {
        self.varying(|variation| variation.has_numbers)
    }
}

fn documents(changes: &[Change]) -> impl Iterator<Item = &bson::RawDocumentBuf> {
    changes.iter().filter_map(|change| change.after.as_ref().or(change.before.as_ref()))
}

/// Finds the objects whose keys are generated, as far as they are not below another such key that is still unknown.
/// Says whether it found one.
fn learn_keys(variations: &mut Variations, runs: [&[Change]; 2]) -> bool {
    let [ours, theirs] = runs.map(|changes| {
        let mut keys: HashMap<String, HashSet<String>> = HashMap::new();
        for document in documents(changes) {
            flatten(parsed(document), |object, key| {
                let is_generated = variations.keys.get(object).is_some_and(|stable| !stable.contains(key));
                let own = keys.entry(object.to_owned()).or_default();
                if !is_generated {
                    own.insert(key.to_owned());
                }
                is_generated
            });
        }
        keys
    });
    let mut has_learnt = false;
    for (object, ours) in ours {
        let Some(theirs) = theirs.get(&object) else { continue };
        if ours.symmetric_difference(theirs).any(|key| looks_generated(key)) {
            variations.keys.insert(object, ours.intersection(theirs).cloned().collect());
            has_learnt = true;
        }
    }
    has_learnt
}

/// `runs` have their starts.
fn learn_values(variations: &mut Variations, runs: [(&[Change], i64); 2], allowance: Allowance) {
    let [ours, mut theirs] = runs.map(|(changes, _)| {
        let mut by_field: HashMap<String, Vec<Atom>> = HashMap::new();
        for leaf in documents(changes).flat_map(|it| variations.parts(it)).flat_map(|it| it.leaves.into_values()) {
            let atoms = leaf.plain().map(atoms).unwrap_or_default();
            by_field.entry(leaf.field).or_default().extend(atoms);
        }
        by_field
    });
    for (field, ours) in ours {
        let Some(theirs) = theirs.remove(&field) else { continue };
        let [a, b] = [&ours, &theirs].map(|atoms| atoms.iter().map(|atom| atom.name).collect::<HashSet<_>>());
        let known = variations.values.get(&field);
        if a == b && known.is_none() {
            continue;
        }
        let stable: HashSet<u64> = known.map_or(&a, |known| &known.stable).intersection(&b).copied().collect();
        let varying = [&ours, &theirs].map(|atoms| atoms.iter().filter(|it| !stable.contains(&it.name)).collect_vec());
        let [early, late] = [0, 1]
            .map(|run| varying[run].iter().filter_map(|it| Some(it.millis? - runs[run].1)).sorted().collect_vec());
        let follows_clock = !early.is_empty() && early.len() == late.len() && allowance.covers(&early, &late);
        let is_clock = follows_clock && known.is_none_or(|known| known.is_clock);
        let others = || varying.iter().flatten().filter(|atom| !is_clock || atom.millis.is_none());
        let variation = Variation {
            are_names: others().all(|atom| atom.can_be_name) && known.is_none_or(|known| known.are_names),
            has_numbers: others().any(|atom| atom.is_number) || known.is_some_and(|known| known.has_numbers),
            is_opaque: known.is_some_and(|known| known.is_opaque),
            is_arbitrary: known.is_some_and(|known| known.is_arbitrary),
            is_clock,
            stable,
        };
        variations.values.insert(field, variation);
    }
}

/// "orders:at and orders:_id", for collections and paths. The name of `database` is left out.
pub fn describe_varying(fields: BTreeSet<(String, String)>, database: &str) -> Option<String> {
    let name = |(collection, path): &(String, String)| match collection.as_str() {
        EFFECTS => "a part of the lines of --effects".to_owned(),
        RESULTS => format!("an answer's {path}"),
        _ => format!("{}:{path}", collection.strip_prefix(&format!("{database}.")).unwrap_or(collection)),
    };
    (!fields.is_empty()).then(|| shortened(&listed(&fields.iter().map(name).collect_vec()), 2000))
}
