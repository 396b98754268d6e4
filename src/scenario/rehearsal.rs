//! Runs a scenario without a server, to find its mistakes before a cluster starts.
//!
//! Calls get made-up answers. Until the first of them every error is real; after it only an unknown
//! name is, since anything else could come from the answer.

use std::time::Duration;

use bson::{Bson, Document, bson, doc};

use super::call::{Anywhere, Call, FaultSpec, Lab, SessionCall};
use super::engine::{Answer, Engine, LONGEST_COMPUTATION, Part, Step};
use super::{Scenario, client};
use crate::mongo::{Action, Operation};
use crate::problem::{Problem, Result};
use crate::script::waits::misplaced;
use crate::seed::{Purpose, Seed};

const MOST_CALLS: usize = 1000;
const BLIND_COMPUTATION: Duration = Duration::from_millis(500);

impl Scenario {
    /// With `thoroughly`, also the functions that use the database.
    pub fn rehearse(&self, params: &Document, seed: Seed, thoroughly: bool) -> Result<()> {
        let rehearse = || {
            let new =
                || Ok(Rehearsal { scenario: self, engine: self.engine(Part::Whole, params, seed)?, is_blind: false });
            if !self.is_script() {
                let mut client = new()?;
                client.engine.reseed(seed.generator(Purpose::Request, &[1, 1]));
                let request = client.engine.compute("request", None)?;
                if self.description.has("keys") {
                    client::keys(&mut client.engine, &self.sources, &request)?;
                }
                thoroughly.then(|| client.play("transaction", Some(request))).transpose()?;
            }
            if thoroughly {
                let mut hooks = new()?;
                for hook in ["setup", "script", "meanwhile", "verify"] {
                    hooks.is_blind |= hook == "verify";
                    hooks.play(hook, Some("loop".into()))?;
                }
            }
            Ok(())
        };
        rehearse().map_err(|problem| self.annotate(problem))
    }
}

struct Rehearsal<'a> {
    scenario: &'a Scenario,
    engine: Engine,
    is_blind: bool,
}

impl Rehearsal<'_> {
    fn play(&mut self, hook: &'static str, argument: Option<Bson>) -> Result<()> {
        if !self.scenario.description.has(hook) {
            return Ok(());
        }
        self.limit_computation();
        let mut step = self.engine.run(hook, argument);
        for _ in 0..MOST_CALLS {
            let problem = match step {
                Step::Returned(_) => return Ok(()),
                Step::Failed(problem) => problem,
                Step::Call(Call::Reject(_)) if hook == "transaction" => break,
                Step::Call(Call::Anywhere(Anywhere::Skip(_))) | Step::Threw(..) => break,
                Step::Call(call) => match self.answer(call, hook) {
                    Ok(answer) => {
                        self.limit_computation();
                        step = self.engine.answer(Answer::Value(answer));
                        continue;
                    }
                    Err(problem) => problem.at(self.engine.halt()),
                },
            };
            if problem.is_unknown_name || !self.is_blind {
                return Err(problem);
            }
            break;
        }
        // It was cut short, so what it left in the module's variables is not to be trusted.
        self.is_blind = true;
        Ok(())
    }

    fn limit_computation(&self) {
        self.engine.limit_computation(if self.is_blind { BLIND_COMPUTATION } else { LONGEST_COMPUTATION });
    }

    fn answer(&mut self, call: Call, hook: &str) -> Result<Bson> {
        let has_lab = matches!(hook, "script" | "meanwhile");
        let (answer, is_true_to_life) = match call {
            Call::Send(_, SessionCall::Operate(operation)) => {
                let inserts = matches!(
                    operation.action,
                    Action::InsertOne(_) | Action::InsertMany(_) | Action::CreateIndex { .. }
                );
                (reply(&operation), hook == "setup" && inserts)
            }
            Call::Anywhere(Anywhere::Check(_, judgement)) => (Bson::Undefined, judgement.held),
            Call::Print(_) | Call::Anywhere(Anywhere::Observe(..)) => (Bson::Undefined, true),
            Call::Send(..) | Call::Anywhere(_) => (Bson::Undefined, false),
            Call::ExpectViolation(_) if hook == "verify" => (Bson::Undefined, true),
            Call::History(..) if hook == "verify" => (bson!({ "requests": [], "next": null }), false),
            Call::Lab(Lab::Fault(FaultSpec::LoseReplies(..))) if !self.scenario.description.uses_proxy => {
                return Err(Problem { is_unknown_name: true, ..crate::script::needs_proxy() });
            }
            Call::Lab(call) if has_lab => match call {
                Lab::Session(_) | Lab::Fault(_) | Lab::Background(..) => (0.into(), true),
                Lab::Version => (bson!([8, 0, 0]), false),
                Lab::WithTransaction(..) => ("run".into(), false),
                Lab::Oplog(_) | Lab::ServerLog(_) => (bson!([]), false),
                _ => (doc! {}.into(), false),
            },
            other => return Err(misplaced(&other, hook)),
        };
        self.is_blind |= !is_true_to_life;
        Ok(answer)
    }
}

/// Of the right shape, so that the function gets as far as it can.
fn reply(operation: &Operation) -> Bson {
    let id = |doc: &Document| doc.get("_id").cloned().unwrap_or_else(|| bson::oid::ObjectId::new().into());
    match &operation.action {
        Action::InsertOne(doc) => bson!({ "acknowledged": true, "insertedId": id(doc) }),
        Action::InsertMany(docs) => {
            let ids: Document = docs.iter().enumerate().map(|(index, doc)| (index.to_string(), id(doc))).collect();
            bson!({ "acknowledged": true, "insertedIds": ids })
        }
        Action::Update { .. } | Action::Replace { .. } => {
            bson!({ "matchedCount": 1, "modifiedCount": 1, "upsertedCount": 0 })
        }
        Action::Delete { .. } => bson!({ "deletedCount": 1 }),
        Action::Find(_) | Action::Aggregate(_) => bson!([{}]),
        Action::Distinct { .. } | Action::CollectionNames => bson!([]),
        Action::Count(_) => 1.into(),
        Action::CreateIndex { name, .. } => name.into(),
        _ => bson!({}),
    }
}
