//! The state of the recorded routes and requests that get no trial. It is all pure.

use itertools::Itertools;

use super::recording::Recording;
use super::route::Route;
use crate::coverage::{Coverage, Gap, GapCause, State};
use crate::proxy::http::LARGEST_BODY;
use crate::results::{Routes, WorkKind};
use crate::text::listed;

pub const NOT_NEEDED: &str = "not needed for that finding (--only)";
const AFTER_A_REFUSAL: &str = "after lab had refused a connection or a login";

/// Why a request is not sent again. Those that say most about a route come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Untried {
    /// It has come to nothing, perhaps only because `lab` refused a connection or a login.
    Hindered,
    WroteWithoutEnd,
    Failed,
    TooLarge,
    LongPoll,
    WebSocket,
    LikeEarlierOnes,
}

impl Untried {
    /// For a route that has no other request.
    fn state_of_route(self, routes: &Routes, route: &Route) -> State {
        let gap = |cause, reason: String| State::Gap(Gap::new(routes, cause, reason));
        match self {
            Self::Hindered => gap(GapCause::Hindered, format!("it did not get through {AFTER_A_REFUSAL}")),
            Self::WroteWithoutEnd => gap(GapCause::NotRecorded, "it wrote, and its answer did not end in time".into()),
            Self::Failed => {
                gap(GapCause::NeverWorked, format!("it wrote only when it failed; the tests got {}", got(route)))
            }
            Self::TooLarge => State::LeftOut(format!("its body is over the limit of {LARGEST_BODY}")),
            Self::LongPoll => State::LeftOut("a long poll, or a stream that does not end".into()),
            Self::WebSocket => State::LeftOut("a WebSocket".into()),
            Self::LikeEarlierOnes => State::Tried,
        }
    }

    /// Its reason completes "3 requests …".
    fn state_of_requests(self, routes: &Routes, route: &Route) -> State {
        let reason = match self {
            Self::Failed => "that failed in the suite",
            Self::TooLarge => &format!("with a body over the limit of {LARGEST_BODY}"),
            Self::LikeEarlierOnes => "like two earlier ones of the same route, except in a race at the edge of a limit",
            _ => return self.state_of_route(routes, route),
        };
        State::LeftOut(reason.to_owned())
    }
}

/// "400 and 404"
fn got(route: &Route) -> String {
    listed(&route.statuses.iter().map(|it| it.map_or("no answer".to_owned(), |it| it.to_string())).collect_vec())
}

fn has_never_succeeded(route: &Route) -> bool {
    route.statuses.iter().all(|status| status.is_none_or(|status| status >= 400))
}

/// Of one that has no request to send again.
fn state_of_route(routes: &Routes, route: &Route) -> State {
    if let Some(why) = route.untried.keys().next() {
        return why.state_of_route(routes, route);
    }
    let reason = format!("the tests only got {}", got(route));
    if route.statuses.iter().all(|status| matches!(status, None | Some(429 | 500..))) {
        State::Gap(Gap::new(routes, GapCause::NeverWorked, reason))
    } else if has_never_succeeded(route) {
        State::LeftOut(reason)
    } else {
        State::LeftOut(format!("it never wrote; the tests got {}", got(route)))
    }
}

/// Puts on record all of a route that its samples do not stand for.
pub fn note_route(name: &str, route: &Route, coverage: &mut Coverage) {
    let routes = Routes::one(name);
    if route.can_write && route.cases.is_empty() {
        return coverage.add(routes.clone(), WorkKind::Route, 1, state_of_route(&routes, route));
    }
    for (why, count) in &route.untried {
        let kind =
            if [Untried::LongPoll, Untried::WebSocket].contains(why) { WorkKind::Stream } else { WorkKind::Request };
        coverage.add(routes.clone(), kind, *count, why.state_of_requests(&routes, route));
    }
    // What it wrote was then only a log, or a count of tries.
    if !route.cases.is_empty() && has_never_succeeded(route) {
        let state = State::LeftOut(format!("that would succeed; the tests only got {}", got(route)));
        coverage.add(routes.clone(), WorkKind::Request, 1, state);
    }
}

/// Whether the suite was recorded in full.
pub fn state_of_suite(recording: &Recording) -> State {
    let gap = |cause, reason: String| State::Gap(Gap::new(&Routes::whole_service(), cause, reason));
    if recording.has_suite_failed && recording.has_refusals {
        gap(GapCause::Hindered, format!("the suite failed {AFTER_A_REFUSAL}"))
    } else if recording.has_other_protocol {
        gap(GapCause::NotRecorded, "the suite sent requests that are not HTTP/1, which lab cannot record".into())
    } else {
        State::Tried
    }
}
