//! Tells commands and replies apart, or takes them for alike, whatever the order of their keys.

use bson::{RawBsonRef, RawDocument};
use itertools::Itertools;

use super::Command;
use crate::data::{hash, looks_generated};

/// The parts of a command and of a reply that differ from one time to the next.
#[rustfmt::skip]
const ENVELOPE: [&str; 14] = [
    "lsid", "txnNumber", "$clusterTime", "operationTime", "readConcern", "opTime", "maxTimeMS", "errmsg", "$db", "ns",
    "writeConcern", "comment", "recoveryToken", "retriedStmtIds",
];
pub const BATCHES: [&str; 4] = ["documents", "updates", "deletes", "ops"];
/// Below the fields of these comes the data itself, which may be anything.
const STORED: [&str; 8] = ["documents", "document", "u", "$set", "$setOnInsert", "$push", "$addToSet", "update"];

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Keys,
    /// But no times, and nothing that looks generated.
    Values,
}

/// Its name, its collections, and the keys of its filters and operators. `target` has the first two.
pub fn shape(command: &Command, target: &str) -> u64 {
    of_command(command, target, Detail::Keys)
}

pub fn identity(command: &Command, target: &str) -> u64 {
    of_command(command, target, Detail::Values)
}

pub fn of_reply(reply: &RawDocument) -> u64 {
    of_fields(reply, "", Detail::Values, &ENVELOPE)
}

/// In any order.
pub fn of_documents(documents: &[&RawDocument]) -> u64 {
    let each = documents.iter().take(1000).map(|document| of_fields(document, "", Detail::Values, &[]));
    hash((documents.len(), each.sorted().collect_vec()))
}

fn of_command(command: &Command, target: &str, detail: Detail) -> u64 {
    // A batch travels in the body or beside it, as the driver likes.
    let batch = |key: &&str| {
        let statements = command.listed(key).into_iter().take(1000).map(|it| of_fields(it, key, detail, &[]));
        hash(statements.sorted().dedup().collect_vec())
    };
    let elsewhere = [&ENVELOPE[..], &BATCHES, &["nsInfo", "getMore"]].concat();
    hash((target, of_fields(command.body, "", detail, &elsewhere), BATCHES.iter().map(batch).collect_vec()))
}

fn of_fields(fields: &RawDocument, name: &str, detail: Detail, left_out: &[&str]) -> u64 {
    let field = |(key, value): (&bson::raw::CStr, RawBsonRef)| {
        let key = key.as_str();
        let is_data = detail == Detail::Keys && STORED.contains(&name) && !key.starts_with('$');
        let is_made_up = |part: &str| looks_generated(part) || part.parse::<u64>().is_ok();
        let path = key.split('.').map(|part| if is_made_up(part) { "*" } else { part }).collect_vec();
        hash((path, (!is_data).then(|| of_value(value, key, detail))))
    };
    let fields = fields.iter().flatten().filter(|(key, _)| !left_out.contains(&key.as_str()));
    hash(fields.map(field).sorted().dedup().collect_vec())
}

fn of_value(value: RawBsonRef, name: &str, detail: Detail) -> u64 {
    match value {
        RawBsonRef::Document(fields) => {
            of_fields(fields, name, detail, if name == "cursor" { &["id", "ns"] } else { &[] })
        }
        RawBsonRef::Array(values) => {
            let all = values.into_iter().flatten().take(1000).map(|value| of_value(value, name, detail));
            hash(if detail == Detail::Keys {
                all.filter(|it| *it != 0).sorted().dedup().collect_vec()
            } else {
                all.collect()
            })
        }
        _ if detail == Detail::Keys => 0,
        RawBsonRef::String(text) if !looks_generated(text) => hash(text),
        RawBsonRef::Boolean(value) => hash(value),
        RawBsonRef::Int32(number) if number < 1_000_000_000 => hash(i64::from(number)),
        RawBsonRef::Int64(number) if number < 1_000_000_000 => hash(number),
        RawBsonRef::Double(number) if number < 1e9 => hash(number.to_bits()),
        RawBsonRef::Decimal128(number) => hash(number.bytes()),
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use bson::{RawDocumentBuf, rawdoc};

    use super::*;
    use crate::proxy::frame::Frame;

    fn shape_of(statement: RawDocumentBuf) -> u64 {
        let frame = Frame::command(&rawdoc! { "update": "c", "updates": [statement], "$db": "app" });
        shape(&Command::of(&frame, "").unwrap(), "update app.c")
    }

    #[test]
    fn a_shape_has_the_filter_and_the_operators_but_no_value_order_or_generated_key() {
        let usual = shape_of(rawdoc! { "q": { "a": 1, "b": { "$in": [1] } }, "u": { "$set": { "n.65ab12ef": [1] } } });
        let alike = rawdoc! { "u": { "$set": { "n.77cd34aa": { "x": 1 } } }, "q": { "b": { "$in": [] }, "a": "x" } };
        assert_eq!(shape_of(alike), usual);
        for other in [
            rawdoc! { "q": { "a": 1, "b": { "$in": [1] } }, "u": { "$inc": { "n.65ab12ef": 1 } } },
            rawdoc! { "q": { "a": 1, "b": { "$nin": [1] } }, "u": { "$set": { "n.65ab12ef": [1] } } },
            rawdoc! { "q": { "a": 1, "b": { "$in": [1] } }, "u": { "$set": { "m": [1] } } },
        ] {
            assert_ne!(shape_of(other), usual);
        }
    }
}
