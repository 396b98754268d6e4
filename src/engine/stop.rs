//! Why a piece of work cannot go on.

use crate::coverage::{Gap, GapCause};
use crate::problem::{Kind, Problem};
use crate::results::{Routes, Verdict};
use crate::saving::verdict;

pub type Run<T> = Result<T, Stop>;

#[derive(Debug)]
pub enum Stop {
    /// A call that has worked is refused now, and nothing mends that.
    Refused {
        actor: usize,
        reason: String,
    },
    /// Runs with no fault cannot be the measure of others.
    DoesNotRepeat(Problem),
    /// `--budget`
    OutOfTime,
    Problem(Problem),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl Stop {
    /// The gap that it leaves on these routes. An error if it ends all other work too.
    pub fn into_gap(self, routes: &Routes) -> Run<Gap> {
        match self {
            Self::Refused { reason, .. } => Ok(Gap::new(routes, GapCause::Refused, reason)),
            Self::DoesNotRepeat(problem) => Ok(Gap::new(routes, GapCause::DoesNotRepeat, problem.to_string())),
            stop => Err(stop),
        }
    }

    /// For work that is one piece of many: whatever keeps it from showing anything concerns it alone.
    pub fn confined(self) -> Self {
        match self {
            Self::Problem(problem) if problem.kind == Kind::Inconclusive => Self::DoesNotRepeat(problem),
            stop => stop,
        }
    }

    /// Of the trial that it cuts short.
    pub fn verdict(&self) -> Verdict {
        if let Self::Problem(problem) = self { verdict::of_problem(problem) } else { Verdict::Inconclusive }
    }

    /// For work that is all of a run.
    pub fn into_problem(self) -> Problem {
        match self {
            Self::Refused { reason, .. } => Problem::inconclusive(reason),
            Self::OutOfTime => Problem::inconclusive("--budget ran out"),
            Self::DoesNotRepeat(problem) | Self::Problem(problem) => problem,
        }
    }
}
