//! In a race an answer may be stale. It may tell what its actor read or wrote, whatever has happened since.

use std::collections::HashSet;

use bson::{Bson, Document};

use super::evidence::at_path;
use super::reference::Misstatement;
use crate::data::{is_id, plain_name, value_key};
use crate::mongo::value::integer;
use crate::trace::Trace;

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

pub fn is_excused(misstatement: &Misstatement, trace: &Trace) -> bool {
    let own = || trace.steps.iter().filter(|step| step.actor == misstatement.actor);
    let written = own().flat_map(|step| &step.request.statements).filter_map(|statement| statement.edit.document());
    let documents: Vec<Fields> = own().flat_map(|step| step.documents()).chain(written).map(fields).collect();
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
        let count = value.as_array().map(|values| values.len() as i64).or(integer(value));
        let mut counts = own().flat_map(|step| &step.reply).flat_map(|reply| &reply.counts);
        documents.iter().any(|it| it.contains(&(name.clone(), value_key(value))))
            || counts.any(|sent| count == Some(*sent as i64))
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
