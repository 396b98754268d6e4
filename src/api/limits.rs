//! Finds the edges that a suite reaches by itself, such as the last seat of one event among many. It is all pure.

use std::collections::VecDeque;
use std::rc::Rc;

use itertools::Itertools;

use super::edge::{Look, Watch};
use super::sample::Sample;
use crate::data::hash;
use crate::oracle::{Seen, Touch};
use crate::proxy::http::Message;
use crate::trace::step::Step;

const MOST_ALIKE: usize = 2;
/// So many requests of a route are kept, to find the last one that was about an object.
const MOST_RECENT: usize = 50;

/// Of one route.
#[derive(Default)]
pub struct Limits {
    pub reached: Vec<Limit>,
    recent: VecDeque<LetThrough>,
}

/// The last request that was let through, and the next one about its object, which fared otherwise.
pub struct Limit {
    pub last: Rc<Sample>,
    pub next: Rc<Message>,
    /// It is surely one on the number of documents.
    pub is_of_a_count: bool,
    /// The same for limits at which the same happens.
    kind: u64,
}

struct LetThrough {
    sample: Rc<Sample>,
    writes: Vec<Touch>,
    /// Of the requests about its object, up to itself.
    watch: Watch,
}

impl Limits {
    /// Takes each request of the route that has an answer, with its steps.
    pub fn add(&mut self, sample: &Rc<Sample>, steps: &[Step], seen: &Seen) {
        let is_refused = sample.status >= 400 || sample.changed.is_empty();
        if is_refused && self.recent.is_empty() {
            return;
        }
        let touches = seen.touches_of_call(steps);
        let look = Look::of(Some(sample.status), false, steps, &sample.values.slots);
        let mut watch = Watch::new(look.clone());
        if let Some(last) = self.last_about(&touches) {
            watch = last.watch.clone();
            let is_refused = is_refused || sample.signs.show_failure(&last.sample.signs);
            // Otherwise a change may come from what the two were sent.
            let is_one_more =
                last.watch.is_steady && last.sample.growth.is_some() && places(&last.sample) == places(sample);
            // An unknown user or object is no limit.
            let is_unknown = [401, 404].contains(&sample.status) && last.sample.request.path() != sample.request.path();
            let change = watch.add(look).or(is_refused.then_some(0));
            if let Some(change) = change.filter(|_| is_refused && !is_unknown || !is_refused && is_one_more) {
                // One that asks for too much says little of the one before it.
                let asks_the_same = last.sample.request.body.bytes() == sample.request.body.bytes();
                let kind = hash((change, asks_the_same));
                let is_of_a_count = last.sample.growth.as_ref().is_some_and(|growth| growth.is_at_its_limit(steps));
                self.keep(Limit { last: last.sample.clone(), next: sample.request.clone(), is_of_a_count, kind });
            }
        }
        if !is_refused {
            let writes = touches.into_iter().filter(|touch| touch.is_write).collect();
            self.recent.push_back(LetThrough { sample: sample.clone(), writes, watch });
            self.recent.drain(..self.recent.len().saturating_sub(MOST_RECENT));
        }
    }

    /// Every request may touch its user's document, so the one that it has most in common with counts.
    fn last_about(&self, touches: &[Touch]) -> Option<&LetThrough> {
        let in_common =
            |it: &&LetThrough| it.writes.iter().filter(|write| touches.iter().any(|own| own.meets(write))).count();
        self.recent.iter().max_by_key(in_common).filter(|it| in_common(it) > 0)
    }

    fn keep(&mut self, limit: Limit) {
        let alike = self.reached.iter().filter(|it| it.kind == limit.kind).collect_vec();
        if alike.len() < MOST_ALIKE && alike.iter().all(|it| !Rc::ptr_eq(&it.last, &limit.last)) {
            self.reached.push(limit);
        }
    }
}

fn places(sample: &Sample) -> Vec<&str> {
    sample.values.slots.iter().map(|slot| slot.place.name()).sorted().dedup().collect()
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use crate::api::tests::{Sent, recorded};
    use crate::trace::step::{Edit, Step};

    /// Each request is for a bus, and gets a status and a seat of some state, or none. Gives the edges by position.
    fn edges(requests: &[(i32, u16, Option<&str>)]) -> Vec<usize> {
        let lines: Vec<_> = requests.iter().map(|(bus, ..)| format!("POST /buses/{bus}")).collect();
        let sent = requests.iter().zip(&lines).map(|(&(bus, status, state), line)| {
            let seat = |state| Step::made(0, "app.seats", Edit::Insert(doc! { "bus": bus, "state": state }), vec![]);
            let read = Step::filtered("app.seats", doc! { "bus": bus }, Edit::None, vec![]);
            Sent { status, steps: [read].into_iter().chain(state.map(seat)).collect(), ..Sent::new(line) }
        });
        let recording = recorded(sent.collect());
        recording.routes["POST /buses/{id}"].limits.reached.iter().map(|limit| limit.last.position).collect()
    }

    #[test]
    fn an_edge_is_the_last_request_for_the_same_object_whatever_the_refusal_looks_like() {
        let seat = |bus| (bus, 200, Some("in"));
        for next in [(1, 409, None), (1, 200, None), (1, 500, None), (1, 202, Some("in")), (1, 200, Some("waiting"))] {
            assert_eq!(edges(&[seat(1), seat(2), seat(1), seat(2), next]), [2], "{next:?}");
        }
        assert_eq!(edges(&[seat(1), seat(1), seat(1), (2, 409, None)]), [0_usize; 0]);
    }
}
