//! Reads a command and its reply as they pass the proxy, and words them as a shell would.

use std::hash::{DefaultHasher, Hash, Hasher};

use bson::{Bson, Document, RawBsonRef, RawDocument};
use itertools::Itertools;

use super::access::Access;
use super::actor::{Reply, Request};
use crate::mongo::value::{Style, parsed, raw_integer, render, render_document};
use crate::mongo::{Failure, TRANSIENT};
use crate::proxy::Command;
use crate::results::StepKind;
use crate::text::{counted, shortened};

const WIDEST: usize = 70;
/// The parts of a command and of a reply that differ from one time to the next.
#[rustfmt::skip]
const ENVELOPE: [&str; 8] =
    ["lsid", "txnNumber", "$clusterTime", "operationTime", "readConcern", "opTime", "maxTimeMS", "errmsg"];
const BATCHES: [&str; 4] = ["documents", "updates", "deletes", "ops"];

pub fn request(command: &Command, access: impl FnOnce(StepKind) -> Access) -> Request {
    let (kind, namespace) = (kind(command), command.namespaces().into_iter().next().unwrap_or_default());
    let collection = namespace.split_once('.').map_or("", |(_, name)| name).to_owned();
    Request {
        access: access(kind),
        is_in_transaction: command.is_in_transaction(),
        text: text(command, &collection),
        shape: shape(command),
        identity: hash(command, true),
        collection,
        kind,
    }
}

pub fn shape(command: &Command) -> u64 {
    hash(command, false)
}

fn hash(command: &Command, with_values: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    command.target().hash(&mut hasher);
    for document in [command.body].into_iter().chain(BATCHES.iter().flat_map(|key| command.listed(key))) {
        add(RawBsonRef::Document(document), with_values, &mut hasher);
    }
    hasher.finish()
}

fn add(value: RawBsonRef, with_values: bool, hasher: &mut DefaultHasher) {
    match value {
        RawBsonRef::Document(fields) => {
            for (key, value) in fields.iter().flatten().filter(|(key, _)| !ENVELOPE.contains(&key.as_str())) {
                key.as_str().hash(hasher);
                add(value, with_values, hasher);
            }
        }
        RawBsonRef::Array(values) => values.into_iter().flatten().for_each(|value| add(value, with_values, hasher)),
        RawBsonRef::DateTime(_) | RawBsonRef::Timestamp(_) => {}
        _ if with_values => format!("{value:?}").hash(hasher),
        _ => {}
    }
}

fn kind(command: &Command) -> StepKind {
    let is_upsert = |statement: &&RawDocument| statement.get_bool("upsert").is_ok_and(|upsert| upsert);
    match command.name {
        "commitTransaction" => StepKind::Commit,
        "abortTransaction" => StepKind::Abort,
        _ if !command.expects_reply || command.has_stage(&["$out", "$merge"]) => StepKind::Other,
        "find" | "aggregate" | "count" | "distinct" | "getMore" => StepKind::Read,
        "insert" => StepKind::Insert,
        "delete" => StepKind::Delete,
        _ if !command.is_write() => StepKind::Other,
        _ if is_upsert(&command.body) || command.listed("updates").iter().any(is_upsert) => StepKind::Insert,
        _ => StepKind::Update,
    }
}

/// The pipeline that drivers make of `countDocuments`.
pub fn is_count(command: &Command) -> bool {
    let is_counter = |stage: &RawDocument| {
        stage.get_document("$group").is_ok_and(|it| it.get_document("n").is_ok() && it.iter().count() == 2)
    };
    matches!(command.listed("pipeline")[..], [first, last] if first.get_document("$match").is_ok() && is_counter(last))
}

fn field(document: &RawDocument, key: &str) -> Option<Bson> {
    document.get(key).ok().flatten().map(parsed)
}

fn text(command: &Command, collection: &str) -> String {
    let (body, statements) = (command.body, BATCHES.iter().flat_map(|key| command.listed(key)).collect_vec());
    let first = statements.first().copied().unwrap_or(body);
    let (method, args) = match (command.name, statements.len()) {
        ("commitTransaction", _) => return "commit".to_owned(),
        ("abortTransaction", _) => return "abort".to_owned(),
        ("find", _) => (if raw_integer(body, "limit") == 1 { "findOne" } else { "find" }, vec![field(body, "filter")]),
        ("aggregate", _) if is_count(command) => {
            ("countDocuments", vec![field(command.listed("pipeline")[0], "$match")])
        }
        ("aggregate", _) => ("aggregate", vec![field(body, "pipeline")]),
        ("insert", 1) => {
            let mut document = Document::try_from(first).unwrap_or_default();
            if document.get_object_id("_id").is_ok() {
                document.remove("_id");
            }
            ("insertOne", vec![Some(document.into())])
        }
        ("update", 1) => {
            let method = if first.get_bool("multi").is_ok_and(|multi| multi) { "updateMany" } else { "updateOne" };
            (method, vec![field(first, "q"), field(first, "u")])
        }
        ("delete", 1) => {
            (if raw_integer(first, "limit") == 1 { "deleteOne" } else { "deleteMany" }, vec![field(first, "q")])
        }
        (name, 0) => (name, vec![field(body, "query"), field(body, "update")]),
        (name, count) => {
            return format!("{collection}.{name}({})", counted(count as u64, "statement"))
                .trim_start_matches('.')
                .to_owned();
        }
    };
    let args = args.iter().flatten().map(|arg| render(arg, Style::Shell, WIDEST)).join(", ");
    format!("{collection}.{method}({args})").trim_start_matches('.').to_owned()
}

pub fn reply(command: &Command, reply: Option<&RawDocument>) -> Reply {
    let Some(reply) = reply else {
        return Reply { text: "no reply".to_owned(), has_written: command.is_write(), ..Reply::default() };
    };
    let mut hasher = DefaultHasher::new();
    add(RawBsonRef::Document(reply), true, &mut hasher);
    let identity = hasher.finish();
    if let Some(failure) = Failure::in_raw_reply(reply) {
        let is_transient = failure.labels.iter().any(|label| label == TRANSIENT);
        return Reply { text: failure.brief(), identity, has_failed: true, is_transient, ..Reply::default() };
    }
    let is_unchanged =
        command.name == "update" && raw_integer(reply, "nModified") == 0 && reply.get_array("upserted").is_err();
    let (text, has_written) = match reply.get_document("cursor") {
        _ if command.matched_nothing(reply) => ("no match".to_owned(), false),
        _ if is_unchanged => ("no change".to_owned(), false),
        Ok(cursor) if !command.is_write() => (found(command, cursor), false),
        _ => (value(command, reply).unwrap_or_default(), command.is_write()),
    };
    let shows_document = reply.get_document("value").is_ok();
    Reply { text: shortened(&text, WIDEST), identity, has_written, shows_document, ..Reply::default() }
}

fn value(command: &Command, reply: &RawDocument) -> Option<String> {
    match command.name {
        "count" => field(reply, "n").map(|count| count.to_string()),
        "distinct" => field(reply, "values").map(|values| render(&values, Style::Shell, WIDEST)),
        _ => reply.get_document("value").ok().map(|document| news(document, command.body.get_document("query").ok())),
    }
}

fn found(command: &Command, cursor: &RawDocument) -> String {
    let batch = cursor.get_array("firstBatch").or_else(|_| cursor.get_array("nextBatch"));
    let documents = batch.into_iter().flatten().flatten().filter_map(RawBsonRef::as_document).collect_vec();
    match documents[..] {
        _ if is_count(command) => documents.first().map_or(0, |count| raw_integer(count, "n")).to_string(),
        [] => "none".to_owned(),
        [only] => news(only, command.body.get_document("filter").ok()),
        [..] => documents
            .iter()
            .take(5)
            .map(|it| render_document(&(*it).try_into().unwrap_or_default(), Style::Shell, WIDEST))
            .join(", "),
    }
}

/// The fields of a document that its filter did not give away: "seats: 1".
fn news(document: &RawDocument, filter: Option<&RawDocument>) -> String {
    let is_known = |key: &str, value: &Bson| {
        filter.and_then(|filter| field(filter, key)).as_ref() == Some(value)
            || key == "_id" && value.as_object_id().is_some()
    };
    let fields =
        Document::try_from(document).unwrap_or_default().into_iter().filter(|(key, value)| !is_known(key, value));
    let text = render_document(&fields.collect(), Style::Shell, WIDEST);
    match text.strip_prefix('{').map(|text| text.strip_suffix('}').unwrap_or(text)) {
        Some("") | None => "found".to_owned(),
        Some(fields) => fields.to_owned(),
    }
}
