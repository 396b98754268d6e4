//! Reads a command and its reply as the drivers' specifications have them.

use bson::{Bson, Document, RawBsonRef, RawDocument};
use itertools::Itertools;

use super::{Command, shape, wording};
use crate::mongo::fields::FieldSet;
use crate::mongo::value::{integer, raw_field, raw_integer};
use crate::mongo::{Failure, TRANSIENT};
use crate::results::StepKind;
use crate::secret;
use crate::trace::step::{Concern, Edit, MOST_KEPT, Reply, ServerError, Statement};

pub const LARGEST_KEPT: usize = 64 << 10;

pub fn kind(command: &Command) -> StepKind {
    let is_upsert = |statement: &RawDocument| statement.get_bool("upsert").is_ok_and(|upsert| upsert);
    let all_are = |name: &str| {
        command.name == name || command.name == "bulkWrite" && command.listed("ops").iter().all(|it| has(it, name))
    };
    match command.name {
        "commitTransaction" => StepKind::Commit,
        "abortTransaction" => StepKind::Abort,
        _ if command.has_stage(&["$out", "$merge"]) => StepKind::Other,
        "find" | "aggregate" | "count" | "distinct" | "getMore" => StepKind::Read,
        _ if !command.is_write() => StepKind::Other,
        _ if all_are("delete") || command.body.get_bool("remove").is_ok_and(|remove| remove) => StepKind::Delete,
        _ if all_are("insert") || is_upsert(command.body) || command.batch().into_iter().any(is_upsert) => {
            StepKind::Insert
        }
        _ => StepKind::Update,
    }
}

fn has(document: &RawDocument, key: &str) -> bool {
    matches!(document.get(key), Ok(Some(_)))
}

/// It also notes the secrets in it.
fn kept(document: &RawDocument) -> Option<Document> {
    let document =
        Bson::from(Document::try_from(Some(document).filter(|it| it.as_bytes().len() <= LARGEST_KEPT)?).ok()?);
    secret::learn_fields("", &document);
    if let Bson::Document(document) = document { Some(document) } else { None }
}

pub fn statements(command: &Command) -> Vec<Statement> {
    let namespaces = command.namespaces();
    let statement = |raw: &RawDocument| {
        let fields = kept(raw)?;
        let document = |keys: &[&str]| keys.iter().find_map(|key| fields.get_document(key).ok()).cloned();
        let (verb, at) = match fields.iter().next().filter(|_| command.name == "bulkWrite") {
            Some((verb, at)) => (verb.as_str(), integer(at)? as usize),
            // The filter of a pipeline is about the collection that it reads.
            None if command.name == "aggregate" => (command.name, namespaces.len().saturating_sub(1)),
            None => (command.name, 0),
        };
        let change = ["u", "updateMods", "update"].iter().find_map(|key| fields.get(key));
        let edit = match (verb, change) {
            ("insert", _) if command.name == "insert" => Edit::Insert(fields.clone()),
            ("insert", _) => Edit::Insert(document(&["document"])?),
            _ if verb == "delete" || fields.get_bool("remove").is_ok_and(|remove| remove) => Edit::Delete,
            (_, Some(Bson::Document(change))) if change.keys().any(|key| key.starts_with('$')) => {
                Edit::Update(change.clone())
            }
            (_, Some(Bson::Document(change))) => Edit::Replace(change.clone()),
            (_, Some(Bson::Array(_))) => Edit::Update(Document::new()),
            _ => Edit::None,
        };
        let first_match =
            || fields.get_array("pipeline").ok()?.first()?.as_document()?.get_document("$match").ok().cloned();
        let filter = document(&["q", "filter", "query"]).or_else(first_match).filter(|_| verb != "insert");
        let filter = filter.map(crate::mongo::filter::plain).unwrap_or_default();
        let is_upsert = verb != "insert" && fields.get_bool("upsert").is_ok_and(|upsert| upsert);
        let reads = FieldSet::read_by(command.name, &fields);
        Some(Statement { namespace: namespaces.get(at)?.clone(), filter, edit, is_upsert, reads })
    };
    let batch = Some(command.batch()).filter(|batch| !batch.is_empty()).unwrap_or(vec![command.body]);
    batch.into_iter().take(MOST_KEPT).filter_map(statement).collect()
}

/// The first in some order, such as the latest booking, says more than that there is one.
pub fn asks_for_any_one(command: &Command) -> bool {
    let stages = command.listed("pipeline");
    let is_of_one = raw_integer(command.body, "limit") == 1 || stages.iter().any(|it| raw_integer(it, "$limit") == 1);
    let is_sorted = command.body.get_document("sort").is_ok_and(|sort| !sort.is_empty());
    is_of_one && !is_sorted && !has(command.body, "skip") && !command.has_stage(&["$sort", "$skip"])
}

/// Whether a cluster of one member would answer it otherwise.
pub fn needs_several_members(command: &Command) -> bool {
    let members = command.body.get_document("writeConcern").ok().and_then(|it| integer(&raw_field(it, "w")?));
    members > Some(1) || command.name.starts_with("replSet") || !read_preference(command).starts_with("primary")
}

fn read_preference<'a>(command: &Command<'a>) -> &'a str {
    command.body.get_document("$readPreference").and_then(|preference| preference.get_str("mode")).unwrap_or("primary")
}

/// A write that names no write concern gets the server's default, which is a majority.
pub fn concern(command: &Command) -> Concern {
    let members = command.body.get_document("writeConcern").ok().and_then(|it| integer(&raw_field(it, "w")?));
    match members {
        Some(..=1) => Concern::BelowMajority,
        Some(3..) => Concern::All,
        _ => Concern::Majority,
    }
}

/// In a causally consistent session, a secondary waits until it has caught up.
pub fn may_be_stale(command: &Command) -> bool {
    let is_pinned = command.body.get_document("readConcern").is_ok_and(|concern| {
        has(concern, "afterClusterTime")
            || has(concern, "atClusterTime")
            || concern.get_str("level").is_ok_and(|it| it == "linearizable")
    });
    read_preference(command) != "primary" && !is_pinned && command.name != "getMore"
}

pub fn reply(command: &Command, reply: &RawDocument) -> Reply {
    let failure = Failure::in_raw_reply(reply);
    let batch =
        reply.get_document("cursor").and_then(|it| it.get_array("firstBatch").or_else(|_| it.get_array("nextBatch")));
    let batch = batch
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(RawBsonRef::as_document)
        .filter(|_| command.name != "bulkWrite");
    let documents = batch.chain(reply.get_document("value")).collect_vec();
    let count = match command.name {
        "distinct" => reply.get_array("values").into_iter().flatten().count() as u64,
        _ if command.is_count() => documents.first().map_or(0, |count| raw_integer(count, "n")),
        _ if has(reply, "n") => raw_integer(reply, "n"),
        _ => documents.len() as u64,
    };
    // The other statements of a batch take effect although one fails, and so does a write whose concern is not met.
    let has_run = !has(reply, "errmsg") && (failure.is_none() || !command.is_in_transaction());
    let identity = shape::of_reply(reply);
    Reply {
        text: wording::reply(command, reply, failure.as_ref(), &documents, count),
        identity,
        results: if documents.len() > 1 { shape::of_documents(&documents) } else { identity },
        has_written: has_run && command.is_write() && !command.changed_nothing(reply),
        is_empty: failure.is_none() && if command.is_write() { command.matched_nothing(reply) } else { count == 0 },
        documents: documents.into_iter().take(MOST_KEPT).filter_map(kept).collect(),
        counts: [count].into_iter().chain(has(reply, "nModified").then(|| raw_integer(reply, "nModified"))).collect(),
        is_count: command.is_count(),
        time: reply.get_timestamp("operationTime").ok(),
        error: failure.map(|it| ServerError {
            code: it.code,
            is_transient: it.has_label(TRANSIENT),
            labels: it.labels_cell(),
        }),
    }
}
