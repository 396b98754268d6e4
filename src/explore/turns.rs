//! Whose turn it can be. Running a schedule and planning one follow the same rules.
//!
//! The rules are fair. An actor that waits gives way after a whole round in which nothing changed that it can see. It
//! may go on again once another actor has made a step that it could notice.

use crate::trace::MOST_ACTORS;
use crate::trace::access::Access;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Ready(Access),
    Blocked,
    Ended,
}

/// What came of a step.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    /// Of the actor that made it, and of those that had been blocked.
    pub states: Vec<(usize, State)>,
    /// If the step was part of a wait, the number of steps in one round of that.
    pub round: Option<usize>,
}

#[derive(Clone)]
pub struct Turns {
    pub states: Vec<State>,
    /// The steps that each has made in vain.
    in_vain: [Vec<Access>; MOST_ACTORS],
    gives_way: [bool; MOST_ACTORS],
    last: Option<usize>,
}

/// All that decides about the next turns, apart from the actors' states.
pub type Standing = ([usize; MOST_ACTORS], Option<usize>);

impl Turns {
    pub fn new(states: Vec<State>) -> Self {
        Self { states, in_vain: Default::default(), gives_way: Default::default(), last: None }
    }

    pub fn standing(&self) -> Standing {
        (std::array::from_fn(|actor| self.in_vain[actor].len()), self.last)
    }

    pub fn is_ready(&self, actor: usize) -> bool {
        matches!(self.states.get(actor), Some(State::Ready(_)))
    }

    pub fn can_get_on(&self, actor: usize) -> bool {
        self.is_ready(actor) && !self.gives_way[actor]
    }

    /// The first is no switch. When all that are ready wait, they take turns.
    pub fn choices(&self) -> Vec<usize> {
        let count = self.states.len();
        let first = self.last.unwrap_or(0);
        let from = |first: usize| (first..first + count).map(move |actor| actor % count);
        match from(first).filter(|&actor| self.can_get_on(actor)).collect::<Vec<_>>() {
            none if none.is_empty() => from(first + 1).filter(|&actor| self.is_ready(actor)).take(1).collect(),
            choices => choices,
        }
    }

    pub fn is_switch(&self, actor: usize) -> bool {
        self.last.is_some_and(|last| last != actor && self.can_get_on(last))
    }

    /// While somebody is blocked, any step may be the one that lets their write land.
    pub fn access(&self, actor: usize) -> Access {
        match &self.states[actor] {
            State::Ready(access) if !self.states.contains(&State::Blocked) => access.clone(),
            _ => Access::Unknown,
        }
    }

    pub fn apply(&mut self, actor: usize, effect: &Effect) {
        let access = self.access(actor);
        for (actor, state) in &effect.states {
            self.states[*actor] = state.clone();
        }
        self.last = Some(actor);
        if let Some(round) = effect.round {
            self.in_vain[actor].push(access);
            self.gives_way[actor] = self.in_vain[actor].len() >= round;
            return;
        }
        // An actor that ends lets go of what it held.
        let has_ended = self.states[actor] == State::Ended;
        for other in 0..self.states.len() {
            if other == actor || has_ended || self.in_vain[other].iter().any(|step| !step.commutes_with(&access)) {
                self.in_vain[other] = Default::default();
                self.gives_way[other] = Default::default();
            }
        }
    }
}
