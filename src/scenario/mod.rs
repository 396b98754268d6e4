//! Finds and loads scenario files, and binds the JavaScript API. The only place that knows JavaScript.

mod actor;
mod call;
pub mod catalog;
mod client;
mod description;
mod hooks;
mod js;
mod mix;
mod rehearsal;
pub mod scaffold;
mod sources;

use std::path::PathBuf;
use std::rc::Rc;

use bson::{Bson, Document, RawBson};

pub use client::ClientRecipe;
pub use description::{Description, LoadDefaults, Param};
pub use hooks::HookRunner;

use self::js::{Entry, JsEngine, Part};
use self::sources::Sources;
use crate::mongo::value::parsed;
use crate::problem::{Problem, Result};
use crate::results::RunKind;
use crate::script::{Hook, TrialContext};
use crate::seed::{Purpose, Seed};

pub struct Scenario {
    pub name: String,
    pub description: Description,
    sources: Rc<Sources>,
}

impl Scenario {
    /// `None` if `may_be_helper`, and the file only has code for other files to import.
    fn load(sources: Sources, may_be_helper: bool) -> Result<Option<Self>> {
        let sources = Rc::new(sources);
        let load = || {
            let described = start(&sources, Part::Whole, Seed(0, 1))?.compute(Entry::Describe, RawBson::Undefined)?;
            let Bson::Document(described) = parsed(described.as_raw_bson_ref()) else {
                unreachable!("the prelude describes a module as a document")
            };
            if may_be_helper && description::is_helper(&description::export_names(&described)) {
                return Ok(None);
            }
            let name = sources.entry.rsplit_once('.').map_or(sources.entry.as_str(), |(stem, _)| stem).to_owned();
            Ok(Some(Self { name, description: Description::read(described, &sources)?, sources: sources.clone() }))
        };
        load().map_err(|problem| sources.annotate(problem))
    }

    pub fn kind(&self) -> RunKind {
        if self.description.has(Hook::Script) {
            RunKind::Script
        } else if self.description.has(Hook::Actors) {
            RunKind::Race
        } else {
            RunKind::Load
        }
    }

    /// What to give `lab run` for it.
    pub fn argument(&self) -> String {
        self.sources.path().unwrap_or_else(|| self.name.clone())
    }

    /// The files as they were read, the scenario's own first.
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        self.sources.files()
    }

    /// Gives a problem that arose in this scenario its full path and its source excerpt.
    pub fn annotate(&self, problem: Problem) -> Problem {
        self.sources.annotate(problem)
    }

    /// Places a problem at the name that its message quotes, or else at an export.
    pub fn blame(&self, export: &str, problem: Problem) -> Problem {
        let quoted = problem.message.split('`').nth(1).and_then(|word| self.sources.find_word(word));
        self.annotate(problem.at(quoted.or_else(|| self.sources.find_export(export))))
    }

    pub fn load_defaults(&self, params: &Document, seed: Seed) -> Result<LoadDefaults> {
        let load = self
            .engine(Part::Whole, params, seed)
            .and_then(|mut engine| engine.compute(Entry::Hook(Hook::Load), RawBson::Undefined));
        LoadDefaults::read(parsed(load.map_err(|problem| self.annotate(problem))?.as_raw_bson_ref()))
            .map_err(|problem| self.blame("load", problem))
    }

    fn engine_for(&self, trial: &TrialContext, params: &Document) -> Result<JsEngine> {
        self.engine(Part::Whole, params, trial.seed).inspect(|engine| engine.set_database(&trial.database))
    }

    fn engine(&self, part: Part, params: &Document, seed: Seed) -> Result<JsEngine> {
        let mut engine = start(&self.sources, part, seed)?;
        engine.set_params(params).map(|()| engine)
    }
}

fn start(sources: &Rc<Sources>, part: Part, seed: Seed) -> Result<JsEngine> {
    // Every engine evaluates the top level, and what it prints there should be shown once.
    sources.take_printed();
    JsEngine::start(sources, part, seed.generator(Purpose::Script, &[]))
}
