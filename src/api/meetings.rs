//! Which requests meet in a race, and what it means if one of them fails alone. It is all pure.

use std::rc::Rc;

use itertools::Itertools;

use super::aim::History;
use super::recording::{Route, Sample};
use super::values::{Stored, Values, is_key};
use crate::coverage::{Gap, GapCause, State};
use crate::data::looks_generated;
use crate::proxy::http::Message;
use crate::results::Routes;
use crate::trace::{Refusal, Trace};

/// Two requests that meet. The second is aimed at the first, and both start from the first's data.
#[derive(Clone)]
pub struct Meeting {
    pub first: Rc<Sample>,
    pub second: Rc<Sample>,
    /// Sent as it is in the second's place: a request that the suite saw refused after the first.
    pub refused: Option<Rc<Message>>,
}

pub fn all(routes: &[&Route]) -> Vec<Meeting> {
    let meeting = |first: &Rc<Sample>, second: &Rc<Sample>| Meeting {
        first: first.clone(),
        second: second.clone(),
        refused: None,
    };
    let cases = routes.iter().flat_map(|route| route.cases.values()).collect_vec();
    let limits = || routes.iter().flat_map(|route| &route.limits.reached);
    // Two requests of one case may set different values, which one request sent twice cannot.
    let own = cases.iter().flat_map(|samples| samples.iter().combinations_with_replacement(2));
    let own = own
        .chain(limits().map(|limit| vec![&limit.last; 2]))
        .unique_by(|it| (it[0].position, it[1].position))
        .map(|it| meeting(it[0], it[1]));
    // One caller may be able to take only one seat, so it takes two for the last.
    let rivals = limits()
        .filter(|limit| !is_same(&limit.refused, &limit.last.request))
        .map(|limit| Meeting { refused: Some(limit.refused.clone()), ..meeting(&limit.last, &limit.last) });
    let firsts = cases.iter().map(|samples| &samples[0]);
    let others = firsts.permutations(2).filter(|it| it[0].meets(it[1])).map(|it| meeting(it[0], it[1]));
    own.chain(rivals).chain(others).collect()
}

fn is_same(a: &Message, b: &Message) -> bool {
    (&a.method, &a.target, &a.headers, a.body.bytes()) == (&b.method, &b.target, &b.headers, b.body.bytes())
}

fn is_an_error(failure: Option<Refusal>) -> bool {
    matches!(failure, Some(Refusal::Status(500..) | Refusal::Error))
}

impl Meeting {
    pub fn routes(&self) -> Routes {
        Routes::of_race([&self.first.route, &self.second.route])
    }

    pub fn is_with_itself(&self) -> bool {
        Rc::ptr_eq(&self.first, &self.second) && self.refused.is_none()
    }

    /// The second request re-aimed, and also as it is if it is about one of the first's documents as it is.
    /// There is none if that would be the first request again.
    pub fn seconds(&self, history: &History) -> Vec<Rc<Message>> {
        let Self { first, second, refused } = self;
        if self.is_with_itself() || refused.is_some() {
            return vec![refused.as_ref().unwrap_or(&first.request).clone()];
        }
        let aimed = history.aim(second.known(), first.known());
        let mut seconds = Vec::new();
        let is_as_it_was = is_same(&aimed, &second.request);
        if !is_as_it_was {
            seconds.push(Rc::new(aimed));
        }
        if is_as_it_was || first.values.shares_a_document(&second.values) {
            seconds.push(second.request.clone());
        }
        seconds.retain(|second| !is_same(second, &first.request));
        seconds
    }

    /// The collection in which the second has looked in vain for its own object, although the first has one there.
    fn unaimed_in(&self, alone: &Trace) -> Option<String> {
        let first = &self.first.values;
        let second = &self.second.values;
        let is_unaimed = |it: &Stored| {
            let names_an_object = is_key(&it.field)
                || looks_generated(&it.value)
                || second.slots.iter().any(|slot| slot.value == it.value);
            let is_the_firsts = first.found().chain(&first.stored).contains(it);
            let first_has_one = first.found().any(|own| own.collection == it.collection);
            names_an_object && second.found().contains(it) && !is_the_firsts && first_has_one
        };
        let looked_up = Values::without_slots(&alone.steps, None).looked_up.into_iter();
        looked_up.filter(|(_, has_found)| !has_found).map(|(it, _)| it).find(is_unaimed).map(|it| it.collection)
    }

    /// For a second request that was `sent` alone on the first one's data, and has failed there.
    pub fn state_if_refused(&self, sent: &Message, alone: &Trace) -> State {
        let end = alone.first_end();
        let lack = match end.failure() {
            _ if self.refused.is_some() => None,
            Some(Refusal::Status(401)) if !self.first.request.credentials().is_empty() => Some("user".to_owned()),
            // The first one's user may lack the role that it takes.
            Some(Refusal::Status(403)) if sent.credentials() != self.second.request.credentials() => {
                Some("user".to_owned())
            }
            Some(Refusal::Status(412)) => Some("version".to_owned()),
            _ => self.unaimed_in(alone).map(|collection| format!("document in {collection}")),
        };
        let status = end.last_request().and_then(|it| it.status).map_or("no answer".to_owned(), |it| it.to_string());
        let first = &self.first.route;
        let second = &self.second.route;
        let lacks_its_test = self.second.place.is_some() && (alone.steps.is_empty() || is_an_error(end.failure()));
        match lack {
            None if lacks_its_test && self.refused.is_none() => {
                let reason = format!(
                    "in the test of {first}, {second} got {status}; it may need the stubs, the keys or the app of its own test (--serve)"
                );
                State::Gap(Gap::new(&self.routes(), GapCause::NotAimed, reason))
            }
            Some(lack) => {
                let reason =
                    format!("lab could not aim {second} at the {lack} of {first}, and it got {status} (lab race)");
                State::Gap(Gap::new(&self.routes(), GapCause::NotAimed, reason))
            }
            None => State::Needless(format!("on the data that {first} starts from, {second} fails alone ({status})")),
        }
    }
}
