//! Tells an actor that waits for another from one that only repeats itself.
//!
//! Nothing on the wire marks a wait, so it is tried: an actor that repeats itself goes on, until it gets somewhere or
//! has gone round for long. Only then is it known to wait. What an actor does depends only on the replies that it has
//! had, so the same replies lead to the same wait in every later schedule, where it gives way after one round.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::data::hash;
use crate::results::StepKind;
use crate::trace::step::{Reply, Request};

/// These are enough if the server refuses it, if it takes its time, or if the same commands are a wait elsewhere.
pub const LEAST_ROUNDS: usize = 12;
/// These are enough for a retry that has backed off for long, since each further round would take longer still.
const ROUNDS_OF_A_BACKOFF: usize = 2;
const SLOW: Duration = Duration::from_secs(1);
const MOST_ROUNDS: usize = 300;
const LONGEST_ROUND: usize = 16;

/// The waits that have been found.
#[derive(Clone, Default)]
pub struct KnownWaits {
    /// The steps of a round, by the actor's history up to the end of the first.
    rounds: HashMap<u64, Rc<[u64]>>,
    shapes: HashSet<Vec<u64>>,
    /// The replies differ from one run to the next in ways that `lab` does not know, so only their kind counts.
    pub ignores_values: bool,
}

/// One actor in one schedule.
pub struct Progress {
    history: u64,
    /// The round that it is in, and its place in that.
    wait: Option<(Rc<[u64]>, usize)>,
    /// Its steps since it last changed anything.
    idle: Vec<Idle>,
    last_write: Option<(u64, u64)>,
    /// After a refusal, it has paused for longer than a silent actor is waited for.
    pub has_backed_off: bool,
}

struct Idle {
    step: u64,
    history: u64,
    shape: u64,
    identity: u64,
    is_refused: bool,
    time: Instant,
}

impl KnownWaits {
    pub fn count(&self) -> usize {
        self.rounds.len()
    }
}

impl Progress {
    pub fn new(actor: usize) -> Self {
        Self { history: hash(actor), wait: None, idle: Vec::new(), last_write: None, has_backed_off: false }
    }

    /// If the step is part of a wait, gives the number of steps in a round. `next` is the actor's next command.
    pub fn step(
        &mut self,
        waits: &mut KnownWaits,
        request: &Request,
        reply: &Reply,
        next: Option<&Request>,
    ) -> Option<usize> {
        let outline = (reply.is_empty, reply.error.as_ref().map(|error| error.code));
        let step =
            hash((request.shape, outline, (!waits.ignores_values).then_some(reply.identity), next.map(|it| it.shape)));
        if let Some((round, at)) = self.wait.take() {
            if round[at] == step {
                self.wait = Some((round.clone(), (at + 1) % round.len()));
                return Some(round.len());
            }
            self.history = hash((self.history, at));
            self.idle.clear();
        }
        self.history = hash((self.history, step));
        if self.has_changed_something(request, reply) {
            self.idle.clear();
            return None;
        }
        let is_refused = reply.error.as_ref().is_some_and(|error| error.is_transient);
        let time = Instant::now();
        self.idle.push(Idle {
            step,
            history: self.history,
            shape: request.shape,
            identity: request.identity,
            is_refused,
            time,
        });
        let known = waits.rounds.get(&self.history).cloned();
        self.wait = known.or_else(|| self.find_wait(waits)).map(|round| (round, 0));
        None
    }

    /// `findAndModify` does not say whether it changed the document, but shows it.
    fn has_changed_something(&mut self, request: &Request, reply: &Reply) -> bool {
        if !reply.has_written || request.transaction.is_some() && request.kind != StepKind::Commit {
            return false;
        }
        let write = Some((request.identity, reply.identity));
        std::mem::replace(&mut self.last_write, write) != write || reply.documents.is_empty()
    }

    fn find_wait(&self, waits: &mut KnownWaits) -> Option<Rc<[u64]>> {
        let idle = &self.idle;
        let count = self.idle.len();
        (1..=LONGEST_ROUND.min(count / ROUNDS_OF_A_BACKOFF)).find_map(|length| {
            let repeated = (length..count).rev().take_while(|&at| idle[at].step == idle[at - length].step).count();
            let all = &idle[count - repeated - length..];
            let last = &idle[count - length..];
            let shapes = last.iter().map(|it| it.shape).sorted().collect_vec();
            // Lookups of many things that find nothing are slow as well.
            let is_slow =
                all[0].time.elapsed() >= SLOW && all.iter().zip(&all[length..]).all(|(a, b)| a.identity == b.identity);
            let is_refused = last.iter().any(|it| it.is_refused);
            let rounds = if is_refused && self.has_backed_off {
                ROUNDS_OF_A_BACKOFF
            } else if is_refused || is_slow || waits.shapes.contains(&shapes) {
                LEAST_ROUNDS
            } else {
                MOST_ROUNDS
            };
            if all.len() < length * rounds {
                return None;
            }
            waits.rounds.insert(all[length - 1].history, all[..length].iter().map(|it| it.step).collect());
            waits.shapes.insert(shapes);
            Some(last.iter().map(|it| it.step).collect())
        })
    }
}
