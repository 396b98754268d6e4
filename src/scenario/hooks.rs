//! Runs the functions of a scenario that run once in a trial: `setup`, `script`, `meanwhile` and `verify`.

use std::rc::Rc;

use bson::{Document, RawBson};
use mongodb::Database;
use mongodb::options::{DatabaseOptions, WriteConcern};

use super::Scenario;
use super::call::ASSERT_CHECK;
use super::js::{Ended, JsEngine};
use crate::load::Ledger;
use crate::mongo::FailureKind;
use crate::problem::{Place, Problem, Result};
use crate::script::{Hook, ScriptHost, ScriptResources, TrialContext, Work};

/// They share one copy of the module's variables.
pub struct HookRunner {
    engine: JsEngine,
    context: Rc<TrialContext>,
    /// For `setup` and `verify`: no proxy, and majority writes.
    direct: Database,
    /// Of `script` or `meanwhile`, which may be dropped at any point.
    live: Option<ScriptHost<'static>>,
}

impl HookRunner {
    pub fn new(
        scenario: &Scenario,
        params: &Document,
        context: Rc<TrialContext>,
        client: &mongodb::Client,
    ) -> Result<Self> {
        let engine = scenario.engine_for(&context, params)?;
        for text in scenario.sources.take_printed() {
            context.user.say(text);
        }
        let majority = DatabaseOptions::builder().write_concern(WriteConcern::majority()).build();
        Ok(Self { engine, direct: client.database_with_options(&context.database, majority), context, live: None })
    }

    pub async fn setup(&mut self) -> Result<()> {
        self.run_plain(Hook::Setup, RawBson::Undefined, None).await
    }

    pub async fn verify(&mut self, strategy: &str, ledger: &mut Ledger) -> Result<()> {
        self.run_plain(Hook::Verify, strategy.into(), Some(ledger)).await
    }

    /// `results` has what each actor of a race returned or threw, by name.
    pub async fn verify_race(&mut self, results: &Document) -> Result<()> {
        self.run_plain(Hook::Verify, crate::mongo::value::raw(results)?.into(), None).await
    }

    async fn run_plain(&mut self, hook: Hook, argument: RawBson, ledger: Option<&mut Ledger>) -> Result<()> {
        let mut host = ScriptHost::plain(hook, self.context.clone(), &self.direct, ledger);
        let ended = self.engine.run(hook, argument, &mut host).await?;
        self.judge(hook, ended)
    }

    /// `hook` is `script` or `meanwhile`.
    pub async fn run_with_lab(&mut self, hook: Hook, resources: ScriptResources) -> Result<()> {
        let host = self.live.insert(ScriptHost::with_lab(hook, self.context.clone(), resources));
        let ended = self.engine.run(hook, RawBson::Undefined, host).await?;
        self.judge(hook, ended)
    }

    /// Ends `script` or `meanwhile`. Says what it did, and where it was if it was still running.
    pub fn stop(&mut self) -> (Work, Option<Place>) {
        let cut_off = self.engine.halt();
        (self.live.take().map(ScriptHost::close).unwrap_or_default(), cut_off)
    }

    fn judge(&self, hook: Hook, ended: Ended) -> Result<()> {
        let log = &self.context.log;
        let (failure, place) = match ended {
            Ended::Returned(_) | Ended::Stopped(_) => return Ok(()),
            Ended::AssertionFailed(message, place) => {
                return log.check(ASSERT_CHECK, false, "true".into(), message, place.as_ref());
            }
            Ended::Threw(failure, place) => (failure, place),
        };
        let message = format!("`{hook}` met {failure}");
        Err(match hook {
            _ if failure.is_unauthorized() && !self.context.deployment.is_own() => {
                Problem::inconclusive(message).help("lab needs a user who may read and write databases named lab_…")
            }
            Hook::Script | Hook::Meanwhile => {
                let name = "no database error is unexpected";
                return log.check(name, false, "no error".into(), failure.to_string(), place.as_ref());
            }
            _ if failure.kind == FailureKind::Network => Problem::trouble(message),
            _ => Problem::mistake(message),
        }
        .at(place))
    }
}
