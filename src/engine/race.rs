//! The one driver of a race: from its first serial runs to its saved schedules and checks.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Instant;

use super::findings::Sighting;
use super::not_tried::left_out_of_race;
use super::race_log::{Shown, save_schedule};
use super::scheduled::Scheduled;
use super::search::{Flow, Keeper, Racer};
use super::{Findings, Progress, RaceOptions, Run, Serials, Subject, TrialEngine, World};
use crate::coverage::{Gap, GapCause, State};
use crate::data::describe_varying;
use crate::explore::{Covered, Gathering};
use crate::oracle::Answers;
use crate::problem::Result;
use crate::results::TrialOutcome::*;
use crate::results::{Figure, Routes, SERIALIZABLE, Summary, VARYING_FIELDS, Verdict};
use crate::saving::TrialLog;
use crate::text::counted;

/// A search that is cut short holds only if it has come this far.
const ENOUGH: Covered = Covered::Switches(2);
const UNFINISHED: &str = "held in the schedules that ran, but the search did not finish";
const ACCEPTED: &str = "held, apart from the accepted findings";
const ACCEPTED_OR_LOW: &str = "held, apart from the findings that are accepted or low";

/// When the serial runs are repeated, to learn what varies by itself.
#[derive(Clone, Copy)]
pub enum SerialRepeats {
    /// Before the first schedule. Each actor alone then gets this.
    AtOnce(Gathering),
    /// When a schedule first ends like none of them. One that ends like a serial run needs nothing more.
    InDoubt,
}

/// One race as one trial of a run.
pub struct Race<'a> {
    pub options: &'a RaceOptions,
    /// Its collections are named without it.
    pub database: &'a str,
    /// What the actors are known by in a finding.
    pub routes: &'a Routes,
    pub repeats: SerialRepeats,
    /// Of two trials that show a finding equally well, the one with the lower rank tells it.
    pub rank: usize,
    /// The actors do the very same.
    pub is_symmetric: bool,
    pub shows_progress: bool,
    pub findings: &'a RefCell<Findings>,
    pub log: &'a TrialLog,
    pub summary: &'a mut Summary,
}

impl Race<'_> {
    /// `serials` has a first run of each order of all the actors. Gives how far it was tried, and what its schedules cannot show.
    pub async fn search(
        mut self,
        engine: &mut TrialEngine<'_, impl World>,
        mut serials: Serials,
    ) -> Run<(State, Vec<String>)> {
        serials.require_a_contest(&engine.world)?;
        let compares_orders = self.findings.borrow().policy.fail_on.contains(&OrderMatters);
        match self.repeats {
            SerialRepeats::AtOnce(gathering) => serials.complete(engine, gathering).await?,
            SerialRepeats::InDoubt if compares_orders => serials.complete(engine, Gathering::AsLearnt).await?,
            SerialRepeats::InDoubt => {}
        }
        let names = engine.world.names().to_vec();
        let answers = serials.answers;
        let mut shown = HashSet::new();
        if compares_orders && let Some(scheduled) = Scheduled::where_order_matters(&serials.oracle(&names)) {
            self.save(scheduled, &names, answers, &mut shown)?;
        }
        let mut racer = Racer::new(serials, self.options, engine.world.subject());
        racer.is_symmetric = self.is_symmetric;
        if self.options.schedule.is_none() {
            self.log.set_caveat(Some(UNFINISHED));
        }
        let progress = self.shows_progress.then(|| {
            let (expected, is_whole) = racer.estimate(names.len());
            if self.options.schedule.is_none() {
                let about = if is_whole { "about" } else { "at least" };
                engine.user.say(format!("{about} {} to try", counted(expected.into(), "schedule")));
            }
            Progress::new(engine.user, "schedule", expected as usize)
        });
        engine.world.take_late_work();
        let mut keeper = Keeping { race: &mut self, names: &names, answers, shown, progress, began: Instant::now() };
        let searched = racer.run(engine, &mut keeper).await;
        drop(keeper);
        let fields = racer.serials.all.iter().flat_map(|serial| serial.varying_fields()).collect();
        if let Some(names) = describe_varying(fields, self.database) {
            self.log.observe(VARYING_FIELDS, names, None)?;
        }
        searched?;
        let state = self.conclude(&racer, &mut engine.world);
        Ok((state, left_out_of_race(&racer, &engine.world)))
    }

    fn conclude(&mut self, racer: &Racer, world: &mut impl World) -> State {
        self.summary[Figure::SwitchesCovered] = racer.covered.switches();
        let is_whole = self.options.schedule.is_some() || racer.is_whole();
        if world.take_late_work() {
            let reason = "a service did some of a call's work when the call was taken to be over; raise --settle, or leave out what it writes with --ignore";
            State::Gap(Gap::new(self.routes, GapCause::LateWork, reason))
        } else if racer.with_faults.is_empty() && (is_whole || racer.covered >= ENOUGH && !racer.was_stopped) {
            let findings = self.findings.borrow();
            let caveat = if findings.policy.lets_low_pass { ACCEPTED_OR_LOW } else { ACCEPTED };
            self.log.set_caveat(findings.has_let_one_pass().then_some(caveat));
            State::Tried
        } else if racer.was_stopped || racer.has_diverged {
            // A finding that counts stands for the rest, and so does a violation that a scenario is there to show.
            if !self.log.has_held_so_far() || world.subject() == Subject::Scenario {
                return State::Tried;
            }
            State::Gap(Gap::new(
                self.routes,
                GapCause::SearchCut,
                "a finding kept the search from trying the other orders",
            ))
        } else {
            let count = counted(racer.count.into(), "schedule");
            let what = if racer.with_faults.is_empty() { "all with up to two switches" } else { "every fault on each" };
            let reason = format!("the search ended after {count}, before it had tried {what}; raise --max-schedules");
            State::Gap(Gap::new(self.routes, GapCause::SearchCut, reason))
        }
    }

    /// `shown` has the kinds of result whose steps have been saved.
    fn save(
        &mut self,
        mut scheduled: Scheduled,
        names: &[String],
        answers: Answers,
        shown: &mut HashSet<Shown>,
    ) -> Result<Flow> {
        let log = self.log;
        let outcome = scheduled.judgement.outcome;
        scheduled.judgement.leave_out(self.database);
        let findings = &mut *self.findings.borrow_mut();
        if !findings.policy.wants(self.routes, scheduled.fault(), &scheduled.judgement) {
            return Ok(Flow::GoOn);
        }
        let Sighting { id, verdict, .. } =
            save_schedule(&scheduled, log.trial, names, (self.routes, self.rank), findings, shown, &log.writer);
        let Scheduled { trace, judgement, compared, .. } = scheduled;
        if let Some(warning) = judgement.warning {
            log.warn("leftover", warning);
        }
        if verdict == Verdict::Held && !id.is_empty() {
            return log.writer.flush().map(|()| Flow::GoOn);
        }
        log.add_checks(trace.checks)?;
        let check = |name, held, expected: &str| {
            log.check(
                name,
                held,
                expected.to_owned(),
                if held { outcome.to_string() } else { judgement.detail.clone() },
                None,
            )
        };
        match outcome {
            Hung => check("the actors end", false, "no deadlock")?,
            Diverged => log.doubt("the actors did not repeat their steps, so some schedules could not be followed"),
            Differs => log.doubt(format!("a schedule could not be judged: {}", judgement.detail)),
            OrderMatters => check("every order leaves the same data", false, "the same data")?,
            GaveUp if verdict == Verdict::Violated => check("no caller gets an error", false, "no error")?,
            _ if answers == Answers::Unjudged => {}
            _ => check(SERIALIZABLE, compared > ServerError, "the result of some order, one after another")?,
        }
        let stops = verdict == Verdict::Violated && !self.options.keep_going && !log.awaits_a_violation();
        log.writer.flush().map(|()| if stops { Flow::Stop } else { Flow::GoOn })
    }
}

/// A race while its search hands it schedules.
struct Keeping<'k, 'a> {
    race: &'k mut Race<'a>,
    names: &'k [String],
    answers: Answers,
    shown: HashSet<Shown>,
    progress: Option<Progress<'k>>,
    began: Instant,
}

impl Keeper for Keeping<'_, '_> {
    fn would_tell(&self, scheduled: &Scheduled) -> bool {
        let Race { findings, routes, rank, .. } = &self.race;
        findings.borrow().would_speak((routes, *rank), scheduled.fault(), &scheduled.judgement)
    }

    fn take(&mut self, scheduled: Scheduled) -> Result<Flow> {
        if let Some(progress) = &mut self.progress {
            progress.advance("");
        }
        *self.race.summary[Figure::Schedules].get_or_insert(0.0) += 1.0;
        self.race.summary[Figure::SearchSeconds] = Some(self.began.elapsed().as_secs_f64());
        self.race.save(scheduled, self.names, self.answers, &mut self.shown)
    }
}
