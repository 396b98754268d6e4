//! The smallest parts of a value that can vary by themselves: a word, an id or a time in a text, or a whole value.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use bson::Bson;
use itertools::Itertools;
use regex::Regex;

use super::time;
use crate::mongo::value::{canonical, number};

/// An ObjectId, a UUID or a digest, as text.
pub const ID_IN_TEXT: &str = "(?i-u:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,})";
/// Two shorter values may be equal by chance.
const SHORTEST_NAME: usize = 6;

pub struct Atom {
    /// The same for an id however it is stored, as for an ObjectId and its text.
    pub name: u64,
    pub can_be_name: bool,
    pub is_number: bool,
    pub millis: Option<i64>,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The same for two values if they are equal.
pub fn fingerprint(value: &Bson) -> u64 {
    hash(canonical(value))
}

/// The same for a stored value and for what an answer makes of it: an id or a time as text. Of an array, its length.
pub fn value_key(value: &Bson) -> u64 {
    match (value, time::millis(value)) {
        (Bson::Array(values), _) => hash(("array", values.len())),
        (Bson::Document(_), _) => fingerprint(value),
        (_, Some(millis)) => hash(("time", millis / 1000)),
        (Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_), _) => {
            hash(vec![hash(number(value).map(|it| it.to_string()).unwrap_or_default())])
        }
        _ => hash(atoms(value).iter().map(|atom| atom.name).collect_vec()),
    }
}

pub fn atoms(value: &Bson) -> Vec<Atom> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{}|{ID_IN_TEXT}", time::IN_TEXT)).expect("a valid pattern"));
    let of_text = |text: &str| Atom::new(text, time::of_text(text), text.parse::<f64>().is_ok());
    let Bson::String(text) = value else { return vec![Atom::whole(value)] };
    let mut atoms = Vec::new();
    let mut rest = 0;
    for part in PART.find_iter(text) {
        atoms.extend(text[rest..part.start()].split_whitespace().map(of_text));
        atoms.push(Atom::new(&part.as_str().replace('-', "").to_lowercase(), time::of_text(part.as_str()), false));
        rest = part.end();
    }
    atoms.extend(text[rest..].split_whitespace().map(of_text));
    atoms
}

pub fn is_a_time(value: &Bson) -> bool {
    time::millis(value).is_some()
}

/// An ObjectId or a UUID. It says nothing about who made it.
pub fn is_id(value: &Bson) -> bool {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^(?i-u:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24})$").expect("a valid pattern")
    });
    match value {
        Bson::String(text) => ID.is_match(text),
        Bson::Binary(binary) => binary.to_uuid().is_ok(),
        _ => value.as_object_id().is_some(),
    }
}

impl Atom {
    fn new(text: &str, millis: Option<i64>, is_number: bool) -> Self {
        let is_amount = is_number && text.contains('.');
        Self { name: hash(text), can_be_name: text.len() >= SHORTEST_NAME && !is_amount, is_number, millis }
    }

    fn whole(value: &Bson) -> Self {
        let is_number = number(value).is_some() || matches!(value, Bson::Decimal128(_));
        let text = match value {
            Bson::ObjectId(id) => id.to_hex(),
            Bson::Binary(binary) => crate::text::hex(&binary.bytes),
            _ if is_number => value.to_string(),
            _ => canonical(value),
        };
        Self::new(&text, time::millis(value), is_number)
    }
}
