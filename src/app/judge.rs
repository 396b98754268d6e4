//! What a fault did, from how the program ended and the data that it left.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::data::{self, Counts, Expected};
use crate::mongo::oplog::WriteKind;
use crate::results::AppOutcome::{self, *};
use crate::results::{Difference, EFFECTS, short_name};
use crate::text::counted;
use crate::world::Observed;

/// What the program does when nothing goes wrong.
pub struct Baseline {
    pub expected: Expected,
    /// Of each clean run.
    pub counts: Vec<Counts>,
}

/// How the program was called in one trial. An exit of `None` is a timeout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calls {
    Once(Option<i32>),
    /// It reported failure and left something, so its caller ran it again.
    AfterFailure(Option<i32>),
    AfterCrash(Option<i32>),
    /// Nothing failed, and the caller asked again.
    Resent(Option<i32>),
}

#[derive(Debug)]
pub struct Judgement {
    pub outcome: AppOutcome,
    pub detail: String,
    pub differences: Vec<Difference>,
}

impl Calls {
    pub fn last_exit(self) -> Option<i32> {
        let (Self::Once(exit) | Self::AfterFailure(exit) | Self::AfterCrash(exit) | Self::Resent(exit)) = self;
        exit
    }

    fn story(self) -> &'static str {
        match self {
            Self::Once(_) => "",
            Self::AfterFailure(_) => "it reported failure but left changes; run again, ",
            Self::AfterCrash(_) => "killed and called again, ",
            Self::Resent(_) => "called twice, ",
        }
    }
}

impl Judgement {
    pub fn new(outcome: AppOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into(), differences: Vec::new() }
    }

    /// `failure` is the last line of a `--verify` that failed.
    pub fn with_verify(self, failure: Option<String>) -> Self {
        match (failure, self.outcome) {
            (None, _) => self,
            (Some(line), Safe | GaveUp | Differs | NotFired | TestPassed) => {
                Self { outcome: WrongData, detail: format!("--verify failed: {line}"), ..self }
            }
            (Some(line), _) => Self { detail: format!("{}; --verify failed: {line}", self.detail), ..self },
        }
    }
}

impl Baseline {
    fn most(&self, count: impl Fn(&Counts) -> u64) -> u64 {
        self.counts.iter().map(count).max().unwrap_or(0)
    }

    fn has_more(&self, run: &Counts, collection: &str) -> bool {
        let of_kind = |counts: &Counts, key| counts.writes.get(key).copied().unwrap_or(0);
        let mut kinds = self.counts[0].writes.keys().filter(|(name, _)| name == collection);
        run.total(collection) > self.most(|clean| clean.total(collection))
            || kinds.any(|key| of_kind(run, key) > self.most(|clean| of_kind(clean, key)))
    }

    fn has_fewer(&self, run: &Counts, collection: &str) -> bool {
        self.counts.iter().all(|clean| run.total(collection) < clean.total(collection))
    }

    /// Whether the run has not made all the writes of a clean one, and so may yet.
    pub fn lacks_writes(&self, run: &Counts) -> bool {
        self.counts[0].writes.keys().any(|(collection, _)| self.has_fewer(run, collection))
    }

    /// "app.charges had 2 inserts, not 1"
    fn count_differences(&self, run: &Counts, collections: &BTreeSet<&str>) -> Vec<String> {
        let clean = &self.counts[0].writes;
        let difference = |key: &(String, WriteKind)| {
            let [expected, actual] = [clean, &run.writes].map(|writes| writes.get(key).copied().unwrap_or(0));
            (expected != actual).then(|| format!("{} had {}, not {expected}", key.0, writes(actual, key)))
        };
        let keys = clean.keys().merge(run.writes.keys()).dedup();
        keys.filter(|(name, _)| collections.contains(name.as_str())).filter_map(difference).collect()
    }
}

fn writes(count: u64, (collection, kind): &(String, WriteKind)) -> String {
    counted(count, if collection == EFFECTS { "new line" } else { kind.into() })
}

/// "1 insert in app.charges, 2 updates in app.wallets"
pub fn describe(counts: &Counts) -> String {
    counts.writes.iter().map(|(key, count)| format!("{} in {}", writes(*count, key), key.0)).join(", ")
}

/// For a test suite, and for `--verify-only`.
pub fn by_exit(calls: Calls, is_test_suite: bool) -> Judgement {
    match (calls.last_exit(), is_test_suite) {
        (None, _) => Judgement::new(Hung, format!("{}it ran past the timeout", calls.story())),
        (Some(0), true) => Judgement::new(TestPassed, "the suite passed"),
        (Some(code), true) => Judgement::new(TestFailed, format!("the suite exited with {code}")),
        (Some(0), false) if !matches!(calls, Calls::AfterFailure(_)) => Judgement::new(Safe, "--verify passed"),
        (Some(_), false) => Judgement::new(GaveUp, "it reported failure, and --verify passed"),
    }
}

/// `first` is what the first call had left, if there was a second.
pub fn by_data(baseline: &Baseline, calls: Calls, first: Option<&Observed>, run: &Observed) -> Judgement {
    let story = calls.story();
    match calls {
        _ if calls.last_exit().is_none() => return by_exit(calls, false),
        Calls::Once(Some(1.. | ..=-1)) if run.snapshot.is_empty() => {
            return Judgement::new(GaveUp, "it reported failure, and left nothing");
        }
        _ => {}
    }
    let differences = data::differences(&baseline.expected, &run.snapshot);
    if differences.is_empty() {
        return same_data(baseline, calls, &run.counts);
    }
    let differing: BTreeSet<&str> = differences.iter().map(|it| it.collection.as_str()).collect();
    let usual = differing.iter().copied().filter(|name| baseline.most(|clean| clean.total(name)) > 0).collect_vec();
    let has_more = |run: &Observed| usual.iter().any(|name| baseline.has_more(&run.counts, name));
    let outcome = match calls {
        _ if usual.is_empty() => Differs,
        Calls::AfterFailure(_) | Calls::AfterCrash(_) if has_more(run) && !first.is_some_and(has_more) => {
            UnsafeToRepeat
        }
        _ if has_more(run) => Duplicated,
        Calls::AfterFailure(Some(1.. | ..=-1)) | Calls::AfterCrash(Some(1.. | ..=-1)) => Differs,
        _ if usual.iter().any(|name| baseline.has_fewer(&run.counts, name)) => Lost,
        _ => WrongData,
    };
    let mut parts = differences.iter().take(3).map(Difference::to_string).collect_vec();
    parts.extend((differences.len() > 3).then(|| counted(differences.len() as u64 - 3, "more difference")));
    parts.extend(baseline.count_differences(&run.counts, &differing));
    Judgement { outcome, detail: format!("{story}{}", parts.join("; ")), differences }
}

fn same_data(baseline: &Baseline, calls: Calls, counts: &Counts) -> Judgement {
    let story = calls.story();
    let was_written_more = |(name, path): &(String, String)| {
        counts.updates_of(name, path) > baseline.most(|clean| clean.updates_of(name, path))
    };
    if let Some((name, path)) = baseline.expected.varying_numbers().into_iter().find(was_written_more) {
        let name = short_name(&name);
        return Judgement::new(
            Differs,
            format!(
                "{story}an extra write changed {path} in {name}, a number that varies by itself and cannot be compared"
            ),
        );
    }
    let outcome = match calls {
        Calls::Once(Some(0)) | Calls::AfterCrash(Some(0)) | Calls::Resent(_) => Safe,
        _ => GaveUp,
    };
    Judgement::new(outcome, format!("{story}it ended with the same data"))
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::data::Ignored;

    /// Ann has 1000 at first. She ends with `balance` after `updates`, and `logs` are inserted elsewhere.
    fn run(balance: i32, updates: u64, logs: i32) -> Observed {
        let (mut run, wallet) = (Observed::default(), |balance| doc! { "_id": "ann", "balance": balance });
        run.snapshot.add("app.wallets", Some(&wallet(1000)), Some(&wallet(balance)), &Ignored::default());
        run.counts.writes.insert(("app.wallets".into(), WriteKind::Update), updates);
        run.counts.fields.insert(("app.wallets".into(), "balance".into()), updates);
        (0..logs).for_each(|id| run.snapshot.add_result("app.log", &doc! { "_id": id }));
        run
    }

    fn outcome(clean: [i32; 2], calls: Calls, first: Option<Observed>, last: Observed) -> AppOutcome {
        let [a, b] = clean.map(|balance| run(balance, 1, 0));
        let mut expected = Expected::new(&a.snapshot);
        expected.learn(&b.snapshot).unwrap();
        by_data(&Baseline { expected, counts: vec![a.counts, b.counts] }, calls, first.as_ref(), &last).outcome
    }

    #[test]
    fn the_data_decides_and_the_counts_only_name_the_difference() {
        let once = |exit, last| outcome([900, 900], Calls::Once(exit), None, last);
        assert_eq!(once(Some(0), run(900, 1, 0)), Safe);
        assert_eq!(once(Some(0), run(900, 2, 0)), Safe);
        assert_eq!(once(Some(0), run(800, 2, 0)), Duplicated);
        assert_eq!(once(Some(0), run(860, 1, 0)), WrongData);
        assert_eq!(once(Some(0), run(1000, 0, 0)), Lost);
        assert_eq!(once(Some(0), run(900, 1, 1)), Differs);
        assert_eq!(once(Some(1), run(1000, 2, 0)), GaveUp);
        assert_eq!(once(None, run(900, 1, 0)), Hung);
    }

    #[test]
    fn a_second_call_is_judged_by_why_it_was_made() {
        let twice = |calls, first, last| outcome([900, 900], calls, Some(first), last);
        assert_eq!(twice(Calls::AfterFailure(Some(0)), run(900, 1, 0), run(900, 1, 0)), GaveUp);
        assert_eq!(twice(Calls::AfterFailure(Some(0)), run(900, 1, 0), run(800, 2, 0)), UnsafeToRepeat);
        assert_eq!(twice(Calls::AfterFailure(Some(0)), run(800, 2, 0), run(700, 3, 0)), Duplicated);
        assert_eq!(twice(Calls::AfterFailure(Some(1)), run(950, 1, 0), run(950, 1, 0)), Differs);
        assert_eq!(twice(Calls::AfterCrash(Some(0)), run(1000, 0, 0), run(1000, 0, 0)), Lost);
        assert_eq!(twice(Calls::AfterCrash(Some(0)), run(900, 1, 0), run(900, 1, 0)), Safe);
        assert_eq!(twice(Calls::Resent(Some(0)), run(900, 1, 0), run(800, 2, 0)), Duplicated);
    }

    #[test]
    fn an_extra_write_to_a_number_that_cannot_be_compared_is_never_safe() {
        assert_eq!(outcome([901, 902], Calls::Once(Some(0)), None, run(903, 1, 0)), Safe);
        assert_eq!(outcome([901, 902], Calls::Once(Some(0)), None, run(803, 2, 0)), Differs);
    }
}
