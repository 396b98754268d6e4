//! Finds where a suite runs a route into a limit, such as the last seat. Only there can a race overstep it.

use std::rc::Rc;

use super::routes::Sample;
use crate::data::hash;
use crate::proxy::http::Message;

const MOST: usize = 6;
const MOST_ALIKE: usize = 2;

/// Of one route.
#[derive(Default)]
pub struct Limits {
    pub reached: Vec<Limit>,
    /// The last request that was let through.
    latest: Option<Rc<Sample>>,
}

/// The last request that was let through, and one after it that looked at the data and was refused.
pub struct Limit {
    pub last: Rc<Sample>,
    pub refused: Message,
    pub status: u16,
    /// The same for refusals with the same commands and status.
    refusal: u64,
}

impl Limits {
    pub fn let_through(&mut self, sample: Rc<Sample>) {
        self.latest = Some(sample);
    }

    /// `shapes` are those of its commands.
    pub fn refuse(&mut self, request: &Message, status: u16, shapes: &[u64]) {
        let Some(last) = &self.latest else { return };
        // An unknown user or object is no limit.
        if [401, 404].contains(&status) && last.request.path() != request.path() {
            return;
        }
        let refusal = hash((shapes, status));
        let alike = || self.reached.iter().filter(|limit| limit.refusal == refusal);
        let has_room = self.reached.len() < MOST && alike().count() < MOST_ALIKE;
        let is_known = alike().any(|limit| Rc::ptr_eq(&limit.last, last));
        if has_room && !is_known {
            self.reached.push(Limit { last: last.clone(), refused: request.clone(), status, refusal });
        }
    }
}
