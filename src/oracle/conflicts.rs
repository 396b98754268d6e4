//! Whether every order of two calls' commands must end like one call after the other.
//!
//! Two commands **conflict** if their order can matter: they may be about one document, and one of them writes a field that
//! the other reads or writes. With one conflict, whoever comes first there has come first in all that matters. So a race
//! needs two. But a command that sees another's write may lead to other commands, and those count too.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::contact::{MOST_STEPS, Seen, Touch};
use crate::data::Ties;
use crate::mongo::fields::FieldSet;
use crate::results::StepKind;
use crate::trace::Trace;
use crate::trace::access::Access;
use crate::trace::step::{Edit, Statement, Step};

/// The commands of one call.
pub struct Commands(Vec<Command>);

#[derive(Default)]
struct Command {
    access: Access,
    /// Absent if its statements do not tell all that it does, or if it is one of a transaction or of a worker.
    parts: Option<Vec<Part>>,
    /// Every other command of its call had ended when it was sent.
    is_last: bool,
}

/// Of one statement.
struct Part {
    namespace: String,
    /// Absent if it may be about any document.
    touch: Option<Touch>,
    /// All that its reply depends on.
    reads: FieldSet,
    writes: FieldSet,
}

/// But for those of the operators that are `left_out`.
fn written_fields(statement: &Statement, left_out: &[&str]) -> FieldSet {
    match &statement.edit {
        Edit::None => FieldSet::default(),
        Edit::Update(operators) if !statement.is_upsert => FieldSet::written_by(operators, left_out),
        _ => FieldSet::all(),
    }
}

fn is_told_by_its_statements(step: &Step) -> bool {
    let request = &step.request;
    let is_direct = matches!(&request.access, Access::Known(footprint) if !footprint.reads_all);
    is_direct && !request.lacks_statements && request.transaction.is_none() && !step.is_background
}

impl Commands {
    /// For any data, so that no document is told from another.
    pub fn on_any_data(call: &[&Step]) -> Self {
        Self::new(call, |_| None)
    }

    fn new(call: &[&Step], touch: impl Fn(&Statement) -> Option<Touch>) -> Self {
        if call.len() > MOST_STEPS {
            return Self(vec![Command::default()]);
        }
        let part = |statement: &Statement| {
            let writes = written_fields(statement, &[]);
            // A reply tells whether a document has changed, and with these it always has.
            let compared = written_fields(statement, &["$inc", "$push"]);
            let reads = statement.reads.clone().into_iter().chain(compared).collect();
            Part { namespace: statement.namespace.clone(), touch: touch(statement), reads, writes }
        };
        let command = |(at, step): (usize, &&Step)| Command {
            access: step.request.access.clone(),
            parts: is_told_by_its_statements(step).then(|| step.request.statements.iter().map(part).collect()),
            is_last: at + 1 == call.len() && call[..at].iter().all(|other| other.time.end <= step.time.start),
        };
        Self(call.iter().enumerate().map(command).collect())
    }

    /// Of both actors, in `runs` that start from the same data and have one call of each.
    fn of_both(runs: &[&Trace]) -> [Self; 2] {
        let seen = Seen::in_traces(runs);
        let steps = || runs.iter().flat_map(|run| &run.steps);
        let mut changing: HashMap<&String, FieldSet> = HashMap::new();
        for statement in steps().flat_map(|step| &step.request.statements) {
            changing.entry(&statement.namespace).or_default().extend(seen.changed_by(statement));
        }
        [0, 1].map(|actor| {
            let call = steps().filter(|step| step.actor == actor).collect_vec();
            Self::new(&call, |statement| {
                let mut touch = seen.touch(statement, &call);
                touch.forget(&changing[&statement.namespace]);
                Some(touch)
            })
        })
    }

    /// By collection, all that its replies depend on. `None` if that is not known.
    pub fn inputs(&self, ties: &Ties) -> Option<Vec<(&str, FieldSet)>> {
        let mut inputs = Vec::new();
        for command in &self.0 {
            for Part { namespace, reads, writes, .. } in command.parts.as_ref()? {
                let fields = if ties.has_any(namespace, writes) { FieldSet::all() } else { reads.clone() };
                inputs.push((namespace.as_str(), fields));
            }
        }
        Some(inputs)
    }
}

impl Command {
    fn writes(&self) -> bool {
        self.parts.iter().flatten().any(|part| !part.writes.is_empty())
    }
}

impl Part {
    fn conflicts_with(&self, other: &Self, ties: &Ties) -> bool {
        let may_meet = || self.touch.as_ref().zip(other.touch.as_ref()).is_none_or(|(own, theirs)| own.meets(theirs));
        let share_a_field = self.writes.overlaps(&other.reads)
            || other.writes.overlaps(&self.reads)
            || self.writes.overlaps(&other.writes);
        let are_tied = || [self, other].iter().all(|part| ties.has_any(&part.namespace, &part.writes));
        self.namespace == other.namespace && (share_a_field && may_meet() || are_tied())
    }
}

/// The places of the commands in each conflict. `None` if there may be any number.
fn conflicts([first, second]: [&Commands; 2], ties: &Ties) -> Option<BTreeSet<[usize; 2]>> {
    let mut all = BTreeSet::new();
    for ((i, a), (j, b)) in first.0.iter().enumerate().cartesian_product(second.0.iter().enumerate()) {
        if a.access.commutes_with(&b.access) {
            continue;
        }
        let mut parts = a.parts.as_ref()?.iter().cartesian_product(b.parts.as_ref()?);
        if parts.any(|(a, b)| a.conflicts_with(b, ties)) {
            all.insert([i, j]);
        }
    }
    Some(all)
}

/// From what each sends alone. Whatever the other does after it has seen a write is safe only if the writer is done by then.
pub fn cannot_race(calls: [&Commands; 2], ties: &Ties) -> bool {
    let is_done_or_unseen = |(call, at): (&Commands, usize)| call.0[at].is_last || !call.0[at].writes();
    conflicts(calls, ties).is_some_and(|all| {
        all.len() < 2 && all.into_iter().all(|places| calls.into_iter().zip(places).all(is_done_or_unseen))
    })
}

/// The same from a run of each actor alone.
pub fn cannot_race_alone(alone: [&Trace; 2], ties: &Ties) -> bool {
    cannot_race(Commands::of_both(&alone).each_ref(), ties)
}

/// From a run of each order. Of two actors that are alike, the `other_order` is the mirror image of the first.
pub fn cannot_race_in_order(first_order: &Trace, other_order: Option<&Trace>, ties: &Ties) -> bool {
    let of = |run: &Trace| conflicts(Commands::of_both(&[run]).each_ref(), ties);
    let Some(first) = of(first_order) else { return false };
    let mirrored = || Some(first.iter().map(|&[i, j]| [j, i]).collect());
    other_order.map_or_else(mirrored, of).is_some_and(|other| first.union(&other).count() < 2)
}

/// The writes that follow a read of the same document or range, with no transaction to notice a change in between.
pub fn writes_after_reads<'a>(call: &[&'a Step], seen: &Seen) -> Vec<&'a Step> {
    let call = &call[..call.len().min(MOST_STEPS)];
    let mut reads: Vec<Touch> = Vec::new();
    let mut writes = Vec::new();
    for &step in call {
        let touches = seen.touches(step, call);
        let is_guarded = step.request.transaction.is_some() && step.request.kind != StepKind::Insert;
        if step.request.kind == StepKind::Read {
            reads.extend(touches);
        } else if step.request.kind.is_write()
            && !is_guarded
            && touches.iter().cartesian_product(&reads).any(|(write, read)| write.meets(read))
        {
            writes.push(step);
        }
    }
    writes
}
