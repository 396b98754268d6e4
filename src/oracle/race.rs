//! Holds a schedule's result against those of the actors one after another.

use itertools::Itertools;

use super::counter::counters;
use super::leftover::Leftover;
use super::{Judgement, NextAction, Reference, chance, evidence, race_remedy, severity, stale_answer};
use crate::results::TrialOutcome::{self, *};
use crate::results::{AppFault, Difference, Severity, StepKind};
use crate::text::listed;
use crate::trace::{End, Refusal, Trace, When};

/// How answers are held against those of an order.
#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    /// What a scenario's actors return is part of the result, like the data.
    AsData,
    /// What a caller is told may be stale.
    AsToldToCallers,
    /// Neither answers nor data are compared. The invariants alone judge.
    Unjudged,
}

pub struct RaceOracle<'a> {
    /// Every order of every subset of the actors.
    pub serials: &'a [Reference],
    pub names: &'a [String],
    pub answers: Answers,
}

/// "ann, then bob"
pub fn named(order: &[usize], names: &[String]) -> String {
    if order.is_empty() {
        "the data at the start".to_owned()
    } else {
        order.iter().map(|&actor| &names[actor]).join(", then ")
    }
}

/// Of the ways to read a result, the mildest counts.
fn gravity(outcome: TrialOutcome) -> usize {
    [Serial, GaveUp, Differs, WrongAnswer].iter().position(|each| *each == outcome).unwrap_or(usize::MAX)
}

impl<'a> RaceOracle<'a> {
    /// A call that a fault has left half-way is made again, as its caller would.
    pub fn next_action(&self, trace: &Trace) -> Option<NextAction> {
        let has_failed =
            trace.faults.iter().any(|(_, fault)| *fault != AppFault::Stall) && trace.last_end().failure().is_some();
        let when = *[When::AtOnce, When::ADayLater].get(trace.repeats.len())?;
        let is_wrong = || self.answers != Answers::Unjudged && self.nearest(trace).outcome == Race;
        (has_failed && !trace.has_hung() && is_wrong()).then_some(NextAction::CallAgain(when))
    }

    pub fn judge(&self, trace: &Trace) -> Judgement {
        let mut judgement = match self.answers {
            _ if trace.has_hung() => Judgement::new(Hung, who_waits(trace, self.names)),
            Answers::Unjudged => Judgement::new(Serial, "the invariants held, and the result was not compared"),
            _ => self.nearest(trace),
        };
        if let Some(detail) = self.server_error(trace).filter(|_| ![Race, Hung].contains(&judgement.outcome)) {
            let clean_failure = (judgement.outcome == GaveUp).then_some(Refusal::Status(500));
            let severity = severity::of_a_clean_failure(clean_failure, trace);
            judgement = Judgement { severity, ..Judgement::new(ServerError, detail) };
        }
        let broken = trace.checks.violated().map(|check| format!("`{}` failed", check.name)).collect_vec();
        if !broken.is_empty() && judgement.outcome != Hung {
            let found = (judgement.outcome <= ServerError).then(|| judgement.detail.clone());
            judgement.outcome = Race;
            judgement.severity = Severity::High;
            judgement.detail = found.into_iter().chain(broken).join("; ");
        }
        Judgement { remedy: race_remedy::of(trace, &judgement, self.serials), ..judgement }
    }

    /// How two orders of all the actors leave different data, if any do, with the trace of the second.
    pub fn order_matters(&self) -> Option<(Judgement, &'a Trace)> {
        let whole = self
            .serials
            .iter()
            .filter(|serial| serial.order.len() == self.names.len() && serial.first.faults.is_empty());
        whole.array_combinations().find_map(|[a, b]| {
            let differences = Some(a.data.differences_in_kind(&b.data)).filter(|it| !it.is_empty())?;
            let orders = format!("{} against {}: ", named(&b.order, self.names), named(&a.order, self.names));
            Some((Judgement::of_differences(OrderMatters, &orders, differences, Vec::new()), &b.first))
        })
    }

    /// Whether it has a difference that the commands do not explain.
    pub fn may_be_chance(&self, trace: &Trace) -> bool {
        self.judge(trace).may_be_chance(|difference| chance::in_a_race(difference, trace, self.serials))
    }

    /// For a schedule that could not be followed. `actor` is the one that its plan had at `step`.
    pub fn left_its_plan(&self, step: usize, actor: Option<usize>) -> Judgement {
        let name = actor.map_or("an actor", |actor| &self.names[actor]);
        Judgement::new(Diverged, format!("{name} had no command to send at step {step}"))
    }

    /// For one in which a step did something else than in an earlier schedule with the same past.
    pub fn did_not_repeat_a_step(&self) -> Judgement {
        Judgement::new(Diverged, "a step did not lead to the same command as before")
    }

    /// For a finding that its own schedule did not give again.
    pub fn did_not_come_again(&self, finding: &Judgement) -> Judgement {
        Judgement::new(Diverged, format!("it did not end like this a second time: {}", finding.detail))
    }

    /// A death, or a 500 that no serial run has, with no fault.
    fn server_error(&self, trace: &Trace) -> Option<String> {
        if !trace.faults.is_empty() || self.answers == Answers::Unjudged {
            return None;
        }
        if trace.has_lost_a_service {
            return Some("the service died, which it does in no order of the requests".to_owned());
        }
        let has_it = |trace: &Trace, actor| trace.ends.get(&actor).and_then(End::failure) == Some(Refusal::Status(500));
        let is_unusual =
            |&actor: &usize| has_it(trace, actor) && !self.serials.iter().any(|it| has_it(&it.first, actor));
        let actor = (0..self.names.len()).find(is_unusual)?;
        Some(format!("{} {}, which no order of the requests gives", self.names[actor], trace.ends[&actor].text()))
    }

    /// What an actor that has failed has left without harm.
    fn leftovers(&self, actor: usize, trace: &Trace) -> Vec<Leftover> {
        let mut all = Leftover::all(actor, trace, trace.left_by_first_calls());
        let traces = || self.serials.iter().map(|serial| &serial.first);
        let alone = self.serials.iter().filter(|serial| serial.order == [actor]);
        let drawn = alone.flat_map(|it| counters(&it.first)).find(|it| it.is_all_of(actor, trace, &all));
        let spent = drawn.and_then(|counter| match traces().find(|run| counter.has_moved_on(run)) {
            Some(run) => counter.followed_in(run),
            None => Some(counter),
        });
        all.extend(spent.map(Leftover::SpentNumber));
        all
    }

    fn nearest(&self, trace: &Trace) -> Judgement {
        let failed = trace.ends.iter().filter(|(_, end)| !end.has_succeeded()).map(|(actor, _)| *actor).collect_vec();
        let leftovers = failed.iter().flat_map(|&actor| self.leftovers(actor, trace)).collect_vec();
        let could_fit = |serial: &&Reference| {
            let has_all = trace.ends.keys().all(|actor| failed.contains(actor) || serial.order.contains(actor));
            has_all && (serial.first.faults.is_empty() || trace.has_met(AppFault::Stall))
        };
        let readings =
            self.serials.iter().filter(could_fit).map(|serial| (self.against(serial, trace, &leftovers), serial));
        // A finding's id comes from its collections, so a tie must not be settled by which actor is the first.
        let weight = |(it, serial): &(Judgement, &Reference)| {
            let has_no_surplus = !it.differences.iter().any(Difference::is_surplus);
            let tie = (has_no_surplus, it.collections().into_iter().map(str::to_owned).collect_vec());
            (gravity(it.outcome), it.differences.len(), self.names.len() - serial.order.len(), tie, it.severity)
        };
        readings.min_by_key(weight).expect("every order of all the actors could fit").0
    }

    fn against(&self, serial: &Reference, trace: &Trace, leftovers: &[Leftover]) -> Judgement {
        let against = format!("against {}: ", named(&serial.order, self.names));
        let is_real = |difference: &Difference| !leftovers.iter().any(|it| it.explains(difference));
        let (differences, excused): (Vec<_>, Vec<_>) = serial.differences(&trace.left).into_iter().partition(is_real);
        if !differences.is_empty() {
            return Judgement::of_differences(Race, &against, differences, Vec::new());
        }
        let wrong_answer = if self.answers == Answers::AsData { Race } else { WrongAnswer };
        let is_wrong = |it: &super::reference::Misstatement| {
            is_real(&it.difference)
                && (self.answers == Answers::AsData || !stale_answer::is_excused(it, trace, self.serials))
        };
        let differences =
            serial.misstatements(trace, self.names).into_iter().filter(is_wrong).map(|it| it.difference).collect_vec();
        let is_overwritten =
            |name: &str, path: &str| evidence::overtaken(trace).iter().any(|it| it.overwrites(name, path));
        let unsure_number = serial.unsure_number(&trace.left.counts, is_overwritten);
        let mut wrong_endings =
            serial.order.iter().filter_map(|&actor| Some((actor, self.wrong_ending(actor, serial, trace)?)));
        if let Some((actor, (outcome, how))) = wrong_endings.next() {
            let outcome = outcome.unwrap_or(wrong_answer);
            if outcome != WrongAnswer {
                return Judgement::new(outcome, against + &how);
            }
            let is_all_else_right = wrong_endings.next().is_none() && differences.is_empty() && unsure_number.is_none();
            let severity = match trace.ends[&actor].failure() {
                _ if !is_all_else_right => Severity::High,
                None => severity::of_a_success(actor, trace, &serial.first),
                Some(_) => severity::of_a_refusal(trace),
            };
            let detail = format!("the data is that of {}; but {how}", named(&serial.order, self.names));
            return Judgement { severity, ..Judgement::new(outcome, detail) };
        }
        if !differences.is_empty() {
            return Judgement::of_differences(wrong_answer, &against, differences, Vec::new());
        }
        if let Some(why) = unsure_number {
            return Judgement::new(Differs, why);
        }
        let is_unusual =
            |(actor, end): &(&usize, &End)| serial.first.ends.get(actor).is_none_or(|it| it.failure() != end.failure());
        let failure = |(actor, end): (&usize, &End)| format!("{} {}", self.names[*actor], end.text());
        let failures = trace.ends.iter().filter(is_unusual).map(failure).collect_vec();
        let leftover = leftovers.iter().find(|it| excused.iter().any(|difference| it.explains(difference)));
        let detail = match leftover {
            _ if !failures.is_empty() => listed(&failures),
            Some(leftover) => format!("a call only {}", leftover.what()),
            None => return Judgement::new(Serial, named(&serial.order, self.names)),
        };
        Judgement { warning: leftover.map(Leftover::warning), ..Judgement::new(GaveUp, detail) }
    }

    /// An actor succeeded where that order refuses it, or failed although its work is there. The outcome is given
    /// where that is more than a wrong answer.
    fn wrong_ending(&self, actor: usize, serial: &Reference, trace: &Trace) -> Option<(Option<TrialOutcome>, String)> {
        let name = &self.names[actor];
        let is = &trace.ends[&actor];
        let was = &serial.first.ends[&actor];
        let has_met_a_fault = trace.faults.iter().any(|(struck, fault)| *struck == actor && *fault != AppFault::Stall);
        match (is.failure(), was.failure()) {
            (None, Some(_)) => Some((None, format!("{name} {}, and in that order it {}", is.text(), was.text()))),
            (Some(refusal), None) if !has_met_a_fault || refusal.denies_the_work() && trace.repeats.is_empty() => {
                let outcome = (!matches!(refusal, Refusal::Status(400..=500) | Refusal::InAnswer)).then_some(Race);
                Some((outcome, format!("{name} {}, and did the work in full", is.text())))
            }
            _ => None,
        }
    }
}

/// "ann waits for bob at `…`; bob waits for ann at `…`"
pub fn who_waits(trace: &Trace, names: &[String]) -> String {
    let steps_of = |actor: usize| trace.steps.iter().filter(move |step| step.actor == actor);
    let holds = |actor: usize, namespace: &str| {
        let mut open =
            steps_of(actor).rev().take_while(|step| !matches!(step.request.kind, StepKind::Commit | StepKind::Abort));
        open.any(|step| {
            step.request.transaction.is_some() && step.request.namespace() == namespace && step.reply.is_some()
        })
    };
    let describe = |(&actor, end): (&usize, &End)| {
        let name = &names[actor];
        let last = steps_of(actor).next_back().map(|step| &step.request);
        let others = |has_it: &dyn Fn(usize) -> bool| {
            (0..names.len())
                .filter(|&other| other != actor && has_it(other))
                .map(|other| names[other].as_str())
                .collect_vec()
        };
        let whom = |names: Vec<&str>| if names.is_empty() { String::new() } else { format!(" for {}", listed(&names)) };
        match (end, last) {
            (End::Blocked, Some(last)) => {
                let mut holders = others(&|other| holds(other, last.namespace()));
                if holders.is_empty() && holds(actor, last.namespace()) {
                    holders.push("its own transaction");
                }
                Some(format!("{name} waits{} at {}", whom(holders), last.text))
            }
            (End::Waiting, Some(last)) => {
                let wrote = |other| {
                    steps_of(other).any(|step| step.request.namespace() == last.namespace() && step.has_written())
                };
                Some(format!("{name} waits{}, and keeps sending {}", whom(others(&wrote)), last.text))
            }
            (End::Silent, _) => Some(format!("{name} neither sent a command nor ended")),
            _ => None,
        }
    };
    trace.ends.iter().filter_map(describe).join("; ")
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::data::Snapshot;
    use crate::trace::step::{Edit, Reply, Request, Step};
    use crate::trace::{Answer, Observed};

    /// An actor fails with a status, or tells a balance.
    type Told = Result<i32, u16>;

    fn trace(balance: i32, told: impl Iterator<Item = (usize, Told)>) -> Trace {
        let wallet = |balance| doc! { "_id": 1, "balance": balance };
        let end = |told: Told| {
            let parts = told.iter().map(|balance| (String::new(), doc! { "body": { "balance": balance } })).collect();
            End::Answered(Answer { failure: told.err().map(Refusal::Status), parts, ..Answer::default() }.into())
        };
        let left = Observed {
            snapshot: Snapshot::default().with("app.wallets", wallet(1000), wallet(balance)),
            ..Observed::default()
        };
        Trace { ends: told.map(|(actor, told)| (actor, end(told))).collect(), left, ..Trace::default() }
    }

    fn judged(balance: i32, told: [Told; 2], seen: i32) -> TrialOutcome {
        judgement(balance, told, seen).outcome
    }

    /// Two actors each take 100 from a balance of 1000, and tell what is left. The second has read `seen`.
    fn judgement(balance: i32, told: [Told; 2], seen: i32) -> Judgement {
        let serial = |order: Vec<usize>| {
            let told = order.iter().zip([Ok(900), Ok(800)]).map(|(actor, told)| (*actor, told));
            Reference::new(order.clone(), trace(1000 - 100 * order.len() as i32, told))
        };
        let serials = &(0..=2).flat_map(|count| (0..2).permutations(count)).map(serial).collect_vec();
        let reply = Some(Reply { documents: vec![doc! { "balance": seen }], ..Reply::default() }.into());
        let trace = Trace {
            steps: vec![Step { reply, ..Step::written(1, Request::default()) }],
            ..trace(balance, told.into_iter().enumerate())
        };
        RaceOracle { serials, names: &["ann", "bob"].map(String::from), answers: Answers::AsToldToCallers }
            .judge(&trace)
    }

    #[test]
    fn only_an_actor_that_reported_failure_may_be_left_out() {
        assert_eq!(judged(800, [Ok(800), Ok(900)], 0), Serial);
        assert_eq!(judged(900, [Ok(900), Err(409)], 0), GaveUp);
        assert_eq!(judged(1000, [Err(503), Err(409)], 0), GaveUp);
        assert_eq!(judged(900, [Ok(900), Ok(900)], 0), Race);
        assert_eq!(judged(800, [Ok(900), Err(503)], 0), Race, "a failure that left something");
    }

    #[test]
    fn the_collections_of_a_finding_do_not_depend_on_which_actor_is_first() {
        // One actor changes `a` and the other `b`, and each does so only if it comes first.
        let changing = |collections: &[&str]| {
            let changed = |snapshot: Snapshot, name: &&str| {
                snapshot.with(name, doc! { "_id": 1, "n": 0 }, doc! { "_id": 1, "n": 1 })
            };
            let snapshot = collections.iter().fold(Snapshot::default(), changed);
            Trace {
                left: Observed { snapshot, ..Observed::default() },
                ..trace(0, [(0, Ok(0)), (1, Ok(0))].into_iter())
            }
        };
        let collections = |[first, second]: [&str; 2]| {
            let serials =
                &[Reference::new(vec![0, 1], changing(&[first])), Reference::new(vec![1, 0], changing(&[second]))];
            let oracle = RaceOracle { serials, names: &["ann", "bob"].map(String::from), answers: Answers::AsData };
            oracle.judge(&changing(&["app.a", "app.b"])).collections().into_iter().join(" ")
        };
        assert_eq!([["app.a", "app.b"], ["app.b", "app.a"]].map(collections), ["app.a", "app.a"]);
    }

    #[test]
    fn with_the_right_data_the_answers_decide() {
        assert_eq!(judged(800, [Ok(900), Ok(900)], 1000), WrongAnswer);
        assert_eq!(judged(800, [Ok(900), Ok(900)], 900), Serial, "it tells what it read");
        assert_eq!(judged(800, [Ok(900), Err(409)], 0), WrongAnswer);
        assert_eq!(judged(900, [Ok(900), Err(500)], 0), ServerError);
    }

    #[test]
    fn a_500_is_low_only_if_it_has_left_nothing() {
        let severity = |balance| judgement(balance, [Ok(900), Err(500)], 0).severity;
        assert_eq!([900, 800].map(severity), [Severity::Low, Severity::High]);
    }

    /// Each actor inserts a document, and tells a number. It reads all documents before that, or after it.
    /// `told` has, for each actor, how many it found and what it told.
    fn judged_answer(reads_first: bool, serial: [(usize, i32); 2], told: [(usize, i32); 2]) -> TrialOutcome {
        let run = |order: &[usize], told: &[(usize, i32)]| {
            let mut run = trace(0, order.iter().zip(told).map(|(actor, (_, number))| (*actor, Ok(*number))));
            for (&actor, &(found, _)) in order.iter().zip(told) {
                let insert = Step::made(actor, "app.queue", Edit::Insert(doc! {}), Vec::new());
                let read = Step::made(actor, "app.queue", Edit::None, vec![doc! {}; found]);
                run.steps.extend(if reads_first { [read, insert] } else { [insert, read] });
            }
            run
        };
        let serials = &[[0, 1], [1, 0]].map(|order| Reference::new(order.into(), run(&order, &serial)));
        let oracle =
            RaceOracle { serials, names: &["ann", "bob"].map(String::from), answers: Answers::AsToldToCallers };
        oracle.judge(&run(&[0, 1], &told)).outcome
    }

    #[test]
    fn a_count_excuses_only_the_answer_that_always_tells_it() {
        assert_eq!(judged_answer(true, [(0, 0), (1, 1)], [(0, 0), (0, 0)]), Serial);
        assert_eq!(judged_answer(true, [(0, 1), (1, 2)], [(0, 1), (0, 1)]), WrongAnswer, "an insert replies n: 1");
    }

    #[test]
    fn an_answer_may_follow_from_reads_that_come_after_the_last_write() {
        assert_eq!(judged_answer(false, [(1, 5), (2, 10)], [(2, 10), (2, 10)]), Serial);
        assert_eq!(judged_answer(false, [(1, 5), (2, 10)], [(2, 5), (2, 5)]), WrongAnswer);
        assert_eq!(judged_answer(false, [(9, 1), (9, 2)], [(9, 1), (9, 1)]), WrongAnswer, "that read plays no part");
    }
}
