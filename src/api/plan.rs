//! From a recording to the work of a run. It is all pure.

use std::collections::{BTreeMap, HashMap, HashSet};

use std::rc::Rc;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::meetings::{self, Meeting, Reason};
use super::order::{Order, Tier};
use super::recording::Recording;
use super::route::Route;
use super::sample::Sample;
use super::seconds::{self, Made, Making};
use super::work::{EdgeSearch, Faults, Pair, Work};
use super::{Choice, Part, chains, unraced, untried};
use crate::coverage::{Coverage, Scope, State, Ticket};
use crate::data::hash;
use crate::engine::Only;
use crate::problem::{Problem, Result};
use crate::results::{AppFault, Routes, WorkKind};
use crate::trace::faults::{OF_ONE_CALL, left_off};

pub struct Plan {
    pub scenes: Vec<Scene>,
    pub work: Work,
    /// Each is tried when the faults of all its samples are.
    pub routes: Vec<(String, Ticket)>,
    /// Of all that the parts share among them.
    pub digest: String,
}

/// Two calls, which start from the data that the first one's sample had. In a sample's own scene both are that sample,
/// so that either copy of the service can be sent it.
#[derive(Clone)]
pub struct Scene(pub [Call; 2]);

#[derive(Clone)]
pub struct Call {
    pub sample: Rc<Sample>,
    /// The sample's own, or one that was made from it.
    pub made: Made,
    /// The sample's own scene.
    pub control: usize,
}

impl Call {
    /// `control` is the sample's own scene.
    pub fn recorded(sample: &Rc<Sample>, control: usize) -> Self {
        Self {
            sample: sample.clone(),
            made: Made { making: Making::Recorded, request: sample.request.clone() },
            control,
        }
    }

    /// Each has a request of the chain and the next one, and starts from what the scene before it has left. The last one is
    /// never raced.
    fn scenes_of(&self, chain: &[Made]) -> Vec<Scene> {
        let scene = |(sent, own): (usize, &Made)| {
            let making = if sent == 0 { Making::Anew } else { own.making };
            let next = Made { making, request: chain.get(sent + 1).unwrap_or(own).request.clone() };
            Scene([own.clone(), next].map(|made| Self { made, ..self.clone() }))
        };
        chain.iter().enumerate().map(scene).collect()
    }
}

/// Every route and pair gets a state or a ticket. `uncalled` are the routes of `--openapi` that no test calls.
pub fn plan(
    recording: &Recording,
    uncalled: &[String],
    choice: &Choice,
    only: Option<&Only>,
    coverage: &mut Coverage,
) -> Result<Plan> {
    require_matches(recording, uncalled, choice)?;
    coverage.narrow(scope(recording, choice));
    coverage.doubt_that_gone(recording.joined.iter().cloned());
    let chosen = recording.routes.iter().filter(|(name, _)| choice.has(name)).map(|(_, route)| route).collect_vec();
    let meetings = meetings::all(&chosen);
    let routes = recording.routes.iter().filter(|(_, route)| route.can_write || !route.untried.is_empty());
    let routes = routes.map(|(name, _)| name).chain(uncalled).collect_vec();
    let pairs = meetings.iter().map(Meeting::routes).sorted().dedup();
    let units = routes.iter().map(|name| Routes::one(*name)).chain(pairs).collect_vec();
    let digest = crate::text::hex(&Sha256::digest(units.iter().join("\n"))[..6]);
    let own = own_units(units, choice.part, only)?;

    let mut planner = Planner::new(recording, choice);
    for name in routes {
        let routes = Routes::one(name);
        let Some(&is_wanted) = own.get(&routes) else { continue };
        let reason = match recording.routes.get(name) {
            _ if !choice.has(name) => "skipped (--route, --skip-route)",
            _ if !is_wanted => untried::NOT_NEEDED,
            None => "in the OpenAPI document, but no test calls it",
            Some(route) => {
                untried::note_route(name, route, coverage);
                planner.add_faults(name, route, coverage);
                continue;
            }
        };
        if recording.routes.get(name).is_none_or(|route| route.can_write) {
            coverage.add(routes, WorkKind::Route, 1, State::LeftOut(reason.to_owned()));
        }
    }
    for meeting in meetings {
        let routes = meeting.routes();
        let Some(&is_wanted) = own.get(&routes) else { continue };
        if is_wanted {
            planner.add_pairs(meeting, coverage);
        } else {
            coverage.add(routes, WorkKind::Pair, 1, State::LeftOut(untried::NOT_NEEDED.into()));
        }
    }
    let Planner { scenes, mut work, routes, .. } = planner;
    work.pairs.sort_by_key(|pair| pair.tier);
    Ok(Plan { scenes, work, routes, digest })
}

fn require_matches(recording: &Recording, uncalled: &[String], choice: &Choice) -> Result<()> {
    let names = recording.routes.keys().chain(uncalled).map(String::as_str).collect_vec();
    let flags = [("--route", &choice.routes), ("--skip-route", &choice.skipped), ("--idempotent", &choice.idempotent)];
    for (flag, patterns) in flags {
        if let Some(pattern) = patterns.iter().find(|pattern| !names.iter().any(|name| pattern.matches(name))) {
            let help = crate::text::suggest(&pattern.text, &names[..names.len().min(40)], "The suite's routes");
            return Err(Problem::mistake(format!("{flag} '{}' matches no route", pattern.text)).help(help));
        }
    }
    Ok(())
}

/// A run that can send no request again shows nothing, whatever is accepted.
pub fn require_a_write(recording: &Recording, choice: &Choice) -> Result<()> {
    if recording.samples().any(|sample| choice.has(&sample.route)) {
        return Ok(());
    }
    let what =
        if recording.samples().next().is_some() { "no route that was chosen" } else { "no request of the suite" };
    let help = format!("its routes are {}", recording.routes.keys().take(20).join(", "));
    Err(Problem::inconclusive(format!("{what} writes to MongoDB and succeeds")).help(help))
}

fn scope(recording: &Recording, choice: &Choice) -> Scope {
    let lacks_trials = !left_off(OF_ONE_CALL, &choice.faults).is_empty() || choice.search.switches.is_some();
    // A suite that has failed may have ended before the request that shows a finding.
    if lacks_trials || recording.has_suite_failed {
        Scope::SomeTrials
    } else if !choice.routes.is_empty() || !choice.skipped.is_empty() {
        Scope::SomeRoutes
    } else {
        Scope::Everything
    }
}

/// The routes and pairs of this part, each with whether `--only` wants it.
fn own_units(units: Vec<Routes>, part: Option<Part>, only: Option<&Only>) -> Result<BTreeMap<Routes, bool>> {
    let is_wanted = |unit: &Routes| match only.and_then(|only| only.routes.as_ref()) {
        Some(routes) if routes.is_whole_service() => unit.iter().count() == 1,
        Some(routes) => routes == unit,
        None => true,
    };
    if let Some(only) = only.filter(|_| !units.iter().any(is_wanted)) {
        return Err(only.is_elsewhere("this suite's routes"));
    }
    let Part { number, count } = part.unwrap_or(Part { number: 1, count: 1 });
    let own = units.into_iter().skip(number - 1).step_by(count);
    Ok(own.map(|unit| (unit.clone(), is_wanted(&unit))).collect())
}

struct Planner<'a> {
    recording: &'a Recording,
    choice: &'a Choice,
    scenes: Vec<Scene>,
    /// By a sample's position.
    own_scenes: HashMap<usize, usize>,
    work: Work,
    routes: Vec<(String, Ticket)>,
    order: Order,
    /// Of the pairs so far: the position of the first request, and the hash of the second ones.
    planned: HashSet<(usize, u64)>,
}

impl<'a> Planner<'a> {
    fn new(recording: &'a Recording, choice: &'a Choice) -> Self {
        Self {
            recording,
            choice,
            scenes: Vec::new(),
            own_scenes: HashMap::new(),
            work: Work::default(),
            routes: Vec::new(),
            order: Order::default(),
            planned: HashSet::new(),
        }
    }

    fn call(&mut self, sample: &Rc<Sample>) -> Call {
        let control = *self.own_scenes.entry(sample.position).or_insert(self.scenes.len());
        let call = Call::recorded(sample, control);
        if control == self.scenes.len() {
            self.scenes.push(Scene([call.clone(), call.clone()]));
        }
        call
    }

    fn add_faults(&mut self, name: &str, route: &Route, coverage: &mut Coverage) {
        let tries_refusals = self.choice.faults.contains(&AppFault::FailedRead);
        for sample in route.samples().chain(route.refusals().filter(|_| tries_refusals)) {
            let scene = self.call(sample).control;
            self.work.faults.push(Faults::of(sample, scene, self.order.tier_of_faults(sample)));
        }
        if !route.cases.is_empty() {
            self.routes.push((name.to_owned(), coverage.plan(Routes::one(name), WorkKind::Route)));
        }
    }

    fn add_pairs(&mut self, meeting: Meeting, coverage: &mut Coverage) {
        let seconds = seconds::of(&meeting, &self.recording.history);
        if seconds.is_empty() && !matches!(meeting.reason, Reason::LaterData) {
            let state = State::Needless("re-aimed, the two are one request, which also meets itself".to_owned());
            coverage.add(meeting.routes(), WorkKind::Pair, 1, state);
        }
        let first = &meeting.first;
        let route = &self.recording.routes[&first.route];
        let stands_for_its_case = meeting.is_with_itself() && route.samples().any(|it| Rc::ptr_eq(it, first));
        let has_a_second_user = seconds.iter().any(|it| it[0].making == Making::ByAnotherUser);
        if stands_for_its_case && first.user.is_some() && !has_a_second_user {
            coverage.add(
                Routes::one(&first.route),
                WorkKind::Request,
                1,
                State::LeftOut(unraced::NO_SECOND_USER.into()),
            );
        }
        let own = self.call(first);
        for candidates in seconds {
            let sent = candidates.iter().map(|made| made.request.fingerprint()).collect_vec();
            let needless = if self.planned.insert((first.position, hash((&meeting.second.route, sent)))) {
                unraced::if_the_recording_tells(&meeting, &candidates[0], self.recording, self.choice)
            } else {
                Some(State::Needless("re-aimed, it is the same as another pair".to_owned()))
            };
            if let Some(state) = needless {
                coverage.add(meeting.routes(), WorkKind::Pair, 1, state);
                continue;
            }
            let tier = self.order.tier_of_pair(&meeting, candidates[0].making);
            let second = self.call(&meeting.second);
            let scenes = candidates.into_iter().map(|made| Scene([own.clone(), Call { made, ..second.clone() }]));
            self.add_pair(&meeting, scenes.collect(), None, tier, coverage);
        }
        if let Some(growth) = first.growth.as_ref().filter(|_| stands_for_its_case) {
            let may_hide_a_limit = growth.counts > 0 && !route.limits.reached.iter().any(|limit| limit.is_of_a_count);
            let chains = chains::of(first, &self.recording.history.users);
            let scenes = chains.iter().flat_map(|chain| own.scenes_of(chain)).collect();
            let search = Some(EdgeSearch { may_hide_a_limit });
            self.add_pair(&meeting, scenes, search, Tier::Rest, coverage);
        }
    }

    fn add_pair(
        &mut self,
        meeting: &Meeting,
        scenes: Vec<Scene>,
        search: Option<EdgeSearch>,
        tier: Tier,
        coverage: &mut Coverage,
    ) {
        let start = self.scenes.len();
        self.scenes.extend(scenes);
        self.work.pairs.push(Pair {
            tier,
            rank: start,
            cost: Pair::cost(tier, search.is_some()),
            meeting: meeting.clone(),
            scenes: start..self.scenes.len(),
            search,
            ticket: coverage.plan(meeting.routes(), WorkKind::Pair),
        });
    }
}
