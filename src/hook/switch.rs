//! Hands each command of a test's process to the lane of the request that sent it.

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use bson::RawDocument;

use crate::proxy::{Command, Lane, Mode, OnReply, OnRequest, Tap};

pub struct Switch {
    lanes: Vec<Rc<Lane>>,
    /// No test is running then, so all that comes is the app's.
    pub is_paused: Cell<bool>,
    /// In a race, a command has come that either request may have sent.
    saw_untied_command: Cell<bool>,
    /// One with no mark has come while a test's own request was under way.
    pub has_passed_over_a_read: Cell<bool>,
}

impl Switch {
    pub fn new(lanes: &[Rc<Lane>]) -> Rc<Self> {
        Rc::new(Self {
            lanes: lanes.to_vec(),
            is_paused: false.into(),
            saw_untied_command: false.into(),
            has_passed_over_a_read: false.into(),
        })
    }

    pub fn take_untied_command(&self) -> bool {
        self.saw_untied_command.take()
    }

    /// There is none for a command of the tests themselves.
    fn lane_of(&self, command: &Command) -> Option<&Rc<Lane>> {
        let first = &self.lanes[0];
        if let Some(actor) = command.actor {
            return self.lanes.get(actor);
        }
        // A write during a request may be that of a worker which the request has woken.
        if !self.is_paused.get() {
            let is_during_a_request = first.mode.get() == Mode::Watching && !command.is_housekeeping();
            self.has_passed_over_a_read
                .update(|has| has || is_during_a_request && first.is_called.get() && !command.is_write());
            return (is_during_a_request && command.is_write()).then_some(first);
        }
        let mut busy = self.lanes.iter().filter(|lane| matches!(lane.mode.get(), Mode::Watching | Mode::Holding));
        let lane = busy.next().unwrap_or(first);
        if busy.next().is_some() && lane.takes_for_a_calls(command) {
            self.saw_untied_command.set(true);
        }
        Some(lane)
    }
}

#[async_trait(?Send)]
impl Tap for Switch {
    async fn request(&self, command: &Command) -> OnRequest {
        match self.lane_of(command) {
            Some(lane) => lane.request(command).await,
            None => OnRequest::Send,
        }
    }

    async fn reply(&self, command: &Command, reply: Option<&RawDocument>) -> OnReply {
        match self.lanes.iter().find(|lane| lane.has_under_way(command)) {
            Some(lane) => lane.reply(command, reply).await,
            None => OnReply::Pass,
        }
    }
}
