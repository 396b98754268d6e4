//! Runs a trial so that it counts. A refusal may mean that the service has stopped working, as when a token runs out
//! or a limit on requests starts. So it needs a **control**: a clean call afterwards, which must still work.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::{Renewal, Run, Start, Stop, Subject, Trial, World};
use crate::explore::{Habits, Order, ScheduleRun};
use crate::notice::User;
use crate::oracle::{self, NextAction};
use crate::trace::{End, Refusal, Trace};

pub struct TrialEngine<'a, W> {
    pub world: W,
    pub user: &'a User,
    /// No trial begins after this.
    pub deadline: Option<Instant>,
    /// Each scene with an actor that has succeeded there alone.
    has_worked: HashSet<(usize, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    /// The trouble may have passed between the trial and its control.
    RunAgain,
    Renew(Renewal),
    Restart,
}

/// A refusal that does not count yet.
struct Doubt {
    actor: usize,
    /// The scene of its control.
    control: usize,
    /// Of the control if that has failed, and otherwise of the trial.
    end: End,
    has_control_failed: bool,
    /// What may help, in the order in which it is tried.
    remedies: Vec<Remedy>,
}

impl<'a, W: World> TrialEngine<'a, W> {
    pub fn new(world: W, user: &'a User) -> Self {
        Self { world, user, deadline: None, has_worked: HashSet::new() }
    }

    /// What to do about runs that differ although nothing was done to them.
    pub(super) fn help_if_erratic(&self) -> String {
        let help = "a program must do the same each time, and --ignore and --ignore-field leave out what does not";
        if self.world.subject() == Subject::Scenario {
            "an actor must do the same each time; or export `serializable = false`, and judge in `verify`".into()
        } else if !self.world.can_start_anew() {
            format!("an app that remembers the first call needs --serve with --restart; {help}")
        } else if self.world.lives_on() {
            format!(
                "a service that remembers the first call needs --restart, and a slow poller a longer --settle; {help}"
            )
        } else {
            help.to_owned()
        }
    }

    /// The first call of a scene, with no fault. If it succeeds, the data is then as it has left it.
    pub async fn call_alone(&mut self, scene: usize, name: &str) -> Run<Trace> {
        let plan = Order::Alone(0).into();
        let trial = Trial { start: Start::Fresh, ..Trial::new(scene, name, &plan) };
        Ok(self.run(trial, &mut Habits::default(), |_, _| None).await?.0)
    }

    /// Runs it again, after a remedy, for as long as it has a refusal that does not count.
    pub(super) async fn run(
        &mut self,
        mut trial: Trial<'_>,
        habits: &mut Habits,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Run<(Trace, ScheduleRun)> {
        // Such a trial is there to show what earlier faults have done to the service, which a restart would hide.
        let keeps_damage = trial.start == Start::AsLeft && matches!(trial.plan.order, Order::Alone(_));
        let mut used: HashMap<usize, Vec<Remedy>> = HashMap::new();
        loop {
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Stop::OutOfTime);
            }
            // It is large, and each caller's frame would hold a copy.
            let (mut trace, run) = Box::pin(self.world.run(trial, habits, &next_action)).await?;
            if trial.is_verified {
                trace.checks = self.world.verify(&trace).await?;
            }
            if let Some(actor) = lone_actor(&trial).filter(|_| trace.first_end().has_succeeded()) {
                self.has_worked.insert((trial.scene, actor));
            }
            let doubts = self.doubts(&trial, &trace, keeps_damage, !used.is_empty()).await?;
            trial.start = Start::AsLeft;
            let mut may_be_mended = false;
            for doubt in doubts {
                let used = used.entry(doubt.actor).or_default();
                if self.mend(&mut trial, &doubt, used).await? {
                    may_be_mended = true;
                } else if doubt.has_control_failed && doubt.remedies.contains(&Remedy::Restart) {
                    let reason = reason(&doubt, used, self.world.can_start_anew());
                    return Err(Stop::Refused { actor: doubt.actor, reason });
                }
            }
            if !may_be_mended {
                return Ok((trace, run));
            }
        }
    }

    /// `had_doubts` says that an earlier run of this trial had some.
    async fn doubts(
        &mut self,
        trial: &Trial<'_>,
        trace: &Trace,
        keeps_damage: bool,
        had_doubts: bool,
    ) -> Run<Vec<Doubt>> {
        let mut doubts = Vec::new();
        let is_served = self.world.subject() == Subject::Service;
        for refused in oracle::refused(trace).into_iter().filter(|_| is_served) {
            let actor = refused.actor;
            let has_worked = self.has_worked.contains(&(trial.scene, actor));
            let Some(control) = has_worked.then_some(trial.scene).or(self.world.control(trial.scene, actor)) else {
                continue;
            };
            if keeps_damage && !refused.end.failure().is_some_and(Refusal::is_at_the_door) {
                continue;
            }
            let is_its_own_control = control == trial.scene && lone_actor(trial).is_some();
            let afterwards =
                if is_its_own_control { refused.end.clone() } else { self.control(control, actor).await? };
            let has_control_failed = !afterwards.has_succeeded();
            let end = if has_control_failed { afterwards } else { refused.end.clone() };
            let is_of_the_credential = end.failure().is_some_and(Refusal::is_of_the_credential);
            let is_a_limit = end.failure() == Some(Refusal::Status(429));
            let renew = Remedy::Renew(Renewal::OnItsOwnData);
            let keep_a_session = Remedy::Renew(Renewal::OnTheScenesData);
            let mut remedies = match (has_control_failed, is_of_the_credential) {
                // A new start may end the new credential too, or outlast it.
                (true, true) => vec![renew, keep_a_session, Remedy::Restart, renew, keep_a_session],
                (true, false) => vec![Remedy::Restart],
                // The control has a credential of its own, which may be younger.
                (false, true) if control != trial.scene => vec![renew, keep_a_session, Remedy::RunAgain],
                // A limit on requests may have let go just now.
                (false, _) if refused.is_before_the_data || is_a_limit => vec![Remedy::RunAgain, Remedy::Restart],
                (false, _) if had_doubts => vec![Remedy::RunAgain],
                (false, _) => continue,
            };
            if keeps_damage && !is_a_limit {
                remedies.retain(|remedy| *remedy != Remedy::Restart);
            }
            doubts.push(Doubt { actor, control, end, has_control_failed, remedies });
        }
        Ok(doubts)
    }

    async fn control(&mut self, scene: usize, actor: usize) -> Run<End> {
        let plan = Order::Alone(actor).into();
        let (trace, _) =
            Box::pin(self.world.run(Trial::new(scene, "control", &plan), &mut Habits::default(), |_, _| None)).await?;
        Ok(trace.first_end().clone())
    }

    /// Applies the first remedy that is not among those `used`. False if there is none.
    async fn mend(&mut self, trial: &mut Trial<'_>, doubt: &Doubt, used: &mut Vec<Remedy>) -> Run<bool> {
        let times = |remedies: &[Remedy], remedy| remedies.iter().filter(|it| **it == remedy).count();
        for (at, &remedy) in doubt.remedies.iter().enumerate() {
            if times(used, remedy) > times(&doubt.remedies[..at], remedy) {
                continue;
            }
            match remedy {
                Remedy::RunAgain => {}
                Remedy::Restart => trial.start = Start::Anew,
                Remedy::Renew(renewal) => {
                    let mut is_renewed = self.world.renew(trial.scene, doubt.actor, renewal).await?;
                    if doubt.has_control_failed && doubt.control != trial.scene {
                        is_renewed |= self.world.renew(doubt.control, doubt.actor, renewal).await?;
                    }
                    if !is_renewed {
                        continue;
                    }
                }
            }
            used.push(remedy);
            return Ok(true);
        }
        Ok(false)
    }
}

/// Of a trial that is one call with no fault.
fn lone_actor(trial: &Trial) -> Option<usize> {
    match &trial.plan.order {
        _ if !trial.plan.strikes.is_empty() => None,
        Order::Alone(actor) => Some(*actor),
        Order::Serial(order) if order.len() == 1 => Some(order[0]),
        _ => None,
    }
}

fn reason(doubt: &Doubt, used: &[Remedy], can_start_anew: bool) -> String {
    let remedies = if !can_start_anew {
        "the app or a stub may remember earlier calls, and lab cannot start the test's process anew (--serve)"
    } else if used.iter().any(|remedy| matches!(remedy, Remedy::Renew(_))) {
        "neither a new credential nor a new start of the service helps"
    } else if doubt.end.failure().is_some_and(Refusal::is_of_the_credential) {
        "a new start of the service does not help, and lab could not get a new credential from an earlier request"
    } else {
        "a new start of the service does not help"
    };
    format!("made again with no fault, the call {}; {remedies}", doubt.end.text())
}
