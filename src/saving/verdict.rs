//! From what was recorded to a verdict. Of several verdicts, the greatest counts.

use crate::problem::{Kind, Problem};
use crate::results::{Check, Status, Verdict};

/// `doubts` are the reasons why the trial may have shown nothing.
pub fn of_checks(checks: &[Check], doubts: &[String]) -> Verdict {
    if checks.iter().any(|check| check.status == Status::Violated) {
        Verdict::Violated
    } else if doubts.is_empty() {
        Verdict::Held
    } else {
        Verdict::Inconclusive
    }
}

pub fn of_problem(problem: &Problem) -> Verdict {
    match problem.kind {
        Kind::Inconclusive => Verdict::Inconclusive,
        Kind::Mistake | Kind::Trouble => Verdict::Error,
        Kind::Interrupted => Verdict::Interrupted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_violation_outweighs_a_doubt_and_an_error_outweighs_both() {
        let check = |status| Check {
            trial: 1,
            name: Default::default(),
            status,
            expected: Default::default(),
            actual: Default::default(),
            location: Default::default(),
        };
        let doubt = ["skipped".to_owned()];
        assert_eq!(of_checks(&[check(Status::Held), check(Status::Shown)], &[]), Verdict::Held);
        assert_eq!(of_checks(&[check(Status::Held)], &doubt), Verdict::Inconclusive);
        assert_eq!(of_checks(&[check(Status::Violated)], &doubt), Verdict::Violated);
        assert!(of_problem(&Problem::inconclusive("")) < Verdict::Violated);
        assert!(of_problem(&Problem::trouble("")) > Verdict::Violated);
    }
}
