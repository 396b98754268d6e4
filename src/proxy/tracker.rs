//! Knows one actor's sessions, transactions and resends, and so turns its messages into steps.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use bson::RawDocument;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use itertools::Itertools;

use super::wording::Wording;
use super::{Command, reading, shape, wording};
use crate::data::{Ignored, hash, is_id};
use crate::results::StepKind;
use crate::text::counted;
use crate::trace::access::{Access, Context, Names};
use crate::trace::faults::{At, Point};
use crate::trace::step::{Edit, Reply, Request, Statement};

const LONGEST_NAME: usize = 64;

/// What is known of the cluster and of the subject.
#[derive(Default)]
pub struct ClusterFacts {
    /// Views and the like, where a read may show what was written elsewhere.
    pub indirect_collections: Names,
    /// Across shards, a transaction's later reads see others' commits.
    pub is_sharded: bool,
    pub ignored: Ignored,
    /// The subject draws the names of its databases at random, as test suites do.
    pub has_random_databases: bool,
}

#[derive(Default)]
pub struct Tracker {
    /// By session.
    open: HashMap<Vec<u8>, Open>,
    /// Each session's latest write that the driver may send again, which is then no new point.
    written: HashMap<Vec<u8>, i64>,
    sessions: HashMap<Vec<u8>, usize>,
    points: HashMap<(At, u64), u32>,
}

/// A session's latest transaction.
#[derive(Default)]
struct Open {
    number: i64,
    /// Of its statements so far, without immediate repeats.
    shape: u64,
    last: u64,
    length: usize,
    /// The targets of the latest of those.
    latest: VecDeque<String>,
    locked: Names,
    tried_to_write: bool,
    has_written: bool,
    is_background: bool,
    /// It has failed, or a commit or an abort has been sent.
    is_over: bool,
    abort: Option<LocalBoxFuture<'static, std::io::Result<()>>>,
}

impl Tracker {
    /// Forgets the last trial, but not the transactions that are still open.
    pub fn begin_trial(&mut self) {
        self.open.retain(|_, open| !open.is_over && open.is_background);
        self.sessions.clear();
        self.points.clear();
    }

    fn transaction(&self, command: &Command) -> Option<&Open> {
        let (session, number) = command.transaction().filter(|_| command.is_in_transaction())?;
        self.open.get(&session).filter(|open| open.number == number)
    }

    fn transaction_mut(&mut self, command: &Command) -> Option<&mut Open> {
        let (session, number) = command.transaction().filter(|_| command.is_in_transaction())?;
        self.open.get_mut(&session).filter(|open| open.number == number)
    }

    /// For a later command of a transaction: whether that is background work. Its first command decides.
    pub fn continues_background(&self, command: &Command) -> Option<bool> {
        self.transaction(command).map(|open| open.is_background)
    }

    pub fn has_live_transaction(&self) -> bool {
        self.open.values().any(|open| !open.is_over && !open.is_background)
    }

    /// What aborts each transaction that has been left open.
    pub fn take_aborts(&mut self) -> Vec<LocalBoxFuture<'static, std::io::Result<()>>> {
        self.open.values_mut().filter(|open| !open.is_background).filter_map(|open| open.abort.take()).collect()
    }

    /// Notes a command that is on its way.
    pub fn request(
        &mut self,
        command: &Command,
        target: String,
        shape: u64,
        facts: &ClusterFacts,
        is_background: bool,
    ) -> Request {
        let kind = reading::kind(command);
        let namespaces = command.namespaces();
        match command.transaction() {
            Some((session, number)) if command.is_in_transaction() && self.transaction(command).is_none() => {
                let abort = Some(super::abort(command).boxed_local());
                self.open.insert(session, Open { number, is_background, abort, ..Open::default() });
            }
            Some((session, _)) if !command.is_in_transaction() => {
                self.open.remove(&session);
            }
            _ => {}
        }
        let statements = reading::statements(command);
        let next = self.sessions.len() + 1;
        let access = if !command.is_in_transaction() && command.expects_reply && facts.only_counts_or_logs(&statements)
        {
            Access::Known(Default::default())
        } else {
            self.access(command, kind, facts)
        };
        if let Some(open) = self.transaction_mut(command) {
            open.add(command, kind, shape, &target);
        }
        let Wording { text, method, arguments } = wording::command(command, &statements);
        Request {
            number: command.number(),
            text,
            method,
            arguments,
            asks_for_any_one: reading::asks_for_any_one(command),
            joins: joins(command),
            lacks_statements: statements.len() < command.batch().len().max(1),
            session: command.session().map(|id| *self.sessions.entry(id.to_vec()).or_insert(next)),
            transaction: self.transaction(command).map(|open| open.number),
            identity: shape::identity(command, &target),
            concern: reading::concern(command),
            may_be_stale: kind == StepKind::Read && !command.is_in_transaction() && reading::may_be_stale(command),
            is_stray: command.is_write()
                && !command.is_in_transaction()
                && !is_background
                && self.has_live_transaction(),
            access,
            kind,
            target,
            namespaces,
            shape,
            statements,
        }
    }

    fn access(&self, command: &Command, kind: StepKind, facts: &ClusterFacts) -> Access {
        let open = self.transaction(command);
        let names = Names::from_iter(command.namespaces());
        let context = match open {
            Some(_) if command.body.get_bool("startTransaction").is_ok() => Context::Starting,
            Some(open) => Context::Within(&open.locked),
            None => Context::Alone,
        };
        // A cursor may be that of a join.
        let is_plain = command.name != "getMore" && !joins(command);
        let is_known = |name: &&String| is_plain && !facts.indirect_collections.contains(*name);
        let access = match kind {
            // Nothing says when it has landed.
            _ if !command.expects_reply => Access::Unknown,
            StepKind::Other | StepKind::End => Access::Unknown,
            StepKind::Read => Access::read(names.first().filter(is_known).map(String::as_str), context),
            StepKind::Insert | StepKind::Update | StepKind::Delete => Access::write(names, context),
            StepKind::Commit | StepKind::Abort => {
                return Access::end(open.map(|it| it.locked.clone()).unwrap_or_default(), kind == StepKind::Commit);
            }
        };
        if facts.is_sharded && open.is_some() { access.across_shards() } else { access }
    }

    /// The point that a command is, with its name, provided that it is no write that matches nothing.
    pub fn point(&self, command: &Command, request: &Request, facts: &ClusterFacts) -> Option<(Point, Rc<str>)> {
        let is_resend =
            command.transaction().is_some_and(|(session, number)| self.written.get(&session) == Some(&number));
        let (at, shape, name) = match self.transaction(command) {
            // A transaction that finds nothing to change is a poll.
            Some(open)
                if command.is_commit()
                    && !is_resend
                    && (open.has_written || !open.tried_to_write && !open.is_background) =>
            {
                (At::Commit, open.shape, format!("commit of {}", open.listed(0, LONGEST_NAME - 10)))
            }
            Some(open) if command.is_write() && open.length > 1 => {
                let before = open.listed(1, LONGEST_NAME.saturating_sub(request.target.len() + 7));
                (At::Statement, open.shape, format!("{} after {before}", request.target))
            }
            Some(open) if command.is_write() => (At::Statement, open.shape, request.target.clone()),
            Some(_) => return None,
            None if is_resend || request.namespaces.iter().all(|name| facts.ignored.has_collection(name)) => {
                return None;
            }
            None if command.is_write() => (At::Write, request.shape, request.target.clone()),
            None if request.kind == StepKind::Read => (At::Read, request.shape, request.target.clone()),
            None => return None,
        };
        let occurrence = self.points.get(&(at, shape)).unwrap_or(&0) + 1;
        Some((Point { at, shape, occurrence }, name.into()))
    }

    /// The command has turned out to be this point.
    pub fn count(&mut self, command: &Command, point: Point) {
        self.points.insert((point.at, point.shape), point.occurrence);
        self.written.extend(command.transaction().filter(|_| point.at != At::Statement));
    }

    pub fn reply(&mut self, command: &Command, reply: &RawDocument) -> Reply {
        let mut reply = reading::reply(command, reply);
        if let Some(open) = self.transaction_mut(command) {
            open.has_written |= command.is_write() && !reply.is_empty;
            open.is_over |= reply.error.is_some();
            reply.has_written |= command.is_commit() && open.has_written && reply.error.is_none();
            open.abort.take_if(|_| command.ends_transaction());
        }
        reply
    }

    /// A fault has aborted the command's transaction.
    pub fn end_transaction(&mut self, command: &Command) {
        if let Some(open) = self.transaction_mut(command) {
            open.is_over = true;
        }
    }
}

fn joins(command: &Command) -> bool {
    command.has_stage(&["$lookup", "$graphLookup", "$unionWith", "$facet"])
}

impl ClusterFacts {
    /// Whether it only adds to a count or a log that is ignored. Then its order with other steps does not matter.
    fn only_counts_or_logs(&self, statements: &[Statement]) -> bool {
        let only_adds = |it: &Statement| match &it.edit {
            Edit::Update(operators) => it.is_upsert && operators.contains_key("$inc"),
            Edit::Insert(document) => document.get("_id").is_none_or(is_id),
            _ => false,
        };
        !statements.is_empty()
            && statements.iter().all(|it| self.ignored.has_collection(&it.namespace) && only_adds(it))
    }

    pub fn target(&self, command: &Command) -> String {
        if !self.has_random_databases {
            return command.target();
        }
        let namespaces = command.namespaces();
        [command.name].into_iter().chain(namespaces.iter().filter_map(|it| Some(it.split_once('.')?.1))).join(" ")
    }
}

impl Open {
    fn add(&mut self, command: &Command, kind: StepKind, shape: u64, target: &str) {
        self.is_over |= command.ends_transaction();
        self.tried_to_write |= command.is_write();
        // What it did to the catalog, too, is published or taken back at the end.
        if kind != StepKind::Read {
            self.locked.extend(command.namespaces());
        }
        if !command.ends_transaction() && command.name != "getMore" && shape != self.last {
            self.shape = hash((self.shape, shape));
            self.last = shape;
            self.length += 1;
            self.latest.push_front(target.to_owned());
            self.latest.truncate(8);
        }
    }

    /// Its statements but the last `skipped`, or as many of the latest as fit in `room`.
    fn listed(&self, skipped: usize, room: usize) -> String {
        let mut used = 0;
        let fitting = self.latest.iter().skip(skipped).take_while_inclusive(|target| {
            used += target.len() + 2;
            used + target.len() <= room
        });
        let fitting = fitting.collect_vec();
        match self.length - skipped - fitting.len() {
            0 => fitting.iter().rev().join(", "),
            more => format!("{} and {}", counted(more as u64, "command"), fitting.iter().rev().join(", ")),
        }
    }
}
