//! One database command, and what came of it.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use bson::{Bson, Document, Timestamp};

use super::access::Access;
use super::faults::Point;
use crate::mongo::fields::FieldSet;
use crate::results::{AppFault, Location, StepKind};

/// Of the statements of a command, and of the documents of a reply, so many are kept.
pub const MOST_KEPT: usize = 50;

#[derive(Clone)]
pub struct Step {
    pub actor: usize,
    pub request: Rc<Request>,
    /// The server's own, also if a fault kept it from the actor.
    pub reply: Option<Rc<Reply>>,
    /// Where a fault can be put on it, with that place's name.
    pub point: Option<(Point, Rc<str>)>,
    pub fate: Fate,
    pub time: Range<Instant>,
    /// If it was blocked, the number of the step that let it go on.
    pub waited_for: Option<usize>,
    /// A service's background work sent it.
    pub is_background: bool,
    /// The user's line that sent it. Only a trial that speaks for a finding knows that.
    pub source: Option<Rc<SourceLine>>,
}

pub struct SourceLine {
    pub location: Location,
    /// Without its secrets.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Deliver,
    Fault(AppFault),
    /// It is the driver's resend of a command that met this fault, and meets it too.
    Again(AppFault),
}

#[derive(Default)]
pub struct Request {
    pub access: Access,
    pub kind: StepKind,
    /// "update app.wallets"
    pub target: String,
    /// The one in its message's header.
    pub number: i32,
    /// As a shell would have it, cut short.
    pub text: String,
    /// The parts of that, whole unless they are large: "wallets.findOne", and its arguments.
    pub method: String,
    pub arguments: Vec<Bson>,
    /// It is a read that asks for any one document, so that it can only tell whether there is one.
    pub asks_for_any_one: bool,
    /// It is a pipeline that may read other collections than it names.
    pub joins: bool,
    pub namespaces: Vec<String>,
    /// Sessions are numbered from 1 in each trial.
    pub session: Option<usize>,
    /// The number of the transaction that it is in.
    pub transaction: Option<i64>,
    /// The command without its values.
    pub shape: u64,
    /// The command without its times and generated ids.
    pub identity: u64,
    /// The first few, unless they are large.
    pub statements: Vec<Statement>,
    pub lacks_statements: bool,
    pub concern: Concern,
    /// It is a read that a lagging secondary may answer.
    pub may_be_stale: bool,
    /// It is a write outside any transaction, sent while its actor had one open.
    pub is_stray: bool,
}

/// How many members must have a write before it is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Concern {
    BelowMajority,
    #[default]
    Majority,
    All,
}

pub struct Statement {
    pub namespace: String,
    pub filter: Document,
    pub edit: Edit,
    pub is_upsert: bool,
    /// To find its documents, and for its reply.
    pub reads: FieldSet,
}

impl Statement {
    /// It changes a document that must be there, or all of one. A line of a log or a count does neither.
    pub fn edits_a_document(&self) -> bool {
        match self.edit {
            Edit::None | Edit::Insert(_) => false,
            Edit::Update(_) => !self.is_upsert,
            Edit::Replace(_) | Edit::Delete => true,
        }
    }
}

pub enum Edit {
    None,
    Insert(Document),
    Replace(Document),
    /// Its operators. A pipeline has none.
    Update(Document),
    Delete,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub identity: u64,
    /// The same, whatever the order of its documents.
    pub results: u64,
    pub error: Option<ServerError>,
    /// Of a commit: whether its transaction has.
    pub has_written: bool,
    /// It found no document, or counted none.
    pub is_empty: bool,
    /// The first few, unless they are large.
    pub documents: Vec<Document>,
    /// The numbers of documents that it tells of.
    pub counts: Vec<u64>,
    /// Its command asked only how many there are.
    pub is_count: bool,
    pub time: Option<Timestamp>,
}

pub struct ServerError {
    pub code: Option<i32>,
    pub labels: String,
    pub is_transient: bool,
}

impl Request {
    pub fn namespace(&self) -> &str {
        self.namespaces.first().map_or("", String::as_str)
    }

    /// Of a write, the collections that it may change. A pipeline only reads its others.
    pub fn written_namespaces(&self) -> &[String] {
        if self.kind == StepKind::Other { self.namespaces.get(..1).unwrap_or_default() } else { &self.namespaces }
    }

    pub fn collection(&self) -> &str {
        self.namespace().split_once('.').map_or("", |(_, name)| name)
    }
}

impl Step {
    /// For tests: one that changed something.
    #[cfg(test)]
    pub fn written(actor: usize, request: Request) -> Self {
        let reply = Some(Reply { has_written: true, ..Reply::default() }.into());
        let now = Instant::now();
        Self {
            actor,
            request: request.into(),
            reply,
            point: Default::default(),
            fate: Fate::Deliver,
            time: now..now,
            waited_for: Default::default(),
            is_background: Default::default(),
            source: None,
        }
    }

    /// For tests: a command outside a transaction, with the documents of its reply.
    #[cfg(test)]
    pub fn made(actor: usize, namespace: &str, edit: Edit, documents: Vec<Document>) -> Self {
        let kind = match edit {
            Edit::None => StepKind::Read,
            Edit::Insert(_) => StepKind::Insert,
            Edit::Replace(_) | Edit::Update(_) => StepKind::Update,
            Edit::Delete => StepKind::Delete,
        };
        let target = format!("{kind} {namespace}");
        let statement = Statement {
            namespace: namespace.into(),
            filter: Document::new(),
            edit,
            is_upsert: false,
            reads: FieldSet::all(),
        };
        let request = Request {
            kind,
            shape: crate::data::hash(&target),
            identity: crate::data::hash((&target, statement.edit.document().map(Document::to_string))),
            text: target.clone(),
            target,
            namespaces: vec![namespace.into()],
            statements: vec![statement],
            ..Request::default()
        };
        let results = crate::data::hash(documents.iter().map(Document::to_string).collect::<Vec<_>>());
        let reply = Reply {
            identity: results,
            results,
            has_written: kind.is_write(),
            counts: vec![if kind.is_write() { 1 } else { documents.len() as u64 }],
            documents,
            ..Reply::default()
        };
        Self { reply: Some(reply.into()), ..Self::written(actor, request) }
    }

    /// For tests: the same with a filter. A read of no document has found nothing.
    #[cfg(test)]
    pub fn filtered(namespace: &str, filter: Document, edit: Edit, documents: Vec<Document>) -> Self {
        let mut step = Self::made(0, namespace, edit, documents);
        Rc::get_mut(&mut step.request).unwrap().statements[0].filter = filter;
        let reply = Rc::get_mut(step.reply.as_mut().unwrap()).unwrap();
        reply.is_empty = reply.counts == [0];
        step
    }

    pub fn transaction(&self) -> Option<(usize, Option<usize>, i64)> {
        Some((self.actor, self.request.session, self.request.transaction?))
    }

    pub fn has_written(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.has_written)
    }

    /// Whether it has made a document: by an insert, or by an upsert that has modified none.
    pub fn has_created(&self) -> bool {
        let has_modified = self.reply.as_ref().is_some_and(|reply| reply.counts.get(1).is_some_and(|count| *count > 0));
        self.request.kind == StepKind::Insert && self.has_written() && !has_modified
    }

    pub fn has_committed(&self) -> bool {
        self.request.kind == StepKind::Commit && self.reply.as_ref().is_some_and(|reply| reply.error.is_none())
    }

    /// Whether others can see something new after it.
    pub fn has_published(&self) -> bool {
        self.has_written() && (self.request.transaction.is_none() || self.has_committed())
    }

    pub fn code(&self) -> Option<i32> {
        self.reply.as_ref()?.error.as_ref()?.code
    }

    pub fn documents(&self) -> &[Document] {
        self.reply.as_ref().map_or(&[], |reply| &reply.documents)
    }

    /// Its command asked only how many there are.
    pub fn is_count(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.is_count)
    }

    pub fn found_nothing(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.is_empty)
    }
}

impl Edit {
    /// What it sends to be stored.
    pub fn document(&self) -> Option<&Document> {
        match self {
            Self::Insert(document) | Self::Replace(document) | Self::Update(document) => Some(document),
            Self::None | Self::Delete => None,
        }
    }
}
