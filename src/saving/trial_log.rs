//! Everything that one trial records, on one clock.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use super::Notebook;
use crate::problem::{Place, Result};
use crate::results::{Check, Requirement, RunWriter, Status, Step, Summary, Verdict, millis};
use crate::trace::checks::Checks;

pub struct TrialLog {
    pub trial: u32,
    pub writer: Rc<RunWriter>,
    began: Cell<Instant>,
    checks: RefCell<Checks>,
    judged: Cell<bool>,
    doubts: RefCell<Vec<String>>,
    warnings: RefCell<Vec<Warning>>,
}

/// Warnings of one topic are reported once for a run.
pub struct Warning {
    pub topic: &'static str,
    pub text: String,
}

/// What a pure judge has to say about a trial.
#[derive(Debug, PartialEq)]
pub enum Finding {
    Check {
        name: &'static str,
        held: bool,
        expected: String,
        actual: String,
    },
    Observation(&'static str, String),
    Doubt(String),
    /// With its topic.
    Warning(&'static str, String),
}

/// What a trial's checks and doubts add up to.
pub struct Closed {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl TrialLog {
    pub fn new(trial: u32, writer: Rc<RunWriter>) -> Self {
        Self {
            trial,
            writer,
            began: Cell::new(Instant::now()),
            checks: Default::default(),
            judged: Default::default(),
            doubts: Default::default(),
            warnings: Default::default(),
        }
    }

    /// Sets time zero: setup is over, and the work begins.
    pub fn start_clock(&self) -> Instant {
        self.began.set(Instant::now());
        self.began.get()
    }

    pub fn began(&self) -> Instant {
        self.began.get()
    }

    pub fn time_ms(&self, at: Instant) -> f64 {
        millis(at.saturating_duration_since(self.began.get()))
    }

    /// A step that ended well.
    pub fn step(&self, session: &str, step: String, time: Range<Instant>, place: Option<&Place>) -> Step {
        Step { location: Place::cell(place), ..Step::new(self.trial, self.began(), session, step, &time) }
    }

    pub fn check(&self, name: &str, held: bool, expected: String, actual: String, place: Option<&Place>) -> Result<()> {
        self.judged.set(true);
        self.record(name, if held { Status::Held } else { Status::Violated }, expected, actual, place)
    }

    /// `rows` are those of this trial.
    pub fn require(&self, requirement: &Requirement, rows: &[Summary]) -> Result<()> {
        let Some((held, value)) = requirement.judge(rows) else {
            self.doubt(format!(
                "--require '{requirement}' met an empty cell: {} was not measured",
                requirement.subject()
            ));
            return Ok(());
        };
        self.check(&requirement.to_string(), held, requirement.expected(), value, None)
    }

    pub fn add_findings(&self, findings: Vec<Finding>) -> Result<()> {
        for finding in findings {
            match finding {
                Finding::Check { name, held, expected, actual } => self.check(name, held, expected, actual, None)?,
                Finding::Observation(name, value) => self.observe(name, value, None)?,
                Finding::Doubt(reason) => self.doubt(reason),
                Finding::Warning(topic, text) => self.warn(topic, text),
            }
        }
        Ok(())
    }

    pub fn add_notebook(&self, notebook: Notebook) -> Result<()> {
        notebook.rows().try_for_each(|row| self.checks.borrow_mut().record(Check { trial: self.trial, ..row }))
    }

    pub fn observe(&self, name: &str, value: String, place: Option<&Place>) -> Result<()> {
        self.record(name, Status::Observed, String::new(), value, place)
    }

    fn record(&self, name: &str, status: Status, expected: String, actual: String, at: Option<&Place>) -> Result<()> {
        let check = Check { trial: self.trial, name: name.into(), status, expected, actual, location: Place::cell(at) };
        self.checks.borrow_mut().record(check)
    }

    /// Whether any check has been made since this was last asked.
    pub fn take_judged(&self) -> bool {
        self.judged.take()
    }

    /// Puts `checks` in place of the trial's, and gives those. The caveat stays.
    pub fn swap_checks(&self, mut checks: Checks) -> Checks {
        checks.caveat = self.checks.borrow().caveat;
        self.checks.replace(checks)
    }

    pub fn add_checks(&self, checks: Checks) -> Result<()> {
        self.checks.borrow_mut().merge(checks)
    }

    pub fn awaits_a_violation(&self) -> bool {
        self.checks.borrow().awaits_a_violation()
    }

    pub fn expect_violation(&self, name: String) {
        self.judged.set(true);
        self.checks.borrow_mut().expect_violation(name);
    }

    /// If the trial ends while it has a caveat, that is saved in place of each tick.
    pub fn set_caveat(&self, caveat: Option<&'static str>) {
        self.checks.borrow_mut().caveat = caveat;
    }

    /// Makes the trial inconclusive, unless it turns out worse.
    pub fn doubt(&self, reason: impl Into<String>) {
        let mut doubts = self.doubts.borrow_mut();
        let reason = reason.into();
        if !doubts.contains(&reason) {
            doubts.push(reason);
        }
    }

    pub fn warn(&self, topic: &'static str, text: impl Into<String>) {
        self.warnings.borrow_mut().push(Warning { topic, text: text.into() });
    }

    pub fn forget_warnings(&self) {
        self.warnings.take();
    }

    /// Whether the trial would hold if it ended now.
    pub fn has_held_so_far(&self) -> bool {
        let (checks, missed) = self.checks.borrow().clone().close();
        super::verdict::of_checks(&checks, &[self.doubts.borrow().clone(), missed].concat()) == Verdict::Held
    }

    /// Saves the checks, and judges them.
    pub fn close(&self) -> Closed {
        let (checks, missed) = self.checks.take().close();
        for check in checks.iter() {
            self.writer.add(check);
        }
        let reasons = [self.doubts.take(), missed].concat();
        Closed { verdict: super::verdict::of_checks(&checks, &reasons), reasons, warnings: self.warnings.take() }
    }
}
