//! Takes actors through one schedule.

use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::actor::{Actor, Status};
use super::turns::{Effect, State, Turns};
use super::waits::{KnownWaits, Progress};
use crate::problem::{Problem, Result};
use crate::trace::End;
use crate::trace::access::Access;
use crate::trace::step::Request;

const MOST_STEPS: usize = 10_000;
/// When all the actors have waited for this many steps, only time can help them, so they are slowed down.
const QUICK_WAITING: usize = 40;
const PAUSE: Duration = Duration::from_millis(20);

/// The pause of an actor that has just been refused is waited for so many times longer than another silence.
const PATIENCE_FOR_A_BACKOFF: u32 = 8;

/// How the actors finish after the steps that an order names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Then {
    FewestSwitches,
    ByNumber,
    /// With fewest switches too. A fault changes the steps, so an actor that has none to make is passed over.
    AfterAFault,
}

/// What earlier schedules have shown about the actors.
#[derive(Clone)]
pub struct Habits {
    pub waits: KnownWaits,
    /// An actor that sends nothing for this long is taken to be blocked.
    pub patience: Duration,
    /// One of them has been, by something outside MongoDB. Which gets that first must not be left to chance, so
    /// each starts only when its turn comes.
    pub has_outside_lock: bool,
}

/// How a schedule went.
#[derive(Default)]
pub struct ScheduleRun {
    pub start: Vec<State>,
    pub effects: Vec<(usize, Effect)>,
    pub switches: u32,
    pub ends: Vec<End>,
    /// The number of a step of the order whose actor had none to make.
    pub diverged_at: Option<usize>,
    /// The habits have changed, so it would go otherwise now.
    pub has_taught: bool,
    /// The longest that an actor took to come to rest.
    pub longest_rest: Duration,
}

impl Default for Habits {
    fn default() -> Self {
        Self { waits: KnownWaits::default(), patience: Duration::MAX, has_outside_lock: false }
    }
}

impl ScheduleRun {
    pub fn schedule(&self) -> Vec<usize> {
        self.effects.iter().map(|(actor, _)| *actor).collect()
    }
}

fn state(status: &Option<Status>) -> State {
    match status {
        Some(Status::NotStarted) => State::Ready(Access::Unknown),
        Some(Status::Before(request)) => State::Ready(request.access.clone()),
        Some(Status::Ended(_)) => State::Ended,
        Some(Status::Blocked | Status::Silent) | None => State::Blocked,
    }
}

struct Follower<'a, A> {
    actors: &'a mut [A],
    habits: &'a mut Habits,
    /// One that the server neither answered nor held up in time has none.
    statuses: Vec<Option<Status>>,
    progress: Vec<Progress>,
    /// The commands that each has been let send.
    sent: Vec<Vec<Rc<Request>>>,
    run: ScheduleRun,
    timeout: Duration,
}

/// `timeout` is how long nobody may get on.
pub async fn follow(
    actors: &mut [impl Actor],
    (first, then): (&[usize], Then),
    habits: &mut Habits,
    timeout: Duration,
    mut before_a_step: impl AsyncFnMut() -> Result<()>,
) -> Result<ScheduleRun> {
    let count = actors.len();
    let known = (habits.waits.count(), habits.has_outside_lock);
    let statuses = vec![Some(Status::NotStarted); count];
    let progress = (0..count).map(Progress::new).collect();
    let sent = vec![Vec::new(); count];
    let mut follower = Follower { actors, habits, statuses, progress, sent, run: ScheduleRun::default(), timeout };
    if !follower.habits.has_outside_lock {
        follower.actors.iter_mut().for_each(Actor::start);
        follower.look_at(0..count).await?;
    }
    follower.run.start = follower.statuses.iter().map(state).collect();
    let mut turns = Turns::new(follower.run.start.clone());

    // The steps since anybody last got on.
    let mut in_vain = 0;
    let mut deadline = Instant::now() + timeout;
    let mut named = first.iter().copied().peekable();
    while follower.statuses.iter().all(Option::is_some) && turns.states.iter().any(|state| *state != State::Ended) {
        let steps = follower.run.effects.len();
        if Instant::now() >= deadline {
            follower.run.effects.truncate(steps - in_vain + in_vain.min(count));
            break;
        }
        if steps - in_vain >= MOST_STEPS {
            return Err(Problem::inconclusive(format!(
                "the actors made {MOST_STEPS} steps in one schedule: an endless loop?"
            )));
        }
        let choices = turns.choices();
        if !choices.iter().any(|&actor| turns.can_get_on(actor)) && (choices.is_empty() || in_vain > QUICK_WAITING) {
            tokio::time::sleep(PAUSE).await;
        }
        let Some(&usual) = (if then == Then::ByNumber { choices.iter().min() } else { choices.first() }) else {
            // All that are left are blocked, and only the server or time can change that.
            for (actor, state) in follower.look_at(blocked(&turns)).await? {
                turns.states[actor] = state;
            }
            continue;
        };
        while named.next_if(|&actor| !turns.is_ready(actor) && then == Then::AfterAFault).is_some() {}
        let actor = match named.next().filter(|_| follower.run.diverged_at.is_none()) {
            Some(actor) if turns.is_ready(actor) => actor,
            Some(_) => {
                follower.run.diverged_at = Some(steps + 1);
                usual
            }
            None => usual,
        };
        before_a_step().await?;
        follower.run.switches += u32::from(turns.is_switch(actor));
        let effect = follower.step(actor, &turns).await?;
        turns.apply(actor, &effect);
        (in_vain, deadline) =
            if effect.round.is_some() { (in_vain + 1, deadline) } else { (0, Instant::now() + timeout) };
        follower.run.effects.push((actor, effect));
    }
    let Follower { mut run, statuses, habits, .. } = follower;
    if named.next().is_some() && then != Then::AfterAFault {
        run.diverged_at.get_or_insert(run.effects.len() + 1);
    }
    let end = |status| match status {
        Some(Status::Ended(answer)) => End::Answered(answer),
        Some(Status::Blocked) => End::Blocked,
        Some(Status::Before(_)) => End::Waiting,
        _ => End::Silent,
    };
    let has_taught = known != (habits.waits.count(), habits.has_outside_lock);
    Ok(ScheduleRun { ends: statuses.into_iter().map(end).collect(), has_taught, ..run })
}

fn blocked(turns: &Turns) -> Vec<usize> {
    turns.states.iter().positions(|state| *state == State::Blocked).collect()
}

impl<A: Actor> Follower<'_, A> {
    async fn step(&mut self, actor: usize, turns: &Turns) -> Result<Effect> {
        if matches!(self.statuses[actor], Some(Status::NotStarted)) {
            self.look_at([actor]).await?;
        }
        let Some(Status::Before(request)) = self.statuses[actor].clone() else {
            return Ok(Effect { states: vec![(actor, state(&self.statuses[actor]))], round: None });
        };
        self.actors[actor].release(&request);
        self.sent[actor].push(request.clone());
        let states = self.look_at([actor].into_iter().chain(blocked(turns))).await?;
        let next = if let Some(Status::Before(next)) = &self.statuses[actor] { Some(&**next) } else { None };
        let reply = self.actors[actor].reply_to(&request);
        Ok(Effect {
            states,
            round: reply.and_then(|reply| self.progress[actor].step(&mut self.habits.waits, &request, &reply, next)),
        })
    }

    /// In its last command, or in the one before its abort. Its silence is then a retry's pause, and no lock.
    fn was_refused(&self, actor: usize) -> bool {
        let mut replies = self.sent[actor].iter().rev().take(2).filter_map(|it| self.actors[actor].reply_to(it));
        replies.any(|reply| reply.error.as_ref().is_some_and(|error| error.is_transient))
    }

    /// Waits until each of these is at rest.
    async fn look_at(&mut self, actors: impl IntoIterator<Item = usize>) -> Result<Vec<(usize, State)>> {
        let mut states = Vec::new();
        for actor in actors {
            let is_other =
                |(other, status): (usize, &Option<Status>)| other != actor && !matches!(status, Some(Status::Ended(_)));
            let patience =
                if self.statuses.iter().enumerate().any(is_other) { self.habits.patience } else { Duration::MAX };
            let began = Instant::now();
            self.statuses[actor] = self.actors[actor].status(patience.min(self.timeout), began + self.timeout).await?;
            if matches!(self.statuses[actor], Some(Status::Silent))
                && patience < self.timeout
                && self.was_refused(actor)
            {
                let longer = self.timeout.min(patience * PATIENCE_FOR_A_BACKOFF);
                self.statuses[actor] = self.actors[actor].status(longer, began + self.timeout).await?;
                self.progress[actor].has_backed_off = true;
            }
            self.run.longest_rest = self.run.longest_rest.max(began.elapsed());
            self.habits.has_outside_lock |=
                matches!(self.statuses[actor], Some(Status::Silent)) && patience < self.timeout;
            states.push((actor, state(&self.statuses[actor])));
        }
        Ok(states)
    }
}
