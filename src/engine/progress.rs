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

impl<'a> Progress<'a> {
    pub fn new(user: &'a User, noun: &'static str, total: usize) -> Self {
        Self { user, noun, total, done: 0, began: Instant::now() }
    }

    /// `what` is that which has just been done.
    pub fn advance(&mut self, what: &str) {
        self.done += 1;
        let left = self
            .total
            .checked_sub(self.done)
            .map(|left| self.began.elapsed().as_secs_f64() * left as f64 / self.done as f64);
        let left = left.map_or("more than expected".to_owned(), |seconds| {
            format!("about {} left", span(Duration::from_secs(seconds.ceil() as u64)))
        });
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
