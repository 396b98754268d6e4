//! Chooses the rates that `--find-rate` tries: it doubles, bisects, and confirms.

const HIGHEST: f64 = 1e6;

pub struct RateSearch {
    first: f64,
    /// A lower rate would give a trial too few requests to judge.
    lowest: f64,
    confirmations: u32,
    /// In rising order, each with the trials that it has passed.
    passed: Vec<(f64, u32)>,
    pub failed: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Try {
    pub rate: f64,
    /// 1, or more for a confirmation.
    pub repeat: u32,
}

/// To three significant digits.
fn rounded(rate: f64) -> f64 {
    format!("{rate:.2e}").parse().unwrap_or(rate)
}

impl RateSearch {
    pub fn new(first: f64, lowest: f64, confirmations: u32) -> Self {
        Self { first, lowest, confirmations, passed: Vec::new(), failed: None }
    }

    /// `None` when the search is over.
    pub fn next(&self) -> Option<Try> {
        let new = |rate| Some(Try { rate: rounded(rate), repeat: 1 });
        match (self.passed.last().copied(), self.failed) {
            (None, None) => Some(Try { rate: self.first, repeat: 1 }),
            (None, Some(failed)) => new(failed / 2.0).filter(|it| it.rate >= self.lowest),
            (Some((passed, _)), None) if passed < HIGHEST => new(HIGHEST.min(2.0 * passed)),
            (Some((passed, _)), Some(failed)) if failed > 1.1 * passed => new(passed.midpoint(failed)),
            (Some((rate, trials)), _) => (trials <= self.confirmations).then_some(Try { rate, repeat: trials + 1 }),
        }
    }

    /// A rate that fails once has failed, however often it passed before.
    pub fn record(&mut self, Try { rate, repeat }: Try, has_passed: bool) {
        self.passed.retain(|(each, _)| *each < rate);
        if has_passed { self.passed.push((rate, repeat)) } else { self.failed = Some(rate) }
    }

    /// The highest rate that has passed all its confirmations.
    pub fn confirmed(&self) -> Option<f64> {
        self.passed.last().filter(|(_, trials)| *trials > self.confirmations).map(|(rate, _)| *rate)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn search(mut passes: impl FnMut(Try) -> bool) -> (Option<f64>, Option<f64>, usize) {
        let mut search = RateSearch::new(50.0, 4.0, 1);
        let mut trials = 0;
        while let Some(next) = search.next() {
            search.record(next, passes(next));
            trials += 1;
        }
        (search.confirmed(), search.failed, trials)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_ends_within_a_tenth_of_the_limit(limit in 7.0..100_000.0) {
            let (passed, failed, trials) = search(|it| it.rate <= limit);
            let passed = passed.unwrap();
            let failed = failed.unwrap();
            prop_assert!(passed <= limit && limit < failed && failed <= 1.1 * passed && trials < 20);
        }
    }

    #[test]
    fn a_rate_that_passed_by_luck_is_not_reported() {
        let (passed, failed, _) = search(|it| it.rate <= if it.repeat == 1 { 300.0 } else { 240.0 });
        assert!(passed <= Some(240.0) && failed > Some(240.0), "{passed:?} {failed:?}");
        assert_eq!(search(|_| false), (None, Some(6.25), 4));
    }
}
