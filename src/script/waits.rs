//! Sleeps, and the calls of `until`.

use std::time::{Duration, Instant};

use super::Anywhere;
use crate::problem::{Problem, Result};
use crate::text::span;

pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

pub struct Waits {
    /// The longest wait for any one operation.
    timeout: Duration,
    /// The calls of `until` that are under way, the outermost first.
    open: Vec<Wait>,
}

struct Wait {
    name: String,
    limit: Duration,
    began: Instant,
}

/// How long one call may be waited for: `--timeout`, or what is left of an `until` around it.
pub struct CallLimit {
    limit: Duration,
    /// The problem of that `until`, if it is the first to run out.
    expired: Option<Problem>,
    pub is_polling: bool,
}

impl Waits {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, open: Vec::new() }
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub async fn answer(&mut self, call: Anywhere) -> Result<()> {
        match call {
            Anywhere::Skip(reason) => return Err(Problem::inconclusive(format!("skipped: {reason}"))),
            Anywhere::Sleep(time) => tokio::time::sleep(time).await,
            Anywhere::Until(name, limit) => self.open.push(Wait { name, limit, began: Instant::now() }),
            Anywhere::UntilEnded => drop(self.open.pop()),
            Anywhere::NotYet => match self.first_to_expire().filter(|wait| wait.left().is_zero()) {
                Some(wait) => return Err(wait.expired()),
                None => tokio::time::sleep(POLL).await,
            },
        }
        Ok(())
    }

    fn first_to_expire(&self) -> Option<&Wait> {
        self.open.iter().min_by_key(|wait| wait.left())
    }

    pub fn call_limit(&self) -> CallLimit {
        // The last poll of an `until` begins as its time runs out, and deserves an answer too.
        let left = |wait: &&Wait| wait.left() + Duration::from_secs(1);
        let wait = self.first_to_expire().filter(|wait| left(wait) < self.timeout);
        CallLimit {
            limit: wait.as_ref().map_or(self.timeout, left),
            expired: wait.map(Wait::expired),
            is_polling: !self.open.is_empty(),
        }
    }
}

impl Wait {
    fn left(&self) -> Duration {
        self.limit.saturating_sub(self.began.elapsed())
    }

    fn expired(&self) -> Problem {
        Problem::inconclusive(format!("waited {} in vain until: {}", span(self.limit), self.name))
    }
}

impl CallLimit {
    pub async fn wait<T>(&self, what: &str, work: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(self.limit, work).await.map_err(|_| {
            let silence = || Problem::inconclusive(format!("no reply within {} to {what}", span(self.limit)));
            self.expired.clone().unwrap_or_else(silence)
        })
    }
}
