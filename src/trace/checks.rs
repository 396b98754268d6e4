//! A trial's checks: one for each name, and the first violation wins.

use std::collections::HashMap;

use crate::problem::{Problem, Result};
use crate::results::{Check, Status};

pub const MOST_NAMES: usize = 10_000;

pub fn too_many_names() -> Problem {
    Problem::mistake(format!("a trial can have at most {MOST_NAMES} differently named checks"))
        .help("use one name in a loop: its first violation is kept")
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Checks {
    rows: Vec<Check>,
    by_name: HashMap<String, usize>,
    expected_violations: Vec<String>,
    /// While the work that the checks speak for is not whole, this is said in place of each tick.
    #[serde(skip)]
    pub caveat: Option<&'static str>,
}

impl Checks {
    pub fn record(&mut self, check: Check) -> Result<()> {
        if let Some(&index) = self.by_name.get(&check.name) {
            let row = &mut self.rows[index];
            if matches!((row.status, check.status), (Status::Observed, _) | (Status::Held, Status::Violated)) {
                *row = check;
            }
            return Ok(());
        }
        // A violation always finds room: it must never be the thing that is dropped.
        if self.rows.len() >= MOST_NAMES && check.status != Status::Violated || self.rows.len() >= 2 * MOST_NAMES {
            return Err(too_many_names());
        }
        self.by_name.insert(check.name.clone(), self.rows.len());
        self.rows.push(check);
        Ok(())
    }

    pub fn violated(&self) -> impl Iterator<Item = &Check> {
        self.rows.iter().filter(|row| row.status == Status::Violated)
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        for name in other.expected_violations {
            self.expect_violation(name);
        }
        other.rows.into_iter().try_for_each(|row| self.record(row))
    }

    pub fn expect_violation(&mut self, name: String) {
        if !self.expected_violations.contains(&name) {
            self.expected_violations.push(name);
        }
    }

    /// Whether an expected violation has not happened yet, and no other has.
    pub fn awaits_a_violation(&self) -> bool {
        let violated = self.violated().collect::<Vec<_>>();
        violated.iter().all(|row| self.expected_violations.contains(&row.name))
            && violated.len() < self.expected_violations.len()
    }

    /// The rows, and a reason for each expected violation that did not happen.
    pub fn close(mut self) -> (Vec<Check>, Vec<String>) {
        let mut reasons = Vec::new();
        for name in &self.expected_violations {
            match self.by_name.get(name).map(|&index| &mut self.rows[index]) {
                Some(row) if row.status == Status::Violated => row.status = Status::Shown,
                Some(_) => reasons.push(format!("the trial exists to show `{name}` failing, but it did not fail")),
                None => {
                    let names: Vec<&str> = self.rows.iter().map(|row| row.name.as_str()).take(20).collect();
                    let help = crate::text::suggest(name, &names, "Its checks");
                    reasons.push(format!("the trial expects a violation of `{name}`, but has no such check; {help}"));
                }
            }
        }
        if let Some(caveat) = self.caveat {
            for row in self.rows.iter_mut().filter(|row| row.status == Status::Held) {
                row.status = Status::Observed;
                row.expected = String::new();
                row.actual = caveat.to_owned();
            }
        }
        (self.rows, reasons)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checks(rows: &[(&str, Status, &str)]) -> Checks {
        let mut checks = Checks::default();
        for &(name, status, actual) in rows {
            checks
                .record(Check {
                    trial: 1,
                    name: name.into(),
                    status,
                    expected: Default::default(),
                    actual: actual.into(),
                    location: Default::default(),
                })
                .unwrap();
        }
        checks
    }

    #[test]
    fn the_first_violation_wins() {
        use Status::*;
        let rows =
            [("a", Held, "1"), ("a", Violated, "2"), ("a", Violated, "3"), ("a", Held, "4"), ("a", Observed, "5")];
        let (rows, _) = checks(&rows).close();
        assert_eq!((rows.len(), rows[0].status, rows[0].actual.as_str()), (1, Violated, "2"));
    }

    #[test]
    fn a_caveat_takes_the_place_of_a_tick_and_hides_no_violation() {
        let checks = checks(&[("broken", Status::Violated, "1"), ("sound", Status::Held, "2")]);
        let (rows, _) = Checks { caveat: Some("so far"), ..checks }.close();
        let rows: Vec<_> = rows.iter().map(|row| (row.status, row.actual.as_str())).collect();
        assert_eq!(rows, [(Status::Violated, "1"), (Status::Observed, "so far")]);
    }

    #[test]
    fn an_expected_violation_is_shown_or_missed() {
        let mut checks = checks(&[("broken", Status::Violated, ""), ("sound", Status::Held, "")]);
        for name in ["broken", "sound", "brokn"] {
            checks.expect_violation(name.into());
        }
        let (rows, reasons) = checks.close();
        assert_eq!(rows[0].status, Status::Shown);
        assert!(reasons[0].contains("did not fail") && reasons[1].contains("did you mean `broken`"), "{reasons:?}");
    }
}
