//! Runs the actors of a race one after another, to learn the right results.

use std::time::Duration;

use itertools::Itertools;

use super::clean::wait_for_next_second;
use super::{Run, Start, Stop, Subject, Trial, TrialEngine, Wait, World};
use crate::explore::{Gathering, Habits, Order, Plan};
use crate::oracle::{Answers, RaceOracle, Reference, clean, named};
use crate::problem::Problem;
use crate::results::{AppFault, EFFECTS};
use crate::trace::Trace;
use crate::trace::access::Access;
use crate::trace::faults::{At, Point, Strike};

pub struct Serials {
    pub scene: usize,
    pub answers: Answers,
    pub all: Vec<Reference>,
    /// Of each of `all`.
    plans: Vec<Plan>,
    /// Every order is there, and has been repeated.
    pub(super) is_complete: bool,
    /// The longest that an actor has taken to get to its next command.
    pub(super) longest_rest: Duration,
}

impl Serials {
    /// With no run yet.
    pub fn new(scene: usize, answers: Answers) -> Self {
        let all = vec![Reference::new(Vec::new(), Trace::default())];
        let plans = vec![Order::Serial(Vec::new()).into()];
        Self { scene, answers, all, plans, is_complete: false, longest_rest: Duration::ZERO }
    }

    /// For a world with one scene: runs each actor alone, and then every order.
    pub async fn of_every_order(
        engine: &mut TrialEngine<'_, impl World>,
        answers: Answers,
        faults: &[AppFault],
    ) -> Run<Self> {
        let wait = if engine.world.subject() == Subject::Service { Wait::Learning } else { Wait::AsLearnt };
        let mut serials = Self::new(0, answers);
        for actor in 0..engine.world.names().len() {
            serials.add(engine, vec![actor], Vec::new(), wait).await?;
        }
        serials.add_orders(engine, faults).await?;
        Ok(serials)
    }

    /// Of an order that has been run.
    pub fn of(&self, order: &[usize]) -> Option<&Reference> {
        self.all.iter().find(|serial| serial.order == order)
    }

    /// What an actor did alone. One that has not been run alone is like the first.
    pub fn alone(&self, actor: usize) -> &Trace {
        &self.of(&[actor]).unwrap_or(&self.all[1]).first
    }

    /// Takes over a run from another scene, which has the same data and the same call.
    pub fn borrow(&mut self, serial: Reference) {
        self.plans.push(Order::Serial(serial.order.clone()).into());
        self.all.push(serial);
    }

    /// Runs an order, unless it is there.
    pub async fn require(&mut self, engine: &mut TrialEngine<'_, impl World>, order: &[usize]) -> Run<()> {
        if self.of(order).is_none() {
            self.add(engine, order.to_vec(), Vec::new(), Wait::AsLearnt).await?;
        }
        Ok(())
    }

    /// Runs the orders that are missing, and learns what varies in each. `gathering` is for each actor alone.
    pub async fn complete(&mut self, engine: &mut TrialEngine<'_, impl World>, gathering: Gathering) -> Run<()> {
        for actor in 0..engine.world.names().len() {
            self.require(engine, &[actor]).await?;
        }
        self.add_orders(engine, &[]).await?;
        self.is_complete = true;
        self.repeat(engine, gathering, |_| true).await
    }

    /// Runs every order of two actors or more. With `stall`, the later ones also come a day later.
    async fn add_orders(&mut self, engine: &mut TrialEngine<'_, impl World>, faults: &[AppFault]) -> Run<()> {
        let count = engine.world.names().len();
        let sizes = if self.answers == Answers::Unjudged { count..=count } else { 2..=count };
        for order in sizes.flat_map(|size| (0..count).permutations(size)) {
            self.require(engine, &order).await?;
            for done in (1..order.len()).filter(|_| faults.contains(&AppFault::Stall)) {
                wait_for_next_second(self.alone(order[0])).await;
                let point = Point { at: At::Switch, shape: 0, occurrence: done as u32 };
                self.add(
                    engine,
                    order.clone(),
                    vec![Strike { actor: order[0], fault: AppFault::Stall, point }],
                    Wait::AsLearnt,
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn add(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        order: Vec<usize>,
        strikes: Vec<Strike>,
        wait: Wait,
    ) -> Run<()> {
        let plan = Plan { order: Order::Serial(order.clone()), strikes };
        let trace = self.run(engine, &plan, wait, Gathering::AsLearnt).await?;
        self.all.push(Reference::new(order, trace));
        self.plans.push(plan);
        Ok(())
    }

    async fn run(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        plan: &Plan,
        wait: Wait,
        gathering: Gathering,
    ) -> Run<Trace> {
        let earlier = self.all.get(1).map(|first| &first.first.left.snapshot);
        let trial = Trial {
            start: Start::Fresh,
            wait,
            gathering,
            earlier,
            ..Trial::new(self.scene, "one after another", plan)
        };
        let (trace, run) = engine.run(trial, &mut Habits::default(), |_, _| None).await?;
        self.longest_rest = self.longest_rest.max(run.longest_rest);
        match clean::breakdown(&trace, engine.world.names()) {
            Some(what) => Err(with_hint(&engine.world, format!("even with no other actor running, {what}"))),
            None => Ok(trace),
        }
    }

    /// Learns what varies, from a repeat of each order that `is_wanted`. Across orders, the contested field varies too.
    pub async fn repeat(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        gathering: Gathering,
        is_wanted: impl Fn(&[usize]) -> bool,
    ) -> Run<()> {
        for at in 1..self.all.len() {
            if self.answers != Answers::Unjudged && is_wanted(&self.all[at].order) {
                wait_for_next_second(&self.all[at].first).await;
                self.repeat_one(engine, at, gathering).await?;
            }
        }
        Ok(())
    }

    /// Shows that an actor does the same each time. It does not wait for the clock, so a time may seem constant.
    pub async fn repeat_alone(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        actor: usize,
        gathering: Gathering,
    ) -> Run<()> {
        match self.all.iter().position(|serial| serial.order == [actor]) {
            Some(at) if self.answers != Answers::Unjudged => self.repeat_one(engine, at, gathering).await,
            _ => Ok(()),
        }
    }

    async fn repeat_one(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        at: usize,
        gathering: Gathering,
    ) -> Run<()> {
        let order = self.all[at].order.clone();
        let gathering = if order.len() == 1 { gathering } else { Gathering::AsLearnt };
        let again = self.run(engine, &self.plans[at].clone(), Wait::AsLearnt, gathering).await?;
        self.all[at].learn(&again).map_err(|how| {
            let problem = format!("two runs of {} differ: {how}", named(&order, engine.world.names()));
            Stop::DoesNotRepeat(Problem::inconclusive(problem).help(engine.help_if_erratic()))
        })
    }

    /// The first run of each order.
    pub fn runs(&self) -> Vec<&Trace> {
        self.all.iter().map(|serial| &serial.first).collect()
    }

    /// Refuses actors among which no order of steps could matter.
    pub(super) fn require_a_contest(&self, world: &impl World) -> Run<()> {
        if let Some(text) = world.noticed().carried_write {
            let cause = "its transaction begins like the service's background work";
            let problem = Problem::inconclusive(format!("{text} came only during calls, but was never held: {cause}"));
            return Err(Stop::DoesNotRepeat(problem));
        }
        match clean::lack_of_a_contest(&self.all, world.names()) {
            Some(lack) => Err(with_hint(world, format!("run one after another, {lack}, so there is nothing to race"))),
            None => Ok(()),
        }
    }

    pub fn has_effects(&self) -> bool {
        self.all.iter().any(|serial| serial.first.left.counts.total(EFFECTS) > 0)
    }

    /// The steps of each actor when it is alone.
    pub(super) fn accesses(&self, count: usize) -> Vec<Vec<Access>> {
        let of = |actor| {
            self.alone(actor).steps.iter().filter(|it| !it.is_background).map(|it| it.request.access.clone()).collect()
        };
        (0..count).map(of).collect()
    }

    pub fn oracle<'a>(&'a self, names: &'a [String]) -> RaceOracle<'a> {
        RaceOracle { serials: &self.all, names, answers: self.answers }
    }
}

fn with_hint(world: &impl World, message: String) -> Stop {
    let problem = Problem::inconclusive(message);
    Stop::DoesNotRepeat(if world.subject() == Subject::Scenario { problem } else { problem.help(world.hint(0)) })
}
