//! What all the jobs of a run add to.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Instant;

use itertools::Itertools;

use super::plan::Scene;
use super::sample::Sample;
use super::work::Work;
use crate::coverage::{Gap, State, Ticket};
use crate::engine::{LeftOutOfFaults, RunRecord, time_left};
use crate::notice::User;

pub struct SoFar<'a> {
    pub record: &'a RefCell<RunRecord>,
    pub left_out: RefCell<LeftOutOfFaults>,
    /// The last that a trial has got.
    number: Cell<u32>,
    /// Those whose faults are not all done.
    routes: RefCell<HashMap<String, Unfinished>>,
    user: &'a User,
    began: Instant,
    /// The cost of all the work, and of that which is done.
    expected: Cell<f64>,
    done: Cell<f64>,
}

struct Unfinished {
    ticket: Ticket,
    samples: usize,
    /// Each with the position of its sample.
    gaps: Vec<(usize, Gap)>,
}

impl<'a> SoFar<'a> {
    /// The rest is of the plan.
    pub fn new(
        record: &'a RefCell<RunRecord>,
        user: &'a User,
        routes: Vec<(String, Ticket)>,
        work: &Work,
        scenes: &[Scene],
    ) -> Self {
        let samples = work.faults.iter().counts_by(|faults| &scenes[faults.scene].0[0].sample.route);
        let unfinished = |(route, ticket)| {
            let samples = samples[&route];
            (route, Unfinished { ticket, samples, gaps: Vec::new() })
        };
        Self {
            record,
            left_out: RefCell::default(),
            number: Cell::default(),
            routes: RefCell::new(routes.into_iter().map(unfinished).collect()),
            user,
            began: Instant::now(),
            expected: work.cost().into(),
            done: Cell::default(),
        }
    }

    pub fn next_number(&self) -> u32 {
        self.number.update(|number| number + 1);
        self.number.get()
    }

    pub fn settle(&self, ticket: Ticket, state: State) {
        self.record.borrow_mut().coverage.settle(ticket, state);
    }

    /// For each sample that gets faults, once they are done. `gap` is what has kept it from them.
    pub fn end_faults(&self, sample: &Sample, gap: Option<Gap>) {
        let mut routes = self.routes.borrow_mut();
        let Some(mut route) = routes.remove(&sample.route) else { return };
        route.gaps.extend(gap.map(|gap| (sample.position, gap)));
        route.samples -= 1;
        if route.samples > 0 {
            routes.insert(sample.route.clone(), route);
        } else {
            let first = route.gaps.into_iter().min_by_key(|(position, _)| *position);
            self.settle(route.ticket, first.map_or(State::Tried, |(_, gap)| State::Gap(gap)));
        }
    }

    /// Adds to the cost of the plan's work.
    pub fn expect(&self, cost: f64) {
        self.expected.update(|expected| expected + cost);
    }

    /// Shows the time that the whole run still needs. `what` has just been done.
    pub fn advance(&self, cost: f64, what: &str) {
        self.done.update(|done| done + cost);
        let share = (self.done.get() / self.expected.get()).min(1.0);
        if share > 0.0 {
            self.user.notices.progress(&format!("{}; {what}", time_left(self.began, share)), share);
        }
    }

    /// Puts on record what the trials of faults have left out.
    pub fn close(&self) {
        self.record.borrow_mut().coverage.add_limits(self.left_out.borrow().lines(1, super::trials::APP));
    }
}
