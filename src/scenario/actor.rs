//! A scenario as one actor of a race runs it.

use std::rc::Rc;

use bson::{Bson, Document, RawBson, doc};
use mongodb::Database;

use super::Scenario;
use super::call::ASSERT_CHECK;
use super::js::{Ended, Entry, Part};
use crate::mongo::value::{Style, parsed, render};
use crate::problem::{Problem, Result};
use crate::script::{Hook, ScriptHost, TrialContext};
use crate::seed::{Purpose, Seed};
use crate::trace::{Answer, Refusal};

impl Scenario {
    pub fn actor_names(&self, params: &Document) -> Result<Vec<String>> {
        let mut engine = self.engine(Part::Whole, params, Seed(0, 1))?;
        let names = engine.compute(Entry::Hook(Hook::Actors), RawBson::Undefined).map_err(|it| self.annotate(it))?;
        bson::deserialize_from_bson(parsed(names.as_raw_bson_ref()))
            .map_err(|_| self.blame("actors", Problem::mistake("`actors` must be, or return, an object of functions")))
    }

    /// Each run of an actor has its own copy of the module's variables, and the same random numbers.
    pub fn actor(
        &self,
        index: usize,
        params: &Document,
        context: Rc<TrialContext>,
        database: &Database,
    ) -> Result<impl Future<Output = Result<Answer>> + use<>> {
        let mut engine = self.engine_for(&context, params)?;
        engine.reseed(context.seed.generator(Purpose::Script, &[index as u64 + 1]));
        let mut host = ScriptHost::plain(Hook::Actors, context.clone(), database, None);
        Ok(async move {
            let ended = engine.run(Hook::Actors, RawBson::Int32(index as i32), &mut host).await?;
            host.end_sessions().await;
            let failure = |text, error: Document| Answer {
                failure: Some(Refusal::Error),
                result: doc! { "error": error },
                text,
                ..Answer::default()
            };
            let success = |text, result: Document| Answer {
                parts: vec![(String::new(), result.clone())],
                result,
                text,
                ..Answer::default()
            };
            Ok(match ended {
                Ended::Returned(value) => match parsed(value.as_raw_bson_ref()) {
                    Bson::Undefined => success("ends".to_owned(), Document::new()),
                    value => success(format!("returns {}", render(&value, Style::Shell, 70)), doc! { "value": value }),
                },
                Ended::Threw(error, _) => {
                    // The server's own message has names and numbers that differ from one run to the next.
                    let message = error.brief();
                    let kind = error.kind.to_string();
                    let fields = doc! { "message": &message, "kind": kind, "code": error.code, "codeName": &error.code_name, "errorLabels": &error.labels };
                    failure(format!("fails with {message}"), fields)
                }
                Ended::Stopped(_) => {
                    let reason = host.rejection.take().unwrap_or_default();
                    failure(format!("rejects: {reason}"), doc! { "message": reason })
                }
                Ended::AssertionFailed(message, place) => {
                    context.log.check(ASSERT_CHECK, false, "true".into(), message.clone(), place.as_ref())?;
                    failure("fails an assert".to_owned(), doc! { "message": message })
                }
            })
        })
    }
}
