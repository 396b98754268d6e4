//! In a race an answer may be stale. It may tell what its actor read or wrote, whatever has happened since.

use std::collections::HashSet;

use bson::{Bson, Document};
use itertools::Itertools;

use super::evidence::at_path;
use super::reference::{Misstatement, Reference};
use crate::data::{fingerprint, is_id, plain_name, value_key};
use crate::mongo::value::integer;
use crate::results::StepKind;
use crate::trace::Trace;
use crate::trace::step::{Edit, Step};

/// A document, as the names of its fields with their values. Of an array, that is its length.
type Fields = HashSet<(String, u64)>;

fn fields(document: &Document) -> Fields {
    fn add(name: &str, value: &Bson, all: &mut Fields) {
        match value {
            Bson::Document(inner) => inner.iter().for_each(|(key, value)| add(key, value, all)),
            Bson::Array(values) => values.iter().for_each(|value| add(name, value, all)),
            _ => {}
        }
        all.insert((plain_name(name.rsplit('.').next().unwrap_or(name)), value_key(value)));
    }
    let mut all = Fields::new();
    for (key, value) in document.iter() {
        add(key, value, &mut all);
    }
    all
}

fn ids_in(link: &str) -> Vec<Bson> {
    link.split(['/', '?', '=', '&', '#']).map(Bson::from).filter(is_id).collect()
}

/// What an actor's run told at a path of one part of its answer.
fn told<'a>(misstatement: &Misstatement, path: &str, run: &'a Trace) -> Option<&'a Bson> {
    let parts = &run.ends.get(&misstatement.actor)?.answer()?.parts;
    at_path(&parts.iter().find(|(name, _)| name == misstatement.name)?.1, path)
}

fn steps_of(actor: usize, run: &Trace) -> impl DoubleEndedIterator<Item = &Step> {
    run.steps.iter().filter(move |step| step.actor == actor && !step.is_background)
}

/// The commands whose replies have the number that a run tells at `path`, each with the place of that count.
fn counts_told(misstatement: &Misstatement, path: &str, run: &Trace) -> Option<HashSet<(u64, usize)>> {
    let value = told(misstatement, path, run)?;
    let number = value.as_array().map(|values| values.len() as i64).or(integer(value));
    let mut all = HashSet::new();
    for step in steps_of(misstatement.actor, run) {
        let counts = step.reply.iter().flat_map(|reply| &reply.counts);
        all.extend(counts.positions(|count| number == Some(*count as i64)).map(|at| (step.request.shape, at)));
    }
    Some(all)
}

/// Whether it is the count of one command here, and in every serial run too.
fn is_a_count(misstatement: &Misstatement, path: &str, trace: &Trace, serials: &[Reference]) -> bool {
    let usual = serials.iter().filter_map(|serial| counts_told(misstatement, path, &serial.first)).collect_vec();
    let own = counts_told(misstatement, path, trace).unwrap_or_default();
    own.iter().any(|count| usual.iter().all(|counts| counts.contains(count)))
}

/// The reads after the actor's last write, each with its results.
fn last_reads(actor: usize, run: &Trace) -> Vec<(u64, Option<u64>)> {
    let steps = steps_of(actor, run).rev().filter(|step| step.request.kind != StepKind::Commit);
    let reads = steps.take_while(|step| step.request.kind == StepKind::Read);
    reads.map(|step| (step.request.shape, step.reply.as_ref().map(|reply| reply.results))).sorted().collect()
}

/// Whether serial runs have had the same last reads, and have all given this answer after them. If they gave several,
/// the answer comes from something else.
fn follows_from_last_reads(misstatement: &Misstatement, trace: &Trace, serials: &[Reference]) -> bool {
    let reads = last_reads(misstatement.actor, trace);
    let value = |run| told(misstatement, &misstatement.difference.field, run).map(fingerprint);
    let alike = serials.iter().map(|serial| &serial.first).filter(|run| last_reads(misstatement.actor, run) == reads);
    trace.faults.is_empty() && !reads.is_empty() && alike.map(value).dedup().eq([value(trace)])
}

/// What a write stores as it is. The operand of `$inc` is no value of its field.
fn stored(edit: &Edit) -> Option<Document> {
    let mut document = edit.document()?.clone();
    document.remove("$inc");
    document.remove("$mul");
    Some(document)
}

pub fn is_excused(misstatement: &Misstatement, trace: &Trace, serials: &[Reference]) -> bool {
    if follows_from_last_reads(misstatement, trace, serials) {
        return true;
    }
    let own = || trace.steps.iter().filter(|step| step.actor == misstatement.actor);
    let written = own().flat_map(|step| &step.request.statements).filter_map(|statement| stored(&statement.edit));
    let read = own().flat_map(Step::documents);
    let documents: Vec<Fields> = read.map(fields).chain(written.map(|document| fields(&document))).collect();
    // A link is made of an id, under a name that no document has.
    let is_a_link = |value: &Bson| {
        let is_seen = |id: &Bson| documents.iter().flatten().any(|(_, key)| *key == value_key(id));
        value
            .as_str()
            .filter(|text| text.contains('/'))
            .map(ids_in)
            .is_some_and(|ids| !ids.is_empty() && ids.iter().all(is_seen))
    };
    let is_as_seen = |path: &str, value: &Bson| {
        let name = plain_name(path.rsplit('.').find(|part| part.parse::<usize>().is_err()).unwrap_or(path));
        documents.iter().any(|it| it.contains(&(name.clone(), value_key(value))))
            || is_a_count(misstatement, path, trace, serials)
    };
    let part = misstatement.part;
    let path = misstatement.difference.field.as_str();
    let above =
        || path.match_indices('.').map(|(at, _)| &path[..at]).filter_map(|above| Some((above, at_path(part, above)?)));
    match (at_path(part, path), above().next_back()) {
        (Some(value), _) if is_as_seen(path, value) || is_a_link(value) => true,
        // What an array lacks or has too many follows from its length, and another object in its place may be a null.
        (None, Some((above, value))) if value.as_document().is_none() => is_as_seen(above, value),
        (None | Some(Bson::Null), Some((above, Bson::Document(object)))) => {
            let told = fields(object);
            let name = plain_name(path[above.len() + 1..].split('.').next().unwrap_or_default());
            documents.iter().any(|it| !it.is_disjoint(&told) && it.iter().all(|(key, _)| *key != name))
        }
        _ => false,
    }
}
