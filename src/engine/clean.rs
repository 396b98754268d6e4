//! The runs of one call with no fault, which show what it is meant to do.

use std::time::Duration;

use itertools::Itertools;

use super::{Run, Start, Stop, Trial, TrialEngine, Wait, World};
use crate::explore::points::{self, Counts, Target};
use crate::explore::{Habits, Order};
use crate::oracle::{self, FaultOracle, Reference, Standard};
use crate::problem::Problem;
use crate::trace::Trace;
use crate::trace::faults::At;
use crate::trace::step::Step;

pub const VERIFY_CHECK: &str = "--verify passes with no fault";

pub struct Clean {
    pub scene: usize,
    pub standard: Standard,
    pub reference: Reference,
    /// The points that the first two runs have in common.
    pub(super) counts: Counts,
    /// The last line of `--verify`, if that has failed in one of the runs.
    pub failed_verify: Option<String>,
    runs: usize,
}

/// Waits, if need be, until a time in whole seconds cannot be that of `first` again.
pub(super) async fn wait_for_next_second(first: &Trace) {
    let snapshot = &first.left.snapshot;
    let left = snapshot.span.end + 1001 - bson::DateTime::now().timestamp_millis();
    let has_answers = first.ends.values().filter_map(|end| end.answer()).any(|answer| !answer.requests.is_empty());
    if left > 0 && (has_answers || snapshot.has_times()) {
        tokio::time::sleep(Duration::from_millis(left.unsigned_abs())).await;
    }
}

impl Clean {
    /// Makes the first run.
    pub async fn begin(engine: &mut TrialEngine<'_, impl World>, scene: usize, standard: Standard) -> Run<Self> {
        let plan = Order::Alone(0).into();
        let trial = Trial { start: Start::Fresh, wait: Wait::Learning, ..Trial::new(scene, "clean-1", &plan) };
        let (mut first, _) = engine.run(trial, &mut Habits::default(), |_, _| None).await?;
        require_success(&engine.world, &first)?;
        first.checks = engine.world.verify(&first).await?;
        let counts = points::counts(&first.steps, 0);
        let failed_verify = failed_verify(&first);
        Ok(Self { scene, standard, reference: Reference::new(vec![0], first), counts, failed_verify, runs: 1 })
    }

    /// Learns what varies from one more run, on a service that has met no fault.
    pub async fn repeat(&mut self, engine: &mut TrialEngine<'_, impl World>) -> Run<()> {
        wait_for_next_second(&self.reference.first).await;
        let mut again = self.run(engine, Start::Fresh).await?;
        require_success(&engine.world, &again)?;
        again.checks = engine.world.verify(&again).await?;
        self.failed_verify = self.failed_verify.take().or(failed_verify(&again));
        if self.runs == 2 {
            self.counts = points::common(&self.counts, &points::counts(&again.steps, 0));
        }
        if !self.standard.compares_data() {
            return Ok(());
        }
        self.reference.learn(&again).map_err(|how| {
            let problem = Problem::inconclusive(format!("two runs with no fault differ: {how}"));
            Stop::DoesNotRepeat(problem.help(engine.help_if_erratic()))
        })
    }

    pub(super) async fn run(&mut self, engine: &mut TrialEngine<'_, impl World>, start: Start) -> Run<Trace> {
        self.runs += 1;
        let name = format!("clean-{}", self.runs);
        let plan = Order::Alone(0).into();
        let oracle = self.oracle();
        let trial = Trial { start, ..Trial::new(self.scene, &name, &plan) };
        Ok(engine.run(trial, &mut Habits::default(), |trace, may_wait| oracle.next_action(trace, may_wait)).await?.0)
    }

    pub(super) fn oracle(&self) -> FaultOracle<'_> {
        FaultOracle { clean: &self.reference, standard: self.standard, strikes: &[] }
    }

    /// Every fault at each point, in the order of the points. A heartbeat in an ignored field comes at no fixed point.
    pub fn targets(&self, world: &impl World) -> Vec<Target> {
        let first = &self.reference.first;
        let ignored = world.noticed().ignored;
        let is_ignored = |name: &String| ignored.has_any_field(name) && first.left.counts.total(name) == 0;
        let mut counts = self.counts.clone();
        for step in first.steps.iter().filter(|step| step.has_written() && step.request.transaction.is_none()) {
            if step.request.namespaces.iter().all(is_ignored) {
                counts.remove(&(At::Write, step.request.shape));
            }
        }
        points::of_clean_run(&first.steps, 0, &counts)
    }

    /// What the first run did that is likely a mistake, each with what shows why.
    pub fn warnings(&self) -> Vec<String> {
        let is_usual = |step: &&Step| step.point.as_ref().is_some_and(|it| points::is_among(it.0, &self.counts));
        oracle::clean::warnings(&self.reference.first.steps.iter().filter(is_usual).collect_vec())
    }
}

fn failed_verify(trace: &Trace) -> Option<String> {
    trace.checks.violated().next().map(|check| check.actual.clone())
}

fn require_success(world: &impl World, trace: &Trace) -> Run<()> {
    let Some(what) = oracle::clean::failure(trace) else { return Ok(()) };
    Err(Stop::DoesNotRepeat(Problem::inconclusive(format!("with no fault, {what}")).help(world.hint(0))))
}
