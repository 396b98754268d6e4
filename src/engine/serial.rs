//! Runs the actors of a race one after another, to learn the right results.

use std::time::Duration;

use itertools::Itertools;

use super::clean::wait_for_next_second;
use super::runner::Trial;
use super::{Start, Subject, TrialEngine, Wait, World};
use crate::explore::{Gathering, Habits, Order, Plan};
use crate::oracle::{Answers, RaceOracle, Reference, named, who_waits};
use crate::problem::{Problem, Result};
use crate::results::{AppFault, EFFECTS};
use crate::text::listed;
use crate::trace::Trace;
use crate::trace::access::Access;
use crate::trace::faults::{At, Point, Strike};

pub struct Serials {
    pub scene: usize,
    pub answers: Answers,
    pub all: Vec<Reference>,
    /// Of each of `all`.
    plans: Vec<Plan>,
    /// The longest that an actor has taken to get to its next command.
    pub(super) longest_rest: Duration,
}

impl Serials {
    /// Runs each actor alone. `wait` says whether a service's work after its reply is still to be learnt.
    pub async fn begin(
        engine: &mut TrialEngine<'_, impl World>,
        scene: usize,
        answers: Answers,
        wait: Wait,
    ) -> Result<Self> {
        let all = vec![Reference::new(Vec::new(), Trace::default())];
        let plans = vec![Order::Serial(Vec::new()).into()];
        let mut serials = Self { scene, answers, all, plans, longest_rest: Duration::ZERO };
        for actor in 0..engine.stage.names.len() {
            serials.add(engine, vec![actor], Vec::new(), wait).await?;
        }
        Ok(serials)
    }

    /// What an actor did alone.
    pub fn alone(&self, actor: usize) -> &Trace {
        &self.all[actor + 1].first
    }

    /// Runs every order of two actors or more. With `stall`, the later ones also come a day later.
    pub async fn add_orders(&mut self, engine: &mut TrialEngine<'_, impl World>, faults: &[AppFault]) -> Result<()> {
        let count = engine.stage.names.len();
        let sizes = if self.answers == Answers::Unjudged { count..=count } else { 2..=count };
        for order in sizes.flat_map(|size| (0..count).permutations(size)) {
            self.add(engine, order.clone(), Vec::new(), Wait::AsLearnt).await?;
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
    ) -> Result<()> {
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
    ) -> Result<Trace> {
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
        let what = if trace.has_hung() {
            format!("{}, past --timeout", who_waits(&trace, &engine.stage.names))
        } else if trace.has_lost_a_service {
            "a service ended".to_owned()
        } else {
            return Ok(trace);
        };
        Err(with_hint(engine, Problem::inconclusive(format!("even with no other actor running, {what}"))))
    }

    /// Learns what varies, from a repeat of each order that `is_wanted`. Across orders, the contested field varies too.
    pub async fn repeat(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        gathering: Gathering,
        is_wanted: impl Fn(&[usize]) -> bool,
    ) -> Result<()> {
        for at in 1..self.all.len() {
            let order = self.all[at].order.clone();
            if self.answers == Answers::Unjudged || !is_wanted(&order) {
                continue;
            }
            wait_for_next_second(&self.all[at].first).await;
            let gathering = if order.len() == 1 { gathering } else { Gathering::AsLearnt };
            let again = self.run(engine, &self.plans[at].clone(), Wait::AsLearnt, gathering).await?;
            self.all[at].learn(&again).map_err(|how| {
                let problem = format!("two runs of {} differ: {how}", named(&order, &engine.stage.names));
                Problem::inconclusive(problem).help(engine.stage.help_if_erratic())
            })?;
        }
        Ok(())
    }

    /// Refuses actors among which no order of steps could matter.
    pub fn require_a_contest(&self, engine: &TrialEngine<'_, impl World>) -> Result<()> {
        let names = &engine.stage.names;
        let traces = || self.all.iter().map(|serial| &serial.first);
        let own = || {
            traces()
                .flat_map(|trace| trace.steps.iter().filter(|step| !step.is_background).map(move |step| (trace, step)))
        };
        let silent = (0..names.len())
            .filter(|&actor| own().all(|(_, step)| step.actor != actor))
            .map(|actor| &names[actor])
            .collect_vec();
        let has_written = own().any(|(trace, step)| {
            step.has_written() && trace.ends.get(&step.actor).is_some_and(|end| end.has_succeeded())
        });
        let lack = match engine.stage.wire.carried_write() {
            Some(text) => {
                let cause = "its transaction begins like the service's background work";
                return Err(Problem::inconclusive(format!(
                    "{text} came only during calls, but was never held: {cause}"
                )));
            }
            None if !has_written => {
                format!("no actor both succeeds and writes ({} {})", names[0], self.alone(0).first_end().text())
            }
            None if names.len() - silent.len() < 2 => format!("{} sent no command that lab can hold", listed(&silent)),
            None => return Ok(()),
        };
        Err(with_hint(
            engine,
            Problem::inconclusive(format!("run one after another, {lack}, so there is nothing to race")),
        ))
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

fn with_hint(engine: &TrialEngine<'_, impl World>, problem: Problem) -> Problem {
    if engine.stage.subject == Subject::Scenario { problem } else { problem.help(engine.world.hint(0)) }
}
