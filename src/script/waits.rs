//! Answers the calls that mean the same everywhere: checks, and waits.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::TrialContext;
use crate::problem::{Place, Problem, Result};
use crate::scenario::call::{Anywhere, Call};
use crate::text::span;

const POLL: Duration = Duration::from_millis(50);

pub struct Common {
    pub context: Rc<TrialContext>,
    /// The calls of `until` that are under way, the outermost first.
    pub waits: Vec<Wait>,
}

pub struct Wait {
    name: String,
    limit: Duration,
    began: Instant,
}

impl Common {
    pub fn new(context: Rc<TrialContext>) -> Self {
        Self { context, waits: Vec::new() }
    }

    pub async fn answer(&mut self, call: Anywhere, place: Option<&Place>) -> Result<()> {
        let log = &self.context.log;
        match call {
            Anywhere::Check(name, judgement) => {
                log.check(&name, judgement.held, judgement.expected, judgement.actual, place)?
            }
            Anywhere::Observe(name, value) => log.observe(&name, value, place)?,
            Anywhere::Skip(reason) => return Err(Problem::inconclusive(format!("skipped: {reason}"))),
            Anywhere::Sleep(time) => tokio::time::sleep(time).await,
            Anywhere::Until(name, limit) => self.waits.push(Wait { name, limit, began: Instant::now() }),
            Anywhere::UntilEnded => drop(self.waits.pop()),
            Anywhere::NotYet => match self.first_to_expire().filter(|wait| wait.left().is_zero()) {
                Some(wait) => return Err(wait.expired()),
                None => tokio::time::sleep(POLL).await,
            },
        }
        Ok(())
    }

    pub fn first_to_expire(&self) -> Option<&Wait> {
        self.waits.iter().min_by_key(|wait| wait.left())
    }
}

impl Wait {
    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.began.elapsed())
    }

    pub fn expired(&self) -> Problem {
        Problem::inconclusive(format!("waited {} in vain until: {}", span(self.limit), self.name))
    }
}

/// The mistake of making `call` in a function that does not have it.
pub fn misplaced(call: &Call, function: &str) -> Problem {
    let (what, home) = match call {
        Call::Reject(_) => ("reject", "`transaction`"),
        Call::ExpectViolation(_) => ("expectViolation", "`verify`"),
        Call::History(..) => ("the history", "`verify`"),
        _ => ("`lab`", "`script` and `meanwhile`"),
    };
    let problem = Problem::mistake(format!("{what} can be used only in {home}, not in `{function}`"));
    Problem { is_unknown_name: true, ..problem }
}
