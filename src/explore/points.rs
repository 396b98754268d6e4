//! The points at which a fault can be put, and which of them are tried.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::results::{AppFault, StepKind};
use crate::trace::Trace;
use crate::trace::faults::{Action, At, FAULTS, Point, Row, Strike};
use crate::trace::step::{Concern, Fate, Step};

pub const MOST_OF_A_FAULT: usize = 200;

#[derive(Clone)]
pub struct Target {
    pub strike: Strike,
    pub name: String,
    /// Whether it is tried. Of the points of one shape, those are the first, the middle and the last.
    pub is_sampled: bool,
}

/// How often each shape of point came up.
pub type Counts = HashMap<(At, u64), u32>;

pub fn counts(steps: &[Step], actor: usize) -> Counts {
    let points = steps.iter().filter(|step| step.actor == actor).filter_map(|step| step.point.as_ref());
    points.map(|(point, _)| ((point.at, point.shape), point.occurrence)).into_grouping_map().max()
}

/// What both runs had. A program's own threads may conflict and retry, or batch their work differently.
pub fn common(first: &Counts, second: &Counts) -> Counts {
    first.iter().filter_map(|(shape, times)| Some((*shape, *times.min(second.get(shape)?)))).collect()
}

pub fn is_among(point: Point, counts: &Counts) -> bool {
    counts.get(&(point.at, point.shape)).is_some_and(|times| point.occurrence <= *times)
}

/// Every fault at each point of `actor` that is among `counts`, in the order of the points.
pub fn of_clean_run(steps: &[Step], actor: usize, counts: &Counts) -> Vec<Target> {
    let end = Point { at: At::End, shape: 0, occurrence: 1 };
    let at_the_end = FAULTS.iter().filter(|row| row.at.contains(&At::End)).map(|row| Target {
        strike: Strike { actor, fault: row.fault, point: end },
        name: "the end".to_owned(),
        is_sampled: true,
    });
    targets(steps, actor, &Counts::new(), counts, 0).into_iter().chain(at_the_end).collect()
}

/// The same for the points that a call has only after its fault.
pub fn after_the_fault(trace: &Trace, actor: usize, clean: &Counts) -> Vec<Target> {
    let steps = trace.first_calls_steps();
    let fault = steps.iter().position(|step| matches!(step.fate, Fate::Fault(_)));
    fault.map(|fault| targets(steps, actor, clean, &counts(steps, actor), fault + 1)).unwrap_or_default()
}

/// Each switch at which nobody has a transaction open, and the actor that waits has steps left.
pub fn stalls(steps: &[Step]) -> Vec<Target> {
    let stall = |at: usize| {
        let (before, after) = steps.split_at(at);
        let waiting = before.last().filter(|last| last.actor != after[0].actor)?;
        let is_open = after
            .iter()
            .filter_map(Step::transaction)
            .any(|it| before.iter().any(|step| step.transaction() == Some(it)));
        let point = Point { at: At::Switch, shape: 0, occurrence: at as u32 };
        (!is_open && after.iter().any(|step| step.actor == waiting.actor)).then(|| Target {
            strike: Strike { actor: waiting.actor, fault: AppFault::Stall, point },
            name: format!("the switch after step {at}"),
            is_sampled: true,
        })
    };
    (1..steps.len()).filter_map(stall).collect()
}

/// Of the points from the step `from` on, those that are among `all` and not among `known`.
fn targets(steps: &[Step], actor: usize, known: &Counts, all: &Counts, from: usize) -> Vec<Target> {
    let limits = Limits::of(steps, actor);
    let mut targets = Vec::new();
    let mut shapes = HashMap::<&str, Vec<(At, u64)>>::new();
    for (index, step) in steps.iter().enumerate().skip(from).filter(|(_, step)| step.actor == actor) {
        let Some((point, name)) = step.point.as_ref().filter(|(it, _)| is_among(*it, all) && !is_among(*it, known))
        else {
            continue;
        };
        let shape = (point.at, point.shape);
        let alike = shapes.entry(name).or_default();
        if !alike.contains(&shape) {
            alike.push(shape);
        }
        let mut name = name.to_string();
        if let Some(number @ 1..) = alike.iter().position(|other| *other == shape) {
            name += &format!(", shape {}", number + 1);
        }
        let first = known.get(&shape).unwrap_or(&0) + 1;
        let last = all[&shape];
        if last > 1 {
            name += &format!(" ({} of {last})", point.occurrence);
        }
        let is_sampled = [first, (first + last) / 2, last].contains(&point.occurrence);
        for row in FAULTS.iter().filter(|row| row.at.contains(&point.at) && limits.allow(row, index, step)) {
            let is_sampled = is_sampled || row.action == Action::RollBack;
            targets.push(Target {
                strike: Strike { actor, fault: row.fault, point: *point },
                name: name.clone(),
                is_sampled,
            });
        }
    }
    thin_out(&mut targets);
    targets
}

/// Where the faults can strike that depend on the steps around them.
struct Limits {
    /// The actor's first write that a secondary may lack.
    first_write: Option<usize>,
    /// The first write below a majority that no majority write follows.
    first_at_risk: Option<usize>,
}

impl Limits {
    fn of(steps: &[Step], actor: usize) -> Self {
        let durable = last_durable(steps).map_or(0, |at| at + 1);
        let is_at_risk = |at: &usize| steps[*at].has_published() && steps[*at].point.is_some();
        Self {
            first_write: steps
                .iter()
                .position(|it| it.actor == actor && it.has_published() && it.request.concern != Concern::All),
            first_at_risk: (durable..steps.len()).find(is_at_risk),
        }
    }

    fn allow(&self, row: &Row, index: usize, step: &Step) -> bool {
        match row.action {
            Action::ReadEarlier => step.request.may_be_stale && self.first_write.is_some_and(|write| write < index),
            Action::RollBack => self.first_at_risk == Some(index),
            _ => true,
        }
    }
}

/// The last write or commit that waited for a majority. Nothing before it can be rolled back, even if it changed nothing.
pub fn last_durable(steps: &[Step]) -> Option<usize> {
    steps.iter().rposition(|step| {
        let request = &step.request;
        let is_write = request.kind == StepKind::Commit
            || request.transaction.is_none() && (request.kind.is_write() || step.has_written());
        is_write && request.concern != Concern::BelowMajority && step.reply.is_some()
    })
}

/// Every shape keeps its first point before any keeps a second.
fn thin_out(targets: &mut [Target]) {
    for row in FAULTS {
        let sampled = targets.iter().positions(|it| it.is_sampled && it.strike.fault == row.fault);
        let by_weight = sampled.sorted_by_key(|&at| targets[at].strike.point.occurrence > 1);
        let dropped: HashSet<usize> = by_weight.skip(MOST_OF_A_FAULT).collect();
        for at in dropped {
            targets[at].is_sampled = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::step::Request;

    /// Writes outside a transaction, each with its shape and its concern.
    fn tried(writes: &[(u64, Concern)]) -> Vec<Strike> {
        let step = |(at, &(shape, concern)): (usize, &(u64, Concern))| {
            let occurrence = writes[..=at].iter().filter(|it| it.0 == shape).count() as u32;
            let request = Request { kind: StepKind::Update, concern, ..Request::default() };
            Step {
                point: Some((Point { at: At::Write, shape, occurrence }, "update".into())),
                ..Step::written(0, request)
            }
        };
        let steps = writes.iter().enumerate().map(step).collect_vec();
        of_clean_run(&steps, 0, &counts(&steps, 0)).into_iter().filter(|it| it.is_sampled).map(|it| it.strike).collect()
    }

    fn points(strikes: &[Strike], fault: AppFault) -> Vec<(u64, u32)> {
        strikes.iter().filter(|it| it.fault == fault).map(|it| (it.point.shape, it.point.occurrence)).collect()
    }

    #[test]
    fn points_are_in_their_order_and_sampled_only_within_one_shape() {
        let strikes = tried(&[7, 7, 3, 7, 7, 7].map(|shape| (shape, Concern::Majority)));
        assert_eq!(points(&strikes, AppFault::LostWrite), [(7, 1), (3, 1), (7, 3), (7, 5)]);
        assert_eq!(
            strikes.iter().take(4).map(|it| it.fault).join(" "),
            "lost-write-reply lost-write crash lost-write-reply"
        );
    }

    #[test]
    fn at_the_limit_every_shape_keeps_its_first_point() {
        let strikes = tried(&(0..450).map(|number| (number / 3, Concern::Majority)).collect_vec());
        let points = points(&strikes, AppFault::LostWrite);
        assert_eq!((points.len(), points.iter().filter(|it| it.1 == 1).count()), (MOST_OF_A_FAULT, 150));
    }

    #[test]
    fn only_what_no_majority_write_follows_is_rolled_back() {
        use Concern::*;
        let rolled_back = |writes: &[_]| points(&tried(writes), AppFault::Rollback);
        assert_eq!(rolled_back(&[(1, BelowMajority), (2, Majority), (3, BelowMajority), (4, BelowMajority)]), [(3, 1)]);
        assert_eq!(rolled_back(&[(1, BelowMajority), (2, Majority)]), []);
    }
}
