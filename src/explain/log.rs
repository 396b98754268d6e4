//! Groups the transactions that a log mentions by their cause, in bounded memory.

use std::collections::{BTreeMap, HashMap, VecDeque};

use indexmap::IndexMap;

use super::entry::{Event, Kind, Operation, TransactionId};

/// A transaction is judged when this many later ones have been seen, or at the end.
const MOST_OPEN: usize = 40_000;
const MOST_NAMES: usize = 40_000;
const MOST_GROUPS: usize = 2000;
const MOST_INCIDENTS: usize = 200;
const NO_SUCH_TRANSACTION: i64 = 251;
const LOCK_TIMEOUT: i64 = 24;
/// A transaction that a failover ended can have lasted this long, by default.
const LIFETIME_MS: i64 = 60_000;
/// An index build that has its lock at once begins within a few milliseconds.
const LATE_BUILD_MS: i64 = 500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Lifetime,
    /// A change to a collection waited behind open transactions, and new ones were refused meanwhile.
    WaitingDdl,
    PrimaryChange,
    /// The code and the name of its first error.
    Error(i64, String),
    RefusedInsert,
    /// A write outside any transaction waited for one.
    WaitingWrite,
    /// It met 251, and the log lacks what killed it.
    FirstErrorUnlogged,
    Aborted,
    Slow,
}

#[derive(Clone, Default, PartialEq, Debug)]
pub struct Group {
    pub transactions: u64,
    /// Those of them that went on to meet 251.
    pub later_251: u64,
    /// Changes of primary, or operations that waited.
    pub incidents: u64,
    pub longest_ms: i64,
}

#[derive(Default)]
pub struct Findings {
    /// By cause, application and collection. A name that the log does not give is empty.
    pub groups: BTreeMap<(Cause, String, String), Group>,
    pub entries: u64,
    pub unread_lines: u64,
    /// The times of the first and the last entry, in milliseconds.
    pub span: Option<(i64, i64)>,
}

#[derive(Default)]
struct Transaction {
    application: String,
    namespace: String,
    first_error: Option<(i64, String)>,
    has_refused_insert: bool,
    has_met_251: bool,
    is_expired: bool,
    has_committed: Option<bool>,
    took_ms: i64,
    last_seen: i64,
}

#[derive(Default)]
pub struct Log {
    pub findings: Findings,
    open: IndexMap<TransactionId, Transaction>,
    /// By connection, and by session.
    applications: HashMap<String, String>,
    /// Of the latest statement on a connection.
    statement_errors: HashMap<String, (i64, String)>,
    /// By connection: since when it has asked for an index, and on which collection.
    index_builds: HashMap<String, (i64, String)>,
    step_downs: u64,
    elections: u64,
    primary_changes: VecDeque<i64>,
    /// From, until, and on which collection.
    ddl_waits: VecDeque<(i64, i64, String)>,
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    latest.push_front(item);
    latest.truncate(MOST_INCIDENTS);
}

fn insert_bounded<T>(map: &mut HashMap<String, T>, key: String, value: T) {
    if map.len() >= MOST_NAMES {
        map.clear();
    }
    map.insert(key, value);
}

impl Log {
    pub fn add(&mut self, time: i64, event: Event) {
        self.findings.entries += 1;
        self.findings.span =
            Some(self.findings.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        match event {
            Event::Connected { connection, application } => {
                // In the mixed logs of several servers, one name can stand for two connections.
                let is_ambiguous = self.applications.get(&connection).is_some_and(|known| *known != application);
                insert_bounded(
                    &mut self.applications,
                    connection,
                    if is_ambiguous { String::new() } else { application },
                );
            }
            Event::Disconnected { connection } => {
                self.applications.remove(&connection);
            }
            Event::Expired(id) => self.transaction(id, time).is_expired = true,
            Event::Ended { id, connection, has_committed, took_ms } => {
                let application = self.applications.get(&connection).cloned().unwrap_or_default();
                let transaction = self.transaction(id, time);
                transaction.has_committed = Some(has_committed);
                transaction.took_ms = took_ms;
                if transaction.application.is_empty() {
                    transaction.application = application;
                }
            }
            Event::IndexBuildAsked { connection, namespace } => {
                insert_bounded(&mut self.index_builds, connection, (time, namespace));
            }
            Event::IndexBuildBegun { connection } => {
                let late = self.index_builds.remove(&connection).filter(|(asked, _)| time - asked > LATE_BUILD_MS);
                if let Some((asked, namespace)) = late {
                    let application = self.applications.get(&connection).cloned().unwrap_or_default();
                    self.add_ddl_wait(asked, time, application, namespace);
                }
            }
            Event::Operation(operation) => self.add_operation(time, operation),
            Event::SteppedDown => {
                self.step_downs += 1;
                self.add_primary_change(time);
            }
            Event::Elected => {
                self.elections += 1;
                self.add_primary_change(time);
            }
            Event::Irrelevant => {}
        }
    }

    fn add_operation(&mut self, time: i64, operation: Operation) {
        let Operation { connection, application, namespace, session, took_ms, error, has_inserted_nothing, kind } =
            operation;
        let error =
            error.or(self.statement_errors.remove(&connection).filter(|_| matches!(kind, Kind::InTransaction(_))));
        if let Some(session) = &session {
            insert_bounded(&mut self.applications, session.clone(), application.clone());
        }
        match (kind, session) {
            (Kind::InTransaction(number), Some(session)) => {
                let transaction = self.transaction((session, number), time);
                transaction.application = application;
                transaction.took_ms = transaction.took_ms.max(took_ms);
                if transaction.first_error.is_none() && !namespace.is_empty() {
                    transaction.namespace = namespace;
                }
                transaction.has_refused_insert |= has_inserted_nothing && error.is_none();
                match error {
                    Some((NO_SUCH_TRANSACTION, _)) => transaction.has_met_251 = true,
                    error => transaction.first_error = transaction.first_error.take().or(error),
                }
            }
            (Kind::WaitingDdl, _) => self.add_ddl_wait(time.saturating_sub(took_ms), time, application, namespace),
            (Kind::Statement { has_waited: true }, _) => {
                self.findings.group(Cause::WaitingWrite, application, namespace).add_incident(took_ms);
            }
            (Kind::Statement { .. }, _) => {
                if let Some(error) = error {
                    insert_bounded(&mut self.statement_errors, connection.clone(), error);
                }
            }
            _ => {}
        }
    }

    /// The logs of the old primary and of the new one both tell of one change.
    fn add_primary_change(&mut self, time: i64) {
        let group = self.findings.group(Cause::PrimaryChange, String::new(), String::new());
        group.incidents = self.elections.max(self.step_downs);
        remember(&mut self.primary_changes, time);
    }

    fn add_ddl_wait(&mut self, from: i64, until: i64, application: String, namespace: String) {
        // An index build can tell of one wait twice: when it begins, and when its command ends.
        let is_known = self.ddl_waits.iter().any(|known| known.2 == namespace && known.0.abs_diff(from) < 100);
        remember(&mut self.ddl_waits, (from, until, namespace.clone()));
        if !is_known {
            self.findings.group(Cause::WaitingDdl, application, namespace).add_incident(until - from);
        }
    }

    fn transaction(&mut self, id: TransactionId, time: i64) -> &mut Transaction {
        if self.open.len() >= MOST_OPEN {
            self.close(MOST_OPEN / 2);
        }
        let transaction = self.open.entry(id).or_default();
        transaction.last_seen = transaction.last_seen.max(time);
        transaction
    }

    /// Judges the oldest transactions.
    fn close(&mut self, count: usize) {
        for ((session, _), mut transaction) in self.open.drain(..count).collect::<Vec<_>>() {
            let cause = self.cause_of(&mut transaction);
            let application = Some(transaction.application).filter(|name| !name.is_empty());
            let application = application.or_else(|| self.applications.get(&session).cloned()).unwrap_or_default();
            let group = self.findings.group(cause, application, transaction.namespace);
            group.transactions += 1;
            group.later_251 += u64::from(transaction.has_met_251);
            group.longest_ms = group.longest_ms.max(transaction.took_ms);
        }
    }

    fn cause_of(&self, transaction: &mut Transaction) -> Cause {
        let seen = transaction.last_seen;
        let namespace = &transaction.namespace;
        let is_near = |change: &i64| (change - 1000..=change + LIFETIME_MS).contains(&seen);
        // A member that knows how the transaction ended has not just taken over.
        let follows_failover =
            transaction.has_met_251 && transaction.has_committed.is_none() && self.primary_changes.iter().any(is_near);
        let ends_at_failover =
            transaction.has_committed == Some(false) && self.primary_changes.iter().any(|it| it.abs_diff(seen) < 1000);
        let ddl = self
            .ddl_waits
            .iter()
            .find(|(from, until, on)| (*from..=*until).contains(&seen) && (namespace.is_empty() || namespace == on));
        match (&transaction.first_error, ddl) {
            _ if transaction.is_expired => Cause::Lifetime,
            (Some((LOCK_TIMEOUT, _)), Some(_)) => Cause::WaitingDdl,
            (Some((code, name)), _) => Cause::Error(*code, name.clone()),
            _ if transaction.has_refused_insert => Cause::RefusedInsert,
            _ if follows_failover || ends_at_failover => Cause::PrimaryChange,
            (None, Some((.., on))) if !transaction.has_met_251 => {
                transaction.namespace = on.clone();
                Cause::WaitingDdl
            }
            _ if transaction.has_met_251 => Cause::FirstErrorUnlogged,
            _ if transaction.has_committed == Some(false) => Cause::Aborted,
            _ => Cause::Slow,
        }
    }

    pub fn finish(mut self) -> Findings {
        self.close(self.open.len());
        self.findings
    }
}

impl Group {
    fn add_incident(&mut self, took_ms: i64) {
        self.incidents += 1;
        self.longest_ms = self.longest_ms.max(took_ms);
    }
}

impl Findings {
    fn group(&mut self, cause: Cause, application: String, namespace: String) -> &mut Group {
        let mut key = (cause, application, namespace);
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            let cause = if let Cause::Error(..) = key.0
                && self.groups.len() >= 2 * MOST_GROUPS
            {
                Cause::Aborted
            } else {
                key.0
            };
            key = (cause, "(others)".to_owned(), "(others)".to_owned());
        }
        self.groups.entry(key).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_build_waited_only_if_it_began_late() {
        let waits = |begun| {
            let mut log = Log::default();
            let connection = || "conn1".to_owned();
            log.add(0, Event::IndexBuildAsked { connection: connection(), namespace: "shop.orders".into() });
            log.add(begun, Event::IndexBuildBegun { connection: connection() });
            log.finish().groups.into_iter().map(|((cause, ..), group)| (cause, group.longest_ms)).collect::<Vec<_>>()
        };
        assert_eq!(waits(12), []);
        assert_eq!(waits(1100), [(Cause::WaitingDdl, 1100)]);
    }
}
