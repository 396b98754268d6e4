//! Exit codes.

use crate::problem::{Kind, Problem};
use crate::results::Verdict;

/// In rising order of precedence: of several, the greatest is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Held,
    Inconclusive,
    Violated,
    Error,
    Mistake,
    Interrupted,
}

impl Exit {
    pub fn code(self) -> i32 {
        match self {
            Self::Held => 0,
            Self::Violated => 1,
            Self::Mistake => 2,
            Self::Error => 3,
            Self::Inconclusive => 4,
            Self::Interrupted => 130,
        }
    }
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Held => Self::Held,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Violated => Self::Violated,
            Verdict::Error => Self::Error,
            Verdict::Interrupted => Self::Interrupted,
        }
    }
}

impl From<&Problem> for Exit {
    fn from(problem: &Problem) -> Self {
        match problem.kind {
            Kind::Inconclusive => Self::Inconclusive,
            Kind::Trouble => Self::Error,
            Kind::Mistake => Self::Mistake,
            Kind::Interrupted => Self::Interrupted,
        }
    }
}
