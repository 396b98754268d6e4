//! The one loop over a plan: each sample is sent again, gets its faults, and is raced.

use std::collections::HashMap;

use itertools::Itertools;

use super::plan::{Round, Scene};
use super::sample::Sample;
use super::values::collection_of;
use super::{Choice, untried};
use crate::coverage::{Gap, State};
use crate::engine::{
    Attempt, Batch, Clean, Event, LeftOutOfFaults, Policy, Progress, Run, RunRecord, Stop, TrialEngine, World,
    why_not_tried,
};
use crate::problem::{Problem, Result};
use crate::results::{AppFault, Routes, Variant};
use crate::text::listed;
use crate::trace::Trace;
use crate::trace::faults::{self, Offer};

const APP: &str = "lab app ";

pub struct Trials<'a, W> {
    pub engine: TrialEngine<'a, W>,
    pub(super) choice: &'a Choice,
    pub(super) scenes: &'a [Scene],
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
            let raced = pairs
                .iter()
                .flat_map(|pair| self.scenes[pair.scenes.clone()].iter())
                .flat_map(|scene| scene.0.each_ref().map(|call| call.control));
            self.replay(faults.iter().copied().chain(raced).collect()).await?;
            // The data of an edge is quick to go back to only if few writes lie between it and the recording.
            let pairs = self.find_edges(pairs, &mut record.coverage).await?;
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

    /// What the sample of a scene does with no fault, unless it cannot be tried.
    pub(super) fn clean(&self, scene: usize) -> Option<&Clean> {
        Some(&self.batch.cases[*self.cases.get(&scene)?.as_ref().ok()?].clean)
    }

    /// Why the sample of a scene cannot be tried.
    pub fn gap(&self, scene: usize) -> Option<Gap> {
        match &self.cases[&scene] {
            Ok(case) => self.batch.cases[*case].gap.clone(),
            Err(gap) => Some(gap.clone()),
        }
    }

    pub(super) fn next_number(&mut self) -> u32 {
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
    pub(super) fn give_up_on(&mut self, scene: usize, stop: Stop) -> Run<Gap> {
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
                if self.sample(scene).is_a_refusal() && fault != AppFault::FailedRead {
                    continue;
                }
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
}

/// `clean` is a run of the sample alone.
pub(super) fn repeats_the_recording(clean: &Trace, sample: &Sample) -> Run<()> {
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
