//! Chooses the next schedule to run: fewest switches first, and none that cannot give a new result.
//!
//! What a step does depends only on its past: the earlier steps that it does not commute with, and
//! their pasts. A step with its past is an event. Once an event has been seen on the server, its
//! effect is known in every schedule that has it, so schedules are followed in memory. One is run only
//! if it reaches a new event, or ends with a new set of events. Whatever is left out thus ends like a
//! schedule that ran before it, which had no more switches.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::turns::{Effect, Standing, State, Turns};
use crate::trace::MOST_ACTORS;
use crate::trace::access::Access;

/// Bounds the memory of a search among long actors whose steps commute.
const MOST_POSITIONS: usize = 1_000_000;

/// The latest event of each actor, or 0. An event's number is above those of its past.
type Events = [usize; MOST_ACTORS];

/// How far a search has come.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Covered {
    Nothing,
    Switches(u32),
    All,
}

impl Covered {
    /// As a figure of a run.
    pub fn switches(self) -> Option<f64> {
        match self {
            Self::Nothing => None,
            Self::Switches(switches) => Some(switches.into()),
            Self::All => Some(f64::INFINITY),
        }
    }
}

pub struct Search {
    most_switches: Option<u32>,
    /// The actors are alike, so a schedule that another begins is the mirror of one that the first begins.
    pub is_symmetric: bool,
    start: Option<Vec<State>>,
    /// By actor and past: its number, and its effect.
    events: HashMap<(usize, Events), (usize, Rc<Effect>)>,
    /// The ends of the schedules that have run.
    ends: HashSet<Events>,
    /// With the fewest switches at the front. Each has the actor to move next, or is at its end.
    queue: VecDeque<(Position, Option<usize>)>,
    reached: HashSet<(Events, Standing)>,
    /// The front of the queue has been given out, and must not be again.
    is_running: bool,
    has_left_out: bool,
}

#[derive(Clone)]
struct Position {
    turns: Turns,
    latest: Events,
    switches: u32,
    last_step: Option<Rc<Step>>,
}

struct Step {
    actor: usize,
    access: Access,
    /// Its past, and itself.
    events: Events,
    before: Option<Rc<Step>>,
}

impl Position {
    fn new(states: Vec<State>) -> Self {
        Self { turns: Turns::new(states), latest: Events::default(), switches: 0, last_step: None }
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        std::iter::successors(self.last_step.as_deref(), |step| step.before.as_deref())
    }

    fn past(&self, actor: usize) -> Events {
        let access = self.turns.access(actor);
        let matters = self.steps().filter(|step| step.actor == actor || !step.access.commutes_with(&access));
        matters.fold(Events::default(), |past, step| std::array::from_fn(|at| past[at].max(step.events[at])))
    }

    fn advance(&mut self, actor: usize, mut events: Events, event: usize, effect: &Effect) {
        events[actor] = event;
        self.latest[actor] = event;
        self.last_step =
            Some(Rc::new(Step { actor, access: self.turns.access(actor), events, before: self.last_step.take() }));
        self.turns.apply(actor, effect);
    }

    fn schedule(&self, then: Option<usize>) -> Vec<usize> {
        let mut schedule: Vec<usize> = then.into_iter().chain(self.steps().map(|step| step.actor)).collect();
        schedule.reverse();
        schedule
    }
}

impl Drop for Step {
    /// A long chain would overflow the stack.
    fn drop(&mut self) {
        let mut before = self.before.take();
        while let Some(mut step) = before.and_then(Rc::into_inner) {
            before = step.before.take();
        }
    }
}

impl Search {
    pub fn new(most_switches: Option<u32>) -> Self {
        Self {
            most_switches,
            is_symmetric: false,
            start: Default::default(),
            events: Default::default(),
            ends: Default::default(),
            queue: Default::default(),
            reached: Default::default(),
            is_running: Default::default(),
            has_left_out: Default::default(),
        }
    }

    /// How the next schedule begins. It must go on without a switch. `None` when the search can go no further.
    pub fn next(&mut self) -> Option<Vec<usize>> {
        if self.start.is_none() {
            return Some(Vec::new());
        }
        self.follow_known()?;
        self.is_running = true;
        self.queue.front().map(|(position, actor)| position.schedule(*actor))
    }

    /// Stops with something new at the front of the queue.
    fn follow_known(&mut self) -> Option<()> {
        while self.reached.len() < MOST_POSITIONS {
            let (mut position, actor) = self.queue.pop_front()?;
            let known = actor
                .map(|actor| (actor, position.past(actor)))
                .and_then(|key| Some((key, self.events.get(&key)?.clone())));
            let has_diverged = std::mem::take(&mut self.is_running);
            if let Some(((actor, past), (event, effect))) = known {
                position.advance(actor, past, event, &effect);
                self.branch(position);
            } else if !has_diverged && (actor.is_some() || !self.ends.contains(&position.latest)) {
                self.queue.push_front((position, actor));
                return Some(());
            }
        }
        None
    }

    fn branch(&mut self, position: Position) {
        if !self.reached.insert((position.latest, position.turns.standing())) {
            return;
        }
        let mut choices = position.turns.choices();
        if self.is_symmetric && position.last_step.is_none() {
            choices.truncate(1);
        }
        if choices.is_empty() {
            return self.queue.push_front((position, None));
        }
        let (switches, others): (Vec<_>, Vec<_>) =
            choices.into_iter().partition(|&actor| position.turns.is_switch(actor));
        for actor in others.into_iter().rev() {
            self.queue.push_front((position.clone(), Some(actor)));
        }
        for actor in switches {
            if self.most_switches.is_some_and(|most| position.switches >= most) {
                self.has_left_out = true
            } else {
                self.queue.push_back((Position { switches: position.switches + 1, ..position.clone() }, Some(actor)))
            }
        }
    }

    /// Learns from a schedule that has run. False if a step did not do what it did before.
    pub fn record(&mut self, start: &[State], steps: &[(usize, Effect)]) -> bool {
        let mut position = Position::new(start.to_vec());
        match &self.start {
            Some(known) if known != start => return false,
            Some(_) => {}
            None => {
                self.start = Some(start.to_vec());
                self.branch(position.clone());
            }
        }
        for (actor, effect) in steps {
            let past = position.past(*actor);
            let next = self.events.len() + 1;
            let (event, known) = self.events.entry((*actor, past)).or_insert_with(|| (next, Rc::new(effect.clone())));
            if **known != *effect {
                return false;
            }
            position.advance(*actor, past, *event, effect);
        }
        self.ends.insert(position.latest);
        true
    }

    pub fn covered(&mut self) -> Covered {
        self.follow_known();
        match (self.queue.front(), self.most_switches) {
            _ if self.start.is_none() => Covered::Nothing,
            (Some((position, _)), _) => position.switches.checked_sub(1).map_or(Covered::Nothing, Covered::Switches),
            (None, Some(most)) if self.has_left_out => Covered::Switches(most),
            (None, _) => Covered::All,
        }
    }
}

/// The schedules that a search takes if each actor always makes these steps. False if there are more than were counted.
pub fn estimate(actors: &[Vec<Access>], most_switches: Option<u32>, most: u32) -> (u32, bool) {
    const LONGEST: Duration = Duration::from_millis(300);
    let mut search = Search::new(most_switches);
    let began = Instant::now();
    let state = |actor: usize, made: usize| actors[actor].get(made).cloned().map_or(State::Ended, State::Ready);
    let start: Vec<State> = (0..actors.len()).map(|actor| state(actor, 0)).collect();
    for count in 0..most {
        let Some(first) = search.next() else { return (count, true) };
        let mut turns = Turns::new(start.clone());
        let mut made = vec![0; actors.len()];
        let mut steps = Vec::new();
        while let Some(&actor) = first.get(steps.len()).or(turns.choices().first()) {
            made[actor] += 1;
            let effect = Effect { states: vec![(actor, state(actor, made[actor]))], round: None };
            turns.apply(actor, &effect);
            steps.push((actor, effect));
        }
        if !search.record(&start, &steps) || began.elapsed() > LONGEST {
            return (count + 1, false);
        }
    }
    (most, false)
}
