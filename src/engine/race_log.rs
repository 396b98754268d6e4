//! Takes a race from its serial runs to its saved schedules and checks.

use std::collections::HashSet;
use std::time::Instant;

use super::findings::Sighting;
use super::{
    Findings, Flow, Progress, RaceOptions, Racer, Scheduled, Serials, Subject, TrialEngine, Wait, World,
    left_out_of_races,
};
use crate::data::describe_varying;
use crate::explore::{Covered, Gathering, written};
use crate::oracle::Answers;
use crate::problem::Result;
use crate::results::TrialOutcome::{self, *};
use crate::results::{
    Figure, NotTried, RaceRow, RaceStep, RunWriter, SERIALIZABLE, StepKind, Summary, VARYING_FIELDS, Verdict,
};
use crate::saving::TrialLog;
use crate::text::counted;
use crate::trace::step::{Fate, Step};
use crate::trace::{When, faults};

/// A search that is cut short holds only if it has come this far.
const ENOUGH: Covered = Covered::Switches(2);
const UNFINISHED: &str = "held in the schedules that ran, but the search did not finish";
const ACCEPTED: &str = "held, apart from the accepted findings";
const MOST_SAVED_STEPS: usize = 300;

/// One race as one trial of a run.
pub struct Examination<'a> {
    pub options: &'a RaceOptions,
    /// Its collections are named without it.
    pub database: &'a str,
    /// What the actors are known by in a finding.
    pub routes: String,
    pub findings: &'a mut Findings,
    pub log: &'a TrialLog,
    pub summary: &'a mut Summary,
}

impl Examination<'_> {
    pub async fn learn(
        engine: &mut TrialEngine<'_, impl World>,
        answers: Answers,
        options: &RaceOptions,
    ) -> Result<Serials> {
        let wait = if engine.stage.is_served() { Wait::Learning } else { Wait::AsLearnt };
        let gathering = if engine.stage.subject == Subject::Scenario { Gathering::AsLearnt } else { Gathering::Always };
        let mut serials = Serials::begin(engine, 0, answers, wait).await?;
        serials.add_orders(engine, &options.faults).await?;
        serials.require_a_contest(engine)?;
        serials.repeat(engine, gathering, |_| true).await.map(|()| serials)
    }

    pub async fn search(mut self, engine: &mut TrialEngine<'_, impl World>, serials: Serials) -> Result<()> {
        let log = self.log;
        let user = engine.user;
        let names = engine.stage.names.clone();
        let answers = serials.answers;
        let mut shown = HashSet::new();
        if let Some(scheduled) = self.findings.policy.order_matters(&serials, &names) {
            self.save(scheduled, &names, answers, &mut shown)?;
        }
        let mut racer = Racer::new(serials, self.options, engine.stage.subject);
        let (expected, is_whole) = racer.estimate(names.len());
        if self.options.schedule.is_none() {
            user.say(format!(
                "{} {} to try",
                if is_whole { "about" } else { "at least" },
                counted(expected.into(), "schedule")
            ));
            log.set_caveat(Some(UNFINISHED));
        }
        let mut progress = Progress::new(user, "schedule", expected as usize);
        let began = Instant::now();
        engine.stage.wire.saw_late_work.set(false);
        let take = |scheduled: Scheduled| {
            progress.advance("");
            self.summary[Figure::Schedules] = Some(progress.done as f64);
            self.summary[Figure::SearchSeconds] = Some(began.elapsed().as_secs_f64());
            self.save(scheduled, &names, answers, &mut shown)
        };
        let searched = racer.run(engine, take).await;
        let fields = racer.serials.all.iter().flat_map(|serial| serial.varying_fields()).collect();
        describe_varying(fields, self.database).map_or(Ok(()), |names| log.observe(VARYING_FIELDS, names, None))?;
        searched?;
        for text in left_out_of_races(&racer, engine) {
            log.writer.add(&NotTried { text });
        }
        if engine.stage.wire.saw_late_work.get() {
            log.doubt("a service did some of a call's work when the call was taken to be over; raise --settle");
        }
        self.conclude(&racer);
        Ok(())
    }

    fn conclude(&mut self, racer: &Racer) {
        let is_whole = self.options.schedule.is_some() || racer.is_whole();
        self.summary[Figure::SwitchesCovered] = racer.covered.switches();
        let count = counted(racer.count.into(), "schedule");
        if racer.with_faults.is_empty() && (is_whole || racer.covered >= ENOUGH && !racer.was_stopped) {
            self.log.set_caveat(self.findings.has_accepted().then_some(ACCEPTED));
        } else if !racer.was_stopped && !racer.has_diverged {
            let what = if racer.with_faults.is_empty() { "all with up to two switches" } else { "every fault on each" };
            self.log
                .doubt(format!("the search ended after {count}, before it had tried {what}; raise --max-schedules"));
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
        if !self.findings.policy.wants(&self.routes, scheduled.fault.as_ref().map(|it| it.0), &scheduled.judgement) {
            return Ok(Flow::GoOn);
        }
        let Sighting { id, verdict, .. } =
            save_schedule(&scheduled, log.trial, names, &self.routes, self.findings, shown, &log.writer);
        let Scheduled { trace, judgement, compared, .. } = scheduled;
        if let Some(warning) = judgement.warning {
            log.warn("spent", warning);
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

/// An outcome, with its finding and the checks that failed.
type Shown = (TrialOutcome, String, Vec<String>);

/// Only the first schedule of each kind of result gets its steps saved.
pub fn save_schedule(
    scheduled: &Scheduled,
    trial: u32,
    names: &[String],
    routes: &str,
    findings: &mut Findings,
    shown: &mut HashSet<Shown>,
    writer: &RunWriter,
) -> Sighting {
    let Scheduled { trace, judgement, switches, .. } = scheduled;
    let sighting = findings.add(routes, scheduled.fault.as_ref().map(|it| it.0), judgement);
    let row = RaceRow {
        trial,
        schedule: written(&scheduled.schedule),
        switches: *switches,
        outcome: judgement.outcome,
        detail: judgement.detail.clone(),
        cause: judgement.remedy.as_ref().map(|remedy| remedy.cause),
        evidence: judgement.remedy.as_ref().map(|remedy| remedy.evidence.clone()).unwrap_or_default(),
        fault: scheduled.fault.as_ref().map(|(fault, place)| format!("{fault} at {place}")).unwrap_or_default(),
        finding: sighting.id.clone(),
        culprit: sighting.culprit.clone(),
    };
    if shown.insert((
        row.outcome,
        row.finding.clone(),
        trace.checks.violated().map(|check| check.name.clone()).collect(),
    )) {
        for step in steps(scheduled, &row, names).iter() {
            writer.add(step);
        }
        for difference in judgement.saved_differences(trial, &row.finding) {
            writer.add(&difference);
        }
    }
    writer.add(&row);
    sighting
}

/// With a row for each actor's end.
fn steps(Scheduled { trace, .. }: &Scheduled, of: &RaceRow, names: &[String]) -> Vec<RaceStep> {
    let row = |actor: usize, result: String| RaceStep {
        trial: of.trial,
        schedule: of.schedule.clone(),
        step: None,
        actor: names[actor].clone(),
        kind: StepKind::End,
        collection: String::new(),
        in_transaction: false,
        command: String::new(),
        result,
        fault: of.fault.clone(),
    };
    let step = |(step, number): (&Step, u32)| {
        let result = match (step.fate, &step.reply, step.waited_for) {
            (Fate::Fault(fault) | Fate::Again(fault), ..) => faults::row(fault).note.to_owned(),
            (_, None, _) => "waits".to_owned(),
            (_, Some(reply), None) => reply.text.clone(),
            (_, Some(reply), Some(other)) => {
                format!("waits until step {other}; {}", reply.text).trim_end_matches("; ").to_owned()
            }
        };
        let request = &step.request;
        let collection = request.collection().to_owned();
        let command = request.text.clone();
        RaceStep {
            step: Some(number),
            kind: request.kind,
            collection,
            in_transaction: request.transaction.is_some(),
            command,
            ..row(step.actor, result)
        }
    };
    let again = |actor: usize| {
        let is_struck = trace.faults.first().is_some_and(|(struck, _)| *struck == actor);
        let when = |when| if when == When::ADayLater { " a day later" } else { "" };
        trace
            .repeats
            .iter()
            .filter(|_| is_struck)
            .map(|it| format!("; called again{}, {}", when(it.when), it.end.text()))
            .collect::<String>()
    };
    let ends = trace.ends.iter().map(|(&actor, end)| row(actor, end.text().to_owned() + &again(actor)));
    trace.steps.iter().zip(1..).take(MOST_SAVED_STEPS).map(step).chain(ends).collect()
}
