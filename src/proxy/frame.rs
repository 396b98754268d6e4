//! One message of the wire protocol.

use std::io;
use std::ops::{Range, RangeInclusive};

use bson::RawDocument;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Four words: the length, a number, the request that it answers, and the kind.
const HEADER: usize = 16;
/// The server's `maxMessageSizeBytes`.
const LARGEST: usize = 48_000_000;
const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;
const KINDS_OF_REQUEST: RangeInclusive<u32> = 2001..=OP_MSG;
const CHECKSUM_PRESENT: u32 = 1;
const MORE_TO_COME: u32 = 2;
const EXHAUST_ALLOWED: u32 = 1 << 16;
/// A request answers none. A hook puts one of these in that word, to say which actor has sent it.
pub const ACTOR_MARKS: [u32; 2] = [u32::from_le_bytes(*b"lab1"), u32::from_le_bytes(*b"lab2")];

pub struct Frame {
    bytes: Vec<u8>,
    /// Where the command or the reply is.
    body: Range<usize>,
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Whether `bytes` begin with the header of a request. `None` if more are needed to tell.
pub fn begins_with_a_request(bytes: &[u8]) -> Option<bool> {
    let fits = word(bytes, 0).is_none_or(|length| (HEADER..=LARGEST).contains(&(length as usize)))
        && word(bytes, 8).is_none_or(|answered| answered == 0 || ACTOR_MARKS.contains(&answered))
        && word(bytes, 12).is_none_or(|kind| KINDS_OF_REQUEST.contains(&kind));
    (!fits || bytes.len() >= HEADER).then_some(fits)
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

impl Frame {
    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let length = stream.read_u32_le().await? as usize;
        if !(HEADER..=LARGEST).contains(&length) {
            return Err(malformed());
        }
        // Memory is taken as the bytes arrive, not on the word of a header.
        let mut bytes = Vec::with_capacity(length.min(1 << 16));
        bytes.extend((length as u32).to_le_bytes());
        stream.take(length as u64 - 4).read_to_end(&mut bytes).await?;
        Self::parse(bytes).ok_or_else(malformed)
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let sized = |start: usize, end: usize| {
            let length = word(&bytes, start)? as usize;
            Some(start..start + length).filter(|range| length >= 5 && range.end <= end)
        };
        let body = match word(&bytes, 12).filter(|_| word(&bytes, 0) == Some(bytes.len() as u32))? {
            OP_REPLY => sized(HEADER + 20, bytes.len())?,
            OP_QUERY => {
                let name = bytes.get(HEADER + 4..)?.iter().position(|byte| *byte == 0)?;
                sized(HEADER + 4 + name + 1 + 8, bytes.len())?
            }
            OP_MSG => {
                let end = bytes.len() - if word(&bytes, HEADER)? & CHECKSUM_PRESENT == 0 { 0 } else { 4 };
                let mut at = HEADER + 4;
                let mut body = None;
                while at < end {
                    let section = sized(at + 1, end)?;
                    match bytes[at] {
                        0 if body.is_none() => body = Some(section.clone()),
                        1 => {}
                        _ => return None,
                    }
                    at = section.end;
                }
                body?
            }
            // OP_COMPRESSED among them: the proxy strips the offer of compression.
            _ => return None,
        };
        RawDocument::from_bytes(&bytes[body.clone()]).ok()?;
        Some(Self { bytes, body })
    }

    /// A command of the proxy's own.
    pub fn command(body: &RawDocument) -> Self {
        let header = [HEADER as u32 + 5 + body.as_bytes().len() as u32, 0, 0, OP_MSG, 0].map(u32::to_le_bytes);
        let bytes = [header.as_flattened(), &[0], body.as_bytes()].concat();
        Self { body: HEADER + 5..bytes.len(), bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn number(&self) -> i32 {
        word(&self.bytes, 4).unwrap_or_default().cast_signed()
    }

    pub fn body(&self) -> &RawDocument {
        RawDocument::from_bytes(&self.bytes[self.body.clone()]).expect("checked when the frame was made")
    }

    /// The documents that an OP_MSG carries beside its body, under `name`.
    pub fn sequence(&self, name: &str) -> Vec<&RawDocument> {
        let sized = |bytes: &'_ [u8]| {
            (word(bytes, 0)? as usize).checked_sub(5).map(|length| length + 5).filter(|it| *it <= bytes.len())
        };
        let mut documents = Vec::new();
        let mut rest =
            self.bytes.get(HEADER + 4..).filter(|_| word(&self.bytes, 12) == Some(OP_MSG)).unwrap_or_default();
        while let Some((kind, section)) = rest.split_first()
            && let Some(length) = sized(section)
        {
            let named = section[4..length].strip_prefix(name.as_bytes()).and_then(|it| it.strip_prefix(&[0]));
            let mut listed = named.filter(|_| *kind == 1).unwrap_or_default();
            while let Some(length) = sized(listed) {
                documents.extend(RawDocument::from_bytes(&listed[..length]));
                listed = &listed[length..];
            }
            rest = &section[length..];
        }
        documents
    }

    /// Gives the actor of a request that has a mark. The server would take that for the start of TLS.
    pub fn take_mark(&mut self) -> Option<usize> {
        let actor = ACTOR_MARKS.iter().position(|mark| word(&self.bytes, 8) == Some(*mark))?;
        self.bytes[8..12].fill(0);
        Some(actor)
    }

    fn flags(&self) -> u32 {
        word(&self.bytes, HEADER).filter(|_| word(&self.bytes, 12) == Some(OP_MSG)).unwrap_or(0)
    }

    /// On a command: no reply will come. On a reply: another will follow unasked.
    pub fn more_to_come(&self) -> bool {
        self.flags() & MORE_TO_COME != 0
    }

    /// Of a command: its client takes any number of replies.
    pub fn allows_a_stream(&self) -> bool {
        self.flags() & EXHAUST_ALLOWED != 0
    }

    /// A reply as one of a stream. It answers the message before it, which has this number.
    pub fn in_a_stream(mut self, previous: i32) -> Self {
        self.bytes[8..12].copy_from_slice(&previous.to_le_bytes());
        self.bytes[HEADER] |= MORE_TO_COME as u8;
        self
    }

    /// The same message with another body, and without the checksum that no longer fits.
    pub fn with_body(&self, body: &RawDocument) -> Self {
        let has_checksum = self.flags() & CHECKSUM_PRESENT != 0;
        let end = self.bytes.len() - if has_checksum { 4 } else { 0 };
        let mut bytes = [&self.bytes[..self.body.start], body.as_bytes(), &self.bytes[self.body.end..end]].concat();
        let length = bytes.len() as u32;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        bytes[HEADER] ^= u8::from(has_checksum);
        Self { bytes, body: self.body.start..self.body.start + body.as_bytes().len() }
    }
}

#[cfg(test)]
mod tests {
    use bson::{RawDocumentBuf, rawdoc};
    use futures_util::FutureExt;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::proxy::Command;

    /// An OP_MSG with document sequences around its body.
    fn message(body: &RawDocumentBuf, sequences: (usize, usize), flags: u32) -> Vec<u8> {
        let documents = [b"documents\0", body.as_bytes()].concat();
        let sequence = [&[1][..], &(documents.len() as u32 + 4).to_le_bytes(), &documents].concat();
        let checksum = vec![7; 4 * (flags & CHECKSUM_PRESENT) as usize];
        let rest =
            [sequence.repeat(sequences.0), vec![0], body.as_bytes().to_vec(), sequence.repeat(sequences.1), checksum]
                .concat();
        [[20 + rest.len() as u32, 9, 0, OP_MSG, flags].map(u32::to_le_bytes).as_flattened(), &rest].concat()
    }

    fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
        Frame::read(stream).now_or_never().expect("a slice is always ready")
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_come_out_whole_wherever_the_stream_is_cut(
            shapes in vec((".{0,40}", (0..3usize, 0..3usize), 0..4u32), 1..5), cut in any::<prop::sample::Index>(),
        ) {
            let sent: Vec<_> = shapes.iter().map(|(text, around, flags)| message(&rawdoc! { "find": text.as_str() }, *around, *flags)).collect();
            let stream = sent.concat();
            let (head, tail) = stream.split_at(cut.index(stream.len()));
            let mut stream = head.chain(tail);
            for (bytes, (text, around, flags)) in sent.iter().zip(&shapes) {
                let frame = read(&mut stream).unwrap();
                prop_assert_eq!(frame.bytes(), bytes);
                prop_assert_eq!(frame.body().get_str("find").unwrap(), text);
                prop_assert_eq!(frame.sequence("documents"), vec![frame.body(); around.0 + around.1]);
                prop_assert_eq!(frame.more_to_come(), flags & MORE_TO_COME != 0);
            }
            prop_assert!(read(&mut stream).is_err());
        }

        #[test]
        fn a_new_body_leaves_a_valid_message(text in ".{0,40}", around in (0..3usize, 0..3usize), flags in 0..4u32) {
            let body = rawdoc! { "other": text };
            let changed = Frame::parse(message(&rawdoc! { "a": 1 }, around, flags)).unwrap().with_body(&body);
            let again = read(&mut changed.bytes()).unwrap();
            prop_assert_eq!(again.body(), &*body);
            prop_assert_eq!(again.flags(), flags & MORE_TO_COME);
        }

        #[test]
        fn a_damaged_message_is_refused_or_passed_on_unchanged(
            damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4), flags in 0..4u32,
        ) {
            let mut bytes = message(&rawdoc! { "insert": "a", "lsid": { "id": 1 }, "txnNumber": 1_i64 }, (1, 1), flags);
            for (at, byte) in damage {
                *at.get_mut(&mut bytes) = byte;
            }
            if let Ok(frame) = read(&mut &bytes[..]) {
                prop_assert!(bytes.starts_with(frame.bytes()));
                let command = Command::of(&frame, "");
                let _ = (command.map(|it| (it.target(), it.transaction(), it.listed("documents").len())), frame.with_body(frame.body()));
            }
        }

        #[test]
        fn a_message_that_ends_early_is_refused(end in any::<prop::sample::Index>()) {
            let bytes = message(&rawdoc! { "ping": 1 }, (1, 1), 0);
            prop_assert!(read(&mut &bytes[..end.index(bytes.len())]).is_err());
        }
    }
}
