//! A run while it is being saved: its verdict so far, its reasons and its warnings.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{TrialLog, Warning, verdict};
use crate::problem::{Kind, Problem, Result};
use crate::results::{Meta, Reason, RunWriter, Summary, Variant, Verdict};
use crate::text::counted;

pub struct RunLog {
    pub writer: Rc<RunWriter>,
    meta: Meta,
    verdict: Verdict,
    /// The first warning of each topic, its trial, and how many more trials had one.
    warnings: Vec<(Warning, u32, u64)>,
}

pub struct Ended {
    pub folder: PathBuf,
    pub verdict: Verdict,
    /// What cut the run short.
    pub problem: Option<Problem>,
}

impl RunLog {
    pub fn start(results: &Path, mut meta: Meta, params: &[String]) -> Result<Self> {
        let writer = Rc::new(RunWriter::create(results, &mut meta, params)?);
        Ok(Self { writer, meta, verdict: Verdict::Held, warnings: Vec::new() })
    }

    pub fn begin_trial(&self, trial: u32, repeat: u32, variant: Variant) -> (Rc<TrialLog>, Summary) {
        let summary = Summary {
            run: self.meta.id.clone(),
            scenario: self.meta.scenario.clone(),
            server_version: self.meta.versions.server.clone(),
            verdict: Verdict::Held,
            figures: Default::default(),
            trial,
            repeat,
            variant,
        };
        (Rc::new(TrialLog::new(trial, self.writer.clone())), summary)
    }

    /// Saves a trial. An error means that the run cannot go on.
    pub fn end_trial(&mut self, log: &TrialLog, mut summary: Summary, stopped: Result<()>) -> Result<()> {
        let findings = log.close();
        summary.verdict = summary
            .verdict
            .max(findings.verdict)
            .max(stopped.as_ref().err().map_or(Verdict::Held, verdict::of_problem));
        self.verdict = self.verdict.max(summary.verdict);
        self.writer.add_summary(&summary);
        let (inconclusive, fatal) = match stopped {
            Err(problem) if problem.kind == Kind::Inconclusive => (Some(problem.to_string()), Ok(())),
            other => (None, other),
        };
        // A trial that was cut short leaves faults unfired and checks unmade, which is no news.
        let reasons =
            if inconclusive.is_some() || fatal.is_err() { Vec::from_iter(inconclusive) } else { findings.reasons };
        self.meta.reasons.extend(reasons.into_iter().map(|text| Reason { trial: Some(log.trial), text }));
        for warning in findings.warnings {
            match self.warnings.iter_mut().find(|(first, ..)| first.topic == warning.topic) {
                Some((_, trial, more)) => *more += u64::from(*trial != log.trial),
                None => self.warnings.push((warning, log.trial, 0)),
            }
        }
        fatal.and(self.save())
    }

    /// Saves a trial that could not be finished. What that means for the run is left to its gap, which may be accepted.
    pub fn end_trial_with_gap(&mut self, log: &TrialLog, mut summary: Summary) -> Result<()> {
        let verdict = log.close().verdict;
        self.raise(verdict);
        summary.verdict = summary.verdict.max(verdict).max(Verdict::Inconclusive);
        self.writer.add_summary(&summary);
        self.save()
    }

    /// Saves the checks of what came before the trials and has no row of its own.
    pub fn end_preparation(&mut self, log: &TrialLog) {
        let closed = log.close();
        self.verdict = self.verdict.max(closed.verdict);
        self.meta.reasons.extend(closed.reasons.into_iter().map(|text| Reason { trial: None, text }));
        self.warnings.extend(closed.warnings.into_iter().map(|warning| (warning, 0, 0)));
    }

    /// For a finding that no trial's row has.
    pub fn raise(&mut self, verdict: Verdict) {
        self.verdict = self.verdict.max(verdict);
    }

    /// Adds to the run's description.
    pub fn set(&mut self, name: &str, value: impl Into<serde_json::Value>) {
        self.meta.settings.insert(name.to_owned(), value.into());
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// A reason why the run as a whole shows nothing.
    pub fn doubt(&mut self, text: String) {
        self.raise(Verdict::Inconclusive);
        self.meta.reasons.push(Reason { trial: None, text });
    }

    /// A warning about the run as a whole, which is given once.
    pub fn warn(&mut self, text: String) {
        if self.warnings.iter().all(|(known, ..)| known.text != text) {
            self.warnings.push((Warning { topic: "", text }, 0, 0));
        }
    }

    fn save(&mut self) -> Result<()> {
        let text = |(warning, trial, more): &(Warning, u32, u64)| match (trial, more) {
            (0, _) => warning.text.clone(),
            (_, 0) => format!("trial {trial}: {}", warning.text),
            _ => format!("trial {trial} (and {}): {}", counted(*more, "other"), warning.text),
        };
        self.meta.warnings = self.warnings.iter().map(text).collect();
        self.writer.save_meta(&self.meta)
    }

    pub fn finish(mut self, stopped: Result<()>) -> Ended {
        let mut problem = stopped.err();
        if let Some(problem) = &problem {
            self.verdict = self.verdict.max(verdict::of_problem(problem));
            let reason = Reason { trial: None, text: problem.to_string() };
            self.meta.reasons.extend(Some(reason).filter(|_| problem.kind != Kind::Interrupted));
        }
        problem.take_if(|problem| problem.kind == Kind::Inconclusive);
        self.meta.verdict = self.verdict;
        self.meta.finished = Some(jiff::Timestamp::now());
        self.writer.hide_late_secrets();
        let problem = problem.or(self.save().err());
        Ended { folder: self.writer.folder().to_owned(), verdict: self.verdict, problem }
    }
}
