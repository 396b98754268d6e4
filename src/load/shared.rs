//! What the clients of a trial have in common.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use mongodb::Database;

use super::Plan;
use super::meter::Meter;
use super::queue::Queues;
use crate::trial::TrialLog;

pub struct Shared {
    pub plan: Plan,
    pub database: Database,
    pub log: Rc<TrialLog>,
    pub meter: RefCell<Meter>,
    pub queues: Queues,
    pub is_stopped: Cell<bool>,
}

impl Shared {
    pub fn is_warm(&self, time: Instant) -> bool {
        time >= self.log.began() + self.plan.warmup
    }
}
