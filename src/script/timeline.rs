//! Records a script's steps as they end, and at the last those that never did.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use crate::load::Errors;
use crate::mongo::Failure;
use crate::problem::Place;
use crate::results::{Step, StepOutcome};
use crate::saving::TrialLog;

pub struct Timeline {
    log: Rc<TrialLog>,
    under_way: RefCell<BTreeMap<u64, Begun>>,
    count: Cell<u64>,
    errors: RefCell<Errors>,
    is_closed: Cell<bool>,
}

struct Begun {
    lane: String,
    what: String,
    start: Instant,
    place: Option<Place>,
}

/// A step that has begun.
pub struct OpenStep {
    timeline: Rc<Timeline>,
    number: u64,
}

impl Timeline {
    pub fn new(log: Rc<TrialLog>) -> Self {
        Self {
            log,
            under_way: Default::default(),
            count: Default::default(),
            errors: Default::default(),
            is_closed: Default::default(),
        }
    }

    pub fn begin(self: &Rc<Self>, lane: &str, what: String, place: Option<&Place>) -> OpenStep {
        let number = self.count.replace(self.count.get() + 1);
        let begun = Begun { lane: lane.to_owned(), what, start: Instant::now(), place: place.cloned() };
        self.under_way.borrow_mut().insert(number, begun);
        OpenStep { timeline: self.clone(), number }
    }

    pub fn record(
        &self,
        lane: &str,
        what: String,
        time: Range<Instant>,
        place: Option<&Place>,
        failure: Option<Blame>,
    ) {
        if self.is_closed.get() {
            return;
        }
        let mut step = self.log.step(lane, what, time, place);
        if let Some((method, failure)) = failure {
            self.errors.borrow_mut().add(method, place, failure);
            step = Step { outcome: StepOutcome::Error, code: failure.code, labels: failure.labels_cell(), ..step };
        }
        self.log.writer.add(&step);
    }

    pub fn close(&self) {
        self.is_closed.set(true);
        for Begun { lane, what, start, place } in self.under_way.take().into_values() {
            let step = self.log.step(&lane, what, start..Instant::now(), place.as_ref());
            self.log.writer.add(&Step { outcome: StepOutcome::Unfinished, ..step });
        }
        for row in self.errors.borrow().rows(self.log.trial).iter() {
            self.log.writer.add(row);
        }
    }
}

/// A failure, and the method that met it.
pub type Blame<'a> = (&'static str, &'a Failure);

impl OpenStep {
    pub fn append(&self, text: &str) {
        self.timeline.under_way.borrow_mut().entry(self.number).and_modify(|begun| begun.what += text);
    }

    pub fn finish(self, failure: Option<Blame>) {
        let begun = self.timeline.under_way.borrow_mut().remove(&self.number);
        if let Some(Begun { lane, what, start, place }) = begun {
            self.timeline.record(&lane, what, start..Instant::now(), place.as_ref(), failure);
        }
    }

    /// Forgets a step that other steps have come to stand for.
    pub fn cancel(self) {
        self.timeline.under_way.borrow_mut().remove(&self.number);
    }
}
