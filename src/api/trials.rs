//! The one loop over a plan: each sample is sent again, gets its faults, and is raced.

use std::collections::HashMap;
use std::time::Instant;

use itertools::Itertools;

use super::meetings::Meeting;
use super::plan::{Pair, Round, Scene};
use super::recording::Sample;
use super::values::collection_of;
use super::{Choice, untried};
use crate::coverage::{Gap, State};
use crate::engine::{
    Attempt, Batch, Clean, Event, LeftOutOfFaults, Policy, Progress, Race, Run, RunRecord, Serials, Stop, TrialEngine,
    Wait, World, why_not_tried,
};
use crate::explore::Gathering;
use crate::oracle::clean::has_a_change;
use crate::problem::{Problem, Result};
use crate::results::{APP_DATABASE, AppFault, Figure, PairRow, Routes, Variant};
use crate::text::listed;
use crate::trace::Trace;
use crate::trace::faults::{self, Offer};

/// Their first serial runs come together, so that a second has passed before each is repeated.
const PAIRS_AT_ONCE: usize = 8;
const APP: &str = "lab app ";

pub struct Trials<'a, W> {
    pub engine: TrialEngine<'a, W>,
    choice: &'a Choice,
    scenes: &'a [Scene],
    batch: Batch,
    /// By the scene of a sample that has been sent again: its case in the batch, or why it has none.
    cases: HashMap<usize, Result<usize, Gap>>,
    pub so_far: SoFar,
}

/// What goes on from the trials at one pause of a test to those at the next.
#[derive(Default)]
pub struct SoFar {
    /// The last that a trial has got.
    number: u32,
    left_out: LeftOutOfFaults,
}

impl SoFar {
    /// For Not tried.
    pub fn left_out(&self) -> Vec<String> {
        self.left_out.lines(1, APP)
    }
}

enum Begun {
    Serials(Serials),
    NotRaced(State),
}

impl<'a, W: World> Trials<'a, W> {
    pub fn new(engine: TrialEngine<'a, W>, choice: &'a Choice, scenes: &'a [Scene], policy: &Policy) -> Self {
        Self {
            engine,
            choice,
            scenes,
            batch: Batch::new(policy.clone()),
            cases: HashMap::new(),
            so_far: SoFar::default(),
        }
    }

    /// For some of the trials of a run, which goes on whatever becomes of these.
    pub fn after(mut self, so_far: SoFar) -> Self {
        self.batch.is_one_of_many = true;
        Self { so_far, ..self }
    }

    /// If this is cut short, [`Self::save_faults`] saves what is done.
    pub async fn run(&mut self, rounds: Vec<Round>, record: &mut RunRecord) -> Run<()> {
        for Round { faults, routes, pairs } in rounds {
            let raced = pairs.iter().flat_map(|pair| self.scenes[pair.scene].0.iter().map(|call| call.control));
            self.replay(faults.iter().copied().chain(raced).collect()).await?;
            self.try_faults(&faults, record).await?;
            self.save_faults(record)?;
            for (route, ticket) in routes {
                let gap = self
                    .cases
                    .keys()
                    .sorted()
                    .filter(|it| self.sample(**it).route == route)
                    .find_map(|it| self.gap(*it));
                record.coverage.settle(ticket, gap.map_or(State::Tried, State::Gap));
            }
            self.race(pairs, record).await?;
        }
        Ok(())
    }

    /// Of its own scene.
    fn sample(&self, scene: usize) -> &'a Sample {
        &self.scenes[scene].0[0].sample
    }

    /// Why the sample of a scene cannot be tried.
    pub fn gap(&self, scene: usize) -> Option<Gap> {
        match &self.cases[&scene] {
            Ok(case) => self.batch.cases[*case].gap.clone(),
            Err(gap) => Some(gap.clone()),
        }
    }

    fn next_number(&mut self) -> u32 {
        self.so_far.number += 1;
        self.so_far.number
    }

    /// Sends each sample that is new again, twice, with no fault. All are sent once before any is repeated.
    async fn replay(&mut self, scenes: Vec<usize>) -> Run<()> {
        let new = scenes.into_iter().filter(|scene| !self.cases.contains_key(scene)).unique();
        let new = new.sorted_by_key(|scene| self.sample(*scene).position).collect_vec();
        let mut progress = Progress::new(self.engine.user, "replay", 2 * new.len());
        let mut begun = Vec::new();
        for scene in new {
            let sample = self.sample(scene);
            let first = async {
                let clean = Clean::begin(&mut self.engine, scene, self.choice.standard(sample)).await?;
                repeats_the_recording(&clean.reference.first, sample).map(|()| clean)
            };
            match first.await {
                Ok(clean) => begun.push(clean),
                Err(stop) => {
                    self.give_up_on(scene, stop)?;
                }
            }
            progress.advance(&sample.route);
        }
        for mut clean in begun {
            let scene = clean.scene;
            let route = &self.sample(scene).route;
            let repeated = clean.repeat(&mut self.engine).await;
            if let Some(line) = &clean.failed_verify {
                return Err(
                    Problem::inconclusive(format!("--verify fails with no fault, after {route}: {line}")).into()
                );
            }
            match repeated {
                Ok(()) => {
                    self.cases.insert(scene, Ok(self.batch.add_case(Routes::one(route), clean)));
                }
                Err(stop) => {
                    self.give_up_on(scene, stop)?;
                }
            }
            progress.advance(route);
        }
        Ok(())
    }

    /// What stops the sample of a scene is its route's gap, which covers the pairs that are still to come.
    fn give_up_on(&mut self, scene: usize, stop: Stop) -> Run<Gap> {
        let gap = stop.confined().into_gap(&Routes::one(&self.sample(scene).route))?;
        self.cases.insert(scene, Err(gap.clone()));
        Ok(gap)
    }

    async fn try_faults(&mut self, scenes: &[usize], record: &mut RunRecord) -> Run<()> {
        let only = record.findings.policy.only.as_ref().and_then(|only| only.routes.as_ref());
        let is_only_rollback = only.is_some_and(Routes::is_whole_service);
        let mut attempts = Vec::new();
        for &scene in scenes {
            let Ok(case) = self.cases[&scene] else { continue };
            let is_keyed = self.choice.may_be_sent_again(self.sample(scene));
            let mut rank = 0;
            for target in self.batch.cases[case].clean.targets(&self.engine.world) {
                let fault = target.strike.fault;
                let mut attempt = Attempt { case, number: 0, targets: vec![target] };
                let why_not = if is_only_rollback && fault != AppFault::Rollback {
                    Some(untried::NOT_NEEDED.to_owned())
                } else if faults::row(fault).offer == Offer::KeyedCalls && !is_keyed {
                    Some("of crash and resend, on requests without an Idempotency-Key (--idempotent)".to_owned())
                } else if fault == AppFault::Crash && !self.engine.world.can_start_anew() {
                    Some("of crash, which would end the test's own process (--serve)".to_owned())
                } else {
                    why_not_tried(&attempt, &self.choice.faults, APP)
                };
                if why_not.is_none() {
                    attempt.number = self.next_number();
                    rank += 1;
                }
                attempts.push((rank, attempt, why_not));
            }
        }
        // With a budget, every sample gets its first fault before any gets its second.
        attempts.sort_by_key(|(rank, ..)| self.choice.budget.map(|_| *rank));
        for (_, attempt, why_not) in attempts {
            self.batch.plan(attempt, why_not, &mut record.coverage);
        }
        let mut progress = Progress::new(self.engine.user, "fault", self.batch.planned());
        let tell = |event: Event| {
            if let Event::Ended(routes, tried) = event {
                record.findings.announce(routes, Some(tried.attempt.fault()), &tried.judgement);
                progress.advance(&routes.to_string());
            }
        };
        self.batch.run(&mut self.engine, tell).await?;
        if self.batch.has_failed_verify() {
            return Err(Problem::inconclusive("--verify fails with no fault").into());
        }
        Ok(())
    }

    pub fn save_faults(&mut self, record: &mut RunRecord) -> Result<()> {
        self.so_far.left_out.add(&self.batch, &self.engine.world);
        let (_, nothing_measured) = record.log.begin_trial(0, 1, Variant::default());
        self.batch.save(record, &nothing_measured, |_| true)
    }

    async fn race(&mut self, pairs: Vec<Pair>, record: &mut RunRecord) -> Run<()> {
        let mut progress = Progress::new(self.engine.user, "pair", pairs.len());
        for pairs in &pairs.into_iter().chunks(PAIRS_AT_ONCE) {
            let mut begun = Vec::new();
            for pair in pairs {
                let state = match self.begin_pair(&pair).await {
                    Ok(Begun::Serials(serials)) => {
                        begun.push((pair, serials));
                        continue;
                    }
                    Ok(Begun::NotRaced(state)) => state,
                    Err(stop) => self.state_after(stop, &pair)?,
                };
                progress.advance(&pair.meeting.routes().to_string());
                record.coverage.settle(pair.ticket, state);
            }
            for (pair, serials) in begun {
                let state = self.search(&pair, serials, record).await?;
                progress.advance(&pair.meeting.routes().to_string());
                record.coverage.settle(pair.ticket, state);
            }
        }
        Ok(())
    }

    /// Makes its first serial runs, unless they show that it is not to be raced.
    async fn begin_pair(&mut self, pair: &Pair) -> Run<Begun> {
        if let Some(gap) = self.scenes[pair.scene].0.iter().find_map(|call| self.gap(call.control)) {
            return Ok(Begun::NotRaced(State::Gap(gap)));
        }
        let mut serials = Serials::begin(&mut self.engine, pair.scene, self.choice.answers(), Wait::AsLearnt).await?;
        repeats_the_recording(serials.alone(0), &pair.meeting.first)?;
        if !serials.alone(1).first_end().has_succeeded() {
            return Ok(Begun::NotRaced(
                pair.meeting.state_if_refused(&self.scenes[pair.scene].0[1].request, serials.alone(1)),
            ));
        }
        serials.add_orders(&mut self.engine, &[]).await?;
        if !has_a_change(&serials.all) {
            return Ok(Begun::NotRaced(State::Needless(
                "neither request changes the data, in either order".to_owned(),
            )));
        }
        Ok(Begun::Serials(serials))
    }

    async fn search(&mut self, pair: &Pair, serials: Serials, record: &mut RunRecord) -> Run<State> {
        let routes = pair.meeting.routes();
        let began = Instant::now();
        let trial = self.next_number();
        let (log, mut summary) = record.log.begin_trial(trial, 1, Variant::default());
        let [first, second] = self.scenes[pair.scene].0.each_ref().map(|call| call.request.line());
        log.writer.add(&PairRow { trial, routes: routes.clone(), first, second });
        let is_symmetric = pair.meeting.is_with_itself();
        let race = Race {
            options: &self.choice.search,
            database: APP_DATABASE,
            routes: &routes,
            gathering: if is_symmetric { Gathering::Always } else { Gathering::AsLearnt },
            is_symmetric,
            shows_progress: false,
            findings: &mut record.findings,
            log: &log,
            summary: &mut summary,
        };
        let searched = race.search(&mut self.engine, serials).await;
        summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        if matches!(searched, Ok((State::Tried, _))) {
            record.log.end_trial(&log, summary, Ok(()))?;
        } else {
            record.log.end_trial_with_gap(&log, summary)?;
        }
        match searched {
            Ok((state, limits)) => {
                record.coverage.add_limits(limits);
                Ok(state)
            }
            Err(stop) => self.state_after(stop, pair),
        }
    }

    fn state_after(&mut self, stop: Stop, pair: &Pair) -> Run<State> {
        if let Stop::Refused { actor, .. } = stop {
            return self.give_up_on(self.scenes[pair.scene].0[actor].control, stop).map(State::Gap);
        }
        let mut gap = stop.confined().into_gap(&pair.meeting.routes())?;
        let Meeting { first, second, .. } = &pair.meeting;
        if second.place.is_some() && !pair.meeting.is_with_itself() {
            gap.reason = format!("with {} re-aimed, in the test of {}: {}", second.route, first.route, gap.reason);
        }
        Ok(State::Gap(gap))
    }
}

/// `clean` is a run of the sample alone.
fn repeats_the_recording(clean: &Trace, sample: &Sample) -> Run<()> {
    let status = clean.first_end().last_request().and_then(|request| request.status).unwrap_or_default();
    let written = clean.written().map(|name| collection_of(&name).to_owned()).collect();
    let lacking = sample.changed.difference(&written).collect_vec();
    let how = if status / 100 != sample.status / 100 || !clean.first_end().has_succeeded() {
        format!("it {}, and not {} as in the tests", clean.first_end().text(), sample.status)
    } else if !lacking.is_empty() {
        format!("it did not write {}", listed(&lacking))
    } else {
        return Ok(());
    };
    Err(Stop::DoesNotRepeat(Problem::inconclusive(format!(
        "sent again, it does not repeat its recorded result: {how}"
    ))))
}
