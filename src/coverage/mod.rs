//! The one record of what a run has tried. The verdict, Not tried and what is stale all follow from it. It is all pure.

mod gap;
mod not_tried;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

pub use self::gap::{Gap, GapCause};
use crate::results::{CoverageRow, CoverageState, Routes, WorkKind};

/// How a piece of work has ended. All but the first have their reason.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Tried,
    /// No trial of it could differ from a clean run.
    Needless(String),
    /// By a flag, or by a bound that the docs state.
    LeftOut(String),
    Gap(Gap),
}

/// Stands for work that is planned. Unless it is handed to [`Coverage::settle`], that work is a gap.
#[must_use]
pub struct Ticket(usize);

/// How much of its command's work a run sets out to do.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Everything,
    /// Some routes may be missing, but the others get all their trials.
    SomeRoutes,
    /// Any route may lack a trial that would show a finding.
    SomeTrials,
}

#[derive(Default)]
pub struct Coverage {
    entries: Vec<Entry>,
    scope: Scope,
    /// What no trial of this run can show, each with the flag that would.
    limits: IndexSet<String>,
    /// Routes that have no entry, and may still be there.
    perhaps_not_gone: HashSet<String>,
    is_out_of_time: bool,
}

struct Entry {
    routes: Routes,
    kind: WorkKind,
    count: u64,
    /// Absent while its ticket is out.
    state: Option<State>,
}

impl Coverage {
    pub fn plan(&mut self, routes: Routes, kind: WorkKind) -> Ticket {
        self.entries.push(Entry { routes, kind, count: 1, state: None });
        Ticket(self.entries.len() - 1)
    }

    pub fn settle(&mut self, ticket: Ticket, state: State) {
        self.entries[ticket.0].state = Some(state);
    }

    /// For planned work that has turned out not to exist.
    pub fn withdraw(&mut self, ticket: Ticket) {
        self.entries[ticket.0].count = 0;
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.count > 0)
    }

    /// For work whose state is known at once.
    pub fn add(&mut self, routes: Routes, kind: WorkKind, count: u64, state: State) {
        self.entries.push(Entry { routes, kind, count, state: Some(state) });
    }

    pub fn narrow(&mut self, scope: Scope) {
        self.scope = self.scope.max(scope);
    }

    pub fn add_limits(&mut self, limits: impl IntoIterator<Item = String>) {
        self.limits.extend(limits);
    }

    pub fn doubt_that_gone(&mut self, routes: impl IntoIterator<Item = String>) {
        self.perhaps_not_gone.extend(routes);
    }

    /// That is then the reason for the work which is still planned.
    pub fn run_out_of_time(&mut self) {
        self.is_out_of_time = true;
    }

    fn state(&self, entry: &Entry) -> State {
        entry.state.clone().unwrap_or_else(|| State::Gap(Gap::of_unfinished_work(self.is_out_of_time)))
    }

    /// One for each id.
    pub fn gaps(&self) -> Vec<Gap> {
        let gap = |entry| if let State::Gap(gap) = self.state(entry) { Some(gap) } else { None };
        self.entries().filter_map(gap).unique_by(|gap| (gap.routes.clone(), gap.cause)).collect()
    }

    pub fn rows(&self) -> Vec<CoverageRow> {
        let mut counts: IndexMap<_, u64> = IndexMap::new();
        for entry in self.entries() {
            let (state, reason, gap) = match self.state(entry) {
                State::Tried => (CoverageState::Tried, String::new(), String::new()),
                State::Needless(reason) => (CoverageState::Needless, reason, String::new()),
                State::LeftOut(reason) => (CoverageState::LeftOut, reason, String::new()),
                State::Gap(gap) => (CoverageState::Gap, gap.reason.clone(), gap.id()),
            };
            *counts.entry((entry.routes.clone(), entry.kind, state, reason, gap)).or_default() += entry.count;
        }
        let row = |((routes, kind, state, reason, gap), count)| CoverageRow { routes, kind, state, count, reason, gap };
        counts.into_iter().map(row).collect()
    }

    /// Whether the run has tried all that its command tries.
    pub fn is_whole(&self) -> bool {
        self.scope == Scope::Everything && !self.entries.is_empty() && self.gaps().is_empty()
    }

    /// Whether a finding on these routes would have come up, were it still true: they were tried, or are gone.
    pub fn would_show(&self, routes: &Routes) -> bool {
        if routes.is_whole_service() {
            return self.is_whole();
        }
        if routes.iter().any(|route| self.perhaps_not_gone.contains(route)) {
            return false;
        }
        let mut was_tried = false;
        for entry in self.entries().filter(|entry| entry.routes.cover(routes)) {
            match (self.state(entry), entry.kind) {
                (State::Gap(_), _) | (State::LeftOut(_), WorkKind::Route | WorkKind::Pair) => return false,
                (State::Tried, _) => was_tried |= entry.routes == *routes,
                _ => {}
            }
        }
        // A suite that was not recorded in full may lack the request that shows it.
        let is_recorded = self.entries.iter().all(|it| it.kind != WorkKind::Suite || it.state == Some(State::Tried));
        was_tried && is_recorded && self.scope < Scope::SomeTrials || self.is_whole()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(route: &str, reason: &str) -> Gap {
        Gap { routes: Routes::one(route), cause: GapCause::Refused, reason: reason.to_owned() }
    }

    #[test]
    fn work_whose_ticket_is_dropped_is_a_gap_that_cannot_be_accepted() {
        let mut coverage = Coverage::default();
        let ticket = coverage.plan(Routes::one("POST /a"), WorkKind::Route);
        coverage.settle(ticket, State::Tried);
        assert!(coverage.is_whole());
        let _dropped = coverage.plan(Routes::one("POST /b"), WorkKind::Route);
        assert!(!coverage.is_whole());
        assert_eq!(coverage.gaps().iter().map(|gap| gap.cause.can_be_accepted()).collect_vec(), [false]);
    }

    #[test]
    fn the_id_of_a_gap_comes_from_its_routes_and_its_kind_of_reason_in_every_release() {
        assert_eq!(gap("POST /a", "it got 429").id(), "gap-1d95aa");
        assert_eq!(gap("POST /a", "it got 401").id(), "gap-1d95aa");
        assert_ne!(gap("POST /b", "it got 429").id(), "gap-1d95aa");
    }

    #[test]
    fn a_finding_is_gone_only_if_its_routes_were_tried_or_a_whole_run_lacks_them() {
        let shows = |coverage: &Coverage| {
            ["POST /a", "POST /a + POST /b", "POST /gone", "POST /refused"]
                .map(|it| coverage.would_show(&Routes::parse(it)))
        };
        let mut coverage = Coverage::default();
        coverage.add(Routes::one("POST /a"), WorkKind::Route, 1, State::Tried);
        coverage.add(Routes::parse("POST /a + POST /b"), WorkKind::Pair, 1, State::Tried);
        coverage.add(Routes::one("POST /refused"), WorkKind::Route, 1, State::LeftOut("it got 400".into()));
        assert_eq!(shows(&coverage), [true, true, true, false]);
        coverage.doubt_that_gone(["POST /gone".to_owned()]);
        assert_eq!(shows(&coverage), [true, true, false, false]);
        coverage.add(Routes::one("POST /b"), WorkKind::Route, 1, State::Gap(gap("POST /b", "")));
        assert_eq!(shows(&coverage), [true, false, false, false]);
        coverage.narrow(Scope::SomeTrials);
        assert_eq!(shows(&coverage), [false; 4]);
    }
}
