//! No shortcut loses a result. The calls are small programs over two documents, which branch on what they are told.

use std::collections::HashSet;
use std::rc::Rc;

use bson::{Document, doc};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::data::Snapshot;
use crate::trace::access::Context;
use crate::trace::{End, Observed};

const THINGS: &str = "app.things";
const FIELDS: [&str; 3] = ["a", "b", "c"];

type Data = [[i32; 3]; 2];

#[derive(Clone, Copy, Debug)]
enum Filter {
    Id(usize),
    /// A field has a value.
    Where(usize, i32),
}

#[derive(Clone, Copy, Debug)]
enum Op {
    /// With a projection to one field, or none.
    Find(Filter, Option<usize>),
    /// To a value that depends on all that the call has been told.
    Set(Filter, usize),
    Increase(Filter, usize),
}

/// At each step, it sends one of two commands, by what it was told last.
type Program = Vec<[Op; 2]>;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Machine {
    data: Data,
    /// By actor and step.
    told: [Vec<Vec<i32>>; 2],
    /// The field `c` has a unique index.
    has_an_index: bool,
}

fn document(id: usize, values: [i32; 3]) -> Document {
    let fields = FIELDS.into_iter().zip(values).map(|(name, value)| (name.to_owned(), value.into()));
    doc! { "_id": id as i32 }.into_iter().chain(fields).collect()
}

impl Machine {
    fn step(&mut self, actor: usize, program: &Program) -> Step {
        let told = &self.told[actor];
        let op = program[told.len()][told.last().map_or(0, |last| last.iter().sum::<i32>() % 2) as usize];
        let value = (1 + told.iter().flatten().sum::<i32>()) % 3;
        let (Op::Find(filter, _) | Op::Set(filter, _) | Op::Increase(filter, _)) = op;
        let (asked, found) = match filter {
            Filter::Id(id) => (doc! { "_id": id as i32 }, vec![id]),
            Filter::Where(field, value) => {
                (doc! { FIELDS[field]: value }, self.data.iter().positions(|it| it[field] == value).collect())
            }
        };
        let (mut step, reply, reads, access) = match op {
            Op::Find(_, projection) => {
                let mut command = doc! { "filter": &asked };
                command.extend(projection.map(|field| ("projection".to_owned(), doc! { FIELDS[field]: 1 }.into())));
                let mut documents = found.iter().map(|&id| document(id, self.data[id])).collect_vec();
                for document in &mut documents {
                    for field in (0..3).filter(|field| projection.is_some_and(|only| only != *field)) {
                        document.remove(FIELDS[field]);
                    }
                }
                let reply = documents.iter().flat_map(Document::values).filter_map(|it| it.as_i32()).collect();
                let step = Step::filtered(THINGS, asked, Edit::None, documents);
                (step, reply, FieldSet::read_by("find", &command), Access::read(Some(THINGS), Context::Alone))
            }
            Op::Set(_, field) | Op::Increase(_, field) => {
                let is_set = matches!(op, Op::Set(..));
                let mut data = self.data;
                if let Some(&id) = found.first() {
                    data[id][field] = if is_set { value } else { data[id][field] + 1 };
                }
                let is_refused = self.has_an_index && data[0][2] == data[1][2];
                let reply = vec![found.len().min(1) as i32, i32::from(data != self.data), i32::from(is_refused)];
                if !is_refused {
                    self.data = data;
                }
                let name = FIELDS[field];
                let operators = if is_set {
                    doc! { "$set": { name: value } }
                } else {
                    doc! { "$inc": { name: 1 } }
                };
                let reads = FieldSet::read_by("update", &doc! { "q": &asked });
                let step = Step::filtered(THINGS, asked, Edit::Update(operators), Vec::new());
                (step, reply, reads, Access::write([THINGS.to_owned()].into(), Context::Alone))
            }
        };
        self.told[actor].push(reply);
        let request = Rc::get_mut(&mut step.request).unwrap();
        request.statements[0].reads = reads;
        request.access = access;
        Step { actor, ..step }
    }

    /// The actors one after the other.
    fn serial(&self, order: &[usize], programs: &[Program; 2]) -> (Self, Trace) {
        let mut after = self.clone();
        let actors = order.iter().flat_map(|&actor| vec![actor; programs[actor].len()]);
        let steps = actors.map(|actor| after.step(actor, &programs[actor])).collect();
        let mut snapshot = Snapshot::default();
        for id in (0..2).filter(|&id| self.data[id] != after.data[id]) {
            snapshot = snapshot.with(THINGS, document(id, self.data[id]), document(id, after.data[id]));
        }
        let ends = order.iter().map(|&actor| (actor, End::Silent)).collect();
        (after, Trace { steps, ends, left: Observed { snapshot, ..Observed::default() }, ..Trace::default() })
    }

    fn ends(&self, programs: &[Program; 2]) -> HashSet<Self> {
        let movers = (0..2).filter(|&actor| self.told[actor].len() < programs[actor].len()).collect_vec();
        let after = |&actor: &usize| {
            let mut next = self.clone();
            next.step(actor, &programs[actor]);
            next.ends(programs)
        };
        if movers.is_empty() { [self.clone()].into() } else { movers.iter().flat_map(after).collect() }
    }

    fn has_a_race(&self, programs: &[Program; 2]) -> bool {
        let serial = [[0, 1], [1, 0]].map(|order| self.serial(&order, programs).0);
        self.ends(programs).iter().any(|end| !serial.contains(end))
    }

    fn ties(&self) -> Ties {
        let mut ties = Ties::default();
        ties.add(THINGS, FieldSet::of_paths(self.has_an_index.then_some("c")));
        ties
    }

    /// What each rule says: for any data, from the calls alone, and from both orders.
    fn verdicts(&self, programs: &[Program; 2]) -> [bool; 3] {
        let ties = &self.ties();
        let alone = [0, 1].map(|actor| self.serial(&[actor], programs).1);
        let [first, other] = [[0, 1], [1, 0]].map(|order| self.serial(&order, programs).1);
        [
            cannot_race(alone.each_ref().map(on_any_data).each_ref(), ties),
            cannot_race_alone(alone.each_ref(), ties),
            cannot_race_in_order(&first, Some(&other), ties),
        ]
    }
}

fn on_any_data(run: &Trace) -> Commands {
    Commands::on_any_data(&run.steps.iter().collect_vec())
}

fn machine() -> impl Strategy<Value = Machine> {
    let data = prop::array::uniform4(0..2).prop_map(|[a, b, c, d]| [[a, b, 0], [c, d, 1]]);
    (data, any::<bool>()).prop_map(|(data, has_an_index)| Machine { data, has_an_index, ..Machine::default() })
}

impl std::fmt::Debug for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}, index: {}", self.data, self.has_an_index)
    }
}

fn program() -> impl Strategy<Value = Program> {
    let by_value = (0..3_usize, 0..3).prop_map(|(field, value)| Filter::Where(field, value));
    let filter = prop_oneof![2 => (0..2_usize).prop_map(Filter::Id), 1 => by_value];
    let op = (0..4, filter, 0..3_usize).prop_map(|(kind, filter, field)| match kind {
        0 => Op::Find(filter, None),
        1 => Op::Find(filter, Some(field)),
        2 => Op::Set(filter, field),
        _ => Op::Increase(filter, field),
    });
    vec(prop::array::uniform2(op), 1..=3)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::seeded() })]

    #[test]
    fn two_calls_that_cannot_race_end_like_a_serial_order_in_every_schedule(
        machine in machine(),
        programs in prop::array::uniform2(program()),
    ) {
        let verdicts = machine.verdicts(&programs);
        prop_assert!(!verdicts.contains(&true) || !machine.has_a_race(&programs), "{verdicts:?}");
    }

    #[test]
    fn one_order_of_two_calls_that_are_alike_stands_for_its_mirror_image(machine in machine(), program in program()) {
        let programs = [program.clone(), program];
        let verdict = cannot_race_in_order(&machine.serial(&[0, 1], &programs).1, None, &machine.ties());
        prop_assert!(!verdict || !machine.has_a_race(&programs));
    }

    #[test]
    fn a_call_is_told_the_same_on_data_that_differs_in_none_of_its_inputs(
        machine in machine(),
        program in program(),
        (id, field) in (0..2_usize, 0..3_usize),
    ) {
        let programs = [program, Vec::new()];
        let mut other = machine.clone();
        other.data[id][field] += 2;
        let (after, run) = machine.serial(&[0], &programs);
        let commands = on_any_data(&run);
        let is_an_input = commands.inputs(&machine.ties()).unwrap().iter().any(|(_, it)| it.has(FIELDS[field]));
        prop_assert!(is_an_input || other.serial(&[0], &programs).0.told == after.told);
    }
}

fn verdicts(first: &[Op], second: &[Op]) -> [bool; 3] {
    Machine::default().verdicts(&[first, second].map(|ops| ops.iter().map(|&op| [op; 2]).collect()))
}

#[test]
fn a_race_needs_two_conflicts() {
    use Filter::*;
    use Op::*;
    let read_then_write = [Find(Id(0), None), Set(Id(0), 0)];
    assert_eq!(verdicts(&read_then_write, &[Increase(Id(0), 1)]), [true; 3]);
    assert_eq!(verdicts(&read_then_write, &[Increase(Id(0), 0)]), [false; 3]);
    assert_eq!(verdicts(&read_then_write, &[Find(Id(0), Some(1)), Set(Id(0), 1)]), [true; 3]);
    assert_eq!(verdicts(&read_then_write, &[Find(Id(1), None), Set(Id(1), 0)]), [false, true, true]);
    assert_eq!(verdicts(&read_then_write, &[Increase(Id(0), 1), Increase(Id(1), 1)]), [false, false, true]);
}
