//! Searches the schedules of a race, and makes sure of what it finds.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::runner::Trial;
use super::{RaceOptions, Serials, Subject, Switches, TrialEngine, World};
use crate::explore::{Covered, Gathering, Habits, Order, Plan, ScheduleRun, Search, Then, estimate, points};
use crate::oracle::Judgement;
use crate::problem::Result;
use crate::results::{AppFault, TrialOutcome, Verdict};
use crate::trace::Trace;
use crate::trace::faults::At;

const DEFAULT_MOST: u32 = 2000;
const DEFAULT_SWITCHES: u32 = 2;
const LEAST_PATIENCE: Duration = Duration::from_millis(1500);
/// A schedule that keeps showing new waits has replies that never repeat.
const MOST_LESSONS: usize = 4;
const MOST_NEW_STARTS: u32 = 2;

/// A schedule that has been run and judged.
pub struct Scheduled {
    pub schedule: Vec<usize>,
    pub switches: u32,
    /// With its point.
    pub fault: Option<(AppFault, String)>,
    pub trace: Trace,
    pub judgement: Judgement,
    /// What the comparison alone says, without the user's invariants.
    pub compared: TrialOutcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    GoOn,
    Stop,
}

pub struct Racer<'o> {
    pub serials: Serials,
    pub habits: Habits,
    pub covered: Covered,
    pub count: u32,
    pub has_diverged: bool,
    pub was_stopped: bool,
    /// The schedules with a fault that are still to run, each with the schedule that it comes from and its point.
    pub with_faults: IndexMap<Plan, (Vec<usize>, String)>,
    /// The most switches.
    pub bound: Option<u32>,
    /// The actors do the very same.
    pub is_symmetric: bool,
    options: &'o RaceOptions,
    gathering: Gathering,
    /// The kinds of finding that have come a second time, after further serial runs.
    confirmed: HashSet<Kind>,
}

/// An outcome, the fields that differ, which actors failed, and the checks that did.
type Kind = (TrialOutcome, BTreeSet<(String, String)>, Vec<bool>, Vec<String>);

fn kind(trace: &Trace, judgement: &Judgement) -> Kind {
    let checks = trace.checks.violated().map(|check| check.name.clone()).collect();
    (judgement.outcome, judgement.fields(), trace.ends.values().map(|end| !end.has_succeeded()).collect(), checks)
}

impl<'o> Racer<'o> {
    pub fn new(serials: Serials, options: &'o RaceOptions, subject: Subject) -> Self {
        let mut habits = Habits::default();
        let is_scenario = subject == Subject::Scenario;
        // A scenario's actors share nothing but the database.
        if !is_scenario {
            habits.patience = LEAST_PATIENCE.max(3 * serials.longest_rest);
        }
        let bound = match options.switches {
            Some(Switches::AtMost(most)) => Some(most),
            Some(Switches::All) => None,
            None => (!is_scenario).then_some(DEFAULT_SWITCHES),
        };
        let covered = Covered::Nothing;
        let gathering = Gathering::AsLearnt;
        Self {
            serials,
            habits,
            covered,
            count: Default::default(),
            has_diverged: Default::default(),
            was_stopped: Default::default(),
            with_faults: Default::default(),
            bound,
            is_symmetric: false,
            options,
            gathering,
            confirmed: Default::default(),
        }
    }

    fn new_search(&self) -> Search {
        let mut search = Search::new(self.bound);
        search.is_symmetric = self.is_symmetric;
        search
    }

    fn most(&self) -> u32 {
        self.options.max_schedules.unwrap_or(DEFAULT_MOST)
    }

    /// Whether the search has left out nothing within its bound.
    pub fn is_whole(&self) -> bool {
        self.covered >= self.bound.map_or(Covered::All, Covered::Switches)
    }

    /// How many schedules the search will take, and whether that is more than a lower limit.
    pub fn estimate(&self, actors: usize) -> (u32, bool) {
        estimate(&self.serials.accesses(actors), self.bound, self.most())
    }

    /// Hands each schedule to `take`.
    pub async fn run(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        mut take: impl FnMut(Scheduled) -> Result<Flow>,
    ) -> Result<()> {
        match &self.options.schedule {
            Some(first) => {
                let (scheduled, _) =
                    self.try_surely(engine, &Order::Schedule(first.clone(), Then::ByNumber).into()).await?;
                self.hand_over(scheduled, &mut take)?;
            }
            None => self.search(engine, &mut take).await?,
        }
        self.with_faults.reverse();
        while !self.was_stopped
            && self.count < self.most()
            && let Some((plan, (schedule, place))) = self.with_faults.pop()
        {
            let (scheduled, _) = self.try_surely(engine, &plan).await?;
            if let Some(&(_, fault)) = scheduled.trace.faults.first() {
                self.hand_over(Scheduled { schedule, fault: Some((fault, place)), ..scheduled }, &mut take)?;
            }
        }
        Ok(())
    }

    async fn search(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        take: &mut impl FnMut(Scheduled) -> Result<Flow>,
    ) -> Result<()> {
        let mut search = self.new_search();
        let mut seen = HashSet::new();
        let mut new_starts = 0;
        while !self.was_stopped
            && self.count < self.most()
            && let Some(first) = search.next()
        {
            let known = self.habits.has_outside_lock;
            let (mut scheduled, run) =
                self.try_surely(engine, &Order::Schedule(first, Then::FewestSwitches).into()).await?;
            let has_hung = scheduled.judgement.outcome == TrialOutcome::Hung;
            let repeats = !has_hung && run.diverged_at.is_none() && search.record(&run.start, &run.effects);
            let has_held =
                scheduled.compared >= TrialOutcome::Diverged && scheduled.trace.checks.violated().next().is_none();
            if !repeats && has_held && (known != self.habits.has_outside_lock || new_starts < MOST_NEW_STARTS) {
                // Commands that are sent together may have been taken for one after the other.
                if known == self.habits.has_outside_lock {
                    new_starts = new_starts + 1;
                    self.gathering = Gathering::Always;
                }
                search = self.new_search();
                continue;
            }
            if !repeats && has_held {
                scheduled.judgement =
                    Judgement::new(TrialOutcome::Diverged, "a step did not lead to the same command as before");
            }
            self.has_diverged |= !repeats && !has_hung || scheduled.judgement.outcome == TrialOutcome::Diverged;
            if seen.insert(scheduled.schedule.clone()) || !repeats || !has_held {
                self.hand_over(scheduled, take)?;
            }
        }
        self.covered = if self.has_diverged { Covered::Nothing } else { search.covered() };
        Ok(())
    }

    fn hand_over(&mut self, scheduled: Scheduled, take: &mut impl FnMut(Scheduled) -> Result<Flow>) -> Result<()> {
        self.count += 1;
        if scheduled.fault.is_none() && scheduled.judgement.outcome.verdict(&[]) == Verdict::Held {
            self.plan_faults(&scheduled);
        }
        // What a hang leaves behind would spoil the next schedule.
        let has_hung = scheduled.judgement.outcome == TrialOutcome::Hung;
        self.was_stopped = take(scheduled)? == Flow::Stop || has_hung;
        Ok(())
    }

    fn plan_faults(&mut self, Scheduled { schedule, trace, .. }: &Scheduled) {
        if self.options.faults.is_empty() {
            return;
        }
        let of_actors = trace
            .ends
            .keys()
            .flat_map(|&actor| points::of_clean_run(&trace.steps, actor, &points::counts(&trace.steps, actor)));
        let targets = of_actors.chain(points::stalls(&trace.steps));
        for target in targets.filter(|it| it.is_sampled && self.options.faults.contains(&it.strike.fault)) {
            let strike = target.strike;
            // After a stall, the actor that goes on may have more to do than it had.
            let until_the_switch = (strike.point.at == At::Switch)
                .then(|| schedule.iter().take(strike.point.occurrence as usize + 1).copied().collect_vec());
            let place = if strike.point.at == At::Switch {
                target.name
            } else {
                format!("{} of actor {}", target.name, strike.actor + 1)
            };
            for first in until_the_switch.into_iter().chain([schedule.clone()]) {
                let plan = Plan { order: Order::Schedule(first, Then::AfterAFault), strikes: vec![strike] };
                self.with_faults.entry(plan).or_insert_with(|| (schedule.clone(), place.clone()));
            }
        }
    }

    /// A finding counts only if further serial runs do not explain it, and its schedule gives one again.
    async fn try_surely(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        plan: &Plan,
    ) -> Result<(Scheduled, ScheduleRun)> {
        let (first, run) = self.try_once(engine, plan).await?;
        let is_finding = |it: &Judgement| it.outcome <= TrialOutcome::Differs;
        let found = kind(&first.trace, &first.judgement);
        if !is_finding(&first.judgement)
            || first.judgement.outcome == TrialOutcome::Hung
            || self.confirmed.contains(&found)
        {
            return Ok((first, run));
        }
        if !first.judgement.differences.is_empty() {
            let could_fit = |order: &[usize]| {
                found.2.iter().enumerate().all(|(actor, has_failed)| *has_failed || order.contains(&actor))
            };
            self.serials.repeat(engine, Gathering::AsLearnt, could_fit).await?;
        }
        let Order::Schedule(_, then) = plan.order else { return Ok((first, run)) };
        let (again, second_run) =
            self.try_once(engine, &Plan { order: Order::Schedule(run.schedule(), then), ..plan.clone() }).await?;
        if is_finding(&again.judgement) {
            self.confirmed.insert(kind(&again.trace, &again.judgement));
        } else if is_finding(&self.serials.oracle(&engine.stage.names).judge(&first.trace)) {
            let detail = format!("it did not end like this a second time: {}", first.judgement.detail);
            let judgement = Judgement::new(TrialOutcome::Diverged, detail);
            let trace = Trace { checks: Default::default(), ..first.trace };
            return Ok((Scheduled { judgement, compared: TrialOutcome::Diverged, trace, ..first }, run));
        }
        Ok((again, second_run))
    }

    async fn try_once(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        plan: &Plan,
    ) -> Result<(Scheduled, ScheduleRun)> {
        let names = engine.stage.names.clone();
        let earlier = Some(&self.serials.alone(0).left.snapshot);
        let oracle = self.serials.oracle(&names);
        let mut lessons = 0;
        let trial = Trial { gathering: self.gathering, earlier, ..Trial::new(self.serials.scene, "a schedule", plan) };
        let (mut trace, run) = loop {
            let (trace, run) = engine.run(trial, &mut self.habits, |trace, _| oracle.next_action(trace)).await?;
            if !run.has_taught || trace.has_hung() || lessons == 2 * MOST_LESSONS {
                break (trace, run);
            }
            lessons += 1;
            self.habits.waits.ignores_values |= lessons >= MOST_LESSONS;
        };
        let mut judgement = oracle.judge(&trace);
        let compared = judgement.outcome;
        trace.checks = engine.world.verify(&trace).await?;
        if trace.checks.violated().next().is_some() {
            judgement = oracle.judge(&trace);
        }
        if let (Some(step), Order::Schedule(first, _)) =
            (run.diverged_at.filter(|_| judgement.outcome > TrialOutcome::Differs), &plan.order)
        {
            let name = first.get(step - 1).map_or("an actor", |actor| &names[*actor]);
            judgement = Judgement::new(TrialOutcome::Diverged, format!("{name} had no command to send at step {step}"));
        }
        Ok((
            Scheduled { schedule: run.schedule(), switches: run.switches, fault: None, trace, judgement, compared },
            run,
        ))
    }
}
