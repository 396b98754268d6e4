//! Sends a request again and again, to find its edges.

use super::edge::{self, Look, MOST_SENDINGS, Watch};
use super::plan::Pair;
use super::races::leave_out;
use super::slots::slots;
use super::trials::Trials;
use crate::coverage::Coverage;
use crate::engine::{Progress, Run, World};
use crate::results::WorkKind;

/// Of one request. A value that is drawn by chance may pass for one that had been constant.
const MOST_EDGES: usize = 3;

/// What one chain of sendings has shown.
#[derive(Default)]
struct Climb {
    /// The scenes to race.
    edges: Vec<usize>,
    /// Those that succeeded and wrote.
    sendings: usize,
    /// The one after them ended when it had counted.
    ends_at_a_count: bool,
}

impl<W: World> Trials<'_, W> {
    /// Gives the pairs, with those at the edges in place of the searches for them.
    pub(super) async fn find_edges(&mut self, pairs: Vec<Pair>, coverage: &mut Coverage) -> Run<Vec<Pair>> {
        let (searches, mut pairs): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|pair| pair.search.is_some());
        let mut progress = Progress::new(self.engine.user, "edge", searches.len());
        for pair in searches {
            let route = pair.meeting.first.route.clone();
            match self.climb_each_chain(&pair).await {
                Ok(climb) => pairs.extend(conclude(pair, &climb, coverage)),
                Err(stop) => {
                    let state = self.state_after(stop, &pair)?;
                    coverage.settle(pair.ticket, state);
                }
            }
            progress.advance(&route);
        }
        Ok(pairs)
    }

    /// Up to the first that gets past its second sending.
    async fn climb_each_chain(&mut self, pair: &Pair) -> Run<Climb> {
        let mut climb = Climb::default();
        for start in pair.scenes.clone().step_by(MOST_SENDINGS) {
            if climb.sendings < 2 && self.gap(self.scenes[start].0[0].control).is_none() {
                climb = self.climb(start).await?;
            }
        }
        Ok(climb)
    }

    async fn climb(&mut self, start: usize) -> Run<Climb> {
        let mut climb = Climb::default();
        let mut watch: Option<Watch> = None;
        for scene in start..start + MOST_SENDINGS {
            if scene > start {
                self.engine.world.go_on_in(scene).await?;
            }
            let trace = self.engine.call_alone(scene, "again and again").await?;
            let end = trace.first_end();
            let call = &self.scenes[scene].0[0];
            let sent = slots(&call.made.request, &call.sample.route);
            let look = Look::of(end.last_request().and_then(|it| it.status), !end.has_succeeded(), &trace.steps, &sent);
            match &mut watch {
                Some(watch) => climb.edges.extend(watch.add(look).map(|_| scene - 1)),
                None => watch = Some(Watch::new(look)),
            }
            if !end.has_succeeded() || trace.left.snapshot.is_empty() {
                climb.ends_at_a_count = trace.steps.iter().rfind(|step| !step.is_background).is_some_and(edge::counts);
                break;
            }
            climb.sendings += 1;
        }
        // The sample meets itself in any case.
        let [first, second] = &self.scenes[start].0;
        climb.edges.retain(|scene| *scene != start || !first.made.request.is_same(&second.made.request));
        // The last is where it was refused, if it was.
        let last = climb.edges.pop();
        climb.edges.truncate(MOST_EDGES - 1);
        climb.edges.extend(last);
        Ok(climb)
    }
}

/// Gives the pairs at its edges, and says what it leaves open.
fn conclude(pair: Pair, climb: &Climb, coverage: &mut Coverage) -> Vec<Pair> {
    let meeting = pair.meeting.clone();
    let may_hide_a_limit = pair.search.is_some_and(|it| it.may_hide_a_limit) && climb.sendings > 0;
    let has_no_edge = climb.edges.is_empty() && !climb.ends_at_a_count;
    let sent = if climb.sendings == MOST_SENDINGS {
        format!("{MOST_SENDINGS} in a row met no edge")
    } else {
        "lab cannot send it often enough".to_owned()
    };
    if has_no_edge && may_hide_a_limit {
        let reason = format!(
            "at a limit: it counts before it writes, and {sent}. The route may have a limit that no test reaches"
        );
        leave_out(pair, &reason, coverage);
    } else if has_no_edge && climb.sendings == MOST_SENDINGS {
        leave_out(pair, &format!("at an edge that takes more than {MOST_SENDINGS} in a row to reach"), coverage);
    } else {
        coverage.withdraw(pair.ticket);
    }
    let at_the_edge = |&scene: &usize| Pair {
        meeting: meeting.clone(),
        scenes: scene..scene + 1,
        search: None,
        ticket: coverage.plan(meeting.routes(), WorkKind::Pair),
    };
    climb.edges.iter().map(at_the_edge).collect()
}
