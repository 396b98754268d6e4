//! Saves what a program prints, up to a limit.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::LazyLock;

use bytesize::ByteSize;
use regex::Regex;
use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use crate::problem::{Context, Result};
use crate::results::OutputFile;

/// Of a longer output, this much of its start is saved, and this much of its end.
const KEPT: usize = ByteSize::mib(1).0 as usize;
const DOING: &str = "cannot save the program's output";

/// Dropping it completes the file.
pub struct Output {
    /// What a program writes to.
    pub inlet: File,
    reader: Rc<Reader>,
    _reading: AbortOnDropHandle<()>,
}

struct Reader {
    pipe: pipe::Receiver,
    saved: RefCell<Saved>,
}

struct Saved {
    file: OutputFile,
    length: usize,
    /// Of the start, what is not in the file yet. It waits until the commands of its time have shown their secrets.
    unsaved: Vec<u8>,
    end: VecDeque<u8>,
}

impl Output {
    pub fn new(file: OutputFile) -> Result<Self> {
        let (outlet, inlet) = std::io::pipe().or_trouble(DOING)?;
        let pipe = pipe::Receiver::from_owned_fd(outlet.into()).or_trouble(DOING)?;
        let reader = Rc::new(Reader {
            pipe,
            saved: RefCell::new(Saved { file, length: 0, unsaved: Vec::new(), end: VecDeque::new() }),
        });
        let reading = reader.clone();
        let reading = tokio::task::spawn_local(async move {
            let mut buffer = vec![0; 1 << 16];
            while reading.pipe.readable().await.is_ok() {
                let length = reading.pipe.try_read(&mut buffer).unwrap_or(0);
                reading.saved.borrow_mut().add(&buffer[..length]);
                tokio::task::yield_now().await;
            }
        });
        Ok(Self { inlet: OwnedFd::from(inlet).into(), reader, _reading: AbortOnDropHandle::new(reading) })
    }

    /// Takes what is waiting in the pipe, which holds far less than this asks for.
    fn catch_up(&self) {
        let mut buffer = vec![0; KEPT];
        let length = nix::unistd::read(&self.reader.pipe, &mut buffer).unwrap_or(0);
        self.reader.saved.borrow_mut().add(&buffer[..length]);
    }

    /// Adds a line of `lab`'s own.
    pub fn note(&self, text: &str) {
        self.catch_up();
        let mut saved = self.reader.saved.borrow_mut();
        saved.add(format!("--- lab: {text} ---\n").as_bytes());
        let Saved { file, unsaved, .. } = &mut *saved;
        let lines = unsaved.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        file.append(unsaved.drain(..lines).as_slice());
    }

    /// The end of what has been printed so far.
    pub fn text(&self) -> String {
        self.catch_up();
        String::from_utf8_lossy(self.reader.saved.borrow_mut().end.make_contiguous()).into_owned()
    }

    /// The same without its colours.
    fn plain_text(&self) -> String {
        anstream::adapter::strip_str(&self.text()).to_string()
    }

    pub fn last_line(&self) -> Option<String> {
        self.plain_text()
            .lines()
            .map(str::trim)
            .rfind(|line| !line.is_empty())
            .map(|line| crate::text::quoted(line, 300))
    }

    /// The last of its last lines that names an exception. Node and Java print a stack after it.
    fn last_exception(&self) -> Option<String> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(Error|Exception)( \[\w+\])?: ").unwrap());
        let text = self.plain_text();
        let mut last = text.lines().rev().take(40).take_while(|line| !line.starts_with("--- lab:"));
        let line = last.find(|line| NAME.is_match(line))?;
        Some(crate::text::quoted(line.trim(), 300))
    }

    /// "its output is in PATH, and ends: …"
    pub fn hint(&self) -> String {
        self.hint_of("its")
    }

    pub fn hint_of(&self, whose: &str) -> String {
        let last = self.last_exception().or_else(|| self.last_line().filter(|line| !line.contains("--- lab:")));
        let last = last.map(|line| format!(", and ends: {line}"));
        format!("{whose} output is in {}{}", self.reader.saved.borrow().file.path.display(), last.unwrap_or_default())
    }
}

impl Saved {
    fn add(&mut self, bytes: &[u8]) {
        self.unsaved.extend(&bytes[..KEPT.saturating_sub(self.length).min(bytes.len())]);
        self.length += bytes.len();
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(KEPT));
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.catch_up();
        let Saved { file, length, unsaved, end } = &mut *self.reader.saved.borrow_mut();
        let past_the_start = length.saturating_sub(KEPT);
        let mut end = &end.make_contiguous()[..];
        end = &end[end.len().saturating_sub(past_the_start)..];
        if let left_out @ 1.. = past_the_start.saturating_sub(KEPT) {
            // The words at the cuts go too, since they may be parts of secrets.
            unsaved.truncate(unsaved.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0));
            end = &end[end.iter().position(u8::is_ascii_whitespace).unwrap_or(end.len())..];
            unsaved.extend(format!("\n--- lab: {} of output left out ---\n", ByteSize(left_out as u64)).bytes());
        }
        unsaved.extend(end);
        file.append(unsaved);
    }
}
