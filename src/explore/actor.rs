//! An actor, as a schedule meets it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::problem::Result;
use crate::trace::Answer;
use crate::trace::step::{Reply, Request};

pub trait Actor {
    /// Starts it if need be, and waits until it has stopped before a command, has ended or is blocked. It is silent if it
    /// does none of that within `patience`. `None` if the server neither answers it nor holds it up until `deadline`.
    async fn status(&mut self, patience: Duration, deadline: Instant) -> Result<Option<Status>>;
    fn start(&mut self);
    /// Lets a command go that it has stopped before.
    fn release(&mut self, request: &Rc<Request>);
    fn reply_to(&self, request: &Rc<Request>) -> Option<Rc<Reply>>;
}

#[derive(Clone)]
pub enum Status {
    NotStarted,
    Before(Rc<Request>),
    Blocked,
    /// It may be waiting for a lock outside MongoDB.
    Silent,
    Ended(Rc<Answer>),
}
