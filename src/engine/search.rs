//! Searches the schedules of a race, and makes sure of what it finds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::chance::{Experiment, rule_out_chance};
use super::scheduled::{Kind, Scheduled, is_a_finding};
use super::sources::Sources;
use super::{RaceOptions, Run, Serials, Start, Subject, Switches, Trial, TrialEngine, World};
use crate::explore::{Covered, Gathering, Habits, Order, Plan, ScheduleRun, Search, Then, estimate, points};
use crate::oracle::Judgement;
use crate::problem::Result;
use crate::results::TrialOutcome;
use crate::trace::faults::At;
use crate::trace::{Checks, Trace};

const DEFAULT_MOST: u32 = 2000;
const DEFAULT_SWITCHES: u32 = 2;
const LEAST_PATIENCE: Duration = Duration::from_millis(1500);
/// A schedule that keeps showing new waits has replies that never repeat.
const MOST_LESSONS: usize = 4;
const MOST_NEW_STARTS: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    GoOn,
    Stop,
}

/// Whom the schedules are handed to.
pub trait Keeper {
    /// Whether a finding will be told by this one, so that its commands are to be located.
    fn would_tell(&self, scheduled: &Scheduled) -> bool;
    fn take(&mut self, scheduled: Scheduled) -> Result<Flow>;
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
    /// By collection and fields, whether a unique index might refuse data that the user stores.
    twins: HashMap<(String, BTreeSet<String>), bool>,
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
        Self {
            serials,
            habits,
            covered: Covered::Nothing,
            count: 0,
            has_diverged: false,
            was_stopped: false,
            with_faults: IndexMap::new(),
            bound,
            is_symmetric: false,
            options,
            gathering: Gathering::AsLearnt,
            confirmed: HashSet::new(),
            twins: HashMap::new(),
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

    /// Hands each schedule to `keeper`.
    pub async fn run(&mut self, engine: &mut TrialEngine<'_, impl World>, keeper: &mut impl Keeper) -> Run<()> {
        match &self.options.schedule {
            Some(first) => {
                let plan = Order::Schedule(first.clone(), Then::ByNumber).into();
                let (scheduled, _) = self.try_surely(engine, &plan).await?;
                self.hand_over(engine, &plan, scheduled, keeper).await?;
            }
            None => self.search(engine, keeper).await?,
        }
        self.with_faults.reverse();
        while !self.was_stopped
            && self.count < self.most()
            && let Some((plan, (schedule, place))) = self.with_faults.pop()
        {
            let (scheduled, _) = self.try_surely(engine, &plan).await?;
            if let Some(&(_, fault)) = scheduled.trace.faults.first() {
                let scheduled = Scheduled { schedule, fault: Some((fault, place)), ..scheduled };
                self.hand_over(engine, &plan, scheduled, keeper).await?;
            }
        }
        Ok(())
    }

    async fn search(&mut self, engine: &mut TrialEngine<'_, impl World>, keeper: &mut impl Keeper) -> Run<()> {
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
                    new_starts += 1;
                    self.gathering = Gathering::Always;
                }
                search = self.new_search();
                continue;
            }
            if !repeats && has_held {
                scheduled.judgement = self.serials.oracle(engine.world.names()).did_not_repeat_a_step();
            }
            self.has_diverged |= !repeats && !has_hung || scheduled.judgement.outcome == TrialOutcome::Diverged;
            if seen.insert(scheduled.schedule.clone()) || !repeats || !has_held {
                let plan = Order::Schedule(scheduled.schedule.clone(), Then::FewestSwitches).into();
                self.hand_over(engine, &plan, scheduled, keeper).await?;
            }
        }
        self.covered = if self.has_diverged { Covered::Nothing } else { search.covered() };
        Ok(())
    }

    /// `plan` gives the schedule again.
    async fn hand_over(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        plan: &Plan,
        mut scheduled: Scheduled,
        keeper: &mut impl Keeper,
    ) -> Run<()> {
        self.count += 1;
        self.check_the_index(&mut engine.world, &mut scheduled.judgement).await;
        let is_wanted = engine.world.can_locate() && !scheduled.trace.has_hung() && keeper.would_tell(&scheduled);
        let located = if is_wanted { self.locate(engine, plan, &mut scheduled).await } else { Ok(()) };
        if scheduled.fault.is_none() && scheduled.judgement.has_held() {
            self.plan_faults(&scheduled);
        }
        // What a hang leaves behind would spoil the next schedule.
        let has_hung = scheduled.judgement.outcome == TrialOutcome::Hung;
        self.was_stopped = keeper.take(scheduled)? == Flow::Stop || has_hung;
        located
    }

    async fn check_the_index(&mut self, world: &mut impl World, judgement: &mut Judgement) {
        let Some(index) = judgement.advised_index() else { return };
        if !self.twins.contains_key(index) {
            self.twins.insert(index.clone(), world.may_have_twins(&index.0, &index.1).await);
        }
        if self.twins[index] {
            judgement.advise_without_an_index();
        }
    }

    async fn locate(
        &self,
        engine: &mut TrialEngine<'_, impl World>,
        plan: &Plan,
        scheduled: &mut Scheduled,
    ) -> Run<()> {
        let names = engine.world.names().to_vec();
        let oracle = self.serials.oracle(&names);
        let trial = Trial { is_verified: false, is_located: true, ..Self::trial(&self.serials, self.gathering, plan) };
        // Slower actors must teach the search nothing.
        let (located, _) = engine.run(trial, &mut self.habits.clone(), |trace, _| oracle.next_action(trace)).await?;
        Sources::of(&located).put_on(&mut scheduled.trace);
        scheduled.judgement.fit_remedy_to_source(&scheduled.trace);
        Ok(())
    }

    fn trial<'t>(serials: &'t Serials, gathering: Gathering, plan: &'t Plan) -> Trial<'t> {
        let earlier = Some(&serials.alone(0).left.snapshot);
        Trial { gathering, earlier, is_verified: true, ..Trial::new(serials.scene, "a schedule", plan) }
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
    ) -> Run<(Scheduled, ScheduleRun)> {
        let names = engine.world.names().to_vec();
        let (trace, run) = self.try_once(engine, plan).await?;
        let mut first = Scheduled::judge(&self.serials.oracle(&names), plan, trace, &run);
        if !self.serials.is_complete && first.compared != TrialOutcome::Serial {
            self.serials.complete(engine, Gathering::AsLearnt).await?;
            first = Scheduled::judge(&self.serials.oracle(&names), plan, first.trace, &run);
        }
        let kind = first.kind();
        let Order::Schedule(_, then) = plan.order else { return Ok((first, run)) };
        if !is_a_finding(&first.judgement) || kind.outcome == TrialOutcome::Hung || self.confirmed.contains(&kind) {
            return Ok((first, run));
        }
        let plan = &Plan { order: Order::Schedule(run.schedule(), then), ..plan.clone() };
        let mut repeats = Repeats { racer: self, engine, plan, failed_actors: &kind.failed_actors };
        if !kind.fields.is_empty() {
            repeats.repeat_clean().await?;
        }
        let first = rule_out_chance(&mut repeats, (first.trace, run)).await?;
        let is_real = repeats.may_be_chance(&first);
        let (trace, run) = first;
        let first = Scheduled::judge(&self.serials.oracle(&names), plan, trace, &run);
        if is_real {
            self.confirmed.insert(first.kind());
        }
        if is_real || !is_a_finding(&first.judgement) {
            return Ok((first, run));
        }

        let (trace, second_run) = self.try_once(engine, plan).await?;
        let oracle = self.serials.oracle(&names);
        let second = Scheduled::judge(&oracle, plan, trace, &second_run);
        if is_a_finding(&second.judgement) {
            self.confirmed.insert(second.kind());
            return Ok((second, second_run));
        }
        let judgement = oracle.did_not_come_again(&first.judgement);
        let trace = Trace { checks: Checks::default(), ..first.trace };
        Ok((Scheduled { compared: judgement.outcome, judgement, trace, ..first }, run))
    }

    /// Runs it again for as long as it teaches something new of how the actors wait.
    async fn try_once(&mut self, engine: &mut TrialEngine<'_, impl World>, plan: &Plan) -> Run<(Trace, ScheduleRun)> {
        let names = engine.world.names().to_vec();
        let oracle = self.serials.oracle(&names);
        let trial = Self::trial(&self.serials, self.gathering, plan);
        let mut lessons = 0;
        loop {
            let (trace, run) = engine.run(trial, &mut self.habits, |trace, _| oracle.next_action(trace)).await?;
            if !run.has_taught || trace.has_hung() || lessons == 2 * MOST_LESSONS {
                return Ok((trace, run));
            }
            lessons += 1;
            self.habits.waits.ignores_values |= lessons >= MOST_LESSONS;
        }
    }
}

/// One schedule, and the serial orders that its result could be one of.
struct Repeats<'r, 'o, 'e, W> {
    racer: &'r mut Racer<'o>,
    engine: &'r mut TrialEngine<'e, W>,
    plan: &'r Plan,
    failed_actors: &'r [usize],
}

/// An order may leave out only actors that have failed.
fn could_fit(order: &[usize], failed_actors: &[usize], actors: usize) -> bool {
    !order.is_empty() && (0..actors).all(|actor| failed_actors.contains(&actor) || order.contains(&actor))
}

impl<W: World> Experiment for Repeats<'_, '_, '_, W> {
    type Result = (Trace, ScheduleRun);

    fn clean_runs(&self) -> usize {
        let actors = self.engine.world.names().len();
        let fitting = self.racer.serials.all.iter().filter(|it| could_fit(&it.order, self.failed_actors, actors));
        fitting.map(|serial| serial.counts.len()).min().unwrap_or_default()
    }

    async fn repeat_clean(&mut self) -> Run<()> {
        let actors = self.engine.world.names().len();
        let is_wanted = |order: &[usize]| could_fit(order, self.failed_actors, actors);
        self.racer.serials.repeat(self.engine, Gathering::AsLearnt, is_wanted).await
    }

    async fn repeat(&mut self, _: Start) -> Run<Self::Result> {
        self.racer.try_once(self.engine, self.plan).await
    }

    fn may_be_chance(&self, (trace, _): &Self::Result) -> bool {
        self.racer.serials.oracle(self.engine.world.names()).may_be_chance(trace)
    }
}
