//! One job's loop over a plan: its samples are sent again and get their faults, and it takes its share of the pairs.

use std::collections::HashMap;

use itertools::Itertools;

use super::order::Tier;
use super::plan::Scene;
use super::queue::Queue;
use super::sample::Sample;
use super::so_far::SoFar;
use super::values::collection_of;
use super::work::{COST_OF_A_REPLAY, Faults};
use super::{Choice, untried};
use crate::coverage::Gap;
use crate::data::Ties;
use crate::engine::{Attempt, Batch, Clean, Event, Run, Stop, TrialEngine, World, why_not_tried};
use crate::oracle::Reference;
use crate::problem::{Problem, Result};
use crate::results::{AppFault, Routes, Variant};
use crate::text::listed;
use crate::trace::Trace;
use crate::trace::faults::{self, Offer};

pub const APP: &str = "lab app ";

/// What the jobs that work through one queue have in common.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub choice: &'a Choice,
    pub scenes: &'a [Scene],
    pub queue: &'a Queue,
    pub so_far: &'a SoFar<'a>,
    /// Absent if the commands of a pair cannot show that it is needless.
    pub ties: Option<&'a Ties>,
}

pub struct Trials<'a, W> {
    pub engine: TrialEngine<'a, W>,
    pub(super) shared: Shared<'a>,
    /// Among those of its queue, from 0.
    job: usize,
    batch: Batch,
    /// By the own scene of each of its samples that repeats: its case in the batch.
    cases: HashMap<usize, usize>,
    /// By the own scene of a sample: its run alone, as the first of a pair.
    pub(super) alone: HashMap<usize, Reference>,
}

impl<'a, W: World> Trials<'a, W> {
    pub fn new(engine: TrialEngine<'a, W>, shared: Shared<'a>, job: usize) -> Self {
        let mut batch = Batch::new(shared.so_far.record.borrow().findings.borrow().policy.clone());
        batch.is_one_of_many = true;
        Self { engine, shared, job, batch, cases: HashMap::new(), alone: HashMap::new() }
    }

    /// Of its own scene.
    fn sample(&self, scene: usize) -> &'a Sample {
        &self.shared.scenes[scene].0[0].sample
    }

    /// Sends each of its samples again, twice, with no fault. All are sent once before any is repeated.
    pub async fn replay(&mut self) -> Run<()> {
        let Shared { choice, queue, so_far, .. } = self.shared;
        let mut begun = Vec::new();
        for scene in queue.samples_of(self.job) {
            let sample = self.sample(scene);
            let first = async {
                let clean = Clean::begin(&mut self.engine, scene, choice.standard(sample)).await?;
                repeats_the_recording(&clean.reference.first, sample).map(|()| clean)
            };
            match first.await {
                Ok(clean) => begun.push(clean),
                Err(stop) => {
                    self.give_up_on(scene, stop)?;
                }
            }
            so_far.advance(COST_OF_A_REPLAY, &sample.route);
        }
        for mut clean in begun {
            let scene = clean.scene;
            let Sample { route, position, .. } = self.sample(scene);
            let repeated = clean.repeat(&mut self.engine).await;
            if let Some(line) = &clean.failed_verify {
                return Err(
                    Problem::inconclusive(format!("--verify fails with no fault, after {route}: {line}")).into()
                );
            }
            match repeated {
                Ok(()) => {
                    queue.replayed.borrow_mut().insert(scene, Ok(clean.reference.clone()));
                    self.cases.insert(scene, self.batch.add_case(Routes::one(route), *position, clean));
                }
                Err(stop) => {
                    self.give_up_on(scene, stop)?;
                }
            }
        }
        Ok(())
    }

    /// For when every job has replayed its samples. If this is cut short, [`Self::save_faults`] saves what is done.
    pub async fn try_all(&mut self) -> Run<()> {
        let Shared { queue, so_far, .. } = self.shared;
        self.race(Tier::MoreReadThenWrite).await?;
        let faults = queue.faults_of(self.job);
        self.try_faults(&faults).await?;
        self.save_faults()?;
        for Faults { scene, .. } in faults {
            let gap =
                self.cases.get(&scene).map_or_else(|| queue.gap(scene), |case| self.batch.cases[*case].gap.clone());
            queue.replayed.borrow_mut().extend(gap.clone().map(|gap| (scene, Err(gap))));
            so_far.end_faults(self.sample(scene), gap);
        }
        self.race(Tier::Alike).await
    }

    /// What stops the sample of a scene is its route's gap, which covers the pairs that are still to come.
    pub(super) fn give_up_on(&mut self, scene: usize, stop: Stop) -> Run<Gap> {
        let gap = stop.confined().into_gap(&Routes::one(&self.sample(scene).route))?;
        self.shared.queue.replayed.borrow_mut().insert(scene, Err(gap.clone()));
        Ok(gap)
    }

    /// Each fault at each point of a sample, with the reason if it is left out.
    fn attempts(&self, scene: usize) -> Vec<(Attempt, Option<String>)> {
        let Shared { choice, so_far, .. } = self.shared;
        let Some(&case) = self.cases.get(&scene) else { return Vec::new() };
        let only = so_far.record.borrow().findings.borrow().policy.only.clone().and_then(|only| only.routes);
        let is_only_rollback = only.as_ref().is_some_and(Routes::is_whole_service);
        let is_keyed = choice.may_be_sent_again(self.sample(scene));
        let mut attempts = Vec::new();
        for target in self.batch.cases[case].clean.targets(&self.engine.world) {
            let fault = target.strike.fault;
            if self.sample(scene).is_a_refusal() && fault != AppFault::FailedRead {
                continue;
            }
            let mut attempt = Attempt { case, number: 0, targets: vec![target] };
            let why_not = if is_only_rollback && fault != AppFault::Rollback {
                Some(untried::NOT_NEEDED.to_owned())
            } else if faults::row(fault).offer == Offer::KeyedCalls && !is_keyed {
                Some("of crash and resend, on requests without an Idempotency-Key (--idempotent names routes that a caller may send twice)".to_owned())
            } else if fault == AppFault::Crash && !self.engine.world.can_start_anew() {
                Some("of crash, which would end the test's own process (--serve)".to_owned())
            } else {
                why_not_tried(&attempt, &choice.faults, APP)
            };
            if why_not.is_none() {
                attempt.number = so_far.next_number();
            }
            attempts.push((attempt, why_not));
        }
        attempts
    }

    async fn try_faults(&mut self, faults: &[Faults]) -> Run<()> {
        let so_far = self.shared.so_far;
        for &Faults { scene, .. } in faults {
            for (attempt, why_not) in self.attempts(scene) {
                self.batch.plan(attempt, why_not, &mut so_far.record.borrow_mut().coverage);
            }
        }
        let cost: f64 = faults.iter().map(|it| it.cost).sum();
        let cost_of_each = cost / self.batch.planned() as f64;
        if self.batch.planned() == 0 {
            so_far.expect(-cost);
        }
        let findings = so_far.record.borrow().findings.clone();
        let tell = |event: Event| {
            if let Event::Ended(routes, tried) = event {
                findings.borrow_mut().announce(
                    routes,
                    Some(tried.attempt.fault()),
                    &tried.judgement,
                    tried.story.as_ref(),
                );
                so_far.advance(cost_of_each, &routes.to_string());
            }
        };
        self.batch.run(&mut self.engine, tell).await?;
        if self.batch.has_failed_verify() {
            return Err(Problem::inconclusive("--verify fails with no fault").into());
        }
        Ok(())
    }

    pub fn save_faults(&mut self) -> Result<()> {
        let so_far = self.shared.so_far;
        so_far.left_out.borrow_mut().add(&self.batch, &self.engine.world);
        let record = &mut *so_far.record.borrow_mut();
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
