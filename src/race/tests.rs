//! Leaving schedules out loses no result. The actors here are small programs over numbered cells.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;

use super::access::{Access, Context, Names};
use super::actor::{Actor, Ending, Reply, Request, Status};
use super::schedule::{Order, Played, Then, play};
use super::search::{Covered, Search};
use crate::problem::Result;
use crate::results::StepKind;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Read(usize),
    /// Writes a value that depends on all that the actor has read.
    Write(usize),
    Commit,
}

/// Whether it is one transaction, and its steps.
type Program = (bool, Vec<Op>);

#[derive(Clone, Copy, Default, PartialEq)]
struct Cell {
    value: u64,
    holder: Option<usize>,
}

struct Model {
    number: usize,
    cells: Rc<RefCell<[Cell; 3]>>,
    is_transaction: bool,
    ops: VecDeque<Op>,
    snapshot: Option<[Cell; 3]>,
    written: BTreeMap<usize, u64>,
    seen: Vec<u64>,
    is_released: bool,
}

impl Model {
    fn access(&self, op: Op) -> Access {
        let written: Names = self.written.keys().map(usize::to_string).collect();
        let context = match self.snapshot {
            _ if !self.is_transaction => Context::Alone,
            None => Context::Starting,
            Some(_) => Context::Within(&written),
        };
        match op {
            Op::Read(cell) => Access::read(Some(&cell.to_string()), context),
            Op::Write(cell) => Access::write([cell.to_string()].into(), context),
            Op::Commit => Access::end(written, true),
        }
    }

    /// False if it is blocked.
    fn perform(&mut self, op: Op) -> bool {
        let mut cells = self.cells.borrow_mut();
        let view = if self.is_transaction { *self.snapshot.get_or_insert(*cells) } else { *cells };
        let value = self
            .seen
            .iter()
            .fold(self.number as u64 * 10 + self.ops.len() as u64, |sum, each| sum.wrapping_mul(31) ^ each);
        let is_held = |cell: Cell| cell.holder.is_some_and(|holder| holder != self.number);
        match op {
            Op::Read(cell) => self.seen.push(self.written.get(&cell).copied().unwrap_or(view[cell].value)),
            Op::Write(cell) if !self.is_transaction && is_held(cells[cell]) => return false,
            Op::Write(cell) if !self.is_transaction => cells[cell].value = value,
            Op::Write(cell) if is_held(cells[cell]) || cells[cell].value != view[cell].value => {
                self.written.keys().for_each(|&cell| cells[cell].holder = None);
                self.ops.clear();
                self.seen.push(112);
            }
            Op::Write(cell) => {
                cells[cell].holder = Some(self.number);
                self.written.insert(cell, value);
            }
            Op::Commit => self.written.iter().for_each(|(&cell, &value)| cells[cell] = Cell { value, holder: None }),
        }
        self.ops.pop_front();
        true
    }
}

impl Actor for Model {
    async fn status(&mut self, _: Instant) -> Result<Option<Status>> {
        self.is_released = self.is_released && !self.perform(self.ops[0]);
        Ok(Some(match self.ops.front() {
            _ if self.is_released => Status::Blocked,
            None => Status::Ended(Ending { text: format!("{:?}", self.seen), ..Ending::default() }),
            Some(&op) => {
                let (collection, is_in_transaction, text, shape, identity) = Default::default();
                let (access, kind) = (self.access(op), StepKind::Other);
                Status::Before(Rc::new(Request { access, kind, collection, is_in_transaction, text, shape, identity }))
            }
        }))
    }

    fn release(&mut self) {
        self.is_released = true;
    }

    fn take_replies(&mut self) -> Vec<(Rc<Request>, Reply)> {
        Vec::new()
    }
}

fn run(programs: &[Program], first: &[usize]) -> (Played, String) {
    let cells = Rc::<RefCell<[Cell; 3]>>::default();
    let model = |(number, (is_transaction, ops)): (usize, &Program)| {
        let (snapshot, written, seen, is_released) = Default::default();
        let ops = ops.iter().copied().chain(is_transaction.then_some(Op::Commit)).collect();
        Model {
            number,
            cells: cells.clone(),
            is_transaction: *is_transaction,
            ops,
            snapshot,
            written,
            seen,
            is_released,
        }
    };
    let mut actors: Vec<Model> = programs.iter().enumerate().map(model).collect();
    let order = Order { first, then: Then::FewestSwitches, timeout: Duration::from_secs(3600) };
    let played = play(&mut actors, order).now_or_never().unwrap().unwrap();
    let result = format!("{:?} {:?}", cells.borrow().map(|cell| cell.value), played.endings().unwrap());
    (played, result)
}

/// Each result with the fewest switches that give it, from every schedule that begins with `first`.
fn without_pruning(programs: &[Program], first: &[usize], results: &mut BTreeMap<String, u32>) -> usize {
    let (played, result) = run(programs, first);
    match played.diverged_at {
        Some(_) => 0,
        None if played.steps.len() > first.len() => {
            (0..programs.len()).map(|actor| without_pruning(programs, &[first, &[actor]].concat(), results)).sum()
        }
        None => {
            results
                .entry(result)
                .and_modify(|fewest| *fewest = played.switches.min(*fewest))
                .or_insert(played.switches);
            1
        }
    }
}

fn with_pruning(programs: &[Program], bound: Option<u32>) -> (BTreeMap<String, u32>, usize, Covered) {
    let (mut search, mut results, mut schedules) = (Search::new(bound), BTreeMap::new(), BTreeSet::new());
    while let Some(first) = search.next() {
        let (played, result) = run(programs, &first);
        assert!(
            played.diverged_at.is_none()
                && search.record(&played.start, &played.effects)
                && schedules.insert(played.schedule())
        );
        results.entry(result).or_insert(played.switches);
    }
    (results, schedules.len(), search.covered())
}

fn programs() -> impl Strategy<Value = Vec<Program>> {
    let op = || prop_oneof![(0..3_usize).prop_map(Op::Read), (0..3_usize).prop_map(Op::Write)];
    prop_oneof![vec((any::<bool>(), vec(op(), 1..=4)), 2), vec((any::<bool>(), vec(op(), 1..=2)), 3)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn pruning_finds_every_result_at_its_fewest_switches_under_each_bound(programs in programs()) {
        let mut all = BTreeMap::new();
        without_pruning(&programs, &[], &mut all);
        for bound in [Some(0), Some(1), Some(2), Some(3), None] {
            let within = all.clone().into_iter().filter(|(_, switches)| bound.is_none_or(|most| *switches <= most));
            let (results, _, covered) = with_pruning(&programs, bound);
            prop_assert_eq!(&results, &within.collect());
            prop_assert!(covered >= bound.map_or(Covered::All, Covered::Switches) && (covered < Covered::All || results == all));
        }
    }
}

#[test]
fn most_orders_of_three_transactions_are_left_out() {
    use Op::*;
    let programs = [(true, vec![Read(0), Read(1), Write(0)]), (true, vec![Read(1)]), (true, vec![Read(1), Write(1)])];
    assert_eq!(without_pruning(&programs, &[], &mut BTreeMap::new()), 1260);
    assert!(with_pruning(&programs, None).1 <= 126);
}
