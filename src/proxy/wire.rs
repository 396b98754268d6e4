//! What the lanes of one subject share: the steps of the trial, and what is known of background work.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use bson::Timestamp;

use super::background::Background;
use super::tracker::ClusterFacts;
use crate::results::{AppFault, StepKind};
use crate::trace::access::Names;
use crate::trace::step::{Request, Step};

pub struct Wire {
    /// Straight to the cluster.
    pub(super) client: mongodb::Client,
    /// How long a command is lost at most, and how long a transaction stays open whose commit was lost.
    pub longest_loss: Duration,
    pub facts: RefCell<ClusterFacts>,
    pub background: RefCell<Background>,
    pub steps: RefCell<Vec<Step>>,
    pub fired: RefCell<Vec<(usize, AppFault)>>,
    /// The time at which the trial's starting data can be read.
    pub(super) start: Cell<Option<Timestamp>>,
    /// The shapes that have come during calls.
    pub(super) own: RefCell<HashSet<u64>>,
    /// The writes that passed during a call because their transaction began like background work, by shape.
    pub(super) carried: RefCell<HashMap<u64, String>>,
    /// A service did a call's kind of work, or changed data, when its call was taken to be over.
    pub saw_late_work: Cell<bool>,
    /// A command may have changed a collection's definition.
    pub saw_other_command: Cell<bool>,
    pub saw_change_stream: Cell<bool>,
    pub written_databases: RefCell<Names>,
}

impl Wire {
    pub fn new(client: &mongodb::Client, facts: ClusterFacts, timeout: Duration) -> Self {
        Self {
            client: client.clone(),
            longest_loss: timeout / 12,
            facts: facts.into(),
            background: Default::default(),
            steps: Default::default(),
            fired: Default::default(),
            start: Default::default(),
            own: Default::default(),
            carried: Default::default(),
            saw_late_work: Default::default(),
            saw_other_command: Default::default(),
            saw_change_stream: Default::default(),
            written_databases: Default::default(),
        }
    }

    pub fn begin_trial(&self, start: Option<Timestamp>) {
        self.steps.take();
        self.fired.take();
        self.start.set(start);
    }

    pub fn has_background(&self) -> bool {
        !self.background.borrow().texts().is_empty()
    }

    /// A write of a call that was never held.
    pub fn carried_write(&self) -> Option<String> {
        let carried = self.carried.borrow();
        let background = self.background.borrow();
        carried.iter().filter(|(shape, _)| !background.has(**shape)).map(|(_, text)| text).min().cloned()
    }

    pub(super) fn note(&self, request: &Request) {
        self.saw_other_command.update(|saw| saw || request.kind == StepKind::Other);
        if request.kind.is_write() {
            let databases = request.namespaces.iter().filter_map(|name| Some(name.split_once('.')?.0.to_owned()));
            self.written_databases.borrow_mut().extend(databases);
        }
    }

    /// Waits until nothing has come for a while but what keeps coming, or `limit` has passed, and learns from that.
    /// The while is the start of `quiet` if nothing has come at all, and otherwise its end. Says whether anything came.
    pub async fn listen(&self, quiet: Range<Duration>, limit: Duration) -> bool {
        let began = Instant::now();
        let is_quiet = || {
            let now = Instant::now();
            let background = self.background.borrow();
            let quiet = if background.has_heard_nothing() { quiet.start } else { quiet.end };
            (now - background.last_stray(now).unwrap_or(began).max(began) >= quiet).then_some(())
        };
        crate::wait::until(limit.max(quiet.end), async || is_quiet()).await;
        let mut background = self.background.borrow_mut();
        let has_heard = !background.has_heard_nothing();
        background.conclude(Instant::now());
        for step in self.steps.borrow_mut().iter_mut() {
            step.is_background |= background.has(step.request.shape);
        }
        has_heard
    }
}
