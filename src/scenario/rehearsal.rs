//! Runs a scenario without a server, to find its mistakes before a cluster starts.
//!
//! Calls get made-up answers. Until the first of them every error is real; after it only an unknown
//! name is, since anything else could come from the answer.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bson::{Bson, Document, RawBson, bson};
use futures_util::FutureExt;

use super::js::{Ended, Entry, JsEngine, Part};
use super::{Scenario, client};
use crate::cluster::Needs;
use crate::fault::Requires;
use crate::mongo::MadeUp;
use crate::problem::{Place, Problem, Result};
use crate::results::RunKind;
use crate::script::{Answer, Anywhere, Call, Hook, Host, Lab, SessionCall, SessionVerb};
use crate::seed::{Purpose, Seed};

const MOST_CALLS: usize = 1000;
const BLIND_COMPUTATION: Duration = Duration::from_millis(500);

impl Scenario {
    /// With `thoroughly`, also the functions that use the database.
    pub fn rehearse(&self, params: &Document, seed: Seed, thoroughly: bool) -> Result<()> {
        let rehearse = || {
            let new = || self.engine(Part::Whole, params, seed).map(|engine| (Rehearsal::new(self, &engine), engine));
            let actors = if self.kind() == RunKind::Race { self.actor_names(params)? } else { Vec::new() };
            for index in (0..actors.len()).filter(|_| thoroughly) {
                let (mut rehearsal, mut engine) = new()?;
                rehearsal.play(&mut engine, Hook::Actors, RawBson::Int32(index as i32))?;
            }
            let mix = &self.description.mix.types;
            for kind in (0..mix.len().max(1)).filter(|_| self.kind() == RunKind::Load) {
                let (mut rehearsal, mut engine) = new()?;
                engine.reseed(seed.generator(Purpose::Request, &[1, 1]));
                let request = engine.compute(Entry::Hook(Hook::Request), client::type_name(mix, kind))?;
                if self.description.has(Hook::Keys) {
                    client::keys(&mut engine, &self.sources, &request)?;
                }
                thoroughly.then(|| rehearsal.play(&mut engine, Hook::Transaction, request)).transpose()?;
            }
            if thoroughly {
                let (mut rehearsal, mut engine) = new()?;
                let results = crate::mongo::value::raw(&actors.iter().map(|name| (name.clone(), bson!({}))).collect())?;
                let argument: RawBson = if actors.is_empty() { "loop".into() } else { results.into() };
                for hook in [Hook::Setup, Hook::Script, Hook::Meanwhile, Hook::Verify] {
                    if self.description.has(hook) {
                        rehearsal.play(&mut engine, hook, argument.clone())?;
                    }
                }
            }
            Ok(())
        };
        rehearse().map_err(|problem| self.annotate(problem))
    }
}

struct Rehearsal {
    uses_proxy: bool,
    needs: Needs,
    computation_limit: Rc<Cell<Duration>>,
    hook: Hook,
    calls: usize,
    is_blind: bool,
}

impl Rehearsal {
    fn new(scenario: &Scenario, engine: &JsEngine) -> Self {
        let uses_proxy = scenario.description.uses_proxy;
        Self {
            uses_proxy,
            needs: scenario.description.needs,
            computation_limit: engine.computation_limit(),
            hook: Hook::Setup,
            calls: 0,
            is_blind: false,
        }
    }

    fn has(&self, what: Requires) -> bool {
        match what {
            Requires::Proxy => self.uses_proxy,
            Requires::Links => self.needs.links,
        }
    }

    fn go_blind(&mut self) {
        self.is_blind = true;
        self.computation_limit.set(BLIND_COMPUTATION);
    }

    fn play(&mut self, engine: &mut JsEngine, hook: Hook, argument: RawBson) -> Result<()> {
        self.hook = hook;
        self.calls = 0;
        if hook == Hook::Verify {
            self.go_blind();
        }
        match engine.run(hook, argument, self).now_or_never().expect("a rehearsal never waits") {
            Ok(Ended::Returned(_)) => {}
            Err(problem) if problem.is_unknown_name || !self.is_blind => return Err(problem),
            // It was cut short, so what it left in the module's variables is not to be trusted.
            _ => self.go_blind(),
        }
        Ok(())
    }
}

impl Host for Rehearsal {
    async fn answer(&mut self, call: Call, _: Option<&Place>) -> Result<Answer> {
        let hook = self.hook;
        self.calls += 1;
        let (answer, is_true_to_life) = match call {
            _ if self.calls > MOST_CALLS => return Ok(Answer::Stop),
            Call::Reject(_) if matches!(hook, Hook::Transaction | Hook::Actors) => return Ok(Answer::Stop),
            Call::Anywhere(Anywhere::Skip(_)) => return Ok(Answer::Stop),
            Call::Send(_, SessionCall::Operate(operation)) => match operation.method.made_up {
                MadeUp::Exact(reply) => (reply(&operation), hook == Hook::Setup),
                MadeUp::Shaped(reply) => (reply(&operation), false),
            },
            Call::Import(..) if hook == Hook::Setup => (bson!({ "insertedCount": 1 }), false),
            Call::Check(_, judgement) => (Bson::Undefined, judgement.held),
            Call::Print(_) | Call::Observe(..) => (Bson::Undefined, true),
            Call::Send(..) | Call::Anywhere(_) => (Bson::Undefined, false),
            Call::ExpectViolation(_) if hook == Hook::Verify => (Bson::Undefined, true),
            Call::History(..) if hook == Hook::Verify => (bson!({ "requests": [], "next": null }), false),
            Call::Session(verb) if hook != Hook::Transaction => match verb {
                SessionVerb::Open(..) => (0.into(), true),
                verb => (matches!(verb, SessionVerb::WithTransaction(..)).into(), false),
            },
            Call::Lab(Lab::Fault(spec)) if let Some(what) = spec.requires.filter(|what| !self.has(*what)) => {
                return Err(Problem { is_unknown_name: true, ..what.missing() });
            }
            Call::Lab(call) if matches!(hook, Hook::Script | Hook::Meanwhile) => match call {
                Lab::Fault(_) | Lab::Background(..) | Lab::MemberSession(_) => (0.into(), true),
                Lab::Member(..) => (0.into(), false),
                Lab::Shards => (vec!["shard"; self.needs.shards].into(), false),
                Lab::Reached(_) | Lab::IsPrimary(_) | Lab::StepUp(_) => (true.into(), false),
                Lab::Version => (bson!([8, 0, 0]), false),
                Lab::Oplog(_) | Lab::ServerLog(_) => (bson!([]), false),
                Lab::Blocked(_) | Lab::Join(_) | Lab::Undo(_) => (bson!({}), false),
            },
            other => return Err(other.misplaced(hook)),
        };
        if !is_true_to_life {
            self.go_blind();
        }
        Ok(Answer::value(answer))
    }
}
