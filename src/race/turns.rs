//! Whose turn it can be. Running a schedule and planning one follow the same rules.

use super::access::Access;

pub const MOST_ACTORS: usize = 4;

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
    /// The actor is in a loop that only another can end.
    pub is_circling: bool,
}

#[derive(Clone)]
pub struct Turns {
    pub states: Vec<State>,
    /// Those that wait until another has got on.
    pub circling: [bool; MOST_ACTORS],
    pub last: Option<usize>,
}

impl Turns {
    pub fn new(states: Vec<State>) -> Self {
        Self { states, circling: Default::default(), last: None }
    }

    pub fn is_ready(&self, actor: usize) -> bool {
        matches!(self.states.get(actor), Some(State::Ready(_)))
    }

    fn can_get_on(&self, actor: usize) -> bool {
        self.is_ready(actor) && !self.circling[actor]
    }

    /// The first is no switch. When all that are ready are in a loop, they take turns.
    pub fn choices(&self) -> Vec<usize> {
        let (count, first) = (self.states.len(), self.last.unwrap_or(0));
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
        effect.states.iter().for_each(|(actor, state)| self.states[*actor] = state.clone());
        if !effect.is_circling {
            self.circling = Default::default();
        }
        (self.circling[actor], self.last) = (effect.is_circling, Some(actor));
    }
}
