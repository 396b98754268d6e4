//! How the lower layers reach the user without printing, and learn that the user wants to stop.

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use crate::problem::{Problem, Result};

pub trait Notices {
    /// A line about what is happening now.
    fn say(&self, text: &str);
    /// How far a long piece of work has come, from 0 to 1. That is NaN if its end is not known.
    fn progress(&self, what: &str, share: f64);
    fn progress_ended(&self);
}

#[derive(Clone)]
pub struct User {
    pub notices: Rc<dyn Notices>,
    /// Cancelled by Ctrl-C, SIGTERM or SIGHUP.
    pub interrupt: CancellationToken,
}

impl User {
    pub fn say(&self, text: impl AsRef<str>) {
        self.notices.say(text.as_ref());
    }

    /// For a part of some work that the user is told of as a whole.
    pub fn untold(&self) -> Self {
        Self { notices: Rc::new(Silence), ..self.clone() }
    }

    /// Runs `work`, and drops it if the user interrupts.
    pub async fn unless_interrupted<T, E: From<Problem>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(Problem::interrupted().into()))
    }
}

pub struct Silence;

impl Notices for Silence {
    fn say(&self, _: &str) {}

    fn progress(&self, _: &str, _: f64) {}

    fn progress_ended(&self) {}
}
