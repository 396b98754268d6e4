//! What each client was told about each request, kept on disk so that memory does not grow with the run.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use bson::{Bson, Document, doc};

use crate::mongo::Change;
use crate::problem::{Context, Result};
use crate::results::Outcome;

const OUTCOMES: [Outcome; 4] = [Outcome::Committed, Outcome::Rejected, Outcome::Failed, Outcome::Unknown];
const BATCH: usize = 500;

pub struct Entry {
    pub client: u32,
    pub number: u64,
    pub outcome: Outcome,
    /// The first and the last transaction number that its attempts used on the client's session.
    pub transactions: Option<(i64, i64)>,
    /// What the replies to the acknowledged attempt say about the data.
    pub change: Change,
    pub request: Bson,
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
        let facts = [entry.client.into(), entry.number as i64, entry.outcome as i64, first, last, entry.change as i64];
        let record = doc! { "f": facts.to_vec(), "r": entry.request };
        let bytes = record.to_vec().or_mistake("a request cannot be stored")?;
        self.length += bytes.len() as u64;
        self.file.write_all(&bytes).or_trouble("cannot write to the results folder")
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
            entries
                .push(Document::try_from(record).ok().and_then(entry).ok_or("a record is damaged").or_trouble(DOING)?);
        }
        Ok(entries)
    }
}

fn entry(mut record: Document) -> Option<Entry> {
    let facts: Vec<i64> = record.get_array("f").ok()?.iter().filter_map(Bson::as_i64).collect();
    let [client, number, outcome, first, last, change] = facts[..] else { return None };
    Some(Entry {
        client: client as u32,
        number: number as u64,
        outcome: *OUTCOMES.get(outcome as usize)?,
        transactions: (first >= 0).then_some((first, last)),
        change: Change::from_repr(change as usize)?,
        request: record.remove("r")?,
    })
}
