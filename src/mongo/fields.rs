//! The top-level fields that a statement reads or writes. In doubt, that is all of them.

use std::collections::BTreeSet;

use bson::{Bson, Document};

use super::value::number;

/// The name that stands for the whole document.
pub const EVERY_FIELD: &str = "";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSet(BTreeSet<String>);

pub fn top_level(path: &str) -> &str {
    path.split('.').next().unwrap_or_default()
}

impl FieldSet {
    pub fn all() -> Self {
        Self::of_paths([EVERY_FIELD])
    }

    pub fn of_paths<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        Self(paths.into_iter().map(|path| top_level(path).to_owned()).collect())
    }

    /// Of a filter, a sort, or the key of an index.
    pub fn of_filter(filter: &Document) -> Self {
        let of_one = |(key, value): (&String, &Bson)| match value {
            Bson::Array(filters) if ["$and", "$or", "$nor"].contains(&key.as_str()) => {
                filters.iter().filter_map(Bson::as_document).flat_map(Self::of_filter).collect()
            }
            _ if key.starts_with('$') => Self::all(),
            _ => Self::of_paths([key.as_str()]),
        };
        filter.iter().flat_map(of_one).collect()
    }

    /// Only one that lists what it wants leaves any out.
    fn of_projection(projection: Option<&Document>) -> Self {
        let is_wanted = |value: &Bson| value.as_bool().or(number(value).map(|it| it != 0.0)) == Some(true);
        let is_a_list = |projection: &&Document| {
            projection.values().any(is_wanted) && projection.iter().all(|(key, it)| key == "_id" || is_wanted(it))
        };
        projection.filter(is_a_list).map_or_else(Self::all, Self::of_filter)
    }

    /// Those that decide which documents a statement finds, and those that its reply shows. `command` is the name of its own.
    pub fn read_by(command: &str, statement: &Document) -> Self {
        let part = |key: &str| statement.get_document(key).ok();
        let shown = match command {
            "find" => Self::of_projection(part("projection")),
            "findAndModify" => Self::of_projection(part("fields")),
            "count" | "update" | "delete" | "bulkWrite" => Self::default(),
            _ => Self::all(),
        };
        let asked = ["q", "filter", "query", "sort", "min", "max"].into_iter().filter_map(part);
        // Even a count of all depends on which documents there are.
        asked.flat_map(Self::of_filter).chain(shown).chain(["_id".to_owned()]).collect()
    }

    /// By those of an update's `operators` that are not `left_out`. A pipeline has none.
    pub fn written_by(operators: &Document, left_out: &[&str]) -> Self {
        if operators.is_empty() || operators.contains_key("$rename") {
            return Self::all();
        }
        let counted = operators.iter().filter(|(name, _)| !left_out.contains(&name.as_str()));
        Self::of_paths(
            counted.filter_map(|(_, fields)| fields.as_document()).flat_map(Document::keys).map(String::as_str),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.0.contains(EVERY_FIELD)
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_all() || self.0.contains(name)
    }

    /// Whether a change of the field with this name may show in one of them.
    pub fn is_changed_by(&self, name: &str) -> bool {
        name == EVERY_FIELD || self.has(name)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.is_empty() && other.0.iter().any(|name| self.is_changed_by(name))
    }
}

impl IntoIterator for FieldSet {
    type Item = String;
    type IntoIter = std::collections::btree_set::IntoIter<String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl FromIterator<String> for FieldSet {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

impl Extend<String> for FieldSet {
    fn extend<I: IntoIterator<Item = String>>(&mut self, names: I) {
        self.0.extend(names);
    }
}

#[cfg(test)]
mod tests {
    use bson::doc;
    use itertools::Itertools;

    use super::*;

    fn read(command: &str, statement: Document) -> String {
        let fields = FieldSet::read_by(command, &statement);
        if fields.is_all() { "all".to_owned() } else { fields.into_iter().join(" ") }
    }

    #[test]
    fn a_read_has_every_field_unless_its_projection_lists_some() {
        let filter = doc! { "$or": [{ "a.x": 1 }, { "b": 1 }] };
        let find = |projection| read("find", doc! { "filter": &filter, "sort": { "c": 1 }, "projection": projection });
        assert_eq!(find(doc! { "d": 1, "_id": 0 }), "_id a b c d");
        assert_eq!([doc! {}, doc! { "_id": 0 }, doc! { "d": 0 }, doc! { "d": "$e" }].map(find), ["all"; 4]);
        assert_eq!(read("findAndModify", doc! { "query": { "a": 1 } }), "all");
    }

    #[test]
    fn an_update_reads_its_filter_and_writes_what_its_operators_name() {
        assert_eq!(read("update", doc! { "q": { "a": 1 } }), "_id a");
        assert_eq!(read("update", doc! { "q": { "$expr": { "$lt": ["$a", "$b"] } } }), "all");
        let written = FieldSet::written_by(&doc! { "$inc": { "a.0.n": 1 }, "$set": { "b": 1 } }, &[]);
        assert_eq!(written, FieldSet::of_paths(["a", "b"]));
        assert!([doc! {}, doc! { "$rename": { "a": "b" } }].iter().all(|it| FieldSet::written_by(it, &[]).is_all()));
    }
}
