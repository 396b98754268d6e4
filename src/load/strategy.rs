//! What to do when an attempt fails. All strategies but the driver's helper are settings of one loop.

use std::time::Duration;

use super::backoff::Backoff;
use crate::mongo::{Failure, TRANSIENT, UNKNOWN_COMMIT};
use crate::problem::{Problem, Result};
use crate::seed::Generator;

const NAMES: [&str; 7] = ["core", "loop", "cb", "backoff", "queue", "plain", "rerun"];

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Strategy {
    /// As the user wrote it.
    pub name: String,
    /// `None` leaves everything to the driver's helper.
    pub(super) policy: Option<Policy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    pub in_transaction: bool,
    /// How many queues the clients are dealt to.
    pub queues: Option<u32>,
    retry: Retry,
    backoff: Option<Backoff>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Retry {
    Never,
    ByLabel,
    /// The common mistake: the whole transaction again, even if its commit may have landed.
    Anything,
}

/// What a strategy does after an attempt fails.
#[derive(Debug, PartialEq)]
pub enum Next {
    RunAgain { after: Duration },
    CommitAgain,
    GiveUp,
}

/// Where a request stands when an attempt fails.
#[derive(Clone, Copy, Default)]
pub struct RetryState {
    pub at_commit: bool,
    pub attempts: u32,
    pub last_sleep: Duration,
}

impl Strategy {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parts = text.trim().split(':');
        let kind = parts.next().unwrap_or_default();
        let manual = Policy { in_transaction: true, queues: None, retry: Retry::ByLabel, backoff: None };
        let mut policy = match kind {
            "cb" => None,
            "loop" => Some(manual),
            "core" => Some(Policy { retry: Retry::Never, ..manual }),
            "backoff" => Some(Policy { backoff: Some(Backoff::HELPER), ..manual }),
            "queue" => Some(Policy { queues: Some(1), ..manual }),
            "plain" => Some(Policy { in_transaction: false, retry: Retry::Never, ..manual }),
            "rerun" => Some(Policy { retry: Retry::Anything, ..manual }),
            _ => return Err(Problem::unknown("lab", "strategy", kind, &NAMES)),
        };
        for setting in parts {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            match &mut policy {
                Some(Policy { backoff: Some(backoff), .. }) => backoff.set(name, value)?,
                Some(Policy { queues: Some(instances), .. }) if name == "instances" => {
                    let wrong = || Problem::mistake(format!("queue: `instances` must be at least 1, not `{value}`"));
                    *instances = value.parse().ok().filter(|count| *count > 0).ok_or_else(wrong)?;
                }
                Some(Policy { queues: Some(_), .. }) => {
                    return Err(Problem::unknown("queue", "setting", name, &["instances"]));
                }
                _ => {
                    return Err(Problem::mistake(format!("the strategy `{kind}` has no settings"))
                        .help("only backoff and queue have, as in backoff:cap=50ms and queue:instances=3"));
                }
            }
        }
        Ok(Self { name: text.trim().to_owned(), policy })
    }

    /// How many queues its clients are dealt to, if it has any.
    pub fn queues(&self) -> Option<u32> {
        self.policy?.queues
    }

    pub fn uses_transactions(&self) -> bool {
        self.policy.is_none_or(|policy| policy.in_transaction)
    }
}

impl From<Strategy> for String {
    fn from(strategy: Strategy) -> Self {
        strategy.name
    }
}

impl TryFrom<String> for Strategy {
    type Error = Problem;

    fn try_from(name: String) -> Result<Self> {
        Self::parse(&name)
    }
}

impl Policy {
    pub fn next(&self, failure: &Failure, retry: RetryState, random: &mut Generator) -> Next {
        match self.retry {
            Retry::Never => return Next::GiveUp,
            Retry::ByLabel if retry.at_commit && failure.has_label(UNKNOWN_COMMIT) => return Next::CommitAgain,
            Retry::ByLabel if !failure.has_label(TRANSIENT) => return Next::GiveUp,
            Retry::ByLabel | Retry::Anything => {}
        }
        match self.backoff {
            None => Next::RunAgain { after: Duration::ZERO },
            Some(backoff) if retry.attempts >= backoff.attempts => Next::GiveUp,
            Some(backoff) => Next::RunAgain { after: backoff.sleep(retry.attempts, retry.last_sleep, random) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Next::*;
    use super::*;
    use crate::seed::{Purpose, Seed};

    fn next(strategy: &str, label: &str, attempts: u32) -> Next {
        let failure = Failure::in_reply(&bson::doc! { "ok": 0, "code": 1, "errorLabels": [label] }).unwrap();
        let retry = RetryState { at_commit: label == UNKNOWN_COMMIT, attempts, ..RetryState::default() };
        let mut random = Seed(1, 1).generator(Purpose::Jitter, &[]);
        Strategy::parse(strategy).unwrap().policy.unwrap().next(&failure, retry, &mut random)
    }

    #[test]
    fn each_label_gets_its_own_remedy() {
        const AT_ONCE: Next = RunAgain { after: Duration::ZERO };
        let row = |strategy| [TRANSIENT, UNKNOWN_COMMIT, "other"].map(|label| next(strategy, label, 1));
        assert_eq!(row("core"), [GiveUp, GiveUp, GiveUp]);
        assert_eq!(row("loop"), [AT_ONCE, CommitAgain, GiveUp]);
        assert_eq!(row("rerun"), [AT_ONCE, AT_ONCE, AT_ONCE]);
    }

    #[test]
    fn a_limit_on_attempts_does_not_limit_commit_retries() {
        let limited = "backoff:attempts=2:jitter=none";
        assert_eq!(next(limited, TRANSIENT, 1), RunAgain { after: Duration::from_micros(7500) });
        assert_eq!(next(limited, TRANSIENT, 2), GiveUp);
        assert_eq!(next(limited, UNKNOWN_COMMIT, 2), CommitAgain);
    }
}
