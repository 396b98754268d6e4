//! Takes actors through one schedule.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::actor::{Actor, Ending, Loops, Reply, Request, Status};
use super::turns::{Effect, State, Turns};
use crate::problem::{Problem, Result};

const MOST_STEPS: usize = 10_000;
/// When all the actors have gone round this many steps, only time can help them, so they are slowed down.
const QUICK_CIRCLING: usize = 20;
const PAUSE: Duration = Duration::from_millis(20);

/// How far a loop is followed to see whether it gives up.
pub const MORE_ROUNDS: usize = 10;
const MORE_STEPS: usize = 200;

#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub first: &'a [usize],
    pub then: Then,
    /// How long nobody may get on.
    pub timeout: Duration,
}

/// How the actors finish after the steps that an order names.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    FewestSwitches,
    ByNumber,
    /// The actor of the last step, which is in a loop, first goes round some more.
    MoreRounds,
}

pub struct Step {
    pub actor: usize,
    pub request: Rc<Request>,
    pub reply: Option<Reply>,
    /// If it was blocked, the number of the step that let it go on.
    pub waited_for: Option<usize>,
}

#[derive(Default)]
pub struct Played {
    pub start: Vec<State>,
    pub steps: Vec<Step>,
    pub effects: Vec<(usize, Effect)>,
    pub switches: u32,
    /// Of each actor. One that neither sent a command nor ended in time has none.
    pub statuses: Vec<Option<Status>>,
    /// The number of a step of the order whose actor had none to make.
    pub diverged_at: Option<usize>,
}

impl Played {
    pub fn schedule(&self) -> Vec<usize> {
        self.steps.iter().map(|step| step.actor).collect()
    }

    /// Each loop, known by its actor and the shape of a command, with the schedule up to there.
    pub fn loops(&self) -> impl Iterator<Item = ((usize, u64), Vec<usize>)> {
        let circling = self.steps.iter().zip(&self.effects).enumerate().filter(|(_, (_, (_, it)))| it.is_circling);
        circling
            .unique_by(|(_, (step, _))| step.actor)
            .map(|(at, (step, _))| ((step.actor, step.request.shape), self.schedule()[..=at].to_vec()))
    }

    /// `None` if the actors hung.
    pub fn endings(&self) -> Option<Vec<Ending>> {
        self.statuses
            .iter()
            .map(|status| if let Some(Status::Ended(ending)) = status { Some(ending.clone()) } else { None })
            .collect()
    }
}

fn state(status: &Option<Status>) -> State {
    match status {
        Some(Status::Before(request)) => State::Ready(request.access.clone()),
        Some(Status::Ended(_)) => State::Ended,
        Some(Status::Blocked) | None => State::Blocked,
    }
}

pub async fn play(actors: &mut [impl Actor], order: Order<'_>) -> Result<Played> {
    let (mut played, mut deadline) = (Played::default(), Instant::now() + order.timeout);
    for actor in actors.iter_mut() {
        played.statuses.push(actor.status(deadline).await?);
    }
    played.start = played.statuses.iter().map(state).collect();
    let (mut turns, mut loops) = (Turns::new(played.start.clone()), HashMap::<usize, Loops>::new());
    // The steps since anybody last got on.
    let mut circled = 0;
    while played.statuses.iter().all(Option::is_some) && turns.states.iter().any(|state| *state != State::Ended) {
        if Instant::now() >= deadline {
            let kept = played.steps.len() - circled + circled.min(actors.len());
            played.steps.truncate(kept);
            break;
        }
        if played.steps.len() - circled >= MOST_STEPS {
            return Err(Problem::inconclusive(format!(
                "the actors made {MOST_STEPS} steps in one schedule: an endless loop?"
            )));
        }
        let insisting = insisting(order, &played).filter(|&actor| turns.is_ready(actor));
        let has_time = Instant::now() + order.timeout / 2 < deadline;
        let Some(actor) = insisting.filter(|_| has_time).or_else(|| choose(&turns, order, &mut played)) else {
            // All that are left are blocked, and only the server can change that.
            tokio::time::sleep(PAUSE).await;
            for actor in (0..actors.len()).filter(|&actor| turns.states[actor] == State::Blocked).collect::<Vec<_>>() {
                turns.states[actor] = look_at(actor, actors, &mut played, Instant::now() + order.timeout).await?;
            }
            continue;
        };
        let Some(Status::Before(request)) = played.statuses[actor].clone() else {
            unreachable!("only a ready actor is chosen")
        };
        played.switches += u32::from(turns.is_switch(actor));
        played.steps.push(Step { actor, request: request.clone(), reply: None, waited_for: None });
        actors[actor].release();
        let blocked = (0..actors.len()).filter(|&other| other != actor && turns.states[other] == State::Blocked);
        let mut states = Vec::new();
        for each in [actor].into_iter().chain(blocked) {
            states.push((each, look_at(each, actors, &mut played, Instant::now() + order.timeout).await?));
        }
        let next = if let Some(Status::Before(next)) = &played.statuses[actor] { Some(&**next) } else { None };
        let reply = played.steps.last().and_then(|step| step.reply.as_ref());
        let is_circling = reply.is_some_and(|reply| loops.entry(actor).or_default().is_circling(&request, reply, next));
        let effect = Effect { states, is_circling };
        turns.apply(actor, &effect);
        played.effects.push((actor, effect));
        (circled, deadline) = if is_circling { (circled + 1, deadline) } else { (0, Instant::now() + order.timeout) };
        if circled > QUICK_CIRCLING {
            tokio::time::sleep(PAUSE).await;
        }
    }
    if played.steps.len() < order.first.len() {
        played.diverged_at.get_or_insert(played.steps.len() + 1);
    }
    Ok(played)
}

fn insisting(order: Order, played: &Played) -> Option<usize> {
    if order.then != Then::MoreRounds {
        return None;
    }
    let (last, since) = played.steps.get(order.first.len().checked_sub(1)?..)?.split_first()?;
    let rounds = since.iter().filter(|step| step.request.shape == last.request.shape).count();
    let is_alone = since.iter().all(|step| step.actor == last.actor);
    (is_alone && rounds < MORE_ROUNDS && since.len() < MORE_STEPS).then_some(last.actor)
}

fn choose(turns: &Turns, order: Order, played: &mut Played) -> Option<usize> {
    match order.first.get(played.steps.len()).filter(|_| played.diverged_at.is_none()) {
        Some(&actor) if turns.is_ready(actor) => return Some(actor),
        Some(_) => played.diverged_at = Some(played.steps.len() + 1),
        None => {}
    }
    let choices = turns.choices().into_iter();
    if order.then == Then::ByNumber { choices.min() } else { choices.take(1).next() }
}

/// Waits until the actor is at rest, and files the replies that it has had.
async fn look_at(actor: usize, actors: &mut [impl Actor], played: &mut Played, deadline: Instant) -> Result<State> {
    played.statuses[actor] = actors[actor].status(deadline).await?;
    let now = played.steps.len();
    for (request, reply) in actors[actor].take_replies() {
        if let Some((at, step)) =
            played.steps.iter_mut().enumerate().rfind(|(_, step)| Rc::ptr_eq(&step.request, &request))
        {
            (step.reply, step.waited_for) = (Some(reply), (at + 1 < now).then_some(now));
        }
    }
    Ok(state(&played.statuses[actor]))
}
