//! The work of a plan, by the request before which a test must pause for it. It is all pure.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::api::plan::{Pair, Round, Scene};
use crate::api::recording::Place;
use crate::api::sample::Sample;
use crate::coverage::{Coverage, Gap, GapCause, State, Ticket};
use crate::hook::Test;
use crate::results::Routes;

#[derive(Default)]
pub struct Agenda {
    waiting: IndexMap<Place, Work>,
    /// The routes whose faults are done once none of them is waiting.
    routes: Vec<(String, Ticket)>,
    /// By route.
    gaps: HashMap<String, Gap>,
}

/// All that starts from the data before one request.
pub struct Work {
    pub sample: Rc<Sample>,
    pub gets_faults: bool,
    /// It is the first request of each.
    pub pairs: Vec<Pair>,
    /// Why a run has not done it.
    obstacle: Option<Gap>,
}

/// Of the pauses that a round needs.
pub fn count(round: &Round, scenes: &[Scene]) -> usize {
    let all = round.faults.iter().chain(round.pairs.iter().map(|pair| &pair.scenes.start));
    all.map(|scene| scenes[*scene].0[0].sample.position).unique().count()
}

impl Agenda {
    pub fn add(&mut self, round: Round, scenes: &[Scene], coverage: &mut Coverage) {
        for scene in round.faults {
            if let Some(work) = self.work_of(&scenes[scene]) {
                work.gets_faults = true;
            }
        }
        for pair in round.pairs {
            if let Some(work) = self.work_of(&scenes[pair.scenes.start]) {
                work.pairs.push(pair);
            }
        }
        self.routes.extend(round.routes);
        self.settle_routes(coverage);
    }

    fn work_of(&mut self, scene: &Scene) -> Option<&mut Work> {
        let sample = &scene.0[0].sample;
        let new = || Work { sample: sample.clone(), gets_faults: false, pairs: Vec::new(), obstacle: None };
        Some(self.waiting.entry(sample.place.clone()?).or_insert_with(new))
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.waiting.keys()
    }

    /// Those that have work, if each has a name to ask its runner for.
    pub fn tests(&self) -> Option<Vec<Test>> {
        let tests = self.places().map(|place| place.test.clone()).unique().collect_vec();
        tests.iter().all(|test| !test.name.is_empty()).then_some(tests)
    }

    pub fn sample(&self, place: &Place) -> Rc<Sample> {
        self.waiting[place].sample.clone()
    }

    /// The caller must then call [`Self::finish`].
    pub fn take(&mut self, place: &Place) -> Work {
        self.waiting.shift_remove(place).expect("a test pauses only where work is waiting")
    }

    /// `gap` is what has kept a request of this route from its faults.
    pub fn finish(&mut self, route: &str, gap: Option<Gap>, coverage: &mut Coverage) {
        if let Some(gap) = gap {
            self.gaps.entry(route.to_owned()).or_insert(gap);
        }
        self.settle_routes(coverage);
    }

    fn settle_routes(&mut self, coverage: &mut Coverage) {
        let waiting = self.waiting.values().filter(|work| work.gets_faults);
        let waiting: HashSet<&String> = waiting.map(|work| &work.sample.route).collect();
        for (route, ticket) in self.routes.extract_if(.., |(route, _)| !waiting.contains(route)) {
            coverage.settle(ticket, self.gaps.get(&route).cloned().map_or(State::Tried, State::Gap));
        }
    }

    /// `how` says what the request did in place of its recorded result.
    pub fn note_difference(&mut self, place: &Place, how: &str) {
        let reason = format!("when the suite ran again, {} {how}", in_words(place));
        let work = &mut self.waiting[place];
        work.obstacle = Some(Gap::new(&Routes::one(&work.sample.route), GapCause::DoesNotRepeat, reason));
    }

    /// `hint` says where the output of that run is.
    pub fn note_unreached(&mut self, places: &HashSet<Place>, hint: &str) {
        for (place, work) in self.waiting.iter_mut().filter(|(place, _)| places.contains(place)) {
            let reason = format!("when the suite ran again, it did not come to {}; {hint}", in_words(place));
            work.obstacle = Some(Gap::new(&Routes::one(&work.sample.route), GapCause::NotReached, reason));
        }
    }

    /// What no run has done is a gap. Without a reason, its tickets stay out.
    pub fn give_up(&mut self, coverage: &mut Coverage) {
        for (_, work) in self.waiting.extract_if(.., |_, work| work.obstacle.is_some()).collect_vec() {
            let Some(gap) = work.obstacle else { continue };
            for pair in work.pairs {
                coverage.settle(pair.ticket, State::Gap(gap.clone()));
            }
            if work.gets_faults {
                self.gaps.entry(work.sample.route.clone()).or_insert(gap);
            }
        }
        self.settle_routes(coverage);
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
    use super::*;
    use crate::api::plan::plan;
    use crate::api::tests::{choice, recording};
    use crate::results::WorkKind;

    /// Of two requests of one route, with their places.
    fn planned(coverage: &mut Coverage) -> (Agenda, Vec<Place>) {
        let recording = recording(&[("POST /a?1", 200, Some("app.a")), ("POST /a?2", 200, Some("app.a"))]);
        let plan = plan(&recording, &[], &choice(), None, coverage).unwrap();
        let mut agenda = Agenda::default();
        for round in plan.rounds {
            agenda.add(round, &plan.scenes, coverage);
        }
        let places = agenda.places().cloned().collect();
        (agenda, places)
    }

    fn try_at(agenda: &mut Agenda, place: &Place, coverage: &mut Coverage) {
        for pair in agenda.take(place).pairs {
            coverage.settle(pair.ticket, State::Tried);
        }
        agenda.finish("POST /a", None, coverage);
    }

    fn state_of_the_route(coverage: &Coverage) -> String {
        let row = coverage.rows().into_iter().find(|row| row.kind == WorkKind::Route).unwrap();
        format!("{} {}", row.state, row.reason)
    }

    #[test]
    fn a_route_is_tried_only_when_each_of_its_requests_is_even_if_that_takes_another_run() {
        let mut coverage = Coverage::default();
        let (mut agenda, places) = planned(&mut coverage);
        try_at(&mut agenda, &places[0], &mut coverage);
        agenda.note_unreached(&[places[1].clone()].into(), "");
        assert_eq!(state_of_the_route(&coverage), "gap what was left when the run ended");
        try_at(&mut agenda, &places[1], &mut coverage);
        agenda.give_up(&mut coverage);
        assert!(coverage.is_whole());
    }

    #[test]
    fn a_request_that_no_run_repeats_is_one_gap_for_its_route_and_its_pairs() {
        let mut coverage = Coverage::default();
        let (mut agenda, places) = planned(&mut coverage);
        agenda.note_difference(&places[0], "got 409");
        try_at(&mut agenda, &places[1], &mut coverage);
        agenda.give_up(&mut coverage);
        assert_eq!(state_of_the_route(&coverage), r#"gap when the suite ran again, request 1 of "a test" got 409"#);
        assert_eq!(coverage.gaps().iter().map(|gap| gap.cause).collect_vec(), [GapCause::DoesNotRepeat]);
    }
}
