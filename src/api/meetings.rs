//! Which recorded requests meet in a race. It is all pure.

use std::rc::Rc;

use itertools::Itertools;

use super::route::Route;
use super::sample::Sample;
use crate::proxy::http::Message;
use crate::results::Routes;

/// Two requests that meet. Both start from the first one's data, and the second is made to fit it.
#[derive(Clone)]
pub struct Meeting {
    pub first: Rc<Sample>,
    pub second: Rc<Sample>,
    pub reason: Reason,
}

#[derive(Clone)]
pub enum Reason {
    /// They are of one case, or one writes a collection that the other uses.
    Usual,
    /// They have met the other way round. But only the later one's data may have the objects of both.
    LaterData,
    /// This request ran into a limit after the first. It is sent as it is, in the second's place.
    Limit(Rc<Message>),
}

pub fn all(routes: &[&Route]) -> Vec<Meeting> {
    let cases = routes.iter().flat_map(|route| route.cases.values()).collect_vec();
    let limits = || routes.iter().flat_map(|route| &route.limits.reached);
    // Two requests of one case may set different values, which one request sent twice cannot.
    let own = cases.iter().flat_map(|case| {
        let of_other_fields = case.of_other_fields.iter().map(|other| vec![&case.samples[0], other]);
        case.samples.iter().combinations_with_replacement(2).chain(of_other_fields)
    });
    let own = own
        .chain(limits().map(|limit| vec![&limit.last; 2]))
        .unique_by(|it| (it[0].position, it[1].position))
        .map(|it| Meeting::new(it[0], it[1]));
    // One caller may be able to take only one seat, so it takes two for the last.
    let rivals = limits()
        .filter(|limit| !limit.next.is_same(&limit.last.request))
        .map(|limit| Meeting { reason: Reason::Limit(limit.next.clone()), ..Meeting::new(&limit.last, &limit.last) });
    let twos = cases.iter().filter_map(|case| case.samples.iter().collect_array());
    let reversed = twos.map(|[earlier, later]| Meeting { reason: Reason::LaterData, ..Meeting::new(later, earlier) });
    let firsts = cases.iter().map(|case| &case.samples[0]);
    let others = firsts.permutations(2).filter(|it| it[0].meets(it[1])).map(|it| Meeting::new(it[0], it[1]));
    own.chain(reversed).chain(rivals).chain(others).collect()
}

impl Meeting {
    fn new(first: &Rc<Sample>, second: &Rc<Sample>) -> Self {
        Self { first: first.clone(), second: second.clone(), reason: Reason::Usual }
    }

    pub fn routes(&self) -> Routes {
        Routes::of_race([&self.first.route, &self.second.route])
    }

    pub fn is_with_itself(&self) -> bool {
        Rc::ptr_eq(&self.first, &self.second) && matches!(self.reason, Reason::Usual)
    }
}
