//! Follows one execution of the program through the proxy, and puts the trial's fault where it belongs.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bson::{Document, RawDocument, doc};
use tokio_util::task::AbortOnDropHandle;

use super::commands::CommandLog;
use super::faults::{Action, At};
use super::points::{Shape, Shapes, Site, Sites, Target};
use crate::data::Ignored;
use crate::mongo::value::{parsed, raw_integer};
use crate::proxy::{self, Command, OnReply, OnRequest, Tap, Transaction};
use crate::trial::TrialLog;

/// What does not change from one execution to the next.
pub struct Rules {
    /// Straight to the cluster.
    pub client: mongodb::Client,
    pub ignored: Ignored,
    pub is_test_suite: bool,
    pub is_service: bool,
    /// How long a transaction stays open after its commit was lost.
    pub orphan_time: Duration,
}

pub struct FaultTap {
    rules: Rules,
    pub shapes: RefCell<Shapes>,
    pub saw_change_stream: Cell<bool>,
    /// Absent while a service starts.
    execution: RefCell<Option<Execution>>,
    /// Ends the program.
    pub kill: RefCell<Box<dyn Fn()>>,
}

#[derive(Default)]
pub struct Execution {
    pub sites: Sites,
    pub has_fired: bool,
    /// Writes outside a transaction that were made while one of this shape was open.
    pub strays: BTreeSet<(String, Shape)>,
    /// The commits that do not wait for a majority.
    pub hasty_commits: BTreeSet<Shape>,
    /// The writes outside a transaction that went to each collection.
    pub namespaces: HashMap<Site, Vec<String>>,
    target: Option<Target>,
    log: Option<CommandLog>,
    /// By session.
    open: HashMap<Vec<u8>, Open>,
    /// Each session's latest write that the driver may send again, which is then no new point.
    sent: HashMap<Vec<u8>, i64>,
    /// What was lost, and how many more sends of it are lost too. Otherwise the program would never know.
    losing: Option<(Transaction, Action, u32)>,
    orphan: Option<AbortOnDropHandle<()>>,
}

#[derive(Clone, Copy, Default)]
struct Open {
    number: i64,
    shape: Shape,
    tried_to_write: bool,
    has_written: bool,
}

impl FaultTap {
    pub fn new(rules: Rules) -> Self {
        let (shapes, saw_change_stream, execution) = Default::default();
        Self { rules, shapes, saw_change_stream, execution, kill: RefCell::new(Box::new(|| ())) }
    }

    pub fn begin(&self, target: Option<Target>, log: Option<Rc<TrialLog>>) {
        let log = log.map(|log| CommandLog::new(log, target.is_some()));
        self.execution.replace(Some(Execution { target, log, ..Execution::default() }));
    }

    pub fn has_fired(&self) -> bool {
        self.execution.borrow().as_ref().is_some_and(|execution| execution.has_fired)
    }

    /// Saves the commands around the fault.
    pub fn end(&self) -> Execution {
        let mut execution = self.execution.take().unwrap_or_default();
        execution.log.take().into_iter().for_each(CommandLog::save);
        execution
    }

    /// Lets what `work` sends pass unseen.
    pub async fn unwatched<T>(&self, work: impl Future<Output = T>) -> T {
        let execution = self.execution.take();
        (work.await, self.execution.replace(execution)).0
    }

    /// Test suites often draw their databases' names at random.
    fn name(&self, command: &Command) -> String {
        let collection = |namespace: &String| namespace.split_once('.').map_or("", |(_, name)| name).to_owned();
        match self.rules.is_test_suite {
            true => [command.name.to_owned()]
                .into_iter()
                .chain(command.namespaces().iter().map(collection))
                .collect::<Vec<_>>()
                .join(" "),
            false => command.target(),
        }
    }

    /// The point that a commit or a write outside a transaction is, provided that the write matches something.
    fn site(&self, execution: &Execution, command: &Command) -> Option<Site> {
        let transaction = command.transaction();
        if command.is_commit() {
            let open = execution.open.get(&transaction?.0)?;
            // A service's transactions that only read are its polls.
            let is_idle = !open.has_written && (open.tried_to_write || self.rules.is_service);
            return (!is_idle).then_some((At::Commit, open.shape));
        }
        let is_resend = transaction.is_some_and(|(session, number)| execution.sent.get(&session) == Some(&number));
        let is_ignored = || command.namespaces().iter().all(|name| self.rules.ignored.has_collection(name));
        let is_point = command.is_write() && command.expects_reply && !command.is_in_transaction() && !is_resend;
        (is_point && !self.rules.is_test_suite && !is_ignored())
            .then(|| (At::Write, self.shapes.borrow_mut().after(Shapes::EMPTY, self.name(command))))
    }

    /// Notes a command that is on its way or has been answered, and gives the point that it is.
    fn follow(&self, execution: &mut Execution, command: &Command, matched_nothing: bool) -> Option<Site> {
        let mut site = self.site(execution, command).filter(|_| !matched_nothing);
        match command.transaction() {
            Some((session, _)) if command.ends_transaction() => drop(execution.open.remove(&session)),
            Some((session, number)) if command.is_in_transaction() => {
                let open = execution.open.entry(session).or_default();
                if open.number != number {
                    *open = Open { number, ..Open::default() };
                }
                if !command.is_housekeeping() && command.name != "getMore" {
                    open.shape = self.shapes.borrow_mut().after(open.shape, self.name(command));
                }
                open.tried_to_write |= command.is_write();
                open.has_written |= command.is_write() && !matched_nothing;
                site = (command.is_write() && !matched_nothing).then_some((At::Statement, open.shape));
            }
            Some((session, number)) => {
                execution.open.remove(&session);
                execution.sent.insert(session, number);
            }
            None => {}
        }
        match site? {
            site @ (At::Write, _) => {
                execution.strays.extend(execution.open.values().map(|open| (command.target(), open.shape)));
                execution.namespaces.entry(site).or_insert_with(|| command.namespaces());
            }
            (At::Commit, shape) if is_hasty(command) => drop(execution.hasty_commits.insert(shape)),
            _ => {}
        }
        *execution.sites.entry(site?).or_default() += 1;
        site
    }

    /// Whether a write would find a document. It is asked as a read, since a lost write has no reply to say so.
    async fn would_match(&self, command: &Command<'_>) -> bool {
        let Some(conditions) = command.conditions() else { return true };
        for (namespace, statement, filter) in conditions {
            let Some((database, collection)) = namespace.split_once('.') else { return true };
            let mut find =
                doc! { "find": collection, "filter": Document::try_from(filter).unwrap_or_default(), "limit": 1 };
            for (key, from) in [("collation", statement), ("let", command.body)] {
                find.extend(from.get(key).ok().flatten().map(|value| (key.to_owned(), parsed(value))));
            }
            let found = async { self.rules.client.database(database).run_cursor_command(find).await?.advance().await };
            if found.await.unwrap_or(true) {
                return true;
            }
        }
        false
    }

    fn with_execution<T>(&self, visit: impl FnOnce(&mut Execution) -> Option<T>) -> Option<T> {
        visit(self.execution.borrow_mut().as_mut()?)
    }
}

fn is_hasty(commit: &Command) -> bool {
    let concern = commit.body.get_document("writeConcern").ok().filter(|it| it.get_str("w").is_err());
    concern.is_some_and(|concern| matches!(concern.get("w"), Ok(Some(_))) && raw_integer(concern, "w") < 2)
}

impl Execution {
    /// The fault's action, if `site` coming up for this time is its point.
    fn due(&self, site: Site, time: u32) -> Option<Action> {
        let target = self.target.as_ref().filter(|it| !self.has_fired && (it.site, it.occurrence) == (site, time))?;
        Some(target.row.action)
    }

    fn fire(&mut self, command: &Command, action: Action) {
        self.has_fired = true;
        if let (Some(log), Some(target)) = (&mut self.log, &self.target) {
            log.add_fault(target.row.fault);
        }
        if matches!(action, Action::Request(OnRequest::Lose) | Action::Reply(OnReply::Lose)) {
            // A driver sends a commit once more. With a timeout, it sends a write again until the time is up.
            let resends = if command.is_commit() { 1 } else { u32::MAX };
            self.losing = command.transaction().map(|transaction| (transaction, action, resends));
        }
    }

    fn loses_again(&mut self, command: &Command, action: Action) -> bool {
        match &mut self.losing {
            Some((transaction, lost, left @ 1..))
                if *lost == action && command.transaction().as_ref() == Some(transaction) =>
            {
                let is_resend = command.is_commit() || !command.is_in_transaction();
                *left -= u32::from(is_resend);
                is_resend
            }
            _ => false,
        }
    }
}

#[async_trait(?Send)]
impl Tap for FaultTap {
    async fn request(&self, command: &Command) -> OnRequest {
        self.saw_change_stream.set(self.saw_change_stream.get() || command.has_stage(&["$changeStream"]));
        let due = |execution: &mut Execution| {
            let site = self.site(execution, command)?;
            let Action::Request(handling) = execution.due(site, execution.sites.get(&site).unwrap_or(&0) + 1)? else {
                return None;
            };
            Some(handling)
        };
        let fires = self.with_execution(due).is_some() && self.would_match(command).await;
        let handling = self.with_execution(|execution| {
            let handling = match due(execution).filter(|_| fires) {
                Some(handling) => {
                    self.follow(execution, command, false);
                    execution.fire(command, Action::Request(handling));
                    handling
                }
                None => execution.loses_again(command, Action::Request(OnRequest::Lose)).then_some(OnRequest::Lose)?,
            };
            if handling == OnRequest::Lose {
                execution.log.iter_mut().for_each(|log| log.add_lost(command));
            }
            if handling == OnRequest::Lose && command.is_commit() && execution.orphan.is_none() {
                let (time, abort) = (self.rules.orphan_time, proxy::abort(command));
                execution.orphan = Some(AbortOnDropHandle::new(tokio::task::spawn_local(async move {
                    tokio::time::sleep(time).await;
                    let _ = abort.await;
                })));
            }
            Some(handling)
        });
        handling.unwrap_or(OnRequest::Send)
    }

    async fn reply(&self, command: &Command, sent: Instant, reply: Option<&RawDocument>) -> OnReply {
        let handling = self.with_execution(|execution| {
            let matched_nothing = reply.is_some_and(|reply| command.matched_nothing(reply));
            let site = self.follow(execution, command, matched_nothing).filter(|_| reply.is_some());
            let action = site.and_then(|site| execution.due(site, execution.sites[&site]));
            let handling = match action {
                Some(action @ Action::Reply(handling)) => (execution.fire(command, action), handling).1,
                Some(Action::Kill) => {
                    execution.fire(command, Action::Kill);
                    self.kill.borrow()();
                    OnReply::Lose
                }
                _ if execution.loses_again(command, Action::Reply(OnReply::Lose)) => OnReply::Lose,
                _ => OnReply::Pass,
            };
            if !matched_nothing || command.is_in_transaction() {
                execution.log.iter_mut().for_each(|log| log.add(command, sent, reply, handling));
            }
            Some(handling)
        });
        handling.unwrap_or(OnReply::Pass)
    }
}
