//! Holds a schedule's result against those of the actors one after another.

use itertools::Itertools;

use super::actor::{Ending, Status};
use super::schedule::Played;
use crate::data::{self, Expected, Snapshot};
use crate::results::{Difference, RESULTS, StepKind};
use crate::text::listed;

/// What comes of some of the actors, one after another.
pub struct Serial {
    pub order: Vec<usize>,
    pub expected: Expected,
}

#[derive(Debug)]
pub enum Judgement {
    /// As after this order of all the actors.
    Serial(Vec<usize>),
    /// As after some order of the actors that did not fail.
    GaveUp,
    /// With the nearest order, and the differences from it.
    Race(Vec<usize>, Vec<Difference>),
}

/// `data` with what the actors of `order` returned. `endings` are by actor.
pub fn with_results<'a>(
    data: &Snapshot,
    names: &[String],
    order: &[usize],
    ending: impl Fn(usize) -> &'a Ending,
) -> Snapshot {
    let mut result = data.clone();
    for &actor in order {
        let named = bson::doc! { "_id": &names[actor] }.into_iter().chain(ending(actor).result.clone());
        result.add_result(RESULTS, &named.collect());
    }
    result
}

pub fn judge(serials: &[Serial], names: &[String], data: &Snapshot, endings: &[Ending]) -> Judgement {
    let leaves_out_only_failures = |serial: &&Serial| {
        endings.iter().enumerate().all(|(actor, ending)| ending.has_failed || serial.order.contains(&actor))
    };
    let compared = serials.iter().filter(leaves_out_only_failures).map(|serial| {
        let result = with_results(data, names, &serial.order, |actor| &endings[actor]);
        (serial.order.clone(), data::differences(&serial.expected, &result))
    });
    let nearest = compared.min_by_key(|(order, differences)| (differences.len(), endings.len() - order.len()));
    match nearest.expect("every order of all the actors is a candidate") {
        (order, differences) if !differences.is_empty() => {
            Judgement::Race(order, differences.into_iter().sorted_by_key(|it| it.collection == RESULTS).collect())
        }
        (order, _) if order.len() == endings.len() => Judgement::Serial(order),
        _ => Judgement::GaveUp,
    }
}

/// "ann waits for bob at `…`; bob waits for ann at `…`"
pub fn who_waits(played: &Played, names: &[String]) -> String {
    let steps_of = |actor: usize| played.steps.iter().filter(move |step| step.actor == actor);
    let holds = |actor: usize, collection: &str| {
        let is_end = |kind| matches!(kind, StepKind::Commit | StepKind::Abort);
        let mut open = steps_of(actor).rev().take_while(|step| !is_end(step.request.kind));
        open.any(|step| step.request.is_in_transaction && step.request.collection == collection && step.reply.is_some())
    };
    let describe = |(actor, status): (usize, &Option<Status>)| {
        let (name, last) = (&names[actor], steps_of(actor).next_back().map(|step| &step.request));
        let whom = |has_it: &dyn Fn(usize) -> bool| {
            let name = |other: usize| if other == actor { "its own transaction" } else { &names[other] };
            let others = (0..names.len()).filter(|&other| has_it(other)).map(name).collect_vec();
            if others.is_empty() { String::new() } else { format!(" for {}", listed(&others)) }
        };
        match (status, last) {
            (Some(Status::Blocked), Some(last)) => {
                let holders =
                    (0..names.len()).filter(|&other| other != actor && holds(other, &last.collection)).collect_vec();
                let is_holder =
                    |other| holders.contains(&other) || holders.is_empty() && holds(other, &last.collection);
                Some(format!("{name} waits{} at {}", whom(&is_holder), last.text))
            }
            (Some(Status::Before(_)), Some(last)) if played.statuses.iter().all(Option::is_some) => {
                let wrote = |other| {
                    steps_of(other).any(|step| {
                        step.request.collection == last.collection
                            && step.reply.as_ref().is_some_and(|it| it.has_written)
                    })
                };
                Some(format!(
                    "{name} waits{}, and keeps sending {}",
                    whom(&|other| other != actor && wrote(other)),
                    last.text
                ))
            }
            (None, _) => Some(format!("{name} neither sent a command nor ended")),
            _ => None,
        }
    };
    played.statuses.iter().enumerate().filter_map(describe).join("; ")
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::data::Ignored;

    /// Two actors each take 100 from a balance of 1000.
    fn judged(balance: i32, failed: [bool; 2]) -> Judgement {
        let names = ["ann", "bob"].map(String::from);
        let data = |balance: i32| {
            let (mut data, wallet) = (Snapshot::default(), |balance| doc! { "_id": 1, "balance": balance });
            data.add("wallets", Some(&wallet(1000)), Some(&wallet(balance)), &Ignored::default());
            data
        };
        let ending = |has_failed| Ending { has_failed, result: doc! { "failed": has_failed }, text: String::new() };
        let success = ending(false);
        let serial = |order: Vec<usize>| {
            let result = with_results(&data(1000 - 100 * order.len() as i32), &names, &order, |_| &success);
            Serial { expected: Expected::new(&result), order }
        };
        let serials = (0..=2).flat_map(|count| (0..2).permutations(count)).map(serial).collect_vec();
        judge(&serials, &names, &data(balance), &failed.map(ending))
    }

    #[test]
    fn only_an_actor_that_reported_failure_may_be_left_out() {
        assert!(matches!(judged(800, [false, false]), Judgement::Serial(_)));
        assert!(matches!(judged(900, [false, true]), Judgement::GaveUp));
        assert!(matches!(judged(1000, [true, true]), Judgement::GaveUp));
        assert!(matches!(judged(900, [false, false]), Judgement::Race(_, found) if found[0].expected == "800"));
        assert!(matches!(judged(800, [false, true]), Judgement::Race(..)), "a failure that left something");
    }
}
