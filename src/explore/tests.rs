//! Leaving schedules out loses no result. The actors are small programs over numbered cells, which branch on what
//! they read, spin on a lock, and run a transaction again after a conflict.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;

use super::actor::{Actor, Status};
use super::{Covered, Habits, ScheduleRun, Search, Then, follow};
use crate::data::hash;
use crate::problem::Result;
use crate::results::StepKind;
use crate::trace::Answer;
use crate::trace::access::{Access, Context, Names};
use crate::trace::step::{Reply, Request, ServerError};

const LOCK: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Op {
    Read(usize),
    /// Reads, and skips the next read or write if the cell is still 0.
    Test(usize),
    /// Writes a value that depends on all that the actor has read.
    Write(usize),
    Lock,
    Unlock,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    None,
    Lock,
    Transaction,
    RetriedTransaction,
}

#[derive(Clone, Debug)]
struct Program {
    /// It goes into all that it writes.
    name: usize,
    guard: Guard,
    ops: Vec<Op>,
}

/// All of the cells and the actors.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Machine {
    cells: [u64; 3],
    holders: [Option<usize>; 3],
    actors: Vec<Local>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Local {
    at: usize,
    seen: Vec<u64>,
    snapshot: Option<[u64; 3]>,
    written: BTreeMap<usize, u64>,
    is_blocked: bool,
}

enum Came {
    Value(u64),
    Done,
    Refused,
}

impl Program {
    fn new(guard: Guard, ops: Vec<Op>) -> Self {
        let (before, after) = match guard {
            Guard::None => (None, None),
            Guard::Lock => (Some(Op::Lock), Some(Op::Unlock)),
            _ => (None, Some(Op::Commit)),
        };
        Self {
            name: hash((guard as u8, &ops)) as usize,
            guard,
            ops: before.into_iter().chain(ops).chain(after).collect(),
        }
    }

    fn is_transaction(&self) -> bool {
        matches!(self.guard, Guard::Transaction | Guard::RetriedTransaction)
    }
}

impl Machine {
    fn new(programs: &[Program]) -> Self {
        Self { actors: vec![Local::default(); programs.len()], ..Self::default() }
    }

    /// `None` if it is blocked.
    fn perform(&mut self, actor: usize, program: &Program) -> Option<Came> {
        let Self { cells, holders, actors } = self;
        let own = &mut actors[actor];
        let view = if program.is_transaction() { *own.snapshot.get_or_insert(*cells) } else { *cells };
        let op = program.ops[own.at];
        let value = hash((program.name, own.at, &own.seen)) | 1;
        let is_held = |cell: usize| holders[cell].is_some_and(|holder| holder != actor);
        own.is_blocked = matches!(op, Op::Write(cell) if !program.is_transaction() && is_held(cell));
        match op {
            _ if own.is_blocked => return None,
            Op::Read(cell) | Op::Test(cell) => {
                let read = own.written.get(&cell).copied().unwrap_or(view[cell]);
                let may_skip = matches!(program.ops.get(own.at + 1), Some(Op::Read(_) | Op::Write(_)));
                own.seen.push(read);
                own.at += 1 + usize::from(op == Op::Test(cell) && read == 0 && may_skip);
                return Some(Came::Value(read));
            }
            Op::Write(cell) if !program.is_transaction() => cells[cell] = value,
            Op::Write(cell) if is_held(cell) || cells[cell] != view[cell] => {
                for &cell in own.written.keys() {
                    holders[cell] = None;
                }
                *own = Local::default();
                if program.guard == Guard::Transaction {
                    own.at = program.ops.len();
                    own.seen = vec![112];
                }
                return Some(Came::Refused);
            }
            Op::Write(cell) => {
                holders[cell] = Some(actor);
                own.written.insert(cell, value);
            }
            Op::Lock if cells[LOCK] != 0 => return Some(Came::Refused),
            Op::Lock | Op::Unlock => cells[LOCK] = u64::from(op == Op::Lock),
            Op::Commit => own.written.iter().for_each(|(&cell, &value)| (cells[cell], holders[cell]) = (value, None)),
        }
        own.at += 1;
        Some(Came::Done)
    }

    /// A step, and the writes that it lets land.
    fn after(&self, actor: usize, programs: &[Program]) -> Self {
        let mut next = self.clone();
        next.perform(actor, &programs[actor]);
        for other in (0..programs.len()).filter(|&other| self.actors[other].is_blocked) {
            next.perform(other, &programs[other]);
        }
        next
    }

    fn can_move(&self, actor: usize, programs: &[Program]) -> bool {
        !self.actors[actor].is_blocked && self.actors[actor].at < programs[actor].ops.len()
    }

    /// It is at the start of an attempt, and going on alone would only bring it back there.
    fn waits(&self, actor: usize, programs: &[Program]) -> bool {
        let next = |it: &Self| it.can_move(actor, programs).then(|| it.after(actor, programs));
        self.actors[actor].at == 0 && std::iter::successors(next(self), next).take(8).any(|it| it == *self)
    }

    fn result(&self) -> u64 {
        hash((self.cells, self.actors.iter().map(|it| &it.seen).collect::<Vec<_>>()))
    }

    /// The same for an end and for its mirror image.
    fn result_in_any_order(&self) -> u64 {
        hash((self.cells, self.actors.iter().map(|it| &it.seen).sorted().collect_vec()))
    }
}

/// Each result with the fewest switches that give it, from every state that the programs can reach.
fn brute_force(programs: &[Program], result: fn(&Machine) -> u64) -> BTreeMap<u64, u32> {
    let mut queue = VecDeque::from([(Machine::new(programs), None, 0)]);
    let mut seen = HashSet::new();
    let mut results = BTreeMap::new();
    while let Some((machine, last, switches)) = queue.pop_front() {
        if !seen.insert((machine.clone(), last)) {
            continue;
        }
        let movers: Vec<usize> = (0..programs.len()).filter(|&actor| machine.can_move(actor, programs)).collect();
        if movers.is_empty() {
            results.entry(result(&machine)).or_insert(switches);
        }
        for &actor in &movers {
            if last.is_some_and(|last| last != actor && movers.contains(&last) && !machine.waits(last, programs)) {
                queue.push_back((machine.after(actor, programs), Some(actor), switches + 1))
            } else {
                queue.push_front((machine.after(actor, programs), Some(actor), switches))
            }
        }
    }
    results
}

/// One of the programs, as the search meets it.
struct Model<'a> {
    number: usize,
    program: &'a Program,
    machine: Rc<RefCell<Machine>>,
    is_released: bool,
    reply: Option<Rc<Reply>>,
}

impl Model<'_> {
    fn request(&self, own: &Local, op: Op) -> Request {
        let written: Names = own.written.keys().map(usize::to_string).collect();
        let context = match own.snapshot {
            _ if !self.program.is_transaction() => Context::Alone,
            None => Context::Starting,
            Some(_) => Context::Within(&written),
        };
        let (kind, access) = match op {
            Op::Read(cell) | Op::Test(cell) => (StepKind::Read, Access::read(Some(&cell.to_string()), context)),
            Op::Write(cell) => (StepKind::Update, Access::write([cell.to_string()].into(), context)),
            Op::Lock | Op::Unlock => (StepKind::Update, Access::write([LOCK.to_string()].into(), context)),
            Op::Commit => (StepKind::Commit, Access::end(written, true)),
        };
        let transaction = self.program.is_transaction().then_some(1);
        Request { access, kind, transaction, shape: hash(op), identity: hash(op), ..Request::default() }
    }
}

impl Actor for Model<'_> {
    async fn status(&mut self, _: Duration, _: Instant) -> Result<Option<Status>> {
        let mut machine = self.machine.borrow_mut();
        if self.is_released {
            let Some(came) = machine.perform(self.number, self.program) else { return Ok(Some(Status::Blocked)) };
            let conflict = ServerError { code: Some(112), labels: String::new(), is_transient: true };
            self.reply = Some(Rc::new(match came {
                Came::Value(identity) => Reply { identity, ..Reply::default() },
                Came::Done => Reply { has_written: true, ..Reply::default() },
                Came::Refused if self.program.is_transaction() => Reply { error: Some(conflict), ..Reply::default() },
                Came::Refused => Reply { is_empty: true, ..Reply::default() },
            }));
            self.is_released = false;
        }
        let own = &machine.actors[self.number];
        let next = self.program.ops.get(own.at).map(|&op| Status::Before(self.request(own, op).into()));
        Ok(Some(next.unwrap_or(Status::Ended(Answer::default().into()))))
    }

    fn start(&mut self) {}

    fn release(&mut self, _: &Rc<Request>) {
        self.is_released = true;
        self.reply = None;
    }

    fn reply_to(&self, _: &Rc<Request>) -> Option<Rc<Reply>> {
        self.reply.clone()
    }
}

async fn run(programs: &[Program], first: &[usize], habits: &mut Habits) -> (ScheduleRun, Machine) {
    let machine = Rc::new(RefCell::new(Machine::new(programs)));
    let model =
        |(number, program)| Model { number, program, machine: machine.clone(), is_released: false, reply: None };
    let mut actors: Vec<Model> = programs.iter().enumerate().map(model).collect();
    let run =
        follow(&mut actors, (first, Then::FewestSwitches), habits, Duration::from_secs(60), async || Ok(())).await;
    (run.unwrap(), machine.borrow().clone())
}

fn with_pruning(programs: &[Program], bound: Option<u32>) -> (BTreeMap<u64, u32>, usize, Covered) {
    searched(programs, Search::new(bound), Machine::result)
}

/// Each result with the switches that first gave it, the number of schedules, and how far the search came.
fn searched(
    programs: &[Program],
    mut search: Search,
    result: fn(&Machine) -> u64,
) -> (BTreeMap<u64, u32>, usize, Covered) {
    let mut habits = Habits::default();
    let mut results = BTreeMap::new();
    let mut schedules = 0;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    while let Some(first) = search.next() {
        let attempts = std::iter::repeat_with(|| runtime.block_on(run(programs, &first, &mut habits)));
        let (run, machine) = attempts.take(20).find(|(run, _)| !run.has_taught).unwrap();
        assert!(run.diverged_at.is_none() && search.record(&run.start, &run.effects), "{first:?}");
        results.entry(result(&machine)).or_insert(run.switches);
        schedules += 1;
    }
    (results, schedules, search.covered())
}

fn programs() -> impl Strategy<Value = Vec<Program>> {
    let op = || {
        (0..2_usize).prop_flat_map(
            |cell| prop_oneof![1 => Just(Op::Read(cell)), 1 => Just(Op::Test(cell)), 2 => Just(Op::Write(cell))],
        )
    };
    let guard =
        || proptest::sample::select(vec![Guard::None, Guard::Lock, Guard::Transaction, Guard::RetriedTransaction]);
    let program = move |most| (guard(), vec(op(), 1..=most)).prop_map(|(guard, ops)| Program::new(guard, ops));
    let named =
        |programs: Vec<Program>| programs.into_iter().enumerate().map(|(name, it)| Program { name, ..it }).collect();
    prop_oneof![3 => vec(program(4), 2), 1 => vec(program(2), 3)].prop_map(named)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, max_shrink_iters: 200, ..crate::seeded() })]

    #[test]
    fn pruning_finds_every_result_at_its_fewest_switches_under_each_bound(programs in programs()) {
        let all = brute_force(&programs, Machine::result);
        for bound in [Some(0), Some(1), Some(2), (programs.len() == 3).then_some(3)] {
            let within = all.clone().into_iter().filter(|(_, switches)| bound.is_none_or(|most| *switches <= most));
            let (results, _, covered) = with_pruning(&programs, bound);
            prop_assert_eq!(&results, &within.collect(), "under {:?}", bound);
            prop_assert!(covered >= bound.map_or(Covered::All, Covered::Switches) && (covered < Covered::All || results == all));
        }
    }

    #[test]
    fn a_search_among_two_that_are_alike_finds_every_result_or_its_mirror_image(programs in programs()) {
        let twins = vec![programs[0].clone(); 2];
        let all = brute_force(&twins, Machine::result_in_any_order);
        for bound in [Some(0), Some(1), Some(2), None] {
            let within = all.clone().into_iter().filter(|(_, switches)| bound.is_none_or(|most| *switches <= most));
            let mut search = Search::new(bound);
            search.is_symmetric = true;
            prop_assert_eq!(searched(&twins, search, Machine::result_in_any_order).0, within.collect(), "under {:?}", bound);
        }
    }
}

#[test]
fn an_actor_that_reads_one_cell_again_and_again_is_not_taken_to_wait() {
    use Op::*;
    let programs = [vec![Read(0); 20].into_iter().chain([Write(0)]).collect(), vec![Write(0)]]
        .map(|ops| Program::new(Guard::None, ops));
    assert_eq!(with_pruning(&programs, None).0, brute_force(&programs, Machine::result));
}

/// Their steps have 1,260 orders.
#[test]
fn most_orders_of_three_transactions_are_left_out() {
    use Op::*;
    let programs = [vec![Read(0), Read(1), Write(0)], vec![Read(1)], vec![Read(1), Write(1)]]
        .map(|ops| Program::new(Guard::Transaction, ops));
    assert!(with_pruning(&programs, None).1 <= 126);
}
