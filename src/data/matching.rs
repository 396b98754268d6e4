//! Pairs the documents of two runs under one consistent renaming of their generated ids.
//!
//! A pairing is only ever accepted with the renaming that proves it, so two runs that differ are never taken for
//! the same. Nothing is undone, which keeps it near linear. To choose right the first time, documents are first tried
//! in the order in which they were written, and then by what they refer to and what refers to them.

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;

use super::atom::hash;
use super::time::DAY;

/// Of the documents that look alike, this many are tried for each.
const MOST_TRIED: usize = 64;
const ROUNDS: usize = 3;

/// A document, or an entry of one.
#[derive(Debug, Default)]
pub struct Row {
    /// All that does not vary.
    pub shape: u64,
    pub names: Vec<u64>,
    pub times: Vec<i64>,
    /// The number of its change in the snapshot, and of its part in that.
    pub source: (usize, usize),
}

#[derive(Default)]
pub struct Renaming {
    forward: HashMap<u64, u64>,
    taken: HashSet<u64>,
}

pub struct Unmatched {
    pub expected: Vec<usize>,
    pub actual: Vec<usize>,
    pub renaming: Renaming,
}

/// How far apart two times may be.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub millis: i64,
    /// The actual one may have been moved a day back.
    pub is_aged: bool,
}

impl Allowance {
    pub fn covers(self, expected: &[i64], actual: &[i64]) -> bool {
        let is_near = |gap: i64| gap.abs() <= self.millis || self.is_aged && (gap - DAY).abs() <= self.millis;
        expected.iter().zip(actual).all(|(expected, actual)| is_near(expected - actual))
    }
}

impl Renaming {
    pub fn has(&self, expected: u64) -> bool {
        self.forward.contains_key(&expected)
    }

    /// Takes each of `expected` to its place in `actual`, if that agrees with the rest. Gives the names that are new.
    pub fn extend(&mut self, expected: &[u64], actual: &[u64]) -> Option<Vec<u64>> {
        let mut added = Vec::new();
        for (from, to) in expected.iter().zip(actual) {
            match self.forward.get(from) {
                Some(known) if known == to => {}
                None if self.taken.insert(*to) => {
                    self.forward.insert(*from, *to);
                    added.push(*from);
                }
                _ => {
                    self.forget(&added);
                    return None;
                }
            }
        }
        Some(added)
    }

    pub fn forget(&mut self, names: &[u64]) {
        for to in names.iter().filter_map(|name| self.forward.remove(name)) {
            self.taken.remove(&to);
        }
    }
}

pub fn unmatched(expected: &[Row], actual: &[Row], allowance: Allowance) -> Unmatched {
    let shapes = |rows: &[Row]| rows.iter().map(|row| row.shape).collect_vec();
    let plain = pair((expected, &shapes(expected)), (actual, &shapes(actual)), allowance);
    if plain.expected.is_empty() || plain.expected.len() != plain.actual.len() {
        return plain;
    }
    let times = expected.iter().chain(actual).flat_map(|row| &row.times).copied().sorted_unstable().collect_vec();
    let gaps =
        times.into_iter().tuple_windows().filter(|(a, b)| b - a > allowance.millis).map(|(_, b)| b).collect_vec();
    let refined = pair((expected, &colours(expected, &gaps)), (actual, &colours(actual, &gaps)), allowance);
    // One difference changes the colour of all around it, so the plain pairing tells it better.
    if refined.expected.is_empty() { refined } else { plain }
}

/// Only rows of one colour are paired.
fn pair((expected, wanted): (&[Row], &[u64]), (actual, found): (&[Row], &[u64]), allowance: Allowance) -> Unmatched {
    // By colour, and by colour and one of its names.
    let mut waiting: HashMap<(u64, Option<u64>), VecDeque<usize>> = HashMap::new();
    for at in (0..actual.len()).sorted_by_key(|&at| &actual[at].times) {
        for name in actual[at].names.iter().copied().map(Some).chain([None]) {
            waiting.entry((found[at], name)).or_default().push_back(at);
        }
    }
    let mut renaming = Renaming::default();
    let mut is_paired = vec![false; actual.len()];
    let mut left = Vec::new();
    for at in connected_order(expected, wanted) {
        let row = &expected[at];
        let known = row.names.iter().filter_map(|name| renaming.forward.get(name).copied());
        let key = known.map(|name| (wanted[at], Some(name))).min_by_key(|key| waiting.get(key).map(VecDeque::len));
        let candidates = waiting.entry(key.unwrap_or((wanted[at], None))).or_default();
        let mut tried = 0;
        loop {
            match candidates.get(tried).copied().filter(|_| tried < MOST_TRIED) {
                None => break left.push(at),
                Some(other) if is_paired[other] => {
                    candidates.remove(tried);
                }
                Some(other) => {
                    let is_near = allowance.covers(&row.times, &actual[other].times);
                    if is_near && renaming.extend(&row.names, &actual[other].names).is_some() {
                        break is_paired[other] = true;
                    }
                    tried += 1;
                }
            }
        }
    }
    left.sort_unstable();
    Unmatched { expected: left, actual: is_paired.iter().positions(|is_paired| !is_paired).collect(), renaming }
}

/// The rows that are linked by names, each group from its rarest row outwards.
fn components(rows: &[Row], colours: &[u64]) -> Vec<Vec<usize>> {
    let mut by_name =
        rows.iter().enumerate().flat_map(|(at, row)| row.names.iter().map(move |it| (*it, at))).into_group_map();
    let counts = colours.iter().counts();
    let mut is_reached = vec![false; rows.len()];
    let mut all = Vec::new();
    for first in (0..rows.len()).sorted_by_key(|&at| (counts[&colours[at]], rows[at].names.len(), &rows[at].times)) {
        let mut component = Vec::new();
        let mut waiting = VecDeque::from([first]);
        while let Some(at) = waiting.pop_front() {
            if !std::mem::replace(&mut is_reached[at], true) {
                component.push(at);
                waiting.extend(rows[at].names.iter().filter_map(|name| by_name.remove(name)).flatten());
            }
        }
        if !component.is_empty() {
            all.push(component);
        }
    }
    all
}

fn connected_order(rows: &[Row], colours: &[u64]) -> impl Iterator<Item = usize> + use<> {
    components(rows, colours).into_iter().flatten()
}

/// Rows that a renaming can take to each other get the same colour. No two near times have one of `gaps` between them.
fn colours(rows: &[Row], gaps: &[i64]) -> Vec<u64> {
    let eras = |row: &Row| row.times.iter().map(|time| gaps.partition_point(|gap| gap <= time)).collect_vec();
    let mut colours = rows.iter().map(|row| hash((row.shape, eras(row)))).collect_vec();
    for _ in 0..ROUNDS {
        let mut of_names: HashMap<u64, u64> = HashMap::new();
        for (row, colour) in rows.iter().zip(&colours) {
            for (place, name) in row.names.iter().enumerate() {
                let sum = of_names.entry(*name).or_default();
                *sum = sum.wrapping_add(hash((colour, place)));
            }
        }
        for (row, colour) in rows.iter().zip(&mut colours) {
            *colour = hash((*colour, row.names.iter().map(|name| of_names[name]).collect_vec()));
        }
    }
    for component in components(rows, &colours) {
        let sum = component.iter().fold(0_u64, |sum, &at| sum.wrapping_add(colours[at]));
        for at in component {
            colours[at] = hash((colours[at], sum));
        }
    }
    colours
}
