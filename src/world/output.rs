//! Saves what a program prints, up to a limit.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;

use bytesize::ByteSize;
use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use crate::problem::{Context, Result};

/// Of a longer output, this much of its start is saved, and this much of its end.
const KEPT: usize = ByteSize::mib(1).0 as usize;
const DOING: &str = "cannot save the program's output";

/// Dropping it completes the file.
pub struct Output {
    pub path: PathBuf,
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
    file: File,
    length: usize,
    end: VecDeque<u8>,
}

impl Output {
    pub fn new(file: File, path: PathBuf) -> Result<Self> {
        let (outlet, inlet) = std::io::pipe().or_trouble(DOING)?;
        let pipe = pipe::Receiver::from_owned_fd(outlet.into()).or_trouble(DOING)?;
        let reader = Rc::new(Reader { pipe, saved: RefCell::new(Saved { file, length: 0, end: VecDeque::new() }) });
        let reading = reader.clone();
        let reading = tokio::task::spawn_local(async move {
            let mut buffer = vec![0; 1 << 16];
            while reading.pipe.readable().await.is_ok() {
                let length = reading.pipe.try_read(&mut buffer).unwrap_or(0);
                reading.saved.borrow_mut().add(&buffer[..length]);
                tokio::task::yield_now().await;
            }
        });
        Ok(Self { path, inlet: OwnedFd::from(inlet).into(), reader, _reading: AbortOnDropHandle::new(reading) })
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
        self.reader.saved.borrow_mut().add(format!("--- lab: {text} ---\n").as_bytes());
    }

    /// The end of what has been printed so far.
    pub fn text(&self) -> String {
        self.catch_up();
        String::from_utf8_lossy(self.reader.saved.borrow_mut().end.make_contiguous()).into_owned()
    }

    pub fn last_line(&self) -> Option<String> {
        self.text().lines().map(str::trim).rfind(|line| !line.is_empty()).map(|line| crate::text::shortened(line, 300))
    }

    /// "its output is in PATH, and ends: …"
    pub fn hint(&self) -> String {
        let last = self.last_line().map(|line| format!(", and ends: {line}"));
        format!("its output is in {}{}", self.path.display(), last.unwrap_or_default())
    }
}

impl Saved {
    /// A full disk is reported when the run's tables are next written.
    fn add(&mut self, bytes: &[u8]) {
        let _ = self.file.write_all(&bytes[..KEPT.saturating_sub(self.length).min(bytes.len())]);
        self.length += bytes.len();
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(KEPT));
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.catch_up();
        let Saved { file, length, end } = &mut *self.reader.saved.borrow_mut();
        let unsaved = length.saturating_sub(KEPT);
        if let left_out @ 1.. = unsaved.saturating_sub(KEPT) {
            let _ = writeln!(file, "\n--- lab: {} of output left out ---", ByteSize(left_out as u64));
        }
        let from = end.len().saturating_sub(unsaved);
        let _ = file.write_all(&end.make_contiguous()[from..]);
    }
}
