//! What the links of one relay are like at the moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// By this round trip.
    Delay(Duration),
    /// Connections are closed, and so are new ones.
    Close,
    /// Connections stay open, and their bytes are held.
    Silence,
}

/// A change to the links between some members and the others.
pub struct Rule {
    side: Vec<usize>,
    pub change: Change,
    has_acted: AtomicBool,
}

/// Who is at the two ends of a connection.
#[derive(Clone, Copy)]
pub enum Ends {
    Members(usize, usize),
    /// It gets the relay's round trip, and no rule applies.
    Distant,
    /// It passes as it is.
    Near,
}

#[derive(Default)]
pub struct Conditions {
    pub round_trip: Duration,
    pub rules: Vec<Arc<Rule>>,
}

impl Rule {
    pub fn new(side: Vec<usize>, change: Change) -> Arc<Self> {
        Arc::new(Self { side, change, has_acted: AtomicBool::new(false) })
    }

    /// Whether it has closed a connection, or held bytes back.
    pub fn has_acted(&self) -> bool {
        self.has_acted.load(Ordering::Relaxed)
    }
}

impl Conditions {
    /// The rules that change this link in the way that is `wanted`. They are taken to act on it.
    fn acting(&self, ends: Ends, wanted: impl Fn(Change) -> bool) -> impl Iterator<Item = Change> {
        let crosses =
            move |rule: &Rule| matches!(ends, Ends::Members(a, b) if rule.side.contains(&a) != rule.side.contains(&b));
        self.rules.iter().filter(move |rule| crosses(rule) && wanted(rule.change)).map(|rule| {
            rule.has_acted.store(true, Ordering::Relaxed);
            rule.change
        })
    }

    pub fn has(&self, ends: Ends, change: Change) -> bool {
        self.acting(ends, |each| each == change).count() > 0
    }

    /// For bytes that set out now, in either direction.
    pub fn delay(&self, ends: Ends) -> Duration {
        let added = self.acting(ends, |change| matches!(change, Change::Delay(_)));
        let added = added.map(|change| if let Change::Delay(time) = change { time } else { Duration::ZERO });
        if matches!(ends, Ends::Near) { Duration::ZERO } else { (self.round_trip + added.sum::<Duration>()) / 2 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_acts_only_between_its_side_and_the_other_members() {
        let ms = Duration::from_millis;
        let slow = Rule::new(vec![0], Change::Delay(ms(40)));
        let cut = Rule::new(vec![0, 1], Change::Close);
        let conditions = Conditions { round_trip: ms(2), rules: vec![slow.clone(), cut.clone()] };
        let elsewhere = [Ends::Members(1, 2), Ends::Distant, Ends::Near];
        assert_eq!(elsewhere.map(|ends| conditions.delay(ends)), [ms(1), ms(1), ms(0)]);
        assert!(!conditions.has(Ends::Members(0, 1), Change::Close) && !slow.has_acted() && !cut.has_acted());
        assert_eq!(conditions.delay(Ends::Members(2, 0)), ms(21));
        assert!(conditions.has(Ends::Members(2, 1), Change::Close) && slow.has_acted() && cut.has_acted());
    }
}
