//! `run.json`.

use serde::{Deserialize, Serialize};

use super::words::words;
use crate::secret;

pub const FORMAT: u32 = 1;

words! {
    /// In rising order of precedence: of several trials, the greatest is the run's.
    Verdict {
        Held = "held",
        Inconclusive = "inconclusive",
        Violated = "violated",
        Error = "error",
        Interrupted = "interrupted",
    }
}

words! {
    RunKind {
        Load = "load",
        Script = "script",
        App = "app",
        Race = "race",
        Api = "api",
    }
}

/// The settings of a run by name, as the user would type them.
pub type Settings = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Meta {
    pub format: u32,
    pub id: String,
    pub label: Option<String>,
    pub scenario: String,
    /// The scenario's own file in `scenario/`.
    pub file: String,
    pub kind: RunKind,
    pub about: String,
    /// `interrupted` until the run ends, so that a crash leaves the truth behind.
    pub verdict: Verdict,
    pub seed: u64,
    pub started: jiff::Timestamp,
    pub finished: Option<jiff::Timestamp>,
    pub reasons: Vec<Reason>,
    pub warnings: Vec<String>,
    /// In words: "3 members in Docker".
    pub deployment: String,
    pub settings: Settings,
    pub machine: Machine,
    pub versions: Versions,
}

/// Why a trial, or the whole run, showed nothing or could not go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    pub trial: Option<u32>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub os: String,
    pub arch: String,
    pub kernel: String,
    pub cores: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    pub server: String,
    pub driver: String,
    pub lab: String,
}

impl Meta {
    pub fn new(scenario: &str, kind: RunKind, deployment: String, versions: Versions) -> Self {
        Self {
            format: FORMAT,
            id: String::new(),
            label: None,
            scenario: scenario.to_owned(),
            file: String::new(),
            kind,
            about: String::new(),
            verdict: Verdict::Interrupted,
            seed: 0,
            started: jiff::Timestamp::now(),
            finished: None,
            reasons: Vec::new(),
            warnings: Vec::new(),
            deployment,
            settings: Settings::new(),
            machine: Machine {
                os: std::env::consts::OS.to_owned(),
                arch: std::env::consts::ARCH.to_owned(),
                kernel: crate::machine::kernel(),
                cores: crate::machine::cores(),
            },
            versions,
        }
    }

    /// The settings come first, since their flags say what is a secret in the rest.
    pub(super) fn without_secrets(mut self) -> Self {
        for value in self.settings.values_mut() {
            if let Ok(words) = Vec::<String>::deserialize(&*value) {
                *value = secret::hide_words(&words).into();
            } else if let Some(text) = value.as_str() {
                *value = secret::hide(text).into();
            }
        }
        let reasons = self.reasons.iter_mut().map(|reason| &mut reason.text);
        for text in [&mut self.about].into_iter().chain(&mut self.label).chain(&mut self.warnings).chain(reasons) {
            *text = secret::hide(text).into_owned();
        }
        self
    }

    /// A setting as text; the values of a list are separated by commas.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.settings.contains_key(name).then(|| self.setting_values(name).join(","))
    }

    pub fn setting_values(&self, name: &str) -> Vec<String> {
        let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match self.settings.get(name) {
            Some(serde_json::Value::Array(values)) => values.iter().map(text).collect(),
            value => value.map(text).into_iter().collect(),
        }
    }

    /// Whether the files may end in the middle of a row.
    pub fn is_cut_short(&self) -> bool {
        self.finished.is_none() || self.verdict == Verdict::Error
    }
}
