//! What a client's message asks for.

use bson::{RawBsonRef, RawDocument};
use itertools::Itertools;

use super::frame::Frame;
use crate::mongo::value::raw_integer;

/// A session and a number: a transaction, or a write that the driver may send again.
pub type Transaction = (Vec<u8>, i64);

/// What drivers send by themselves, which says nothing about a program.
const HOUSEKEEPING: [&str; 6] = ["ping", "buildInfo", "buildinfo", "endSessions", "killCursors", "refreshSessions"];

pub struct Command<'a> {
    pub name: &'a str,
    pub body: &'a RawDocument,
    /// False for a write with `w: 0`.
    pub expects_reply: bool,
    /// The address of the server that it is for.
    pub member: &'a str,
    /// The one that has sent it, if a hook says so.
    pub actor: Option<usize>,
    /// Its connection is one of Go's driver.
    pub is_from_go: bool,
    frame: &'a Frame,
}

fn is_true(document: &RawDocument, key: &str) -> bool {
    document.get_bool(key).is_ok_and(|value| value)
}

impl<'a> Command<'a> {
    pub(super) fn of(frame: &'a Frame, member: &'a str) -> Option<Self> {
        let body = frame.body();
        let (name, value) = body.iter().next()?.ok()?;
        // A legacy query with a read preference wraps its command.
        let body = value.as_document().filter(|_| name.as_str() == "$query").unwrap_or(body);
        let name = body.iter().next()?.ok()?.0.as_str();
        Some(Self { name, body, expects_reply: !frame.more_to_come(), member, actor: None, is_from_go: false, frame })
    }

    /// Its name, which only the first `hello` of a connection has.
    pub fn driver(&self) -> Option<&str> {
        self.body.get_document("client").ok()?.get_document("driver").ok()?.get_str("name").ok()
    }

    pub fn number(&self) -> i32 {
        self.frame.number()
    }

    pub(super) fn is_hello(&self) -> bool {
        self.name == "hello" || self.name.eq_ignore_ascii_case("isMaster")
    }

    pub fn is_housekeeping(&self) -> bool {
        HOUSEKEEPING.contains(&self.name)
    }

    pub fn is_commit(&self) -> bool {
        self.name == "commitTransaction"
    }

    pub fn ends_transaction(&self) -> bool {
        self.is_commit() || self.name == "abortTransaction"
    }

    /// The documents of an array, whether it is in the body or travels beside it.
    pub fn listed(&self, key: &str) -> Vec<&'a RawDocument> {
        let inline = self.body.get_array(key).into_iter().flatten().flatten().filter_map(RawBsonRef::as_document);
        inline.chain(self.frame.sequence(key)).collect()
    }

    /// The statements or documents of a write.
    pub fn batch(&self) -> Vec<&'a RawDocument> {
        super::shape::BATCHES.iter().flat_map(|key| self.listed(key)).collect()
    }

    /// The pipeline that drivers make of `countDocuments`.
    pub fn is_count(&self) -> bool {
        let is_counter = |stage: &RawDocument| {
            let counts = |group: &RawDocument| group.get_document("n").is_ok_and(|it| raw_integer(it, "$sum") == 1);
            stage.get_document("$group").is_ok_and(|it| counts(it) && it.iter().count() == 2)
        };
        let is_range =
            |stage: &&RawDocument| stage.iter().flatten().all(|(key, _)| ["$skip", "$limit"].contains(&key.as_str()));
        matches!(&self.listed("pipeline")[..], [first, between @ .., last]
            if first.get_document("$match").is_ok() && between.iter().all(is_range) && is_counter(last))
    }

    /// The collection that a shell would call it on.
    pub fn subject(&self) -> Option<String> {
        let mut namespaces = self.namespaces().into_iter();
        if self.name == "aggregate" { namespaces.next_back() } else { namespaces.next() }
    }

    /// The collection that a pipeline writes, with its database.
    fn output(&self) -> Option<String> {
        let last = *self.listed("pipeline").last()?;
        let stage = last.get("$merge").ok().flatten().or_else(|| last.get("$out").ok().flatten())?;
        let target = stage.as_document().and_then(|options| options.get("into").ok().flatten()).unwrap_or(stage);
        let field = |key| target.as_document()?.get_str(key).ok();
        let database = field("db").or(self.body.get_str("$db").ok())?;
        Some(format!("{database}.{}", target.as_str().or(field("coll"))?))
    }

    /// The collections that it names, each with its database. The one that a pipeline writes is the first.
    pub fn namespaces(&self) -> Vec<String> {
        let collection = self.body.get_str(if self.name == "getMore" { "collection" } else { self.name });
        match (self.body.get_str("$db"), collection) {
            (Ok(database), Ok(collection)) => {
                self.output().into_iter().chain([format!("{database}.{collection}")]).dedup().collect()
            }
            _ => self.listed("nsInfo").into_iter().filter_map(|it| Some(it.get_str("ns").ok()?.to_owned())).collect(),
        }
    }

    /// "insert app.charges", or the name alone for a command that is about no collection.
    pub fn target(&self) -> String {
        format!("{} {}", self.name, self.namespaces().iter().join(" and ")).trim_end().to_owned()
    }

    pub fn session(&self) -> Option<&'a [u8]> {
        Some(self.body.get_document("lsid").ok()?.as_bytes())
    }

    pub fn transaction(&self) -> Option<Transaction> {
        Some((self.session()?.to_vec(), self.body.get_i64("txnNumber").ok()?))
    }

    pub fn is_in_transaction(&self) -> bool {
        self.body.get_bool("autocommit").is_ok()
    }

    pub fn has_stage(&self, names: &[&str]) -> bool {
        self.listed("pipeline").iter().any(|stage| names.iter().any(|name| matches!(stage.get(name), Ok(Some(_)))))
    }

    pub fn is_write(&self) -> bool {
        matches!(self.name, "insert" | "update" | "delete" | "findAndModify" | "findandmodify" | "bulkWrite")
            || self.has_stage(&["$out", "$merge"])
    }

    /// For a write that does nothing unless a document matches: each statement with its namespace and
    /// its filter. `None` for one that writes whatever there is, as an insert or an upsert does.
    pub fn conditions(&self) -> Option<Vec<(String, &'a RawDocument, &'a RawDocument)>> {
        let (statements, key) = match self.name {
            "update" => (self.listed("updates"), "q"),
            "delete" => (self.listed("deletes"), "q"),
            "findAndModify" | "findandmodify" => (vec![self.body], "query"),
            "bulkWrite" => (self.listed("ops"), "filter"),
            _ => return None,
        };
        let namespaces = self.namespaces();
        let condition = |statement: &'a RawDocument| {
            let at = raw_integer(statement, "update").max(raw_integer(statement, "delete")) as usize;
            let namespace = namespaces.get(if self.name == "bulkWrite" { at } else { 0 })?.clone();
            Some((namespace, statement, statement.get_document(key).ok().filter(|_| !is_true(statement, "upsert"))?))
        };
        statements.into_iter().map(condition).collect()
    }

    /// Whether the reply to this write shows that it left every document as it was.
    pub fn changed_nothing(&self, reply: &RawDocument) -> bool {
        let count = |keys: &[&str]| keys.iter().map(|key| raw_integer(reply, key)).sum::<u64>();
        match self.name {
            "update" => count(&["nModified"]) == 0 && reply.get_array("upserted").is_err(),
            "bulkWrite" => count(&["nInserted", "nUpserted", "nModified", "nDeleted"]) == 0,
            "insert" | "delete" => count(&["n"]) == 0,
            _ => reply.get_document("lastErrorObject").is_ok_and(|counts| raw_integer(counts, "n") == 0),
        }
    }

    /// Whether the reply to this write shows that it found no document, as an idle poll does.
    pub fn matched_nothing(&self, reply: &RawDocument) -> bool {
        let counts = reply.get_document("lastErrorObject").unwrap_or(reply);
        let found: u64 = ["n", "nMatched", "nDeleted", "nInserted", "nUpserted", "nErrors"]
            .map(|key| raw_integer(counts, key))
            .iter()
            .sum();
        found == 0 && self.conditions().is_some() && crate::mongo::Failure::in_raw_reply(reply).is_none()
    }
}
