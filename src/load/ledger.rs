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

impl Ledger {
    pub fn create(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).or_trouble(format!("cannot write to {}", folder.display()))?;
        Ok(Self { file: BufWriter::new(file), length: 0 })
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let (first, last) = entry.transactions.unwrap_or((-1, -1));
        let record = rawdoc! {
            "client": i64::from(entry.client),
            "number": entry.number as i64,
            "outcome": entry.outcome as i64,
            "first": first,
            "last": last,
            "change": entry.change as i64,
            "request": entry.request,
        };
        self.length += record.as_bytes().len() as u64;
        self.file.write_all(record.as_bytes()).or_trouble("cannot write to the results folder")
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
    let facts: Vec<i64> = values.by_ref().take(6).filter_map(|value| value.as_i64()).collect();
    let [client, number, outcome, first, last, change] = facts[..] else { return None };
    Some(Entry {
        client: client as u32,
        number: number as u64,
        outcome: *Outcome::VARIANTS.get(outcome as usize)?,
        transactions: (first >= 0).then_some((first, last)),
        change: Change::from_repr(change as usize)?,
        request: values.next()?.into(),
    })
}
