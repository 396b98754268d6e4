//! What each client was told about each request, kept on disk so that memory does not grow with the run.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use bson::{RawBson, RawDocument, rawdoc};
use strum::VariantArray;

use crate::mongo::Change;
use crate::problem::{Context, Result};
use crate::results::Outcome;

const BATCH: usize = 500;

pub struct Entry {
    pub client: u32,
    pub number: u64,
    /// The index of its type in a mix.
    pub kind: usize,
    pub outcome: Outcome,
    /// The first and the last transaction number that its attempts used on the client's session.
    pub transactions: Option<(i64, i64)>,
    /// What the replies to the acknowledged attempt say about the data.
    pub change: Change,
    pub request: RawBson,
}

/// The file has no name, so it goes when `lab` does.
pub struct Ledger {
    file: BufWriter<File>,
    length: u64,
}

impl Entry {
    pub(super) fn write(self, to: &mut Vec<u8>) {
        let (first, last) = self.transactions.unwrap_or((-1, -1));
        let record = rawdoc! {
            "client": i64::from(self.client), "number": self.number as i64, "kind": self.kind as i64,
            "outcome": self.outcome as i64, "first": first, "last": last, "change": self.change as i64,
            "request": self.request,
        };
        to.extend(record.as_bytes());
    }
}

impl Ledger {
    pub fn create(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).or_trouble(format!("cannot write to {}", folder.display()))?;
        Ok(Self { file: BufWriter::new(file), length: 0 })
    }

    /// `entries` are as [`Entry::write`] leaves them.
    pub(super) fn append(&mut self, entries: &[u8]) -> Result<()> {
        self.length += entries.len() as u64;
        self.file.write_all(entries).or_trouble("cannot write to the results folder")
    }

    /// Some entries from `offset` on, which is moved past them. At the end there are none.
    pub fn read(&mut self, offset: &mut u64) -> Result<Vec<Entry>> {
        const DOING: &str = "cannot read back the requests";
        self.file.seek(SeekFrom::Start(*offset)).or_trouble(DOING)?;
        let mut reader = BufReader::new(self.file.get_ref());
        let mut entries = Vec::new();
        while *offset < self.length && entries.len() < BATCH {
            let record = bson::RawDocumentBuf::from_reader(&mut reader).or_trouble(DOING)?;
            *offset += record.as_bytes().len() as u64;
            entries.push(entry(&record).ok_or("a record is damaged").or_trouble(DOING)?);
        }
        Ok(entries)
    }
}

fn entry(record: &RawDocument) -> Option<Entry> {
    let mut values = record.into_iter().flatten().map(|(_, value)| value);
    let facts: Vec<i64> = values.by_ref().take(7).filter_map(|value| value.as_i64()).collect();
    let [client, number, kind, outcome, first, last, change] = facts[..] else { return None };
    Some(Entry {
        client: client as u32,
        number: number as u64,
        kind: kind as usize,
        outcome: *Outcome::VARIANTS.get(outcome as usize)?,
        transactions: (first >= 0).then_some((first, last)),
        change: Change::from_repr(change as usize)?,
        request: values.next()?.into(),
    })
}
