//! What repeats of one run have in common, and what varies by itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::Snapshot;
use super::flat::{ID, Leaf};
use super::ignored::without_indexes;
use super::snapshot::Change;
use crate::results::{EFFECTS, RESULTS};
use crate::text::{listed, shortened};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variation {
    /// Only its type counts.
    Any,
    /// A date that is this many milliseconds after the run's start.
    Clock(i64),
}

/// One changed document of the first run, with the paths at which the others had other values.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub change: Change,
    pub varying: BTreeMap<String, Variation>,
}

#[derive(Clone, Debug)]
pub struct Expected {
    pub(super) collections: BTreeMap<String, Vec<Pattern>>,
    began: i64,
    /// Of the longest run, in milliseconds.
    longest: i64,
}

impl Pattern {
    /// Absent if it is generated.
    pub fn id(&self) -> Option<&str> {
        self.change.id().filter(|_| !self.varying.contains_key(ID))
    }
}

impl Expected {
    pub fn new(first: &Snapshot) -> Self {
        let pattern = |change: &Change| Pattern { change: change.clone(), varying: BTreeMap::new() };
        let collections =
            first.collections.iter().map(|(name, changes)| (name.clone(), changes.iter().map(pattern).collect()));
        Self { collections: collections.collect(), began: first.span.start, longest: first.span.end - first.span.start }
    }

    /// How far a date in `run` may be from where the clock would put it.
    pub(super) fn tolerance(&self, run: &Snapshot) -> i64 {
        self.longest.max(run.span.end - run.span.start) + 1000
    }

    /// Learns from a repeat of the same run. An error says how it differs in more than values.
    pub fn learn(&mut self, repeat: &Snapshot) -> Result<(), String> {
        let (mut learnt, tolerance) = (self.collections.clone(), self.tolerance(repeat));
        for name in self.collections.keys().chain(repeat.collections.keys()).unique() {
            let (patterns, changes) = (learnt.entry(name.clone()).or_default(), repeat.of(name));
            if patterns.len() != changes.len() {
                return Err(format!("{name} had {} and then {} documents changed", patterns.len(), changes.len()));
            }
            for (at, change) in pair(patterns, changes) {
                let Pattern { change: first, varying } = &mut patterns[at];
                let (ours, theirs) = (first.document(), change.document());
                if first.is_deletion() != change.is_deletion() {
                    return Err(format!("a document of {name} was deleted only once"));
                }
                for path in ours.keys().chain(theirs.keys()) {
                    let (ours, theirs) = match (ours.get(path), theirs.get(path)) {
                        (Some(ours), Some(theirs)) if ours == theirs => continue,
                        (Some(a), Some(b)) if a.kind == b.kind && a.kind != bson::spec::ElementType::Array => (a, b),
                        (a, b) => {
                            let [a, b] = [a, b].map(|leaf| leaf.map_or("missing".to_owned(), Leaf::shown));
                            return Err(format!("in {name}, {path} was {a} and then {b}"));
                        }
                    };
                    let distances =
                        ours.millis().zip(theirs.millis()).map(|(a, b)| (a - self.began, b - repeat.span.start));
                    let variation = match distances {
                        Some((a, b)) if (a - b).abs() <= tolerance && varying.get(path) != Some(&Variation::Any) => {
                            Variation::Clock(a)
                        }
                        _ => Variation::Any,
                    };
                    varying.insert(path.clone(), variation);
                }
            }
        }
        (self.collections, self.longest) = (learnt, tolerance - 1000);
        Ok(())
    }

    fn varying(&self, is_wanted: impl Fn(&Leaf) -> bool) -> BTreeSet<(String, String)> {
        let mut found = BTreeSet::new();
        for (name, patterns) in &self.collections {
            for Pattern { change, varying } in patterns {
                let paths = varying.keys().filter(|path| is_wanted(&change.document()[*path]));
                found.extend(paths.map(|path| (name.clone(), without_indexes(path))));
            }
        }
        found
    }

    /// The collections and paths that vary by themselves.
    pub fn varying_fields(&self) -> BTreeSet<(String, String)> {
        self.varying(|_| true)
    }

    /// Those of them that are numbers, in which a second charge could hide.
    pub fn varying_numbers(&self) -> BTreeSet<(String, String)> {
        self.varying(Leaf::is_number)
    }
}

/// "orders:at and orders:_id", for collections and paths. The name of `database` is left out.
pub fn describe_varying(fields: BTreeSet<(String, String)>, database: &str) -> Option<String> {
    let name = |(collection, path): &(String, String)| match collection.as_str() {
        EFFECTS => "the text of --effects (its lines are only counted)".to_owned(),
        RESULTS => format!("an actor's {path}"),
        _ => format!("{}:{path}", collection.strip_prefix(&format!("{database}.")).unwrap_or(collection)),
    };
    (!fields.is_empty()).then(|| shortened(&listed(&fields.iter().map(name).collect_vec()), 2000))
}

/// Pairs each change with the pattern of the same document: by `_id`, then by the values that both runs
/// have equally often, and then in the order in which they were written.
fn pair<'a>(patterns: &[Pattern], changes: &'a [Change]) -> Vec<(usize, &'a Change)> {
    let (mut pairs, mut ours, mut theirs) = (Vec::new(), Vec::from_iter(0..patterns.len()), Vec::from_iter(changes));
    let leaves =
        |change: &Change| change.document().iter().map(|(path, leaf)| (path.clone(), leaf.key.clone())).collect_vec();
    let counts = [patterns.iter().flat_map(|it| leaves(&it.change)).counts(), changes.iter().flat_map(leaves).counts()];
    let by_id = |change: &Change| change.id().map(|id| vec![(String::new(), id.to_owned())]);
    let by_content = |change: &Change| {
        Some(leaves(change).into_iter().filter(|it| counts[0].get(it) == counts[1].get(it)).collect())
    };
    type Key<'a> = &'a dyn Fn(&Change) -> Option<Vec<(String, String)>>;
    let keys: [Key; 3] = [&by_id, &by_content, &|_| Some(Vec::new())];
    for key in keys {
        let mut waiting: HashMap<_, Vec<usize>> =
            ours.iter().rev().map(|&at| (key(&patterns[at].change), at)).into_group_map();
        theirs.retain(|&change| {
            let found = key(change).and_then(|key| waiting.get_mut(&Some(key))?.pop());
            pairs.extend(found.map(|at| (at, change)));
            found.is_none()
        });
        ours = waiting.into_values().flatten().sorted().collect();
    }
    pairs
}
