//! Groups the recorded requests into routes and cases, and keeps a few of each case whole.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hyper::Method;
use itertools::Itertools;

use super::aim::{History, Known};
use super::limits::Limits;
use super::slots::slots;
use super::values::Values;
use crate::data::{Counts, Moment, hash};
use crate::proxy::http::{Exchange, LARGEST_BODY, Message, route};
use crate::results::StepKind;
use crate::trace::step::Step;

pub const MOST_CASES: usize = 6;
const MOST_OF_A_CASE: usize = 2;

#[derive(Default)]
pub struct Routes {
    pub all: BTreeMap<String, Route>,
    pub history: History,
    pub requests: usize,
    /// It has failed, perhaps only because `lab` refused a connection or a login, so it may lack requests.
    pub is_suite_hindered: bool,
}

#[derive(Default)]
pub struct Route {
    pub requests: u64,
    pub writes: bool,
    /// Of its requests that write, by the commands that they send.
    pub cases: Vec<(u64, Vec<Rc<Sample>>)>,
    pub limits: Limits,
    /// Its requests that write, and that a case had no room for.
    pub passed_over: u64,
    /// Why some of its requests cannot be tried.
    pub not_tried: BTreeSet<String>,
    /// One of its requests has come to nothing, perhaps only because `lab` refused a connection or a login.
    pub is_hindered: bool,
}

/// When `lab` last refused a connection or a login, as seen from a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Refused {
    Earlier,
    DuringIt,
}

/// A request that writes, with all that is needed to send it again.
pub struct Sample {
    pub position: usize,
    pub route: String,
    pub request: Message,
    pub status: u16,
    pub before: Moment,
    pub values: Values,
    pub written: BTreeSet<String>,
    /// With those that it tried to write, and found nothing to change in.
    pub touched: BTreeSet<String>,
}

/// One request, as it was recorded.
pub struct Recorded {
    pub exchange: Exchange,
    pub before: Moment,
    pub steps: Vec<Step>,
    /// All that was written meanwhile, by anybody.
    pub counts: Counts,
    pub refusal: Option<Refused>,
}

impl Refused {
    /// A service may connect once, as it starts, so an earlier refusal may explain a server's error too.
    fn may_explain(self, method: &Method, status: Option<u16>, has_written: bool) -> bool {
        match status {
            None | Some(500..) => true,
            _ if self == Self::Earlier || method.is_safe() => false,
            Some(status) => status >= 400 || !has_written,
        }
    }
}

impl Sample {
    pub fn known(&self) -> Known<'_> {
        Known { request: &self.request, route: &self.route, values: &self.values, position: self.position }
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.written.is_disjoint(&other.touched) || !other.written.is_disjoint(&self.touched)
    }
}

impl Routes {
    /// One that `lab` could not take by itself.
    pub fn add_passed(&mut self, request: &Message, why: &str) {
        let route = self.all.entry(route(request, |_| false)).or_default();
        route.requests += 1;
        route.not_tried.insert(why.to_owned());
    }

    pub fn add(&mut self, Recorded { exchange, before, mut steps, counts, refusal }: Recorded) {
        steps.retain(|step| !step.is_background);
        let status = exchange.status();
        let mut values = Values::without_slots(&steps, exchange.response.as_ref());
        let request = exchange.request;
        let position = self.requests;
        // A counter may have the name of its route.
        let is_a_name = |segment: &str| {
            request.path().split('/').nth(1) == Some(segment)
                || steps.iter().any(|it| it.request.collection() == segment)
        };
        // Metrics may have the name of an action, as in /orders/7/pay.
        let plain = route(&request, |_| false);
        let is_an_action =
            |segment: &str| plain.ends_with(&format!("{{id}}/{segment}")) && !segment.contains(char::is_numeric);
        let name = route(&request, |segment| values.looks_up(segment) && !is_a_name(segment) && !is_an_action(segment));
        values.slots = slots(&request, &name);
        self.history.add(&name, &values);
        self.requests += 1;

        let namespaces = |is_wanted: fn(&Step) -> bool| {
            steps.iter().filter(move |it| is_wanted(it)).flat_map(|it| it.request.namespaces.iter().cloned())
        };
        let written: BTreeSet<String> = namespaces(Step::has_written).filter(|name| counts.total(name) > 0).collect();
        let touched = namespaces(|step| step.request.kind != StepKind::Other).collect();
        let shapes = steps.iter().map(|step| step.request.shape).sorted().dedup().collect_vec();
        let case = hash((&shapes, status.map(|status| status / 100)));
        let route = self.all.entry(name.clone()).or_default();
        route.requests += 1;
        route.writes |= !written.is_empty();
        route.is_hindered |= refusal.is_some_and(|it| it.may_explain(&request.method, status, !written.is_empty()));
        let is_refused = status.is_some_and(|status| status < 500 && (status >= 400 || written.is_empty()));
        if let Some(status) = status.filter(|_| is_refused && !steps.is_empty() && request.body.bytes().is_some()) {
            route.limits.refuse(&request, status, &shapes);
        }
        let known = route.cases.iter().position(|(each, _)| *each == case);
        let why = match status {
            _ if written.is_empty() => return,
            None | Some(500..) => "it failed in the suite".to_owned(),
            _ if request.body.bytes().is_none() => format!("its body is over the limit of {LARGEST_BODY}"),
            _ if known.is_none() && route.cases.len() == MOST_CASES => {
                format!("its cases after the first {MOST_CASES}")
            }
            Some(status) => {
                if known.is_none() {
                    route.cases.push((case, Vec::new()));
                }
                let at = known.unwrap_or(route.cases.len() - 1);
                let sample =
                    Rc::new(Sample { position, route: name, request, status, before, values, written, touched });
                if !is_refused {
                    route.limits.let_through(sample.clone());
                }
                match &mut route.cases[at].1 {
                    samples if samples.len() < MOST_OF_A_CASE => samples.push(sample),
                    _ => route.passed_over += 1,
                }
                return;
            }
        };
        route.not_tried.insert(why);
    }

    /// A request that was refused before it looked its id up belongs to the route of those that did.
    pub fn join_alike(&mut self) {
        let fits = |template: &str, name: &str| {
            template != name
                && template
                    .split('/')
                    .zip_longest(name.split('/'))
                    .all(|it| it.both().is_some_and(|(a, b)| a == b || a == "{id}"))
        };
        let templates = self.all.keys().filter(|name| name.contains("{id}")).cloned().collect_vec();
        for name in self
            .all
            .iter()
            .filter(|(_, route)| !route.writes && route.not_tried.is_empty())
            .map(|(name, _)| name.clone())
            .collect_vec()
        {
            if let Some(template) =
                templates.iter().find(|template| fits(template, &name) && self.all.contains_key(*template))
            {
                let alike = self.all.remove(&name).unwrap_or_default();
                let route = self.all.entry(template.clone()).or_default();
                route.requests += alike.requests;
                route.is_hindered |= alike.is_hindered;
            }
        }
    }
}

impl Route {
    pub fn samples(&self) -> impl Iterator<Item = &Rc<Sample>> {
        self.cases.iter().flat_map(|(_, samples)| samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_may_explain_a_request_that_came_to_nothing() {
        let explains =
            |refusal: Refused, method, status, has_written| refusal.may_explain(&method, status, has_written);
        assert!(explains(Refused::Earlier, Method::GET, Some(500), false));
        assert!(explains(Refused::DuringIt, Method::POST, Some(402), true));
        assert!(explains(Refused::DuringIt, Method::POST, Some(200), false));
        assert!(!explains(Refused::DuringIt, Method::POST, Some(200), true));
        assert!(!explains(Refused::DuringIt, Method::GET, Some(404), false));
        assert!(!explains(Refused::Earlier, Method::POST, Some(400), false));
    }
}
