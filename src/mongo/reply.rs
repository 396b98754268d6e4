//! What an operation gives back.

use std::rc::Rc;

use bson::{Bson, RawDocumentBuf};
use mongodb::raw_batch_cursor::{RawBatch, SessionRawBatchCursor};
use tokio::sync::Mutex;

use super::Failure;

pub type Sent = Result<Done, Failure>;

pub struct Done {
    pub output: Output,
    pub change: Change,
}

#[derive(Clone)]
pub enum Output {
    Value(Bson),
    Document(Option<RawDocumentBuf>),
    /// With the cursor, if the server has more.
    Batches(Vec<RawBatch>, Option<Cursor>),
    /// A whole result that would not fit in a scenario's memory.
    TooLarge,
    /// The commonest reply, spared the making of a document.
    Updated {
        matched: u64,
        modified: u64,
    },
}

/// Dropping the last copy closes it on the server.
#[derive(Clone)]
pub struct Cursor(pub(super) Rc<Mutex<SessionRawBatchCursor>>);

/// What a reply says about the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
pub enum Change {
    #[default]
    None,
    /// An update found its document, and left it as it was.
    Unchanged,
    Possible,
    Proven,
}

impl Change {
    pub(super) fn proven_if(changed: bool) -> Self {
        if changed { Self::Proven } else { Self::None }
    }

    pub(super) fn of_counts(matched: u64, changed: u64) -> Self {
        if matched > 0 && changed == 0 { Self::Unchanged } else { Self::proven_if(changed > 0) }
    }
}

pub(super) fn done(value: impl Into<Bson>, change: Change) -> Sent {
    Ok(Done { output: Output::Value(value.into()), change })
}
