//! Finds where a suite runs a route into a limit, such as the last seat. Only there can a race overstep it.

use std::rc::Rc;

use super::recording::Sample;
use crate::data::hash;
use crate::proxy::http::Message;

const MOST: usize = 6;
const MOST_ALIKE: usize = 2;

/// Of one route.
#[derive(Default)]
pub struct Limits {
    pub reached: Vec<Limit>,
    /// The refusals of a new kind that there was no room for.
    pub passed_over: u64,
    /// The last request that was let through.
    latest: Option<Rc<Sample>>,
}

/// The last request that was let through, and one after it that looked at the data and was refused.
pub struct Limit {
    pub last: Rc<Sample>,
    pub refused: Rc<Message>,
    /// The same for refusals with the same commands and status.
    refusal: u64,
}

impl Limits {
    pub fn let_through(&mut self, sample: Rc<Sample>) {
        self.latest = Some(sample);
    }

    /// `shapes` are those of its commands.
    pub fn refuse(&mut self, request: &Rc<Message>, status: u16, shapes: &[u64]) {
        let Some(last) = &self.latest else { return };
        // An unknown user or object is no limit.
        if [401, 404].contains(&status) && last.request.path() != request.path() {
            return;
        }
        let refusal = hash((shapes, status));
        let alike = || self.reached.iter().filter(|limit| limit.refusal == refusal);
        let is_known = alike().count() == MOST_ALIKE || alike().any(|limit| Rc::ptr_eq(&limit.last, last));
        if is_known {
            return;
        }
        if self.reached.len() < MOST {
            self.reached.push(Limit { last: last.clone(), refused: request.clone(), refusal });
        } else {
            self.passed_over += 1;
        }
    }
}
