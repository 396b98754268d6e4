//! A scenario as one client of a load runs it.

use std::rc::Rc;

use bson::{Bson, Document};
use bytesize::ByteSize;

use super::call::{Anywhere, Call, SessionCall};
use super::engine::{Answer, Engine, MOST_MEMORY, Part, Step};
use super::sources::Sources;
use super::{Param, Scenario, TrialContext};
use crate::load::{Attempt, Ending, Workload};
use crate::mongo::value::number;
use crate::problem::{Problem, Result};
use crate::script::waits::{Common, misplaced};
use crate::seed::Generator;

const MOST_CALLS: u32 = 10_000;
/// Shared among the clients, so that a leak in each does not exhaust the machine.
const MEMORY_OF_ALL: ByteSize = ByteSize::gib(4);
const LEAST_MEMORY: ByteSize = ByteSize::mib(16);

pub struct Worker {
    engine: Engine,
    common: Common,
    sources: Rc<Sources>,
}

impl Worker {
    pub fn new(scenario: &Scenario, params: &Document, context: Rc<TrialContext>, clients: u32) -> Result<Self> {
        let memory = ByteSize(MEMORY_OF_ALL.0 / u64::from(clients)).clamp(LEAST_MEMORY, MOST_MEMORY);
        let engine = scenario.engine(Part::Client { memory }, params, context.seed)?;
        Ok(Self { engine, common: Common::new(context), sources: scenario.sources.clone() })
    }
}

pub(super) fn keys(engine: &mut Engine, sources: &Sources, request: &Bson) -> Result<Vec<String>> {
    let keys = engine.compute("keys", Some(request.clone()))?;
    let is_key = |key: &Bson| key.as_str().is_some() || number(key).is_some();
    let keys = keys.as_array().filter(|keys| keys.iter().all(is_key)).ok_or_else(|| {
        Problem::mistake("`keys` must return an array of strings and numbers").at(sources.find_export("keys"))
    })?;
    Ok(keys.iter().map(Param::text).collect())
}

impl Workload for Worker {
    fn request(&mut self, random: Generator) -> Result<Bson> {
        self.engine.reseed(random);
        let request = self.engine.compute("request", None);
        self.sources.take_printed().into_iter().for_each(|text| self.common.context.user.say(text));
        request
    }

    fn keys(&mut self, request: &Bson) -> Result<Vec<String>> {
        keys(&mut self.engine, &self.sources, request)
    }

    async fn transaction(&mut self, request: &Bson, attempt: &mut Attempt<'_>) -> Result<Ending> {
        self.common.waits.clear();
        let mut step = self.engine.run("transaction", Some(request.clone()));
        for _ in 0..MOST_CALLS {
            let call = match step {
                Step::Returned(_) => return Ok(Ending::Returned),
                Step::Threw(failure, _) => return Ok(Ending::Threw(failure)),
                Step::Failed(problem) => return Err(problem),
                Step::Call(Call::Reject(reason)) => return Ok(Ending::Rejected { reason, place: self.engine.halt() }),
                Step::Call(call) => call,
            };
            let answer = self.answer(call, attempt).await.map_err(|problem| problem.at(self.engine.halt()))?;
            if attempt.is_stopped() {
                return Ok(Ending::Stopped);
            }
            step = match answer {
                Ok(answer) => self.engine.answer(answer),
                Err(failed) => {
                    let step = self.engine.answer(Answer::Failed(failed.failure.clone()));
                    attempt.blame(&failed, self.engine.failed_at().as_ref());
                    step
                }
            };
        }
        Err(Problem::mistake(format!("one attempt made {MOST_CALLS} calls: an endless loop?")).at(self.engine.halt()))
    }
}

impl Worker {
    async fn answer(
        &mut self,
        call: Call,
        attempt: &mut Attempt<'_>,
    ) -> Result<Result<Answer, Box<crate::load::FailedCall>>> {
        let context = &self.common.context;
        match call {
            Call::Send(None, SessionCall::Operate(operation)) => {
                if operation.reaches_beyond().is_some() {
                    // Boxed, to keep its size out of every client's future.
                    Box::pin(context.admit(&operation)).await?;
                }
                return Ok(attempt.run(*operation).await.map(Answer::Output));
            }
            Call::Print(text) => context.user.say(text),
            Call::Anywhere(Anywhere::Sleep(time)) if time > context.timeout => {
                return Err(Problem::inconclusive("this sleep is longer than --timeout"));
            }
            Call::Anywhere(call) => self.common.answer(call, self.engine.place().as_ref()).await?,
            other => return Err(misplaced(&other, "transaction")),
        }
        Ok(Ok(Answer::nothing()))
    }
}
