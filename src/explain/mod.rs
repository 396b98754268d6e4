//! From an error or a log to its cause.

mod entry;
mod log;
mod manual;
mod message;
mod phrases;
mod records;

use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

pub use log::{Cause, Findings, Group};
pub use manual::{KnownError, code_named};
pub use message::Recognised;
use regex::Regex;

use self::entry::Record;
use self::log::Log;
use self::records::{Finder, LONGEST_RECORD};
use crate::problem::{Context, Problem, Result};

const LONGEST_MESSAGE: usize = 1 << 16;
/// Apart from those that are indented, as a stack trace is.
const MOST_LINES_OF_A_MESSAGE: usize = 10;
const GZIP: [u8; 2] = [0x1f, 0x8b];

pub enum Explanation {
    Error(Recognised),
    Log(Findings),
}

/// A file, or standard input.
pub struct Input<'a> {
    pub name: String,
    pub bytes: Box<dyn Read + 'a>,
}

/// For what was typed.
pub fn explain_text(text: &str) -> Result<Explanation> {
    let mut log = Log::default();
    match read(Input { name: "the text".to_owned(), bytes: Box::new(text.as_bytes()) }, &mut log)? {
        Some(_) => message::recognise(text).map(Explanation::Error),
        None => Ok(Explanation::Log(log.finish())),
    }
}

/// Inputs with a server's records are one log. One input without any is a message, if it looks like one.
pub fn explain(inputs: Vec<Input>) -> Result<Explanation> {
    let mut log = Log::default();
    let is_alone = inputs.len() == 1;
    for input in inputs {
        let name = input.name.clone();
        match read(input, &mut log)? {
            None => {}
            Some(text) if is_alone && is_one_message(&text) => {
                return message::recognise(&text).map(Explanation::Error);
            }
            Some(_) => {
                let help =
                    "lab reads the JSON log of MongoDB 4.4 and later. To explain one error, give just its message";
                return Err(Problem::mistake(format!("{name} has no record of a mongod log")).help(help));
            }
        }
    }
    Ok(Explanation::Log(log.finish()))
}

/// Gives the start of its text, if it has no record.
fn read(Input { name, bytes }: Input, log: &mut Log) -> Result<Option<String>> {
    let doing = format!("cannot read {name}");
    let mut input = BufReader::with_capacity(1 << 16, bytes);
    if input.fill_buf().or_mistake(&doing)?.starts_with(&GZIP) {
        input = BufReader::with_capacity(1 << 16, Box::new(flate2::bufread::MultiGzDecoder::new(input)));
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = input.fill_buf().or_mistake(&doing)? {
        return Err(Problem::mistake(format!("{name} is in UTF-16"))
            .help("save it as UTF-8, as with `Out-File -Encoding utf8` in PowerShell"));
    }
    let mut finder = Finder::default();
    let mut start = String::new();
    let mut line = Vec::new();
    let before = log.findings.entries;
    loop {
        line.clear();
        match (&mut input).take(LONGEST_RECORD as u64).read_until(b'\n', &mut line) {
            Ok(0) => return Ok((log.findings.entries == before).then_some(start)),
            // An archive that was cut short counts as far as it goes.
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof && log.findings.entries > before => {
                log.findings.unread_lines += 1;
                return Ok(None);
            }
            read => _ = read.or_mistake(&doing)?,
        }
        let text = String::from_utf8_lossy(&line);
        // Docker, journald and grep put their own text in front.
        if let Some(record) = text.find('{').and_then(|start| Record::read(&text[start..])) {
            log.add(record.time, record.event);
            finder.start_again();
            continue;
        }
        let was_inside = finder.is_inside();
        let known = log.findings.entries;
        // mongosh prints each string of `getLog` in single quotes.
        let unquoted = text.trim_start().starts_with("'{").then(|| text.replace(r"\\", r"\").replace(r"\'", "'"));
        finder.read(unquoted.as_ref().map_or(&line, |text| text.as_bytes()), &mut |record| {
            log.add(record.time, record.event)
        });
        let has_words = text.contains(char::is_alphanumeric);
        log.findings.unread_lines += u64::from(has_words && !was_inside && log.findings.entries == known);
        if start.len() < LONGEST_MESSAGE {
            start.push_str(&text);
        }
    }
}

/// A log of another kind has many lines, or a time on each.
fn is_one_message(text: &str) -> bool {
    static STAMP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^.{0,40}\d\d:\d\d:\d\d").expect("a valid pattern"));
    let lines = text.lines().filter(|line| line.starts_with(|first: char| !first.is_whitespace()));
    let is_json_lines = lines.clone().filter(|line| line.starts_with("{\"")).count() > 1;
    let is_short = text.len() < LONGEST_MESSAGE && lines.clone().count() <= MOST_LINES_OF_A_MESSAGE;
    is_short
        && !is_json_lines
        && lines.filter(|line| STAMP.is_match(line)).count() < 2
        && !text.contains('\0')
        && !text.contains("ctx\"")
}
