//! What a fault did, from how the call ended and the data that it left.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::counter::counters;
use super::evidence::{DUPLICATE_KEY, plain};
use super::leftover::Leftover;
use super::refusal::has_failed_open;
use super::{Judgement, NextAction, Reference, chance, fault_remedy, severity};
use crate::data::Counts;
use crate::mongo::oplog::WriteKind;
use crate::results::AppFault::{Crash, Resend, StaleRead};
use crate::results::TrialOutcome::*;
use crate::results::{Difference, EFFECTS, Severity};
use crate::text::counted;
use crate::trace::faults::Strike;
use crate::trace::step::Fate;
use crate::trace::{Observed, Refusal, Trace, When};

/// What a call is held to.
#[derive(Clone, Copy, PartialEq)]
pub enum Standard {
    /// The data of a clean run, although a caller who gets an error calls again.
    RepeatedCall,
    /// The same, where nobody has promised that the call may be sent again.
    SingleCall,
    /// A request that is refused with no fault. It must not get through and write.
    Refusal,
    /// Only `--verify`.
    Verify,
    /// The exit code of a test suite.
    Suite,
}

pub struct FaultOracle<'a> {
    pub clean: &'a Reference,
    pub standard: Standard,
    pub strikes: &'a [Strike],
}

impl Standard {
    pub fn compares_data(self) -> bool {
        matches!(self, Self::RepeatedCall | Self::SingleCall)
    }
}

impl FaultOracle<'_> {
    /// `may_wait` says that background work may still come.
    pub fn next_action(&self, trace: &Trace, may_wait: bool) -> Option<NextAction> {
        let end = trace.last_end();
        let is_resend = self.strikes.last().is_some_and(|it| it.fault == Resend);
        let is_right = || self.clean.differences(&trace.left).is_empty();
        let is_late = || self.standard.compares_data() && self.lacks_writes(&trace.left.counts) && !is_right();
        let Some(repeat) = trace.repeats.last() else {
            let has_fired = trace.faults.len() + usize::from(is_resend) == self.strikes.len();
            return match end.answer()?.failure {
                None if may_wait && (!has_fired || is_late()) => Some(NextAction::Wait),
                _ if !has_fired
                    || self.strikes.is_empty()
                    || matches!(self.standard, Standard::Suite | Standard::Refusal) =>
                {
                    None
                }
                Some(_) if is_all_harmless(&self.leftovers(trace), &trace.left) => None,
                _ if is_resend || trace.has_met(Crash) => Some(NextAction::CallAgain(When::AtOnce)),
                None => None,
                Some(_) if trace.left.snapshot.is_empty() => None,
                Some(refusal) if refusal.denies_the_work() && self.standard.compares_data() && is_right() => None,
                Some(_) if self.standard == Standard::SingleCall => {
                    (!is_right()).then_some(NextAction::CallAgain(When::ADayLater))
                }
                Some(_) => Some(NextAction::CallAgain(When::AtOnce)),
            };
        };
        let may_hold_a_lease = repeat.when == When::AtOnce && !is_resend && self.standard.compares_data();
        if end.has_succeeded() {
            (may_wait && is_late()).then_some(NextAction::Wait)
        } else if may_hold_a_lease && (end.answer().is_none() || !is_right()) {
            Some(NextAction::CallAgain(When::ADayLater))
        } else {
            None
        }
    }

    pub fn judge(&self, trace: &Trace) -> Judgement {
        // The call may have been made again for a difference that has since turned out to vary by itself.
        if !trace.repeats.is_empty() && !trace.has_met(Resend) {
            let first = trace.of_first_calls();
            if self.next_action(&first, false).is_none() {
                return self.judge(&first);
            }
        }
        let end = trace.last_end();
        let so_far = calls(trace);
        let mut judgement = match (end.answer(), self.standard) {
            (None, _) => Judgement::new(Hung, format!("{so_far}it ran past the timeout")),
            _ if trace.faults.len() < self.strikes.len() => {
                Judgement::new(NotFired, "the program never reached this point")
            }
            (_, Standard::Suite) if end.has_succeeded() => Judgement::new(TestPassed, "the suite passed"),
            (_, Standard::Suite) => Judgement::new(TestFailed, format!("the suite {}", end.text())),
            (_, Standard::Verify) if has_failed(trace) => {
                Judgement::new(GaveUp, "it reported failure, and --verify passed")
            }
            (_, Standard::Verify) => Judgement::new(Safe, "--verify passed"),
            (_, Standard::Refusal) => self.of_a_refusal(trace),
            _ => self.by_data(trace),
        };
        if let Some(check) = trace.checks.violated().next() {
            let failure = format!("{} failed: {}", check.name, check.actual);
            judgement.severity = Severity::High;
            if judgement.outcome <= TestFailed {
                judgement.detail += &format!("; {failure}")
            } else {
                judgement.outcome = WrongData;
                judgement.detail = failure;
            }
        }
        Judgement { remedy: fault_remedy::of(trace, &self.clean.first, &judgement), ..judgement }
    }

    /// Whether a run with no fault went as those before it.
    pub fn is_like_a_clean_run(&self, trace: &Trace) -> bool {
        matches!(self.judge(trace).outcome, Safe | TestPassed)
    }

    /// For the call that follows a trial on the same service. `None` if the trial has done the service no harm.
    pub fn judge_next_call(&self, trace: &Trace) -> Option<Judgement> {
        let Judgement { outcome, detail, differences, .. } = self.judge(trace);
        let detail = format!("the next call, with no fault, goes wrong: {detail}");
        (![Safe, TestPassed].contains(&outcome)).then(|| Judgement { differences, ..Judgement::new(WrongData, detail) })
    }

    /// Whether it has a difference that the commands do not explain.
    pub fn may_be_chance(&self, trace: &Trace) -> bool {
        self.judge(trace).may_be_chance(|difference| chance::after_a_fault(difference, trace, self.clean))
    }

    /// Of a first call that has failed. A spent number shows only when the call is made again, and stores the next one.
    fn leftovers(&self, trace: &Trace) -> Vec<Leftover> {
        let Some((&actor, _)) = trace.ends.iter().find(|(_, end)| !end.has_succeeded()) else { return Vec::new() };
        let mut all = Leftover::all(actor, trace, trace.left_by_first_calls());
        let mut drawn = counters(&self.clean.first).into_iter().filter(|it| it.is_all_of(actor, trace, &all));
        let spent = drawn.find(|it| it.has_moved_on(trace)).and_then(|counter| counter.followed_in(trace));
        all.extend(spent.map(Leftover::SpentNumber));
        all
    }

    fn of_a_refusal(&self, trace: &Trace) -> Judgement {
        let differences = self.clean.differences(&trace.left);
        if has_failed_open(trace, &self.clean.first) && !differences.is_empty() {
            let before = format!("with no fault it {}; now it gets through, and ", self.clean.first.first_end().text());
            Judgement::of_differences(WrongData, &before, differences, Vec::new())
        } else if has_failed(trace) {
            Judgement::new(GaveUp, "it reported failure")
        } else {
            Judgement::new(Safe, "it did not get through to a write")
        }
    }

    fn by_data(&self, trace: &Trace) -> Judgement {
        let so_far = calls(trace);
        let left = &trace.left;
        let has_succeeded = trace.last_end().has_succeeded();
        if has_failed(trace) && !has_succeeded && left.snapshot.is_empty() {
            let severity = severity::of_a_clean_failure(trace.last_end().failure(), trace);
            return Judgement { severity, ..Judgement::new(GaveUp, "it reported failure, and left nothing") };
        }
        let leftovers = self.leftovers(trace);
        let mut differences = self.clean.differences(left);
        if differences.is_empty() {
            return self.with_the_same_data(trace);
        }
        differences.retain(|difference| !leftovers.iter().any(|it| it.explains(difference)));
        if let Some(leftover) = leftovers.last()
            && (differences.is_empty() || !has_succeeded && is_all_harmless(&leftovers, left))
        {
            let detail = format!("it reported failure, and only {}", leftover.what());
            return Judgement { warning: Some(leftover.warning()), ..Judgement::new(GaveUp, detail) };
        }
        let differing: BTreeSet<&str> = differences.iter().map(|it| it.collection.as_str()).collect();
        let usual =
            differing.iter().copied().filter(|name| self.clean.most(|clean| clean.total(name)) > 0).collect_vec();
        let has_more = |run: &Observed| usual.iter().any(|name| self.has_more(&run.counts, name));
        let was_repeated = trace.repeats.first().filter(|first| !trace.has_met(Resend) && !has_more(&first.before));
        let outcome = match was_repeated {
            _ if usual.is_empty() && has_failed_open(trace, &self.clean.first) => WrongData,
            _ if usual.is_empty() => Differs,
            Some(_) if self.standard == Standard::SingleCall => HalfDone,
            Some(_) if has_more(left) => UnsafeToRepeat,
            _ if has_more(left) => Duplicated,
            Some(_) if !has_succeeded || trace.repeats.len() > 1 => HalfDone,
            _ if usual.iter().any(|name| self.has_fewer(&left.counts, name)) => Lost,
            _ => WrongData,
        };
        // Nobody has promised that it may be sent again, so what the failure left decides the id.
        if let Some(first) = was_repeated.filter(|_| outcome == HalfDone && self.standard == Standard::SingleCall) {
            let differences = without_references_to_a_twin(differences, left);
            let again = if has_succeeded { "succeeds" } else { "fails" };
            let before = format!("it left a part of its work; sent again a day later it {again}, and then ");
            let told = Judgement::of_differences(HalfDone, &before, differences, Vec::new());
            let after_resending = Some(told.differences);
            return Judgement { differences: self.clean.differences(&first.before), after_resending, ..told };
        }
        let counts = self.count_differences(&left.counts, &differing);
        Judgement::of_differences(outcome, &so_far, differences, counts)
    }

    fn with_the_same_data(&self, trace: &Trace) -> Judgement {
        let so_far = calls(trace);
        if let Some(why) = self.clean.unsure_number(&trace.left.counts, |_, _| trace.has_met(StaleRead)) {
            return Judgement::new(Differs, format!("{so_far}{why}"));
        }
        let names = vec!["the call".to_owned(); crate::trace::MOST_ACTORS];
        let misstatements = if trace.repeats.is_empty() { self.clean.misstatements(trace, &names) } else { Vec::new() };
        match trace.first_end().failure() {
            Some(refusal @ Refusal::Status(status)) if refusal.denies_the_work() && trace.repeats.is_empty() => {
                let detail = format!("it was refused with {status}, and did the work in full");
                Judgement { severity: severity::of_a_refusal(trace), ..Judgement::new(WrongAnswer, detail) }
            }
            Some(_) if trips_over_itself(trace) => {
                let detail = "its retry got 11000 from its own first try, and it reported failure; the work is done";
                Judgement { severity: Severity::Low, ..Judgement::new(WrongAnswer, detail) }
            }
            None if !misstatements.is_empty() => {
                let differences = misstatements.into_iter().map(|it| it.difference).collect();
                Judgement::of_differences(WrongAnswer, "the data is right; ", differences, Vec::new())
            }
            _ => Judgement::new(
                if has_failed(trace) { GaveUp } else { Safe },
                format!("{so_far}it ended with the same data"),
            ),
        }
    }

    fn has_more(&self, run: &Counts, collection: &str) -> bool {
        let of_kind = |counts: &Counts, key| counts.writes.get(key).copied().unwrap_or(0);
        let mut kinds = self.clean.counts[0].writes.keys().filter(|(name, _)| name == collection);
        run.total(collection) > self.clean.most(|clean| clean.total(collection))
            || kinds.any(|key| of_kind(run, key) > self.clean.most(|clean| of_kind(clean, key)))
    }

    fn has_fewer(&self, run: &Counts, collection: &str) -> bool {
        self.clean.counts.iter().all(|clean| run.total(collection) < clean.total(collection))
    }

    /// Whether the run has not made all the writes of a clean one, and so may yet.
    fn lacks_writes(&self, run: &Counts) -> bool {
        self.clean.counts[0].writes.keys().any(|(collection, _)| self.has_fewer(run, collection))
    }

    /// "app.charges had 2 inserts, not 1"
    fn count_differences(&self, run: &Counts, collections: &BTreeSet<&str>) -> Vec<String> {
        let clean = &self.clean.counts[0].writes;
        let difference = |key: &(String, WriteKind)| {
            let [expected, actual] = [clean, &run.writes].map(|writes| writes.get(key).copied().unwrap_or(0));
            let usual = self.clean.counts[0].total(&key.0);
            if expected == actual {
                None
            } else if expected == 0 && usual > 0 && run.total(&key.0) == usual + actual {
                // An upsert that is sent again inserts first, and then updates.
                Some(format!("{} had {}, not {usual}", key.0, counted(usual + actual, "write")))
            } else {
                Some(format!("{} had {}, not {expected}", key.0, writes(actual, key)))
            }
        };
        let keys = clean.keys().merge(run.writes.keys()).dedup();
        keys.filter(|(name, _)| collections.contains(name.as_str())).filter_map(difference).collect()
    }
}

/// Of two like documents, either may be taken for the one too many. A reference to that one is no harm of its own.
fn without_references_to_a_twin(mut differences: Vec<Difference>, left: &Observed) -> Vec<Difference> {
    let has_a_surplus = |name: &str| differences.iter().any(|it| it.collection == name && it.is_surplus());
    let twins = left.snapshot.changes().filter(|(name, _)| has_a_surplus(name)).take(crate::data::MOST_TOLD);
    let ids = twins.filter_map(|(_, change)| change.document()?.remove("_id")).filter(crate::data::is_id);
    let ids = ids.map(|id| plain(&id)).collect_vec();
    differences.retain(|it| !ids.iter().any(|id| it.actual.contains(id)));
    differences
}

/// Whether a write has landed unseen, and the same call's retry has then met a duplicate key.
fn trips_over_itself(trace: &Trace) -> bool {
    let first = trace.of_first_calls();
    let mut since = first.steps.iter().skip_while(|step| step.fate == Fate::Deliver);
    since.any(|step| step.code() == Some(DUPLICATE_KEY)) && severity::of_a_refusal(&first) == Severity::Low
}

/// Whether there are leftovers, and nothing else has changed.
fn is_all_harmless(leftovers: &[Leftover], left: &Observed) -> bool {
    !leftovers.is_empty() && left.snapshot.changes().all(|(name, _)| leftovers.iter().any(|it| it.namespace() == name))
}

/// A caller who got no answer, and then a success, has not been told of a failure.
fn has_failed(trace: &Trace) -> bool {
    if trace.has_met(Crash) {
        !trace.last_end().has_succeeded() || trace.repeats.len() > 1
    } else {
        !trace.first_end().has_succeeded()
    }
}

/// How a detail begins.
fn calls(trace: &Trace) -> String {
    let when = if trace.repeats.last().is_some_and(|it| it.when == When::ADayLater) { " a day later" } else { "" };
    if trace.repeats.is_empty() {
        String::new()
    } else if trace.has_met(Resend) {
        "called twice, ".to_owned()
    } else if trace.has_met(Crash) {
        format!("killed and called again{when}, ")
    } else {
        format!("it reported failure but left changes; run again{when}, ")
    }
}

fn writes(count: u64, (collection, kind): &(String, WriteKind)) -> String {
    counted(count, if collection == EFFECTS { "new line" } else { kind.into() })
}

/// "1 insert in app.charges, 2 updates in app.wallets"
pub fn describe(counts: &Counts) -> String {
    counts.writes.iter().map(|(key, count)| format!("{} in {}", writes(*count, key), key.0)).join(", ")
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::results::AppFault::{self, LostWriteReply};
    use crate::results::TrialOutcome;
    use crate::trace::faults::{At, Point};
    use crate::trace::{Answer, End, Repeat};

    /// How a call ends, Ann's balance, which was 1000, and the updates so far.
    type Call = (Option<Refusal>, i32, u64);
    const FAILS: Option<Refusal> = Some(Refusal::Status(500));

    fn left((_, balance, updates): Call) -> Observed {
        let mut left = Observed::default();
        let wallet = |balance| doc! { "_id": "ann", "balance": balance };
        left.snapshot = left.snapshot.with("app.wallets", wallet(1000), wallet(balance));
        left.counts.writes.insert(("app.wallets".into(), WriteKind::Update), updates);
        left.counts.fields.insert(("app.wallets".into(), "balance".into()), updates);
        left
    }

    fn end((failure, ..): Call) -> End {
        End::Answered(Answer { failure, ..Answer::default() }.into())
    }

    /// It must ask for exactly the calls that are given.
    fn judged(standard: Standard, clean: [i32; 2], fault: AppFault, calls: &[Call]) -> TrialOutcome {
        let trace = |call: Call| Trace { ends: [(0, end(call))].into(), left: left(call), ..Trace::default() };
        let mut reference = Reference::new(vec![0], trace((None, clean[0], 1)));
        reference.learn(&trace((None, clean[1], 1))).unwrap();
        let strikes = &[Strike { actor: 0, fault, point: Point { at: At::Write, shape: 0, occurrence: 1 } }];
        let oracle = FaultOracle { clean: &reference, standard, strikes };
        let mut trace = trace(calls[0]);
        if fault != Resend {
            trace.faults.push((0, fault));
        }
        for &call in &calls[1..] {
            let Some(NextAction::CallAgain(when)) = oracle.next_action(&trace, false) else {
                panic!("it wants no more calls")
            };
            let before = std::mem::replace(&mut trace.left, left(call));
            trace.repeats.push(Repeat { when, before, steps_before: 0, end: end(call) });
            trace.faults = vec![(0, fault)];
        }
        assert_eq!(oracle.next_action(&trace, false), None);
        oracle.judge(&trace).outcome
    }

    fn outcome(fault: AppFault, calls: &[Call]) -> TrialOutcome {
        judged(Standard::RepeatedCall, [900, 900], fault, calls)
    }

    #[test]
    fn the_data_decides_and_the_counts_only_name_the_difference() {
        let once = |call| outcome(LostWriteReply, &[call]);
        assert_eq!([(None, 900, 1), (None, 900, 2), (None, 800, 2)].map(once), [Safe, Safe, Duplicated]);
        assert_eq!([(None, 860, 1), (None, 1000, 0), (FAILS, 1000, 2)].map(once), [WrongData, Lost, GaveUp]);
        assert_eq!(once((Some(Refusal::Status(409)), 900, 1)), WrongAnswer);
    }

    #[test]
    fn a_second_call_is_judged_by_why_it_was_made() {
        assert_eq!(outcome(LostWriteReply, &[(FAILS, 900, 1), (None, 900, 1)]), GaveUp);
        assert_eq!(outcome(LostWriteReply, &[(FAILS, 900, 1), (None, 800, 2)]), UnsafeToRepeat);
        assert_eq!(outcome(LostWriteReply, &[(FAILS, 800, 2), (None, 700, 3)]), Duplicated);
        assert_eq!(outcome(Crash, &[(FAILS, 1000, 0), (None, 1000, 0)]), Lost);
        assert_eq!(outcome(Crash, &[(FAILS, 900, 1), (None, 900, 1)]), Safe);
        assert_eq!(outcome(Resend, &[(None, 900, 1), (None, 800, 2)]), Duplicated);
    }

    #[test]
    fn a_call_that_is_refused_gets_another_chance_a_day_later() {
        assert_eq!(outcome(LostWriteReply, &[(FAILS, 950, 1), (FAILS, 950, 1), (FAILS, 950, 1)]), HalfDone);
        assert_eq!(outcome(LostWriteReply, &[(FAILS, 950, 1), (FAILS, 950, 1), (None, 900, 2)]), GaveUp);
    }

    #[test]
    fn where_no_repeat_is_promised_only_a_part_is_a_finding() {
        let outcome = |calls: &[Call]| judged(Standard::SingleCall, [900, 900], LostWriteReply, calls);
        assert_eq!(outcome(&[(FAILS, 900, 1)]), GaveUp);
        assert_eq!(outcome(&[(FAILS, 950, 1), (None, 850, 2)]), HalfDone);
    }

    #[test]
    fn a_second_call_does_not_count_once_the_first_is_known_to_have_left_the_right_data() {
        let trace = |call: Call| Trace { ends: [(0, end(call))].into(), left: left(call), ..Trace::default() };
        let mut reference = Reference::new(vec![0], trace((None, 900, 1)));
        let strikes =
            &[Strike { actor: 0, fault: LostWriteReply, point: Point { at: At::Write, shape: 0, occurrence: 1 } }];
        let again =
            Repeat { when: When::ADayLater, before: left((FAILS, 901, 1)), steps_before: 0, end: end((None, 0, 0)) };
        let trial = Trace { repeats: vec![again], faults: vec![(0, LostWriteReply)], ..trace((FAILS, 801, 2)) };
        let outcome =
            |clean: &Reference| FaultOracle { clean, standard: Standard::SingleCall, strikes }.judge(&trial).outcome;
        assert_eq!(outcome(&reference), HalfDone);
        reference.learn(&trace((None, 901, 1))).unwrap();
        assert_eq!(outcome(&reference), GaveUp);
    }

    #[test]
    fn an_extra_write_to_a_number_that_cannot_be_compared_is_never_safe() {
        let outcome = |call| judged(Standard::RepeatedCall, [901, 902], LostWriteReply, &[call]);
        assert_eq!([(None, 903, 1), (None, 803, 2)].map(outcome), [Safe, Differs]);
    }
}
