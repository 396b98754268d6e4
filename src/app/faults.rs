//! `lab app`: one program, and one fault in each trial.

use std::rc::Rc;

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Deployment, Distance};
use crate::data::describe_varying;
use crate::engine::{
    Attempt, Batch, Clean, Event, Findings, Progress, TrialEngine, VERIFY_CHECK, World, left_out_of_faults, save_fault,
};
use crate::notice::User;
use crate::oracle::{Standard, describe};
use crate::problem::{Problem, Result};
use crate::processes::{AnswerScope, Host, Network, ProgramOptions, Programs};
use crate::results::{
    APP_DATABASE, AppFault, CLEAN_WRITES, EFFECTS, Figure, NotTried, RunKind, Summary, VARYING_FIELDS,
};
use crate::saving::{Ended, RunLog, TrialLog};
use crate::text::listed;
use crate::trace::faults::{At, OF_ONE_CALL, Offer, left_off, offered};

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
    engine: TrialEngine<'a, Programs<'a>>,
    batch: Batch,
    routes: String,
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
    let mut run_log = RunLog::start(&program.results, meta, &[])?;
    let stopped = trials(options, deployment, network, &mut run_log, user).await;
    let stopped = network.explain(stopped, &mut run_log);
    Ok(run_log.finish(deployment.check_members_alive().await.and(stopped)))
}

async fn trials(
    options: &AppOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    run_log: &mut RunLog,
    user: &User,
) -> Result<()> {
    let program = &options.program;
    let actor = (program.subject(), vec!["the call".to_owned()]);
    let host = user.unless_interrupted(Host::new(program, deployment, network, run_log.writer.clone(), actor)).await?;
    let stage = host.stage.clone();
    let is_suite = options.standard == Standard::Suite;
    stage.wire.facts.borrow_mut().has_random_databases = is_suite;
    let distance = Distance::start(program.round_trips, deployment, Some(&host.seats[0].entrance.proxy.addresses[0]));
    let answer_scope = if is_suite { AnswerScope::ExitCode } else { program.answer_scope() };
    let world = Programs::new(host, std::slice::from_ref(&options.command), answer_scope, options.compares_output)?;
    let mut examination = Examination {
        options,
        engine: TrialEngine::new(world, stage, user),
        batch: Batch::default(),
        routes: String::new(),
    };
    let stopped = user.unless_interrupted(examination.run()).await;
    let (log, mut measured) = run_log.begin_trial(0, 1, program.round_trips.variant());
    distance.finish(&mut measured, &log).await;
    let saved = examination.save(run_log, &log, &measured);
    run_log.end_preparation(&log);
    stopped.and(saved)
}

impl Examination<'_> {
    async fn run(&mut self) -> Result<()> {
        let options = self.options;
        let engine = &mut self.engine;
        engine.user.say("running the program twice with no fault");
        self.batch.cleans.push(Clean::begin(engine, 0, options.standard).await?);
        self.routes = engine.world.routes(0, &self.batch.cleans[0].reference.first);
        if self.batch.has_failed_verify() {
            return Ok(());
        }
        self.require_work()?;
        self.batch.cleans[0].repeat(&mut self.engine).await?;
        let clean = &self.batch.cleans[0];
        let policy = &options.program.policy;
        super::check_only(
            policy,
            &self.routes,
            [&clean.reference.first].into_iter(),
            self.engine.world.mark().plain_collections(),
        )?;

        // A test suite gets faults only in its transactions.
        let has_number = |at: At, fault| {
            options.standard != Standard::Suite || at != At::Write && offered(&[Offer::Always]).contains(&fault)
        };
        let targets =
            clean.targets(&self.engine).into_iter().filter(|it| has_number(it.strike.point.at, it.strike.fault));
        let all =
            (1..).zip(targets).map(|(number, target)| Attempt { case: 0, number, targets: vec![target] }).collect_vec();
        // A trial with a second fault has its first one's number, followed by two digits or more.
        let count = all.len();
        let scale = 10_u32.pow(all.len().max(10).ilog10() + 1);
        let first = self.chosen(all, options.only_trial.map(|trial| if trial < scale { trial } else { trial / scale }));
        let no_such = |trial| Problem::mistake(format!("there is no trial {trial}: this program has {count}"));
        if first.is_empty() {
            return Err(options
                .only_trial
                .map_or(Problem::inconclusive("the program has no point for any fault of --faults"), no_such));
        }
        self.try_all(first).await?;
        if options.only_trial.map_or(options.depth == 1, |trial| trial < scale) {
            return Ok(());
        }
        let further = self.batch.tried.values().flat_map(|tried| {
            let Attempt { number, targets, .. } = &tried.attempt;
            let further = (1..scale).zip(&tried.further);
            further.map(move |(own, target)| Attempt {
                case: 0,
                number: number * scale + own,
                targets: vec![targets[0].clone(), target.clone()],
            })
        });
        let second = self.chosen(further.collect(), options.only_trial);
        if let Some(trial) = options.only_trial {
            self.batch.tried.clear();
            second.first().ok_or_else(|| no_such(trial))?;
        }
        self.try_all(second).await
    }

    fn chosen(&self, mut attempts: Vec<Attempt>, only: Option<u32>) -> Vec<Attempt> {
        let is_asked_for =
            |it: &Attempt| it.targets.iter().all(|it| it.is_sampled && self.options.faults.contains(&it.strike.fault));
        attempts.retain(|attempt| {
            only.map_or(is_asked_for(attempt), |only| attempt.number == only) && !self.batch.has_failed_verify()
        });
        attempts
    }

    async fn try_all(&mut self, attempts: Vec<Attempt>) -> Result<()> {
        let user = self.engine.user;
        let count = attempts.len();
        let mut progress = Progress::new(user, "trial", count);
        let tell = |event: Event| match event {
            Event::Begins(it) => user.say(format!(
                "trial {} ({} of {count}): {} at {}",
                it.number,
                progress.done + 1,
                it.fault(),
                it.place()
            )),
            Event::Ended(_) => progress.advance(""),
        };
        self.batch.run(&mut self.engine, attempts, tell).await
    }

    /// Refuses a program with which no fault could show anything.
    fn require_work(&self) -> Result<()> {
        let options = self.options;
        let first = &self.batch.cleans[0].reference.first;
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
    fn save(&self, run_log: &mut RunLog, log: &TrialLog, measured: &Summary) -> Result<()> {
        let (options, Some(clean)) = (self.options, self.batch.cleans.first()) else { return Ok(()) };
        if let Some(line) = &clean.failed_verify {
            return log.check(VERIFY_CHECK, false, "exit code 0".to_owned(), line.clone(), None);
        }
        if options.standard != Standard::Suite {
            log.observe(CLEAN_WRITES, describe(&clean.reference.counts[0]), None)?;
        }
        describe_varying(clean.reference.varying_fields(), APP_DATABASE)
            .map_or(Ok(()), |names| log.observe(VARYING_FIELDS, names, None))?;
        let of_trials = self.batch.tried.values().filter_map(|tried| tried.judgement.warning.clone());
        for warning in clean.warnings().into_iter().chain(of_trials).unique() {
            run_log.warn(warning);
        }

        let mut findings = Findings::new(options.program.policy.clone());
        let policy = &options.program.policy;
        let id = |tried: &crate::engine::Tried| policy.id(&self.routes, Some(tried.attempt.fault()), &tried.judgement);
        let is_found = policy.only.is_some() && self.batch.tried.values().any(|tried| id(tried) == policy.only);
        for tried in self
            .batch
            .tried
            .values()
            .filter(|tried| policy.only.is_none() || id(tried) == policy.only.clone().filter(|_| is_found))
        {
            let (log, mut summary) = run_log.begin_trial(tried.attempt.number, 1, measured.variant.clone());
            summary.figures = measured.figures;
            summary.verdict = save_fault(tried, &self.routes, &mut findings, &run_log.writer);
            summary[Figure::Seconds] = Some((tried.time.end - tried.time.start).as_secs_f64());
            run_log.end_trial(&log, summary, Ok(()))?;
        }
        findings.save(&run_log.writer);
        let has_the_defaults = offered(&[Offer::Always]).iter().all(|fault| options.faults.contains(fault));
        run_log.set("is-whole", has_the_defaults && options.only_trial.is_none() && policy.only.is_none());
        run_log.set("accepted", policy.accepted_of(RunKind::App, &self.routes));
        for text in self.left_out().into_iter().filter(|_| !self.batch.tried.is_empty()) {
            run_log.writer.add(&NotTried { text });
        }
        Ok(())
    }

    fn left_out(&self) -> Vec<String> {
        let options = self.options;
        let is_suite = self.options.standard == Standard::Suite;
        let off = left_off(if is_suite { &[Offer::Always] } else { OF_ONE_CALL }, &options.faults);
        let own = [
            options.only_trial.map(|_| "the other trials (leave out --trial)".to_owned()),
            options.program.policy.left_out(),
            is_suite.then(|| "whatever the suite does not assert (leave out --tests to compare the data)".to_owned()),
            (!off.is_empty()).then(|| format!("{} (--faults all)", listed(&off))),
        ];
        let of_faults = left_out_of_faults(&self.batch, &self.engine, &options.faults, options.depth);
        let last = ["two copies at once (lab race)".to_owned()];
        own.into_iter().flatten().chain(of_faults).chain(self.engine.world.left_out()).chain(last).collect()
    }
}
