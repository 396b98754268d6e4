//! Holds what the clients were told against the transactions that the oplog has.

use std::collections::HashMap;

use bson::Bson;

use super::ledger::{Entry, Ledger};
use crate::mongo::Change;
use crate::mongo::oplog::Oplog;
use crate::mongo::value::{Style, parsed, render};
use crate::problem::{Problem, Result};
use crate::results::Outcome;

const NAMED: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub struct Audit {
    pub duplicated: u64,
    pub lost: u64,
    /// Requests that are in the oplog although their client was told that they had not committed.
    pub phantom: u64,
    pub unknown_committed: u64,
    /// Requests that the oplog has.
    pub found: u64,
    /// Acknowledged requests that the oplog lacks, which either changed nothing or were lost. No reply says which.
    pub unproven: u64,
    pub offenders: Vec<String>,
}

/// The transaction numbers of one session that committed a write, a bit for each.
#[derive(Clone, Default)]
struct Numbers(Vec<u64>);

impl Numbers {
    fn insert(&mut self, number: i64) {
        let word = number as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (number % 64);
    }

    fn count_within(&self, (first, last): (i64, i64)) -> usize {
        (first..=last)
            .filter(|number| self.0.get(*number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 == 1))
            .count()
    }
}

pub(super) fn id_bytes(session: &Bson) -> Vec<u8> {
    if let Bson::Binary(id) = session { id.bytes.clone() } else { Vec::new() }
}

/// `sessions` has each client's session id. An inconclusive problem says why the oplog cannot tell.
pub async fn audit(oplog: &Oplog, sessions: &[Vec<u8>], ledger: &mut Ledger) -> Result<Audit> {
    let clients: HashMap<&Vec<u8>, usize> = sessions.iter().zip(0..).collect();
    let mut committed = vec![Numbers::default(); sessions.len()];
    let note = |session: &Bson, number| {
        if let Some(&at) = clients.get(&id_bytes(session)) {
            committed[at].insert(number);
        }
    };
    oplog.commits(note).await.map_err(Problem::inconclusive)?;

    let mut audit = Audit::default();
    let mut offset = 0;
    while let entries @ [_, ..] = &ledger.read(&mut offset)?[..] {
        for entry in entries {
            let numbers = &committed[entry.client as usize - 1];
            audit.judge(entry, entry.transactions.map_or(0, |range| numbers.count_within(range)));
        }
    }
    Ok(audit)
}

impl Audit {
    fn judge(&mut self, entry: &Entry, commits: usize) {
        let is_phantom = commits > 0 && matches!(entry.outcome, Outcome::Failed | Outcome::Rejected);
        let is_missing = commits == 0 && entry.outcome == Outcome::Committed;
        let is_lost = is_missing && entry.change == Change::Proven;
        self.unproven += u64::from(is_missing && entry.change == Change::Possible);
        self.found += u64::from(commits > 0);
        self.duplicated += u64::from(commits > 1);
        self.lost += u64::from(is_lost);
        self.phantom += u64::from(is_phantom);
        self.unknown_committed += u64::from(commits > 0 && entry.outcome == Outcome::Unknown);
        if (commits > 1 || is_lost || is_phantom) && self.offenders.len() < NAMED {
            let what = match commits {
                0 => "was acknowledged and is gone".to_owned(),
                1 => format!("counts as {} but committed", entry.outcome),
                _ => format!("committed {commits} times"),
            };
            let request = render(&parsed(entry.request.as_raw_bson_ref()), Style::Shell, 80);
            self.offenders.push(format!("client {} request {} {request} {what}", entry.client, entry.number));
        }
    }

    pub fn is_clean(&self) -> bool {
        self.duplicated + self.lost + self.phantom == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Duplicated, lost, phantom, and unknown but committed.
    fn judged(outcome: Outcome, is_proven: bool, commits: usize) -> [u64; 4] {
        let mut audit = Audit::default();
        let change = if is_proven { Change::Proven } else { Change::Possible };
        audit.judge(
            &Entry { client: 1, number: 1, kind: 0, outcome, transactions: None, change, request: bson::RawBson::Null },
            commits,
        );
        assert_eq!(audit.is_clean(), audit.offenders.is_empty());
        [audit.duplicated, audit.lost, audit.phantom, audit.unknown_committed]
    }

    #[test]
    fn a_request_is_judged_by_what_its_client_was_told() {
        assert_eq!(judged(Outcome::Committed, true, 1), [0, 0, 0, 0]);
        assert_eq!(judged(Outcome::Committed, true, 3), [1, 0, 0, 0]);
        assert_eq!(judged(Outcome::Committed, true, 0), [0, 1, 0, 0]);
        assert_eq!(judged(Outcome::Committed, false, 0), [0, 0, 0, 0]);
        assert_eq!(judged(Outcome::Failed, false, 1), [0, 0, 1, 0]);
        assert_eq!(judged(Outcome::Rejected, false, 1), [0, 0, 1, 0]);
        assert_eq!(judged(Outcome::Unknown, false, 2), [1, 0, 0, 1]);
        assert_eq!(judged(Outcome::Unknown, false, 0), [0, 0, 0, 0]);
    }

    #[test]
    fn numbers_are_counted_across_words() {
        let mut numbers = Numbers::default();
        for number in [1, 63, 64, 200] {
            numbers.insert(number);
        }
        assert_eq!([(2, 62), (63, 64), (1, 999)].map(|range| numbers.count_within(range)), [0, 2, 4]);
    }
}
