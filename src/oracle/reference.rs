//! What comes of some actors, one after another and with no fault.

use std::collections::BTreeSet;

use crate::data::{self, Counts, Expected, Snapshot};
use crate::results::{Difference, RESULTS};
use crate::trace::{Observed, Trace};

#[derive(Clone)]
pub struct Reference {
    pub order: Vec<usize>,
    pub first: Trace,
    pub data: Expected,
    /// The data with the answers, if there are any, and unless they differ from one run to the next.
    told: Option<Expected>,
    /// How they did that.
    pub erratic_answers: Option<String>,
    /// Of each run.
    pub counts: Vec<Counts>,
}

/// A difference in one part of an actor's answer.
pub struct Misstatement<'a> {
    pub actor: usize,
    pub name: &'a str,
    pub part: &'a bson::Document,
    pub difference: Difference,
}

fn collection(actor: usize, part: &str) -> String {
    format!("{RESULTS} {actor} {part}")
}

/// Each part of an answer is a collection of its own.
fn with_answers(trace: &Trace, left: &Observed, actors: &[usize]) -> Snapshot {
    let mut all = left.snapshot.clone();
    for (actor, answer) in actors.iter().filter_map(|actor| Some((*actor, trace.ends.get(actor)?.answer()?))) {
        for (name, part) in &answer.parts {
            all.add_result(&collection(actor, name), part);
        }
    }
    all
}

impl Reference {
    pub fn new(order: Vec<usize>, first: Trace) -> Self {
        let has_parts = first.ends.values().filter_map(|end| end.answer()).any(|answer| !answer.parts.is_empty());
        let told = has_parts.then(|| Expected::new(&with_answers(&first, &first.left, &order)));
        let data = Expected::new(&first.left.snapshot);
        let counts = vec![first.left.counts.clone()];
        Self { order, first, data, told, erratic_answers: None, counts }
    }

    /// Learns from a repeat. An error says how it differs in more than values.
    pub fn learn(&mut self, repeat: &Trace) -> Result<(), String> {
        let mut ends = self.first.ends.values().zip(repeat.ends.values());
        if let Some((was, is)) = ends.find(|(was, is)| was.failure() != is.failure()) {
            return Err(format!("a call {} and then {}", was.text(), is.text()));
        }
        self.data.learn(&repeat.left.snapshot)?;
        self.counts.push(repeat.left.counts.clone());
        if let Some(Err(how)) =
            self.told.as_mut().map(|told| told.learn(&with_answers(repeat, &repeat.left, &self.order)))
        {
            let (_, how) = how.split_once(", ").unwrap_or(("", &how));
            self.told = None;
            self.erratic_answers = Some(format!("in an answer, {how}"));
        }
        Ok(())
    }

    pub fn differences(&self, left: &Observed) -> Vec<Difference> {
        data::differences(&self.data, &left.snapshot)
    }

    /// How the answers differ, given that the data alone does not. A part that only one of them has does not count.
    /// `names` are those of the actors.
    pub fn misstatements<'a>(&self, trace: &'a Trace, names: &[String]) -> Vec<Misstatement<'a>> {
        let Some(told) = &self.told else { return Vec::new() };
        let answers = || trace.ends.iter().filter_map(|(actor, end)| Some((*actor, end.answer()?)));
        let parts = || answers().flat_map(|(actor, it)| it.parts.iter().map(move |(name, part)| (actor, name, part)));
        let attribute = |difference: Difference| {
            let own = parts().find(|(actor, name, _)| collection(*actor, name) == difference.collection);
            // An id in an answer may have been taken for right, and the same one in the data for wrong.
            let (actor, name, part) = own.or_else(|| parts().next())?;
            let document = format!("{} {name}", names[actor]).trim().to_owned();
            let told = Difference { collection: RESULTS.to_owned(), document, ..difference.clone() };
            Some(Misstatement { actor, name, part, difference: if own.is_some() { told } else { difference } })
        };
        let differences = data::differences(told, &with_answers(trace, &trace.left, &self.order));
        differences.into_iter().filter(|it| !it.field.is_empty()).filter_map(attribute).collect()
    }

    /// The collections and paths that vary by themselves.
    pub fn varying_fields(&self) -> BTreeSet<(String, String)> {
        let in_answers =
            self.told.iter().flat_map(Expected::varying_fields).filter(|(name, _)| self.data.first().lacks(name));
        self.data.varying_fields().into_iter().chain(in_answers.map(|(_, path)| (RESULTS.to_owned(), path))).collect()
    }

    pub fn most(&self, count: impl Fn(&Counts) -> u64) -> u64 {
        self.counts.iter().map(count).max().unwrap_or(0)
    }

    /// A number that varies by itself, and was not written as often as here, or is among `doubted`. Its value says nothing.
    pub fn unsure_number(&self, counts: &Counts, doubted: impl Fn(&str, &str) -> bool) -> Option<String> {
        self.data.varying_numbers().into_iter().find_map(|(name, path)| {
            let times = counts.updates_of(&name, &path);
            let usual = self.counts.iter().map(|it| it.updates_of(&name, &path));
            let how = if usual.clone().all(|usual| times > usual) {
                "an extra write changed"
            } else if usual.clone().all(|usual| times < usual) {
                "a write too few changed"
            } else if doubted(&name, &path) {
                "a write from a stale read changed"
            } else {
                return None;
            };
            let name = crate::results::short_name(&name);
            Some(format!("{how} {path} in {name}, a number that varies by itself and cannot be compared"))
        })
    }
}
