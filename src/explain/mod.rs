//! From an error or a log to its cause.

mod entry;
mod log;
mod manual;
mod message;

use std::io::{BufRead, Read};

pub use log::{Cause, Findings, Group};
pub use manual::{KnownError, code_named};
pub use message::Recognised;

use self::entry::Line;
use self::log::Log;
use crate::problem::{Context, Result};

/// The server cuts an entry's attributes at 10 kB unless it is told otherwise.
const LONGEST_LINE: u64 = 1 << 20;
const LONGEST_MESSAGE: usize = 1 << 16;

pub enum Explanation {
    Error(Recognised),
    Log(Findings),
}

/// Input with any entry of a server's log is a log, and anything else a message.
pub fn explain(mut input: impl BufRead) -> Result<Explanation> {
    const DOING: &str = "cannot read the input";
    let (mut log, mut message, mut bytes) = (Log::default(), String::new(), Vec::new());
    while (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut bytes).or_mistake(DOING)? > 0 {
        if !bytes.ends_with(b"\n") {
            input.skip_until(b'\n').or_mistake(DOING)?;
        }
        let text = String::from_utf8_lossy(&bytes);
        match Line::read(&text) {
            Line::Entry(time, event) => log.add(time, event),
            Line::Blank => {}
            Line::Other => {
                log.findings.unread_lines += 1;
                message.extend((message.len() < LONGEST_MESSAGE).then_some(&*text));
            }
        }
        bytes.clear();
    }
    match log.findings.entries {
        0 => message::recognise(&message).map(Explanation::Error),
        _ => Ok(Explanation::Log(log.finish())),
    }
}
