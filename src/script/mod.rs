//! Runs the functions of a scenario that run once in a trial: `setup`, `script`, `meanwhile` and `verify`.

mod background;
mod context;
mod harm;
mod runtime;
mod server_log;
mod session;
mod timeline;
pub mod waits;

use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::{Bson, Document, bson};
use mongodb::Database;
use mongodb::options::{DatabaseOptions, WriteConcern};

pub use harm::needs_proxy;
pub use runtime::ScriptResources;

use self::runtime::ScriptRuntime;
use self::session::SessionHandle;
use self::timeline::{OpenStep, Timeline};
use self::waits::{Common, misplaced};
use crate::load::Ledger;
use crate::mongo::{Failure, FailureKind, TransactionCounts};
use crate::problem::{Place, Problem, Result};
use crate::results::Outcome;
use crate::scenario::Scenario;
use crate::scenario::call::{Anywhere, Call, SessionCall};
use crate::scenario::engine::{Answer, Engine, Part, Step};
use crate::text::span;
use crate::trial::TrialLog;
pub use context::TrialContext;

const MOST_SCRIPT_CALLS: u64 = 100_000;
/// A function may run for this many times `--timeout`, and for a minute in any case.
const TIMEOUTS_FOR_A_FUNCTION: u32 = 5;
/// The lane of calls that belong to no session.
const OUTSIDE: &str = "db";

/// Its functions may be dropped at any point; [`HookRunner::wind_down`] then records what was under way.
pub struct HookRunner {
    engine: Engine,
    common: Common,
    /// For `setup` and `verify`: no proxy, and majority writes.
    direct: Database,
    live: Option<ScriptRuntime>,
    /// The outermost `until`, which stands in the timeline for the calls that it makes.
    polling: Option<OpenStep>,
}

impl HookRunner {
    pub fn new(
        scenario: &Scenario,
        params: &Document,
        context: Rc<TrialContext>,
        client: &mongodb::Client,
    ) -> Result<Self> {
        let engine = scenario.engine(Part::Whole, params, context.seed)?;
        scenario.sources.take_printed().into_iter().for_each(|text| context.user.say(text));
        let majority = DatabaseOptions::builder().write_concern(WriteConcern::majority()).build();
        let direct = client.database_with_options(&context.database, majority);
        Ok(Self { engine, common: Common::new(context), direct, live: None, polling: None })
    }

    fn log(&self) -> &TrialLog {
        &self.common.context.log
    }

    pub async fn setup(&mut self) -> Result<()> {
        self.play("setup", None, None).await
    }

    /// `hook` is `script` or `meanwhile`.
    pub async fn direct(&mut self, hook: &'static str, resources: ScriptResources) -> Result<()> {
        self.live = Some(ScriptRuntime::new(resources, self.common.context.clone()));
        self.play(hook, None, None).await
    }

    pub async fn verify(&mut self, strategy: &str, ledger: &mut Ledger) -> Result<()> {
        self.play("verify", Some(strategy.into()), Some(ledger)).await
    }

    /// Stops `script` or `meanwhile` if it is still running, and says where it was.
    pub fn halt(&mut self) -> Option<Place> {
        let step = self.engine.place();
        self.engine.is_waiting().then(|| self.engine.halt().or(step)).flatten()
    }

    /// Gives the count of the script's transactions, and whether it made a database call outside `until`.
    pub fn wind_down(&mut self) -> (TransactionCounts, bool) {
        self.polling = None;
        self.live.take().map(ScriptRuntime::close).unwrap_or_default()
    }

    async fn play(
        &mut self,
        hook: &'static str,
        argument: Option<Bson>,
        mut ledger: Option<&mut Ledger>,
    ) -> Result<()> {
        self.common.waits.clear();
        // `meanwhile` ends with the load.
        let limit = (self.common.context.timeout * TIMEOUTS_FOR_A_FUNCTION).max(Duration::from_secs(60));
        let limit = if hook == "meanwhile" { Duration::MAX } else { limit };
        let (began, mut calls) = (Instant::now(), 0);
        let mut step = self.engine.run(hook, argument);
        loop {
            let call = match step {
                Step::Returned(_) => return Ok(()),
                Step::Failed(problem) => return Err(problem),
                Step::Threw(failure, place) => return self.uncaught(hook, &failure, place),
                Step::Call(call) => call,
            };
            calls += 1;
            // Calls that are answered at once would keep the thread to themselves.
            tokio::task::consume_budget().await;
            let place = self.engine.place();
            let sleep = if let Call::Anywhere(Anywhere::Sleep(time)) = call { time } else { Duration::ZERO };
            let answer = match call {
                _ if began.elapsed() + sleep > limit => {
                    Err(Problem::inconclusive(format!("`{hook}` would not end within {}", span(limit))).help(format!(
                        "if that is no endless loop, raise --timeout: it may take {TIMEOUTS_FOR_A_FUNCTION} times that"
                    )))
                }
                _ if hook == "script" && calls > MOST_SCRIPT_CALLS => {
                    Err(Problem::mistake(format!("the script made {MOST_SCRIPT_CALLS} calls: an endless loop?")))
                }
                Call::History(outcome, offset) if let Some(ledger) = &mut ledger => history(ledger, outcome, offset),
                call => self.answer(call, hook, place.as_ref()).await,
            };
            step = self.engine.answer(answer.map_err(|problem| problem.at(place))?);
        }
    }

    async fn answer(&mut self, call: Call, hook: &str, place: Option<&Place>) -> Result<Answer> {
        let context = self.common.context.clone();
        let patience = CallLimit::of(&self.common);
        match (call, &mut self.live) {
            (Call::Print(text), _) => context.user.say(text),
            (Call::Anywhere(call), _) => self.anywhere(call, place).await?,
            (Call::ExpectViolation(name), _) if hook == "verify" => context.log.expect_violation(name),
            (Call::Send(session, command), Some(live)) => return live.send(session, command, place, &patience).await,
            (Call::Lab(call), Some(live)) => return live.answer(call, place, &patience).await,
            (Call::Send(None, command @ SessionCall::Operate(_)), None) => {
                let lane = SessionHandle::open(&self.direct, OUTSIDE.to_owned(), None).await?;
                let what = command.describe();
                let reply = lane.send(command.admitted(&context).await?, None);
                return patience.wait(&what, reply).await.map(Answer::from);
            }
            (other, _) => return Err(misplaced(&other, hook)),
        }
        Ok(Answer::nothing())
    }

    async fn anywhere(&mut self, call: Anywhere, place: Option<&Place>) -> Result<()> {
        let timeline: Option<Rc<Timeline>> = self.live.as_ref().map(|live| live.timeline.clone());
        let is_outermost = self.common.waits.is_empty();
        let begin = |what| timeline.as_ref().filter(|_| is_outermost).map(|timeline| timeline.begin("", what, place));
        let mut step = None;
        match &call {
            Anywhere::Sleep(time) => step = begin(format!("sleep {}", span(*time))),
            Anywhere::Until(name, _) if is_outermost => self.polling = begin(format!("until {name}")),
            Anywhere::UntilEnded if self.common.waits.len() == 1 => step = self.polling.take(),
            _ => {}
        }
        self.common.answer(call, place).await?;
        step.into_iter().for_each(|step| step.finish(None));
        Ok(())
    }

    fn uncaught(&self, hook: &str, failure: &Failure, place: Option<Place>) -> Result<()> {
        let message = format!("`{hook}` met {failure}");
        Err(match hook {
            _ if failure.is_unauthorized() && !self.common.context.deployment.is_own() => {
                Problem::inconclusive(message).help("lab needs a user who may read and write databases named lab_…")
            }
            "script" | "meanwhile" => {
                let name = "no database error is unexpected";
                return self.log().check(name, false, "no error".into(), failure.to_string(), place.as_ref());
            }
            _ if failure.kind == FailureKind::Network => Problem::trouble(message),
            _ => Problem::mistake(message),
        }
        .at(place))
    }
}

fn history(ledger: &mut Ledger, outcome: Outcome, mut offset: u64) -> Result<Answer> {
    let entries = ledger.read(&mut offset)?;
    let next = (!entries.is_empty()).then_some(offset as i64);
    let requests: Vec<Bson> =
        entries.into_iter().filter(|entry| entry.outcome == outcome).map(|entry| entry.request).collect();
    Ok(Answer::Requests(bson!({ "requests": requests, "next": next })))
}

/// How long one call may be waited for: `--timeout`, or what is left of an `until` around it.
pub struct CallLimit {
    limit: Duration,
    /// The problem of that `until`, if it is the first to run out.
    expired: Option<Problem>,
    pub is_polling: bool,
}

impl CallLimit {
    fn of(common: &Common) -> Self {
        // The last poll of an `until` begins as its time runs out, and deserves an answer too.
        let left = |wait: &&self::waits::Wait| wait.left() + Duration::from_secs(1);
        let wait = common.first_to_expire().filter(|wait| left(wait) < common.context.timeout);
        Self {
            limit: wait.as_ref().map_or(common.context.timeout, left),
            expired: wait.map(|wait| wait.expired()),
            is_polling: !common.waits.is_empty(),
        }
    }

    async fn wait<T>(&self, what: &str, work: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(self.limit, work).await.map_err(|_| {
            let silence = || Problem::inconclusive(format!("no reply within {} to {what}", span(self.limit)));
            self.expired.clone().unwrap_or_else(silence)
        })
    }
}
