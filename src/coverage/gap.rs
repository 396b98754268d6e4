//! Work that `lab` meant to try, and could not.

use crate::results::{self, GAP, Routes};

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// What is in the way. A route's gap also covers its faults and its pairs.
    pub routes: Routes,
    pub cause: GapCause,
    pub reason: String,
}

/// Its name goes into the ids in users' `lab.toml`, so it must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum GapCause {
    /// A request that has worked is refused now.
    Refused,
    /// Runs with no fault differ, or do not end.
    DoesNotRepeat,
    /// The tests only got 429 or 5xx.
    NeverWorked,
    /// `lab` has refused a connection or a login.
    Hindered,
    NotRecorded,
    /// The second run of the tests did not come to a request.
    NotReached,
    /// The hook cannot tell the commands of two requests apart.
    NotTied,
    NotAimed,
    SearchCut,
    LateWork,
    OutOfTime,
    Unfinished,
}

impl GapCause {
    /// What is cut off differs from one run to the next.
    pub fn can_be_accepted(self) -> bool {
        !matches!(self, Self::OutOfTime | Self::Unfinished)
    }
}

impl Gap {
    pub fn new(routes: &Routes, cause: GapCause, reason: impl Into<String>) -> Self {
        Self { routes: routes.clone(), cause, reason: reason.into() }
    }

    pub(super) fn of_unfinished_work(is_out_of_time: bool) -> Self {
        if is_out_of_time {
            Self::new(&Routes::whole_service(), GapCause::OutOfTime, "--budget ran out before all was tried")
        } else {
            Self::new(&Routes::whole_service(), GapCause::Unfinished, "what was left when the run ended")
        }
    }

    /// "gap-3f9a2c"
    pub fn id(&self) -> String {
        results::id(GAP, &self.routes, [self.cause.into()])
    }
}
