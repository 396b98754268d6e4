//! Finds a server's log records inside whatever wraps them: other JSON, strings in that, or indentation.

use super::entry::Record;

/// The server cuts a record's attributes at 10 kB unless it is told otherwise.
pub const LONGEST_RECORD: usize = 1 << 20;
/// A string in a string in a string.
const DEEPEST: usize = 3;
const MOST_OPEN: usize = 1000;

/// Reads text in pieces of any length.
#[derive(Default)]
pub struct Finder {
    /// From the first object that is still open.
    text: Vec<u8>,
    /// Where each open object begins, and whether it has a record's key.
    open: Vec<(usize, bool)>,
    /// Where the open string begins.
    string: Option<usize>,
    is_escaped: bool,
    /// The last string was the key under which Docker keeps a line, or a piece of a long one.
    follows_log: bool,
    /// For what the strings hold.
    inner: Option<Box<Finder>>,
    depth: usize,
}

impl Finder {
    pub fn is_inside(&self) -> bool {
        !self.open.is_empty()
    }

    /// Forgets what was cut short.
    pub fn start_again(&mut self) {
        self.open.clear();
        self.string = None;
    }

    pub fn read(&mut self, piece: &[u8], found: &mut impl FnMut(Record)) {
        for &byte in piece {
            if self.open.is_empty() && self.string.is_none() {
                self.text.clear();
            } else if self.text.len() > 2 * LONGEST_RECORD || self.open.len() > MOST_OPEN {
                self.forget_the_outermost();
            }
            self.text.push(byte);
            let was_escaped = std::mem::take(&mut self.is_escaped);
            match (self.string, byte) {
                // No string goes on past its line, so an odd quote spoils only that.
                (Some(_), b'\n') => self.string = None,
                (Some(start), b'"') if !was_escaped => self.end_string(start, found),
                (Some(_), _) => self.is_escaped = byte == b'\\' && !was_escaped,
                (None, b'"') => self.string = Some(self.text.len() - 1),
                (None, b'{') => self.open.push((self.text.len() - 1, false)),
                (None, b'}') => {
                    let candidate = self.open.pop().filter(|(_, has_key)| *has_key);
                    candidate
                        .and_then(|(start, _)| Record::read(&String::from_utf8_lossy(&self.text[start..])))
                        .into_iter()
                        .for_each(&mut *found);
                }
                _ => {}
            }
        }
    }

    fn end_string(&mut self, start: usize, found: &mut impl FnMut(Record)) {
        let string = &self.text[start..];
        let is_a_line = std::mem::replace(&mut self.follows_log, string == br#""log""#);
        let has_record = string.windows(4).any(|it| it == br"ctx\");
        self.string = None;
        if let Some((_, has_key)) = self.open.last_mut() {
            *has_key |= string == br#""ctx""#;
        }
        if (is_a_line || has_record)
            && self.depth < DEEPEST
            && let Ok(text) = serde_json::from_slice::<String>(string)
        {
            let inner = self.inner.get_or_insert_with(|| Self { depth: self.depth + 1, ..Self::default() }.into());
            inner.read(text.as_bytes(), found);
            if !is_a_line || text.ends_with('\n') && text.starts_with("{\"") {
                inner.start_again();
            }
        }
    }

    /// What has been open for this long is no record, but may hold some.
    fn forget_the_outermost(&mut self) {
        let least = self.text.len().saturating_sub(LONGEST_RECORD);
        self.open.drain(..self.open.len().saturating_sub(MOST_OPEN / 2));
        self.open.retain(|(start, _)| *start >= least);
        for (start, _) in &mut self.open {
            *start -= least;
        }
        self.string = self.string.map(|start| start.saturating_sub(least));
        self.text.drain(..least);
    }
}
