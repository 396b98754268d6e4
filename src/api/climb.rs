//! Sends a request again and again, to find its edges.
//!
//! It takes a request that reads what it then adds to. An edge is where its status, its redirect or its commands change,
//! or a value that had been constant. If its second sending is refused, it is sent with another name or email, and then
//! by the tests' users in turn.

use std::ops::Range;

use super::chains::MOST_SENDINGS;
use super::edge::{Look, Watch};
use super::plan::Scene;
use super::races::leave_out;
use super::seconds::Making;
use super::slots::slots;
use super::trials::Trials;
use super::work::Pair;
use crate::coverage::Coverage;
use crate::engine::{Run, World};
use crate::results::WorkKind;
use crate::trace::Refusal;

/// Of one request. A value that is drawn by chance may pass for one that had been constant.
const MOST_EDGES: usize = 3;

/// What one chain has shown.
#[derive(Default)]
struct Climb {
    /// The scenes to race.
    edges: Vec<usize>,
    /// Those that succeeded and wrote.
    sendings: usize,
    /// A second sending often differs from the first for another reason.
    has_met_a_limit: bool,
    lacks_users: bool,
}

impl<W: World> Trials<'_, W> {
    /// Gives the pairs, with those at the edges in place of the searches for them.
    pub(super) async fn find_edges(&mut self, pairs: Vec<Pair>) -> Run<Vec<Pair>> {
        let so_far = self.shared.so_far;
        let (searches, mut pairs): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|pair| pair.search.is_some());
        for pair in searches {
            match self.climb_each_chain(&pair).await {
                Ok(climb) => {
                    so_far.advance(pair.cost, &pair.meeting.first.route);
                    pairs.extend(conclude(pair, &climb, &mut so_far.record.borrow_mut().coverage));
                }
                Err(stop) => {
                    let state = self.state_after(stop, &pair)?;
                    self.end_pair(pair, state);
                }
            }
        }
        Ok(pairs)
    }

    /// Up to the first that gets past its second sending.
    async fn climb_each_chain(&mut self, pair: &Pair) -> Run<Climb> {
        let mut climb = Climb::default();
        let mut start = pair.scenes.start;
        let goes_on = |_: &Scene, Scene([next, _]): &Scene| next.made.making.sent_before() != Some(0);
        for chain in self.shared.scenes[pair.scenes.clone()].chunk_by(goes_on) {
            if climb.sendings < 2 && self.shared.queue.gap(chain[0].0[0].control).is_none() {
                let next = self.climb(start..start + chain.len()).await?;
                climb = Climb { edges: [climb.edges, next.edges].concat(), ..next };
            }
            start += chain.len();
        }
        Ok(climb)
    }

    async fn climb(&mut self, chain: Range<usize>) -> Run<Climb> {
        let Scene([first, second]) = &self.shared.scenes[chain.start];
        let is_of_users = first.made.making == Making::AfterOtherUsers(0);
        let mut climb = Climb { lacks_users: is_of_users, ..Climb::default() };
        let mut watch: Option<Watch> = None;
        for scene in chain.clone() {
            if scene > chain.start {
                self.engine.world.go_on_in(scene).await?;
            }
            let trace = self.engine.call_alone(scene, "again and again").await?;
            let end = trace.first_end();
            if is_of_users && end.failure() == Some(Refusal::Status(401)) {
                break;
            }
            let sent = slots(&self.shared.scenes[scene].0[0].made.request, &first.sample.route);
            let look = Look::of(end.last_request().and_then(|it| it.status), !end.has_succeeded(), &trace.steps, &sent);
            match &mut watch {
                Some(watch) => climb.edges.extend(watch.add(look).map(|_| scene - 1)),
                None => watch = Some(Watch::new(look)),
            }
            if !end.has_succeeded() || trace.left.snapshot.is_empty() {
                climb.has_met_a_limit = first.sample.growth.as_ref().is_some_and(|it| it.is_at_its_limit(&trace.steps));
                climb.lacks_users = false;
                break;
            }
            climb.sendings += 1;
        }
        climb.has_met_a_limit |= climb.edges.iter().any(|scene| *scene > chain.start);
        // The sample meets itself and another user in any case.
        climb
            .edges
            .retain(|scene| *scene > chain.start || !is_of_users && !first.made.request.is_same(&second.made.request));
        // The last is where it was refused, if it was.
        let last = climb.edges.pop();
        climb.edges.truncate(MOST_EDGES - 1);
        climb.edges.extend(last);
        Ok(climb)
    }
}

impl Climb {
    /// It completes "3 requests …".
    fn left_open(&self, may_hide_a_limit: bool) -> Option<String> {
        let why = match self.sendings {
            0 => return None,
            _ if self.has_met_a_limit => return None,
            MOST_SENDINGS => &format!("{MOST_SENDINGS} in a row reached none"),
            _ if self.lacks_users => "the tests have too few users to reach one",
            _ if may_hide_a_limit => "lab cannot send it often enough to reach one",
            _ => return None,
        };
        let count = ". It counts before it writes, so the route may have a limit that no test reaches";
        Some(format!(
            "at the edge of a limit, such as the last seat, since {why}{}",
            if may_hide_a_limit { count } else { "" }
        ))
    }
}

/// Gives the pairs at its edges, and says what it leaves open.
fn conclude(pair: Pair, climb: &Climb, coverage: &mut Coverage) -> Vec<Pair> {
    let meeting = pair.meeting.clone();
    let Pair { tier, rank, .. } = pair;
    match climb.left_open(pair.search.is_some_and(|it| it.may_hide_a_limit)) {
        Some(reason) => leave_out(pair, &reason, coverage),
        None => coverage.withdraw(pair.ticket),
    }
    let at_the_edge = |(nth, &scene): (usize, &usize)| Pair {
        tier,
        rank: rank + nth,
        cost: 0.0,
        meeting: meeting.clone(),
        scenes: scene..scene + 1,
        search: None,
        ticket: coverage.plan(meeting.routes(), WorkKind::Pair),
    };
    climb.edges.iter().enumerate().map(at_the_edge).collect()
}
