//! One schedule of a race, with its judgement.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::explore::{Order, Plan, ScheduleRun};
use crate::oracle::{Judgement, RaceOracle};
use crate::results::{AppFault, TrialOutcome};
use crate::trace::Trace;

/// A schedule that has been run and judged.
pub struct Scheduled {
    pub schedule: Vec<usize>,
    pub switches: u32,
    /// With its point.
    pub fault: Option<(AppFault, String)>,
    pub trace: Trace,
    pub judgement: Judgement,
    /// What the comparison alone says, without the user's invariants.
    pub compared: TrialOutcome,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Kind {
    pub outcome: TrialOutcome,
    pub fields: BTreeSet<(String, String)>,
    pub failed_actors: Vec<usize>,
    failed_checks: Vec<String>,
}

impl Scheduled {
    pub fn judge(oracle: &RaceOracle, plan: &Plan, mut trace: Trace, run: &ScheduleRun) -> Self {
        let checks = std::mem::take(&mut trace.checks);
        let mut judgement = oracle.judge(&trace);
        let compared = judgement.outcome;
        trace.checks = checks;
        if trace.checks.violated().next().is_some() {
            judgement = oracle.judge(&trace);
        }
        if let Some(step) = run.diverged_at
            && let Order::Schedule(first, _) = &plan.order
            && !is_a_finding(&judgement)
        {
            judgement = oracle.left_its_plan(step, first.get(step - 1).copied());
        }
        Self { schedule: run.schedule(), switches: run.switches, fault: None, trace, judgement, compared }
    }

    /// The serial order that leaves other data than another, if there is one.
    pub fn where_order_matters(oracle: &RaceOracle) -> Option<Self> {
        let (judgement, trace) = oracle.order_matters()?;
        let schedule = trace.steps.iter().filter(|step| !step.is_background).map(|step| step.actor).collect();
        Some(Self { schedule, switches: 0, fault: None, trace: trace.clone(), compared: judgement.outcome, judgement })
    }

    pub fn fault(&self) -> Option<AppFault> {
        self.fault.as_ref().map(|(fault, _)| *fault)
    }

    pub fn kind(&self) -> Kind {
        Kind {
            outcome: self.judgement.outcome,
            fields: self.judgement.fields(),
            failed_actors: self.trace.ends.values().positions(|end| !end.has_succeeded()).collect(),
            failed_checks: self.trace.checks.violated().map(|check| check.name.clone()).collect(),
        }
    }
}

pub fn is_a_finding(judgement: &Judgement) -> bool {
    judgement.outcome <= TrialOutcome::Differs
}
