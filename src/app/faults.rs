//! `lab app`: one program, and one fault in each trial.

use std::rc::Rc;

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Deployment, Distance};
use crate::coverage::{Coverage, Scope, State, Ticket};
use crate::data::describe_varying;
use crate::engine::{
    Attempt, Batch, Clean, Event, LeftOutOfFaults, Progress, Run, RunRecord, Staged, TrialEngine, Tried, VERIFY_CHECK,
    Waits, World, why_not_tried,
};
use crate::notice::User;
use crate::oracle::{Standard, describe};
use crate::problem::{Problem, Result};
use crate::processes::{self, AnswerScope, Host, Network, ProgramOptions, Programs};
use crate::proxy::ClusterFacts;
use crate::results::{
    APP_DATABASE, AppFault, CLEAN_WRITES, EFFECTS, Routes, RunKind, Summary, VARYING_FIELDS, WorkKind,
};
use crate::saving::{Ended, TrialLog};
use crate::trace::faults::{At, Offer, left_off, offered};

pub struct AppOptions {
    pub program: ProgramOptions,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub standard: Standard,
    pub faults: Vec<AppFault>,
    pub depth: u8,
    pub only_trial: Option<u32>,
    pub compares_output: bool,
}

struct Examination<'a> {
    options: &'a AppOptions,
    engine: TrialEngine<'a, Staged<'a, Programs<'a>>>,
    batch: Batch,
    /// Of the program, until all its trials have run.
    ticket: Option<Ticket>,
}

pub async fn examine(
    options: &AppOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    user: &User,
) -> Result<Ended> {
    let program = &options.program;
    let mut meta = deployment.describe("app", RunKind::App);
    program.describe(&options.command, &mut meta);
    meta.settings.insert("faults".into(), json!(options.faults));
    meta.settings.extend(options.only_trial.map(|trial| ("trial".into(), json!(trial))));
    processes::examine(program, deployment, network, meta, async |record| {
        let record = record.get_mut();
        let is_suite = options.standard == Standard::Suite;
        let facts = ClusterFacts { has_random_databases: is_suite, ..ClusterFacts::default() };
        let waits = Waits::new(program.timeout, program.settle);
        let stage = program.stage(deployment, vec!["the call".to_owned()], facts, waits);
        let host =
            user.unless_interrupted(Host::new(program, network, record.log.writer.clone(), stage.clone())).await?;
        let distance =
            Distance::start(program.round_trips, deployment, Some(&host.seats[0].entrance.proxy.addresses[0]));
        let answer_scope = if is_suite { AnswerScope::ExitCode } else { program.answer_scope() };
        let programs =
            Programs::new(host, std::slice::from_ref(&options.command), answer_scope, options.compares_output)?;
        let engine = TrialEngine::new(Staged::new(programs, stage), user);
        let mut examination = Examination { options, engine, batch: Batch::new(program.policy.clone()), ticket: None };
        let stopped = user.unless_interrupted(examination.run(record)).await;
        let (log, mut measured) = record.log.begin_trial(0, 1, program.round_trips.variant());
        distance.finish(&mut measured, &log).await;
        if let Some(ticket) = examination.ticket.take().filter(|_| stopped.is_ok()) {
            record.coverage.settle(ticket, examination.state());
        }
        let saved = examination.save(record, &log, &measured);
        record.log.end_preparation(&log);
        stopped?;
        Ok(saved?)
    })
    .await
}

impl Examination<'_> {
    fn clean(&self) -> &Clean {
        &self.batch.cases[0].clean
    }

    async fn run(&mut self, record: &mut RunRecord) -> Run<()> {
        let options = self.options;
        self.engine.user.say("running the program twice with no fault");
        let clean = Clean::begin(&mut self.engine, 0, options.standard).await?;
        let routes = Routes::one(self.engine.world.actors.routes(0, &clean.reference.first));
        self.batch.add_case(routes.clone(), 0, clean);
        self.ticket = Some(record.coverage.plan(routes.clone(), WorkKind::Route));
        record.program = Some(routes.clone());
        let by_default: &[Offer] =
            if options.standard == Standard::Suite { &[Offer::Always] } else { &[Offer::Always, Offer::Programs] };
        if options.only_trial.is_some() || !left_off(by_default, &options.faults).is_empty() {
            record.coverage.narrow(Scope::SomeTrials);
        }
        if self.batch.has_failed_verify() {
            return Ok(());
        }
        self.require_work()?;
        options.program.policy.require_only_of(&routes)?;
        self.batch.cases[0].clean.repeat(&mut self.engine).await?;
        if self.batch.has_failed_verify() {
            return Ok(());
        }

        // A test suite gets faults only in its transactions.
        let has_number = |at: At, fault| {
            options.standard != Standard::Suite || at != At::Write && offered(&[Offer::Always]).contains(&fault)
        };
        let targets = self.clean().targets(&self.engine.world).into_iter();
        let targets = targets.filter(|it| has_number(it.strike.point.at, it.strike.fault));
        let all =
            (1..).zip(targets).map(|(number, target)| Attempt { case: 0, number, targets: vec![target] }).collect_vec();
        let count = all.len();
        let no_such = |trial| Problem::mistake(format!("there is no trial {trial}: this program has {count}"));
        // A trial with a second fault has its first one's number, followed by two digits or more.
        let scale = 10_u32.pow(count.max(10).ilog10() + 1);
        let only_first = options.only_trial.map(|trial| if trial < scale { trial } else { trial / scale });
        if self.plan(all, only_first, &mut record.coverage) == 0 {
            let no_point = Problem::inconclusive("the program has no point for any fault of --faults");
            return Err(options.only_trial.map_or(no_point, no_such).into());
        }
        self.try_all().await?;
        if options.only_trial.map_or(options.depth == 1, |trial| trial < scale) {
            return Ok(());
        }
        let mut second = Vec::new();
        for Tried { attempt, further, .. } in self.batch.tried.values() {
            for (own, target) in (1..scale).zip(further) {
                let targets = vec![attempt.targets[0].clone(), target.clone()];
                second.push(Attempt { case: 0, number: attempt.number * scale + own, targets });
            }
        }
        if self.plan(second, options.only_trial, &mut record.coverage) == 0
            && let Some(trial) = options.only_trial
        {
            return Err(no_such(trial).into());
        }
        self.try_all().await
    }

    /// Gives the number of those that are to run.
    fn plan(&mut self, attempts: Vec<Attempt>, only: Option<u32>, coverage: &mut Coverage) -> usize {
        for attempt in attempts {
            let why_not = match only {
                Some(only) => (attempt.number != only).then(|| "in the other trials (leave out --trial)".to_owned()),
                None => why_not_tried(&attempt, &self.options.faults, ""),
            };
            self.batch.plan(attempt, why_not, coverage);
        }
        self.batch.planned()
    }

    async fn try_all(&mut self) -> Run<()> {
        let user = self.engine.user;
        let count = self.batch.planned();
        let mut progress = Progress::new(user, "trial", count);
        let tell = |event: Event| match event {
            Event::Begins(it) => user.say(format!(
                "trial {} ({} of {count}): {} at {}",
                it.number,
                progress.done + 1,
                it.fault(),
                it.place()
            )),
            Event::Ended(..) => progress.advance(""),
        };
        self.batch.run(&mut self.engine, tell).await
    }

    /// Of the program, when its run has come to its end.
    fn state(&self) -> State {
        match &self.batch.cases[0].gap {
            Some(gap) => State::Gap(gap.clone()),
            None if self.batch.has_failed_verify() => State::LeftOut("--verify fails with no fault".to_owned()),
            None => State::Tried,
        }
    }

    /// Refuses a program with which no fault could show anything.
    fn require_work(&self) -> Result<()> {
        let options = self.options;
        let first = &self.clean().reference.first;
        let has_point = |is_wanted: fn(At) -> bool| {
            first.steps.iter().flat_map(|step| &step.point).any(|(point, _)| is_wanted(point.at))
        };
        let lacks = match options.standard {
            Standard::Suite if has_point(|at| at == At::Commit || at == At::Statement) => return Ok(()),
            Standard::Suite => "ran no transaction",
            _ if first.written().all(|name| name == EFFECTS) => "wrote nothing to MongoDB",
            _ if !has_point(|at| at != At::Read) => "made no write that lab can put a fault on",
            _ if options.program.effects.is_some() && first.left.counts.total(EFFECTS) == 0 => {
                return Err(super::no_effects("with no fault, the program added no line"));
            }
            _ => return Ok(()),
        };
        let variable = &options.program.variable;
        let hint = self.engine.world.hint(0);
        let help = format!("lab's cluster is in {variable}, which --env changes; {hint}");
        Err(Problem::inconclusive(format!("with no fault, the program {lacks}")).help(help))
    }

    /// `log` is for what the clean runs show, and `measured` has the round trips of the whole run.
    fn save(&mut self, record: &mut RunRecord, log: &TrialLog, measured: &Summary) -> Result<()> {
        let options = self.options;
        let Some(case) = self.batch.cases.first() else { return Ok(()) };
        let clean = &case.clean;
        if let Some(line) = &clean.failed_verify {
            return log.check(VERIFY_CHECK, false, "exit code 0".to_owned(), line.clone(), None);
        }
        if options.standard != Standard::Suite {
            log.observe(CLEAN_WRITES, describe(&clean.reference.counts[0]), None)?;
        }
        if let Some(names) = describe_varying(clean.reference.varying_fields(), APP_DATABASE) {
            log.observe(VARYING_FIELDS, names, None)?;
        }
        for warning in clean.warnings() {
            record.log.warn(warning);
        }
        if !self.batch.tried.is_empty() {
            record.coverage.add_limits(self.limits());
        }
        // With `--only`, the trials that held are shown only if the finding is gone.
        let policy = &options.program.policy;
        let routes = case.routes.clone();
        let id = |tried: &Tried| policy.id(&routes, Some(tried.attempt.fault()), &tried.judgement);
        let only = policy.only.as_ref().map(|only| only.id.clone());
        let is_found = only.is_some() && self.batch.tried.values().any(|tried| id(tried) == only);
        let is_wanted = |tried: &Tried| {
            options.only_trial.is_none_or(|number| number == tried.attempt.number) && (!is_found || id(tried) == only)
        };
        self.batch.save(record, measured, is_wanted)
    }

    fn limits(&self) -> Vec<String> {
        let is_suite = self.options.standard == Standard::Suite;
        let unasserted = "whatever the suite does not assert (leave out --tests to compare the data)";
        let mut limits = Vec::from_iter(is_suite.then(|| unasserted.to_owned()));
        let mut left_out = LeftOutOfFaults::default();
        left_out.add(&self.batch, &self.engine.world);
        limits.extend(left_out.lines(self.options.depth, ""));
        limits.extend(self.engine.world.actors.left_out());
        limits.push("two copies at once (lab race)".to_owned());
        limits
    }
}
