//! What a fault did, from the program's exit code and its effects. An exit of `None` is a timeout.

use crate::mongo::oplog::Effects;
use crate::results::AppOutcome::{self, *};
use crate::text::counted;

#[derive(Debug)]
pub struct Judgement {
    pub outcome: AppOutcome,
    pub detail: String,
}

pub enum First {
    Decided(Judgement),
    /// It reported failure and left effects, so its caller would run it again.
    RunAgain,
}

impl Judgement {
    pub fn new(outcome: AppOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into() }
    }
}

fn any(clean: &Effects, found: &Effects, test: fn(&u64, &u64) -> bool) -> bool {
    clean.iter().any(|(effect, expected)| test(found.get(effect).unwrap_or(&0), expected))
}

pub fn first(clean: &Effects, exit: Option<i32>, found: &Effects) -> First {
    let how = || differences(clean, found);
    First::Decided(match exit {
        None => Judgement::new(Hung, "it ran past the timeout"),
        _ if any(clean, found, u64::gt) => Judgement::new(Duplicated, how()),
        Some(0) if found == clean => Judgement::new(Safe, "the same effects"),
        Some(0) if any(clean, found, u64::lt) => Judgement::new(Lost, how()),
        Some(0) => Judgement::new(Differs, how()),
        Some(_) if found.is_empty() => Judgement::new(GaveUp, "it reported failure, and left no effects"),
        Some(_) => return First::RunAgain,
    })
}

/// `total` has the effects of both runs.
pub fn second(clean: &Effects, left: &Effects, exit: Option<i32>, total: &Effects) -> Judgement {
    let story = format!("it reported failure, but left {}; run again,", describe(left));
    let how = || format!("{story} {}", differences(clean, total));
    match exit {
        None => Judgement::new(Hung, format!("{story} it ran past the timeout")),
        _ if total == clean => Judgement::new(GaveUp, format!("{story} it ended with the same effects as a clean run")),
        _ if any(clean, total, u64::gt) => Judgement::new(UnsafeToRepeat, how()),
        Some(0) if any(clean, total, u64::lt) => Judgement::new(Lost, how()),
        Some(_) => Judgement::new(Differs, how()),
    }
}

/// "1 insert in app.charges, 2 updates in app.wallets"
pub fn describe(effects: &Effects) -> String {
    effects
        .iter()
        .map(|((namespace, kind), count)| format!("{} in {namespace}", counted(*count, kind)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// "app.charges had 2 inserts, not 1"
pub fn differences(clean: &Effects, found: &Effects) -> String {
    let effects: std::collections::BTreeSet<_> = clean.keys().chain(found.keys()).collect();
    let difference = |effect: &(String, &'static str)| {
        let [expected, actual] = [clean, found].map(|effects| effects.get(effect).copied().unwrap_or(0));
        (expected != actual).then(|| format!("{} had {}, not {expected}", effect.0, counted(actual, effect.1)))
    };
    effects.into_iter().filter_map(difference).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Inserts into charges, wallets and a log. A clean run has one each of the first two.
    fn effects(counts: [u64; 3]) -> Effects {
        ["charges", "wallets", "log"]
            .iter()
            .zip(counts)
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| ((name.to_string(), "insert"), count))
            .collect()
    }

    fn outcome(exit: Option<i32>, found: [u64; 3], again: Option<(i32, [u64; 3])>) -> AppOutcome {
        let clean = effects([1, 1, 0]);
        match (first(&clean, exit, &effects(found)), again) {
            (First::Decided(judgement), None) => judgement.outcome,
            (First::RunAgain, Some((exit, total))) => {
                second(&clean, &effects(found), Some(exit), &effects(total)).outcome
            }
            _ => panic!("a second run is made exactly when it failed and left effects"),
        }
    }

    #[test]
    fn each_outcome_has_its_evidence() {
        assert_eq!(outcome(Some(0), [1, 1, 0], None), Safe);
        assert_eq!(outcome(Some(0), [2, 0, 0], None), Duplicated);
        assert_eq!(outcome(Some(1), [2, 2, 0], None), Duplicated);
        assert_eq!(outcome(Some(0), [1, 0, 1], None), Lost);
        assert_eq!(outcome(Some(0), [1, 1, 1], None), Differs);
        assert_eq!(outcome(None, [1, 1, 0], None), Hung);
        assert_eq!(outcome(Some(1), [0, 0, 0], None), GaveUp);
        assert_eq!(outcome(Some(1), [1, 0, 0], Some((0, [1, 1, 0]))), GaveUp);
        assert_eq!(outcome(Some(1), [1, 0, 0], Some((0, [2, 1, 0]))), UnsafeToRepeat);
        assert_eq!(outcome(Some(1), [1, 0, 0], Some((0, [1, 0, 0]))), Lost);
        assert_eq!(outcome(Some(1), [1, 0, 0], Some((1, [1, 0, 0]))), Differs);
    }
}
