//! Says how many trials are done, and how long the rest will take.

use std::time::{Duration, Instant};

use crate::notice::User;
use crate::text::{counted, span};

pub struct Progress<'a> {
    user: &'a User,
    noun: &'static str,
    /// It may be an estimate.
    total: usize,
    pub done: usize,
    began: Instant,
}

/// "about 1m 20s left", for work of which this `share` is done.
pub fn time_left(began: Instant, share: f64) -> String {
    if share > 1.0 {
        return "more than expected".to_owned();
    }
    let seconds = began.elapsed().as_secs_f64() * (1.0 - share) / share;
    format!("about {} left", span(Duration::from_secs(seconds.ceil() as u64)))
}

impl<'a> Progress<'a> {
    pub fn new(user: &'a User, noun: &'static str, total: usize) -> Self {
        Self { user, noun, total, done: 0, began: Instant::now() }
    }

    /// `what` is that which has just been done.
    pub fn advance(&mut self, what: &str) {
        self.done += 1;
        let left = time_left(self.began, self.done as f64 / self.total as f64);
        let text = format!(
            "{} done, {left}{}{what}",
            counted(self.done as u64, self.noun),
            if what.is_empty() { "" } else { "; " }
        );
        self.user.notices.progress(&text, self.done as f64 / self.total.max(self.done) as f64);
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.user.notices.progress_ended();
    }
}
