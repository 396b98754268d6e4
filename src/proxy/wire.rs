//! What the lanes of one subject share: the steps of the trial, and what is known of background work.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use bson::Timestamp;

use super::Command;
use super::background::Background;
use super::tracker::ClusterFacts;
use crate::data::Mark;
use crate::results::{AppFault, StepKind};
use crate::trace::access::Names;
use crate::trace::faults::Strike;
use crate::trace::step::{Request, Step};

pub struct Wire {
    /// Straight to the cluster.
    pub(super) client: mongodb::Client,
    /// How long a command is lost if its driver's timeout is not waited for, and how long a transaction stays open whose
    /// commit was lost.
    pub longest_loss: Duration,
    /// The longest timeout of a driver's that a loss lasts for.
    pub(super) longest_deadline: Duration,
    /// A driver went on resending a lost command until that was let through.
    pub(super) saw_patient_driver: Cell<bool>,
    pub(super) facts: RefCell<ClusterFacts>,
    pub(super) background: RefCell<Background>,
    pub(super) steps: RefCell<Vec<Step>>,
    pub(super) fired: RefCell<Vec<(usize, AppFault)>>,
    /// The time at which the trial's starting data can be read.
    pub(super) start: Cell<Option<Timestamp>>,
    /// The shapes that have come during calls.
    pub(super) own: RefCell<HashSet<u64>>,
    /// The writes that passed during a call because their transaction began like background work, by shape.
    pub(super) carried: RefCell<HashMap<u64, String>>,
    /// A service did a call's kind of work, or changed data, when its call was taken to be over.
    pub(super) saw_late_work: Cell<bool>,
    /// A command may have changed a collection's definition.
    pub(super) saw_other_command: Cell<bool>,
    pub(super) saw_change_stream: Cell<bool>,
    /// A poll has found work in this trial.
    pub(super) saw_a_find: Cell<bool>,
    /// Work that was set aside has changed data.
    pub(super) was_disturbed: Cell<bool>,
    written_databases: RefCell<Names>,
}

impl Wire {
    pub fn new(client: &mongodb::Client, facts: ClusterFacts, timeout: Duration) -> Self {
        Self {
            client: client.clone(),
            longest_loss: timeout / 12,
            longest_deadline: timeout * 3 / 4,
            saw_patient_driver: Default::default(),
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
            saw_a_find: Default::default(),
            was_disturbed: Default::default(),
            written_databases: Default::default(),
        }
    }

    /// `mark` has its starting data.
    pub fn begin_trial(&self, mark: &Mark) {
        self.steps.take();
        self.fired.take();
        self.saw_a_find.set(false);
        self.start.set(mark.time());
        self.facts.borrow_mut().indirect_collections = mark.indirect_collections();
    }

    /// For another copy of the same service.
    pub fn learn_from(&self, other: &Self) {
        self.background.borrow_mut().learn_from(&other.background());
        self.own.borrow_mut().extend(other.own.borrow().iter());
        self.saw_change_stream.update(|saw| saw || other.saw_change_stream());
    }

    /// Those of the trial so far.
    pub fn steps(&self) -> Ref<'_, Vec<Step>> {
        self.steps.borrow()
    }

    /// The faults of the trial so far, each with its actor.
    pub fn fired(&self) -> Vec<(usize, AppFault)> {
        self.fired.borrow().clone()
    }

    pub fn note_fired(&self, strike: &Strike) {
        self.fired.borrow_mut().push((strike.actor, strike.fault));
    }

    pub fn facts(&self) -> Ref<'_, ClusterFacts> {
        self.facts.borrow()
    }

    pub fn background(&self) -> Ref<'_, Background> {
        self.background.borrow()
    }

    pub fn written_databases(&self) -> Ref<'_, Names> {
        self.written_databases.borrow()
    }

    pub fn saw_other_command(&self) -> bool {
        self.saw_other_command.get()
    }

    pub fn saw_change_stream(&self) -> bool {
        self.saw_change_stream.get()
    }

    /// The time that a driver's resends have outlasted, if any have.
    pub fn outlasted(&self) -> Option<Duration> {
        self.saw_patient_driver.get().then_some(self.longest_deadline)
    }

    pub fn take_late_work(&self) -> bool {
        self.saw_late_work.take()
    }

    pub fn take_disturbance(&self) -> bool {
        self.was_disturbed.take()
    }

    pub fn has_background(&self) -> bool {
        !self.background.borrow().texts().is_empty()
    }

    /// Nobody has called since `time`, so what has come since then is no call's work.
    pub fn note_rest_since(&self, time: Instant) {
        self.background.borrow_mut().note_strays_since(time);
    }

    /// From now on, such work is no step of any call, unless a call has sent the like.
    pub fn set_strays_aside(&self) {
        self.background.borrow_mut().set_strays_aside(&self.own.borrow());
        self.saw_late_work.set(false);
    }

    /// What earlier calls did after their replies must not make the like, in the next call, seem to keep coming.
    pub fn listen_afresh(&self) {
        self.background.borrow_mut().forget_all_but_polls();
    }

    /// Waits until each poll of a collection that the trial has written has been answered once more. Says whether background
    /// work may be under way.
    pub async fn wait_for_polls(&self, limit: Duration) -> bool {
        let written =
            self.steps().iter().filter(|it| it.has_written()).flat_map(|it| it.request.namespaces.clone()).collect();
        let began = Instant::now();
        let has_come = async || (!self.background().awaits_a_poll(&written, began, Instant::now())).then_some(());
        crate::wait::briskly(limit, has_come).await;
        self.has_had_background_work() || self.background().may_have_found_work(&written, began)
    }

    /// In this trial.
    pub fn has_had_background_work(&self) -> bool {
        self.saw_a_find.get() || self.steps().iter().any(|step| step.is_background)
    }

    /// For a service that has just been started: as [`Self::listen`], but nothing that comes is late.
    pub async fn listen_to_a_start(&self, quiet: Duration, limit: Duration) -> bool {
        let saw_late_work = self.saw_late_work.get();
        let written = self.background.borrow_mut().begin_anew(Instant::now());
        let has_heard = self.listen(quiet..quiet, limit, async || false).await;
        self.background.borrow_mut().written = written;
        self.saw_late_work.set(saw_late_work);
        has_heard
    }

    /// A write of a call that was never held.
    pub fn carried_write(&self) -> Option<String> {
        let carried = self.carried.borrow();
        let background = self.background.borrow();
        carried.iter().filter(|(shape, _)| !background.has(**shape)).map(|(_, text)| text).min().cloned()
    }

    pub(super) fn note(&self, command: &Command, request: &Request) {
        if command.body.get_str("viewOn").is_ok() {
            self.facts.borrow_mut().indirect_collections.extend(request.namespaces.iter().cloned());
        }
        self.saw_other_command.update(|saw| saw || request.kind == StepKind::Other);
        if request.kind.is_write() {
            let databases = request.namespaces.iter().filter_map(|name| Some(name.split_once('.')?.0.to_owned()));
            self.written_databases.borrow_mut().extend(databases);
        }
    }

    /// Waits until nothing has come for a while but what keeps coming, or `limit` has passed, and learns from that.
    /// The while is the start of `quiet` if nothing has come at all, and otherwise its end. Says whether anything came.
    /// `is_at_rest` may know sooner that nothing can come.
    pub async fn listen(&self, quiet: Range<Duration>, limit: Duration, is_at_rest: impl AsyncFn() -> bool) -> bool {
        let began = Instant::now();
        let is_quiet = || {
            let now = Instant::now();
            let background = self.background.borrow();
            let quiet = if background.has_heard_nothing() { quiet.start } else { quiet.end };
            now - background.last_stray(now).unwrap_or(began).max(began) >= quiet
        };
        crate::wait::until(limit.max(quiet.end), async || (is_quiet() || is_at_rest().await).then_some(())).await;
        let mut background = self.background.borrow_mut();
        let has_heard = !background.has_heard_nothing();
        background.conclude(Instant::now());
        for step in self.steps.borrow_mut().iter_mut() {
            step.is_background |= background.has(step.request.shape);
        }
        has_heard
    }
}
