//! The work of a plan, by the request before which a test must pause for it. It is all pure.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::api::order::Tier;
use crate::api::plan::Scene;
use crate::api::recording::Place;
use crate::api::sample::Sample;
use crate::api::so_far::SoFar;
use crate::api::work::{COST_OF_A_REPLAY, Work};
use crate::coverage::{Gap, GapCause, State};
use crate::hook::Test;
use crate::results::Routes;

/// With less work than this, all is soon done, and its order is not worth another run of the suite.
const LEAST_COST_OF_ROUNDS: f64 = 5000.0;

/// Of one round.
#[derive(Default)]
pub struct Agenda(IndexMap<Place, Entry>);

/// All that starts from the data before one request.
pub struct Entry {
    pub sample: Rc<Sample>,
    /// That is the first request of each pair.
    pub work: Work,
    /// Why a run has not done it.
    obstacle: Option<Gap>,
}

/// A run of the suite comes to its requests in its own order. So the likeliest work can come first only in a **round** of
/// its own.
pub fn rounds(mut work: Work, scenes: &[Scene], has_a_budget: bool) -> Vec<Agenda> {
    let mut rounds = Vec::new();
    if has_a_budget || work.cost() >= LEAST_COST_OF_ROUNDS {
        rounds.push(work.take(&[Tier::ReadThenWrite, Tier::SeveralWrites]));
    }
    if has_a_budget {
        rounds.push(work.take(&[Tier::MoreReadThenWrite, Tier::MoreSeveralWrites, Tier::Rest]));
    }
    rounds.into_iter().chain([work]).map(|work| Agenda::new(work, scenes)).collect()
}

impl Agenda {
    fn new(work: Work, scenes: &[Scene]) -> Self {
        let mut agenda = Self::default();
        for faults in work.faults {
            if let Some(work) = agenda.work_of(&scenes[faults.scene]) {
                work.faults.push(faults);
            }
        }
        for pair in work.pairs {
            if let Some(work) = agenda.work_of(&scenes[pair.scenes.start]) {
                work.pairs.push(pair);
            }
        }
        agenda
    }

    fn work_of(&mut self, scene: &Scene) -> Option<&mut Work> {
        let sample = &scene.0[0].sample;
        let new = || Entry { sample: sample.clone(), work: Work::default(), obstacle: None };
        Some(&mut self.0.entry(sample.place.clone()?).or_insert_with(new).work)
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.keys()
    }

    pub fn has(&self, place: &Place) -> bool {
        self.0.contains_key(place)
    }

    /// Those that have work, in at most `count` shares of about the same cost. There are none unless each has a name to ask
    /// its runner for, and `may_run_alone`.
    pub fn shares_of_tests(&self, count: usize, may_run_alone: impl Fn(&Test) -> bool) -> Vec<Vec<Test>> {
        let mut costs: IndexMap<&Test, f64> = IndexMap::new();
        for (place, entry) in &self.0 {
            *costs.entry(&place.test).or_default() += COST_OF_A_REPLAY + entry.work.cost();
        }
        if !costs.keys().all(|test| !test.name.is_empty() && may_run_alone(test)) {
            return Vec::new();
        }
        let mut shares: Vec<(f64, Vec<Test>)> = vec![Default::default(); count.min(costs.len())];
        for (test, cost) in costs.sorted_by(|_, a, _, b| b.total_cmp(a)) {
            if let Some((total, tests)) = shares.iter_mut().min_by(|a, b| a.0.total_cmp(&b.0)) {
                *total += cost;
                tests.push(test.clone());
            }
        }
        shares.into_iter().map(|(_, tests)| tests).collect()
    }

    /// There is none if another job has come first.
    pub fn take(&mut self, place: &Place) -> Option<Entry> {
        self.0.shift_remove(place)
    }

    /// `how` says what the request did in place of its recorded result.
    pub fn give_back(&mut self, place: &Place, mut entry: Entry, how: &str) {
        let reason = format!("when the suite ran again, {} {how}", in_words(place));
        entry.obstacle = Some(Gap::new(&Routes::one(&entry.sample.route), GapCause::DoesNotRepeat, reason));
        self.0.insert(place.clone(), entry);
    }

    /// `hint` says where the output of that run is.
    pub fn note_unreached(&mut self, places: &HashSet<Place>, hint: &str) {
        for (place, entry) in self.0.iter_mut().filter(|(place, _)| places.contains(place)) {
            let reason = format!("when the suite ran again, it did not come to {}; {hint}", in_words(place));
            entry.obstacle = Some(Gap::new(&Routes::one(&entry.sample.route), GapCause::NotReached, reason));
        }
    }

    /// What no run has done is a gap. Without a reason, its tickets stay out.
    pub fn give_up(self, so_far: &SoFar) {
        for Entry { sample, work, obstacle } in self.0.into_values() {
            let Some(gap) = obstacle else { continue };
            so_far.expect(-work.cost());
            for pair in work.pairs {
                so_far.settle(pair.ticket, State::Gap(gap.clone()));
            }
            if !work.faults.is_empty() {
                so_far.end_faults(&sample, Some(gap));
            }
        }
    }
}

/// `request 2 of "money comes in"`
fn in_words(Place { test, number }: &Place) -> String {
    match (test.name.as_str(), test.file.as_str()) {
        ("", "") => format!("request {number} of the suite"),
        ("", file) => format!("request {number} of {file}"),
        (name, _) => format!("request {number} of \"{}\"", crate::text::quoted(name, 200)),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use itertools::Itertools;

    use super::*;
    use crate::api::plan::plan;
    use crate::api::tests::{choice, recording};
    use crate::engine::memory::{meta, nobody};
    use crate::engine::{Policy, RunRecord};
    use crate::results::{RunKind, WorkKind};

    /// Gives the state of a route with two requests, once `run` has dealt with their places.
    fn state_of_the_route(run: impl FnOnce(&mut Agenda, &[Place], &SoFar)) -> (String, Vec<GapCause>) {
        let folder = tempfile::tempdir().unwrap();
        let mut record = RunRecord::start(folder.path(), meta(RunKind::Api), Policy::default()).unwrap();
        let recording = recording(&[("POST /a?1", 200, Some("app.a")), ("POST /a?2", 200, Some("app.a"))]);
        let plan = plan(&recording, &[], &choice(), None, &mut record.coverage).unwrap();
        let record = RefCell::new(record);
        let user = nobody();
        let so_far = SoFar::new(&record, &user, plan.routes, &plan.work, &plan.scenes);
        let mut agenda = Agenda::new(plan.work, &plan.scenes);
        let places = agenda.places().cloned().collect_vec();
        run(&mut agenda, &places, &so_far);
        agenda.give_up(&so_far);

        let coverage = &record.borrow().coverage;
        let row = coverage.rows().into_iter().find(|row| row.kind == WorkKind::Route).unwrap();
        (format!("{} {}", row.state, row.reason), coverage.gaps().iter().map(|gap| gap.cause).collect())
    }

    fn try_at(agenda: &mut Agenda, place: &Place, so_far: &SoFar) {
        let entry = agenda.take(place).unwrap();
        for pair in entry.work.pairs {
            so_far.settle(pair.ticket, State::Tried);
        }
        so_far.end_faults(&entry.sample, None);
    }

    #[test]
    fn a_route_is_tried_only_when_each_of_its_requests_is_even_if_that_takes_another_run() {
        let (state, _) = state_of_the_route(|agenda, places, so_far| try_at(agenda, &places[0], so_far));
        assert_eq!(state, "gap what was left when the run ended");
        let after_two_runs = state_of_the_route(|agenda, places, so_far| {
            try_at(agenda, &places[0], so_far);
            agenda.note_unreached(&[places[1].clone()].into(), "");
            try_at(agenda, &places[1], so_far);
        });
        assert_eq!(after_two_runs, ("tried ".to_owned(), Vec::new()));
    }

    #[test]
    fn a_request_that_no_run_repeats_is_one_gap_for_its_route_and_its_pairs() {
        let (state, causes) = state_of_the_route(|agenda, places, so_far| {
            let entry = agenda.take(&places[0]).unwrap();
            agenda.give_back(&places[0], entry, "got 409");
            try_at(agenda, &places[1], so_far);
        });
        assert_eq!(state, r#"gap when the suite ran again, request 1 of "a test" got 409"#);
        assert_eq!(causes, [GapCause::DoesNotRepeat]);
    }
}
