//! Groups the recorded requests into routes and cases, and keeps a few of each case whole.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use hyper::Method;
use indexmap::IndexMap;
use itertools::Itertools;

use super::aim::History;
use super::changes::Changes;
use super::dictionary::Ids;
use super::edge::Growth;
use super::logins::Logins;
use super::order::Outline;
use super::pattern::fits;
use super::route::Route;
use super::sample::Sample;
use super::slots::slots;
use super::untried::Untried;
use super::values::{Values, collection_of};
use crate::data::{Counts, Ignored, Moment, Ties};
use crate::hook::Test;
use crate::oracle::Seen;
use crate::oracle::conflicts::Commands;
use crate::processes::Signs;
use crate::proxy::http::{Exchange, ID, Message, Operation, route};
use crate::results::StepKind;
use crate::trace::step::Step;

#[derive(Default)]
pub struct Recording {
    pub routes: BTreeMap<String, Route>,
    pub history: History,
    pub logins: Logins,
    pub requests: usize,
    /// The names that were taken for those of a route with an id, and may be routes of their own.
    pub joined: Vec<String>,
    pub ignored: Ignored,
    pub has_suite_failed: bool,
    /// `lab` has refused a connection or a login.
    pub has_refusals: bool,
    /// The suite has spoken something else than HTTP/1 to the service.
    pub has_other_protocol: bool,
    /// By route and class of status, whether it goes on working after its reply.
    pub works_late: HashMap<(String, Option<u16>), bool>,
    /// Of the requests that a hook has reported, in their order.
    pub ids: IndexMap<Place, Ids>,
    /// For each collection that a request has used, the databases that have it.
    pub databases: BTreeMap<String, BTreeSet<String>>,
    /// For each test, whether all that earlier requests had written was gone at its first.
    pub starts_afresh: HashMap<Test, bool>,
    pub changes: Changes,
    pub ties: Ties,
    /// The data when the suite was over.
    pub end: Moment,
    /// Some that are in no sample may belong to a request: a poller's, or reads that a hook could not tie to it.
    pub may_lack_commands: bool,
    /// Requests may meet elsewhere than in MongoDB.
    pub has_other_stores: bool,
}

/// What a request is known by in every run of a suite that has a hook.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub test: Test,
    /// Among that test's requests, from 1.
    pub number: usize,
}

/// When `lab` last refused a connection or a login, as seen from a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Refused {
    Earlier,
    DuringIt,
}

/// One request, as it was recorded.
pub struct Recorded {
    pub exchange: Exchange,
    pub test: Option<Test>,
    /// Only where the tests call the app in their own process.
    pub place: Option<Place>,
    pub before: Moment,
    pub steps: Vec<Step>,
    /// All that was written meanwhile, by anybody.
    pub counts: Counts,
    pub refusal: Option<Refused>,
    pub works_late: bool,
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

impl Recording {
    /// One that `lab` could not take by itself.
    pub fn add_passed(&mut self, request: &Message, why: Untried) {
        let route = self.routes.entry(route(request, |_| false)).or_default();
        route.requests += 1;
        route.can_write |= !request.method.is_safe() || why == Untried::WroteWithoutEnd;
        route.leave_out(why);
    }

    pub fn add(
        &mut self,
        Recorded { exchange, test, place, before, mut steps, counts, refusal, works_late }: Recorded,
    ) {
        steps.retain(|step| !step.is_background);
        let status = exchange.status();
        let signs = exchange.response.as_ref().map(|response| Signs::of(response, &steps)).unwrap_or_default();
        let values = Values::without_slots(&steps, exchange.response.as_ref());
        let request = Rc::new(exchange.request);
        let name = name_of(&request, &steps, &values);
        let values = values.with_slots(slots(&request, &name));
        self.history.add(&name, &values);
        self.logins.add(&request, &name, &before, &values);
        if let Some(place) = &place {
            self.ids.insert(place.clone(), Ids::sent_and_told(&name, &values));
        }
        for (database, name) in steps.iter().flat_map(|it| &it.request.namespaces).filter_map(|it| it.split_once('.')) {
            self.databases.entry(name.to_owned()).or_default().insert(database.to_owned());
        }
        let position = self.requests;
        self.requests += 1;
        let user = (status != Some(401)).then(|| self.history.users.add(position, &values)).flatten();

        let mut written = written_by(&steps);
        written.retain(|name| counts.total(name) > 0 || !self.ignored.has_any_part(name));
        let changed = collections(written.iter().filter(|name| counts.total(name) > 0));
        let only_reads = request.method.is_safe() || Operation::of(&request).is_some_and(|it| it.only_reads);
        let route = self.routes.entry(name.clone()).or_default();
        route.requests += 1;
        route.can_write |= !only_reads || !written.is_empty();
        route.statuses.insert(status);
        if refusal.is_some_and(|it| it.may_explain(&request.method, status, !written.is_empty())) {
            route.leave_out(Untried::Hindered);
        }
        let untried = match status {
            None | Some(429 | 500..) => Some(Untried::Failed),
            _ => request.body.bytes().is_none().then_some(Untried::TooLarge),
        };
        if let Some(why) = untried.filter(|_| !written.is_empty()) {
            route.leave_out(why);
        }
        let Some(status) = status.filter(|_| route.can_write && request.body.bytes().is_some()) else { return };
        let used = steps.iter().filter(|step| step.request.kind != StepKind::Other || step.has_written());
        let statements = steps.iter().flat_map(|step| &step.request.statements);
        let seen = Seen::in_steps(&steps);
        let call = steps.iter().collect_vec();
        let sample = Rc::new(Sample {
            position,
            test,
            place,
            route: name,
            request,
            status,
            duration: exchange.time.end - exchange.time.start,
            signs,
            before,
            user,
            growth: Growth::of(&steps, &seen, &values).filter(|_| status < 400 && !changed.is_empty()),
            values,
            commands: Commands::on_any_data(&call).into(),
            outline: Outline::of(&call, &seen, &written),
            changed,
            written: collections(&written),
            touched: collections(used.flat_map(|step| &step.request.namespaces)),
            edited: collections(statements.filter(|it| it.edits_a_document()).map(|it| &it.namespace)),
            works_late,
        });
        route.limits.add(&sample, &steps, &seen);
        if untried.is_none() {
            route.keep(&sample, &steps, &seen);
        }
    }

    /// A request that was refused before it looked its id up belongs to the route of those that did.
    pub fn join_alike(&mut self) {
        let templates = self.routes.keys().filter(|name| name.contains(ID)).cloned().collect_vec();
        let without_writes = self.routes.iter().filter(|(_, route)| route.may_have_missed_its_id());
        for name in without_writes.map(|(name, _)| name.clone()).collect_vec() {
            let is_its_own =
                |template: &&String| **template != name && self.routes.contains_key(*template) && fits(template, &name);
            let Some(template) = templates.iter().find(is_its_own) else { continue };
            let alike = self.routes.remove(&name).unwrap_or_default();
            let route = self.routes.entry(template.clone()).or_default();
            route.requests += alike.requests;
            route.statuses.extend(alike.statuses);
            for (kind, refusal) in alike.refusals {
                let values = refusal.values.clone().with_slots(slots(&refusal.request, template));
                let refusal = Sample { route: template.clone(), values, ..Rc::unwrap_or_clone(refusal) };
                route.refusals.entry(kind).or_insert(refusal.into());
            }
            self.joined.push(name.clone());
            for (why, count) in alike.untried {
                *route.untried.entry(why).or_default() += count;
            }
        }
    }

    pub fn samples(&self) -> impl Iterator<Item = &Rc<Sample>> {
        self.routes.values().flat_map(Route::samples)
    }
}

fn collections<'a>(namespaces: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
    namespaces.into_iter().map(|name| collection_of(name).to_owned()).collect()
}

/// A segment is an id too if the request looks it up in the database.
fn name_of(request: &Message, steps: &[Step], values: &Values) -> String {
    // A counter may have the name of its route.
    let is_a_name = |segment: &str| {
        request.path().split('/').nth(1) == Some(segment) && !is_made_up(segment)
            || steps.iter().any(|it| it.request.collection() == segment)
    };
    // Metrics may have the name of an action, as in /orders/7/pay.
    let plain = route(request, |_| false);
    let is_an_action =
        |segment: &str| plain.ends_with(&format!("{ID}/{segment}")) && !segment.contains(char::is_numeric);
    route(request, |segment| values.looks_up(segment) && !is_a_name(segment) && !is_an_action(segment))
}

/// Such as "team-3f9a2c", and not "v2" or "purchase-orders".
fn is_made_up(segment: &str) -> bool {
    let is_hexadecimal = |part: &str| part.len() >= 6 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    segment.len() >= 5 && segment.contains(char::is_numeric) || segment.split(['-', '_']).any(is_hexadecimal)
}

/// The collections of the writes that found something to write and were kept, even if they changed nothing.
fn written_by(steps: &[Step]) -> BTreeSet<String> {
    let committed: HashSet<_> = steps.iter().filter(|step| step.has_committed()).map(Step::transaction).collect();
    let has_matched = |step: &Step| step.reply.as_ref().is_some_and(|reply| reply.error.is_none() && !reply.is_empty);
    let writes = steps.iter().filter(|step| step.has_written() || step.request.kind.is_write() && has_matched(step));
    let kept = writes.filter(|step| step.transaction().is_none() || committed.contains(&step.transaction()));
    kept.flat_map(|step| step.request.written_namespaces()).cloned().collect()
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
