//! Takes each call of `setup`, `script`, `meanwhile` or `verify` to the part that answers it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::{Bson, bson};
use mongodb::Database;

use super::lab::LabCalls;
use super::sessions::Sessions;
use super::timeline::{OpenStep, Timeline};
use super::{Answer, Anywhere, Call, Hook, Host, ScriptResources, TrialContext, Waits};
use crate::load::Ledger;
use crate::mongo::TransactionCounts;
use crate::problem::{Place, Problem, Result};
use crate::results::Outcome;
use crate::text::span;

const MOST_SCRIPT_CALLS: u64 = 100_000;
/// A function may run for this many times `--timeout`, and for a minute in any case.
const TIMEOUTS_FOR_A_FUNCTION: u32 = 5;

/// The function may be dropped at any point; [`ScriptHost::close`] then records what was under way.
pub struct ScriptHost<'a> {
    pub hook: Hook,
    context: Rc<TrialContext>,
    waits: Waits,
    sessions: Sessions,
    lab: Option<LabCalls>,
    ledger: Option<&'a mut Ledger>,
    /// The outermost `until`, which stands in the timeline for the calls that it makes.
    polling: Option<OpenStep>,
    began: Instant,
    calls: u64,
    /// The reason that an actor gave to `reject`.
    pub rejection: Option<String>,
}

/// What a function did.
#[derive(Default)]
pub struct Work {
    pub transactions: TransactionCounts,
    /// Calls inside `until` only watch for a moment, and do not count.
    pub made_a_call: bool,
}

impl<'a> ScriptHost<'a> {
    /// For a function with no timeline and no faults.
    pub fn plain(hook: Hook, context: Rc<TrialContext>, database: &Database, ledger: Option<&'a mut Ledger>) -> Self {
        let sessions = Sessions::new(context.clone(), database.clone(), database.clone(), None);
        Self {
            hook,
            waits: Waits::new(context.timeout),
            context,
            sessions,
            lab: None,
            ledger,
            polling: None,
            began: Instant::now(),
            calls: 0,
            rejection: None,
        }
    }

    /// For `script` and `meanwhile`.
    pub fn with_lab(hook: Hook, context: Rc<TrialContext>, resources: ScriptResources) -> Self {
        let timeline = Rc::new(Timeline::new(context.log.clone()));
        let outside = resources.outside.clone();
        let for_sessions = resources.for_sessions.clone();
        Self {
            sessions: Sessions::new(context.clone(), outside.clone(), for_sessions, Some(timeline.clone())),
            lab: Some(LabCalls::new(resources, context.clone(), timeline)),
            ..Self::plain(hook, context, &outside, None)
        }
    }

    pub async fn end_sessions(&mut self) {
        self.sessions.end_all().await;
    }

    pub fn close(self) -> Work {
        if let Some(lab) = self.lab {
            lab.close();
        }
        self.sessions.close()
    }

    fn check_limits(&mut self, call: &Call) -> Result<()> {
        self.calls += 1;
        let hook = self.hook;
        let limit = self.context.timeout * TIMEOUTS_FOR_A_FUNCTION;
        let limit = limit.max(Duration::from_secs(60));
        let sleep = if let Call::Anywhere(Anywhere::Sleep(time)) = call { *time } else { Duration::ZERO };
        // `meanwhile` ends with the load.
        if hook != Hook::Meanwhile && self.began.elapsed() + sleep > limit {
            let help = format!(
                "if that is no endless loop, raise --timeout: it may take {TIMEOUTS_FOR_A_FUNCTION} times that"
            );
            return Err(Problem::inconclusive(format!("`{hook}` would not end within {}", span(limit))).help(help));
        }
        if hook == Hook::Script && self.calls > MOST_SCRIPT_CALLS {
            return Err(Problem::mistake(format!("the script made {MOST_SCRIPT_CALLS} calls: an endless loop?")));
        }
        Ok(())
    }

    async fn anywhere(&mut self, call: Anywhere, place: Option<&Place>) -> Result<()> {
        let timeline = self.sessions.timeline.clone().filter(|_| self.waits.depth() == 0);
        let begin = |what| timeline.as_ref().map(|timeline| timeline.begin("", what, place));
        let mut step = None;
        match &call {
            Anywhere::Sleep(time) => step = begin(format!("sleep {}", span(*time))),
            Anywhere::Until(name, _) if self.waits.depth() == 0 => self.polling = begin(format!("until {name}")),
            Anywhere::UntilEnded if self.waits.depth() == 1 => step = self.polling.take(),
            _ => {}
        }
        self.waits.answer(call).await?;
        if let Some(step) = step {
            step.finish(None);
        }
        Ok(())
    }
}

impl Host for ScriptHost<'_> {
    async fn answer(&mut self, call: Call, place: Option<&Place>) -> Result<Answer> {
        // Calls that are answered at once would keep the thread to themselves.
        tokio::task::consume_budget().await;
        self.check_limits(&call)?;
        let context = self.context.clone();
        let limit = self.waits.call_limit();
        match call {
            Call::Print(text) => context.user.say(text),
            Call::Check(name, it) => context.log.check(&name, it.held, it.expected, it.actual, place)?,
            Call::Observe(name, value, _) => context.log.observe(&name, value, place)?,
            Call::Import(collection, file) if self.hook == Hook::Setup => {
                let count = file.import(&self.sessions.outside.collection(&collection)).await?;
                return Ok(Answer::value(bson!({ "insertedCount": count as i64 })));
            }
            Call::Anywhere(call) => self.anywhere(call, place).await?,
            Call::Send(session, call) => return self.sessions.send(session, call, place, &limit).await,
            Call::Session(verb) => return self.sessions.answer(verb, place, &limit).await,
            Call::Reject(reason) if self.hook == Hook::Actors => {
                self.rejection = Some(reason);
                return Ok(Answer::Stop);
            }
            Call::ExpectViolation(name) if self.hook == Hook::Verify => context.log.expect_violation(name),
            Call::History(outcome, offset, kind) if let Some(ledger) = &mut self.ledger => {
                return history(ledger, outcome, offset, kind);
            }
            Call::Lab(call) if let Some(lab) = &mut self.lab => {
                return lab.answer(call, &mut self.sessions, place, &limit).await;
            }
            other => return Err(other.misplaced(self.hook)),
        }
        Ok(Answer::nothing())
    }
}

fn history(ledger: &mut Ledger, outcome: Outcome, mut offset: u64, kind: Option<usize>) -> Result<Answer> {
    let entries = ledger.read(&mut offset)?;
    let next = (!entries.is_empty()).then_some(offset as i64);
    let ours = entries.iter().filter(|entry| entry.outcome == outcome && kind.is_none_or(|kind| kind == entry.kind));
    let requests: Vec<Bson> = ours.map(|entry| crate::mongo::value::parsed(entry.request.as_raw_bson_ref())).collect();
    Ok(Answer::Requests(bson!({ "requests": requests, "next": next })))
}
