//! A scenario as one client of a load runs it.

use std::rc::Rc;
use std::time::Duration;

use bson::{Bson, Document, RawBson};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::js::{Ended, Entry, JsEngine, MOST_MEMORY, Part};
use super::sources::{Files, Sources};
use super::{Param, Scenario};
use crate::load::{Attempt, Ending, FailedCall, Plan, Recipe, RequestType, Workload};
use crate::mongo::value::{number, parsed};
use crate::problem::{Place, Problem, Result};
use crate::script::{Answer, Anywhere, Call, Hook, Host, SessionCall, Waits};
use crate::seed::Generator;

const MOST_CALLS: u32 = 10_000;
/// Shared among the clients, so that a leak in each does not exhaust the machine.
const MEMORY_OF_ALL: ByteSize = ByteSize::gib(4);
const LEAST_MEMORY: ByteSize = ByteSize::mib(16);

pub struct ScriptedClient {
    engine: JsEngine,
    sources: Rc<Sources>,
    mix: Rc<[RequestType]>,
    timeout: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ClientRecipe {
    files: Files,
    params: Document,
    database: String,
}

impl Scenario {
    pub fn recipe(&self, params: &Document, database: &str) -> ClientRecipe {
        ClientRecipe { files: self.sources.copy(), params: params.clone(), database: database.to_owned() }
    }
}

impl Recipe for ClientRecipe {
    type Workload = ScriptedClient;

    fn prepare(self, plan: &Plan) -> impl Fn() -> Result<ScriptedClient> {
        let sources = Rc::new(Sources::from(self.files));
        let mix = Rc::<[_]>::from(plan.mix.clone());
        let memory = ByteSize(MEMORY_OF_ALL.0 / u64::from(plan.clients)).clamp(LEAST_MEMORY, MOST_MEMORY);
        move || {
            let mut engine = super::start(&sources, Part::Client { memory }, plan.seed)?;
            engine.set_params(&self.params)?;
            engine.set_database(&self.database);
            // What the top level prints has been shown already.
            sources.take_printed();
            Ok(ScriptedClient { engine, sources: sources.clone(), mix: mix.clone(), timeout: plan.timeout })
        }
    }
}

/// What `request` is told of the type to draw.
pub(super) fn type_name(mix: &[RequestType], kind: usize) -> RawBson {
    mix.get(kind).map_or(RawBson::Undefined, |each| each.name.as_str().into())
}

pub(super) fn keys(engine: &mut JsEngine, sources: &Sources, request: &RawBson) -> Result<Vec<String>> {
    let keys = parsed(engine.compute(Entry::Hook(Hook::Keys), request.clone())?.as_raw_bson_ref());
    let is_key = |key: &Bson| key.as_str().is_some() || number(key).is_some();
    let keys = keys.as_array().filter(|keys| keys.iter().all(is_key)).ok_or_else(|| {
        Problem::mistake("`keys` must return an array of strings and numbers").at(sources.find_export("keys"))
    })?;
    Ok(keys.iter().map(Param::text).collect())
}

impl Workload for ScriptedClient {
    fn request(&mut self, kind: usize, random: Generator) -> Result<RawBson> {
        self.engine.reseed(random);
        self.engine.compute(Entry::Hook(Hook::Request), type_name(&self.mix, kind))
    }

    fn take_printed(&mut self) -> Vec<String> {
        self.sources.take_printed()
    }

    fn keys(&mut self, request: &RawBson) -> Result<Vec<String>> {
        keys(&mut self.engine, &self.sources, request)
    }

    async fn transaction(&mut self, request: &RawBson, attempt: &mut Attempt<'_>) -> Result<Ending> {
        let waits = Waits::new(self.timeout);
        let timeout = self.timeout;
        let mut host = AttemptHost { attempt, waits, timeout, calls: 0, failed: None, rejection: None };
        Ok(match self.engine.run(Hook::Transaction, request.clone(), &mut host).await? {
            Ended::Returned(_) => Ending::Returned,
            Ended::Threw(failure, _) => Ending::Threw(failure),
            Ended::Stopped(place) => {
                host.rejection.map_or(Ending::Stopped, |reason| Ending::Rejected { reason, place })
            }
            Ended::AssertionFailed(message, place) => {
                let help = "in `transaction`, call check to record a violation, or reject to refuse a request";
                return Err(Problem::mistake(format!("an assert failed: {message}")).help(help).at(place));
            }
        })
    }
}

struct AttemptHost<'a, 'b> {
    attempt: &'a mut Attempt<'b>,
    waits: Waits,
    timeout: Duration,
    calls: u32,
    failed: Option<Box<FailedCall>>,
    rejection: Option<String>,
}

impl Host for AttemptHost<'_, '_> {
    async fn answer(&mut self, call: Call, place: Option<&Place>) -> Result<Answer> {
        self.calls += 1;

        let mut answer = Answer::nothing();
        match call {
            _ if self.calls > MOST_CALLS => {
                return Err(Problem::mistake(format!("one attempt made {MOST_CALLS} calls: an endless loop?")));
            }
            Call::Send(None, SessionCall::Operate(operation)) => {
                if let Some(reach) = operation.reach() {
                    // Boxed, to keep its size out of every client's future.
                    Box::pin(self.attempt.admit(reach)).await?;
                }
                answer = match self.attempt.run(operation).await {
                    Ok(output) => Answer::Output(output),
                    Err(failed) => Answer::Failed(self.failed.insert(failed).failure.clone()),
                };
            }
            Call::Reject(reason) => (self.rejection, answer) = (Some(reason), Answer::Stop),
            Call::Print(text) => self.attempt.say(text),
            Call::Check(name, judgement) => self.attempt.notebook().check(name, judgement, place)?,
            Call::Observe(name, text, number) => self.attempt.notebook().observe(name, text, number, place)?,
            Call::Anywhere(Anywhere::Sleep(time)) if time > self.timeout => {
                return Err(Problem::inconclusive("this sleep is longer than --timeout"));
            }
            Call::Anywhere(call) => self.waits.answer(call).await?,
            other => return Err(other.misplaced(Hook::Transaction)),
        }
        Ok(if self.attempt.is_stopped() { Answer::Stop } else { answer })
    }

    fn failed_at(&mut self, place: Option<&Place>) {
        if let Some(failed) = self.failed.take() {
            self.attempt.blame(&failed, place);
        }
    }
}
