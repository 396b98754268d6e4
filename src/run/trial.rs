//! Takes one trial through setup, work and checks, and leaves the deployment as it found it.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::OptionFuture;

use super::Runner;
use super::connections::Connections;
use super::figures::Figures;
use super::find_rate::is_hopeless;
use super::load_figures;
use super::load_judge::{self, Circumstances};
use super::plan::Trial;
use super::race::ScenarioActors;
use super::supervisor::supervise;
use crate::cluster::{Distance, Sampler};
use crate::coverage::State;
use crate::engine::{
    Findings, Race, RaceOptions, SerialRepeats, Serials, Stage, Staged, Stop, Subject, TrialEngine, Waits,
};
use crate::explore::Gathering;
use crate::fault::{FaultContext, Faults, Journal, Undo};
use crate::load::workers::Fleet;
use crate::load::{Clients, Home, Measured, Plan};
use crate::machine::cpu_time;
use crate::mongo::oplog::Oplog;
use crate::oracle::Answers;
use crate::problem::{Kind, Problem, Result};
use crate::proxy::ClusterFacts;
use crate::results::{Figure, NotTried, Outcome, Routes, RunKind, millis};
use crate::saving::TrialLog;
use crate::scenario::{HookRunner, Scenario};
use crate::script::{Hook, ScriptResources, TrialContext, Work};
use crate::seed::Seed;

pub(super) async fn run(runner: &Runner<'_>, trial: &Trial, log: &Rc<TrialLog>, figures: &mut Figures) -> Result<()> {
    let &Runner { plan, options, deployment, user, ref fleet } = runner;
    let context = Rc::new(TrialContext {
        deployment: deployment.clone(),
        journal: Rc::new(Journal::new(deployment.clone())),
        log: log.clone(),
        user: user.clone(),
        database: format!("lab_{:012x}", rand::random::<u64>() >> 16),
        timeout: options.timeout,
        seed: Seed(options.seed, trial.repeat),
        siblings: Default::default(),
    });
    let name = trial.variant.name(&plan.varying);
    let position = match (&trial.must_meet, trial.variant.rate) {
        (Some(_), Some(rate)) => {
            format!("at {rate} a second{}", if trial.repeat > 1 { ", to confirm it:" } else { ":" })
        }
        _ => format!("of {}", plan.trials.len()),
    };
    let title = format!("{} trial {} {position} {name}", plan.scenario.name, trial.number).trim_end().to_owned();
    if cfg!(debug_assertions) && trial.load.is_some() && trial.number == 1 {
        user.say(
            "this build of lab is not optimised, and slows its clients; `cargo install` makes one to measure with",
        );
    }
    user.say(&title);
    let mut run = Run {
        scenario: &plan.scenario,
        trial,
        context: context.clone(),
        figures,
        title,
        fleet: fleet.as_ref(),
        connections: Connections::new(context.clone(), trial.round_trips.client),
    };

    let performed = match plan.scenario.kind() {
        RunKind::Race => user.unless_interrupted(run.race(&options.race)).await,
        _ => run.perform().await,
    };
    user.notices.progress_ended();

    // A member's death explains whatever else went wrong.
    let performed = worse(performed, deployment.check_members_alive().await);
    let cleaned = if run.is_worth_restoring(&performed).await { context.journal.close().await } else { Ok(()) };
    run.connections.close().await;
    worse(performed, cleaned)
}

/// Of two results, the one that matters more to the user. The first wins a tie.
fn worse(first: Result<()>, second: Result<()>) -> Result<()> {
    let weight = |result: &Result<()>| match result.as_ref().map_err(|problem| problem.kind) {
        Ok(()) => 0,
        Err(Kind::Inconclusive) => 1,
        Err(Kind::Mistake | Kind::Trouble) => 2,
        Err(Kind::Interrupted) => 3,
    };
    if weight(&second) > weight(&first) { second } else { first }
}

struct Run<'a> {
    scenario: &'a Scenario,
    trial: &'a Trial,
    context: Rc<TrialContext>,
    figures: &'a mut Figures,
    title: String,
    fleet: Option<&'a Fleet<'a>>,
    connections: Connections,
}

impl Run<'_> {
    async fn perform(&mut self) -> Result<()> {
        let context = self.context.clone();
        let TrialContext { deployment, log, user, .. } = &*context;
        let mut hooks = user.unless_interrupted(self.set_up()).await?;
        let clients = user.unless_interrupted(self.connect_clients()).await?;
        let resources = user.unless_interrupted(self.resources()).await?;
        let faults = resources.faults.clone();
        let oplog = resources.oplog.clone();
        let sampler = &faults.context.sampler;

        log.take_judged();
        let entry = self.connections.shared_proxy().map(|proxy| &proxy.addresses[0]);
        let distance = Distance::start(self.trial.round_trips, deployment, entry);
        let began = log.start_clock();
        let cpu_before = cpu_time();
        let was_cut_short = Cell::new(false);
        let glance = |clients: &Clients| {
            if let (Some(requirements), Some(plan)) = (&self.trial.must_meet, &self.trial.load)
                && is_hopeless(requirements, plan, &clients.so_far())
            {
                was_cut_short.set(true);
                clients.wind_down();
            }
        };
        let worked = tokio::select! {
            biased;
            problem = supervise(&context, sampler, clients.as_ref(), &self.title, glance) => Err(problem),
            worked = self.work(&mut hooks, resources, clients.as_ref()) => worked,
        };
        self.figures.was_cut_short = was_cut_short.get();
        self.figures.summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        self.figures.summary[Figure::ClientCpu] = Some(millis(cpu_time() - cpu_before));

        user.notices.progress_ended();
        let had_faults = faults.any();
        let (Work { transactions: script_counts, made_a_call }, cut_off) = hooks.stop();
        let mut measured = OptionFuture::from(clients.map(Clients::stop)).await.transpose();
        match (&mut measured, &self.trial.load) {
            (Ok(Some(measured)), Some(plan)) => load_figures::save(measured, plan, self.figures, log),
            (Ok(None), _) => {
                self.figures.summary[Figure::Attempts] = Some(script_counts.started as f64);
                self.figures.summary[Figure::CommitRetries] = Some(script_counts.commit_retries as f64);
            }
            _ => {}
        }

        distance.finish(&mut self.figures.summary, log).await;
        let worked = worse(worked, measured.as_ref().map(drop).map_err(Problem::clone));
        let restored = self.restore(&faults, &worked).await;
        let totals = sampler.finish().await;
        for &(figure, value) in &totals.figures {
            self.figures.summary[figure] = Some(value as f64);
        }
        worse(worse(worked, deployment.check_members_alive().await), restored)?;

        let (Some(measured), Some(plan)) = (measured?, &self.trial.load) else {
            if !log.take_judged() {
                log.doubt("the script checked nothing; call check() or expectError()");
            }
            return Ok(());
        };
        if self.scenario.description.has(Hook::Meanwhile) && !self.figures.was_cut_short {
            log.add_findings(Vec::from_iter(load_judge::meanwhile(cut_off, had_faults || made_a_call)))?;
        }
        let around = Circumstances { had_faults, script_counts, primary_restarted: totals.restarted };
        user.unless_interrupted(self.judge_load(&mut hooks, measured, plan, around, oplog)).await
    }

    async fn race(&mut self, options: &RaceOptions) -> Result<()> {
        let hooks = self.set_up().await?;
        let context = self.context.clone();
        let scenario = self.scenario;
        let params = &self.trial.params;
        let TrialContext { deployment, log, user, database, .. } = &*context;
        let stage = Stage::new(
            Subject::Scenario,
            deployment,
            scenario.actor_names(params)?,
            ClusterFacts::default(),
            Waits::new(context.timeout, None),
        );
        let mut ways = Vec::new();
        for lane in &stage.lanes {
            let (proxy, client) = self.connections.connect_through(lane.clone()).await?;
            ways.push((proxy, client.database(database)));
        }
        let distance =
            Distance::start(self.trial.round_trips, deployment, ways.first().map(|(proxy, _)| &proxy.addresses[0]));
        let actors = ScenarioActors::new(scenario, params, &context, hooks, &stage, ways).await?;
        let mut engine = TrialEngine::new(Staged::new(actors, stage), user);
        let answers = if scenario.description.is_serializable { Answers::AsData } else { Answers::Unjudged };
        let began = log.start_clock();
        let race = Race {
            options,
            database,
            routes: &Routes::one(&scenario.name),
            repeats: SerialRepeats::AtOnce(Gathering::AsLearnt),
            rank: 0,
            is_symmetric: false,
            shows_progress: true,
            findings: &Findings::default().into(),
            log,
            summary: &mut self.figures.summary,
        };
        let searched = async {
            let serials = Serials::of_every_order(&mut engine, answers, &options.faults).await?;
            race.search(&mut engine, serials).await
        };
        let searched = searched.await.map_err(Stop::into_problem);
        self.figures.summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        distance.finish(&mut self.figures.summary, &context.log).await;
        let without_database = |it: Problem| Problem { message: it.message.replace(&format!("{database}."), ""), ..it };
        let (state, left_out) = searched.map_err(without_database)?;
        if let State::Gap(gap) = state {
            log.doubt(gap.reason);
        }
        for text in left_out {
            log.writer.add(&NotTried { text });
        }
        Ok(())
    }

    async fn set_up(&mut self) -> Result<HookRunner> {
        let context = self.context.clone();
        context.deployment.settle().await?;
        context.journal.note(Undo::DropDatabase(context.database.clone()))?;
        context.journal.note(Undo::EndSessions(context.database.clone()))?;
        let mut hooks =
            HookRunner::new(self.scenario, &self.trial.params, context.clone(), &self.connections.connect()?)?;
        if self.scenario.description.uses_proxy || self.trial.round_trips.client.is_some() {
            self.connections.start_shared_proxy().await?;
        }
        if self.scenario.description.has(Hook::Setup) {
            hooks.setup().await?;
            context.deployment.settle().await?;
        }
        Ok(hooks)
    }

    async fn connect_clients(&mut self) -> Result<Option<Clients>> {
        let Some(plan) = self.trial.load.clone() else { return Ok(None) };
        let TrialContext { database, log, user, .. } = &*self.context;
        let home = self.fleet.map_or_else(|| Home::Here(self.connections.options().into()), Home::Workers);
        self.figures.summary[Figure::Workers] = self.fleet.map(|fleet| fleet.options.count.min(plan.clients).into());
        let recipe = self.scenario.recipe(&self.trial.params, database);
        Clients::connect(plan, recipe, home, database, log.clone(), user.clone()).await.map(Some)
    }

    async fn resources(&mut self) -> Result<ScriptResources> {
        let context = self.context.clone();
        let outside = self.connections.connect()?.database(&context.database);
        let for_sessions = self.connections.connect()?.database(&context.database);
        // So that the first steps of a timeline do not show the cost of connecting.
        for database in [&outside, &for_sessions] {
            let _ = database.run_command(bson::doc! { "ping": 1 }).await;
        }
        let oplog = context.deployment.oplog().await;
        let sampler = Rc::new(Sampler::start(context.deployment.clone(), context.log.clone()).await);
        let losses = self.connections.reply_losses();
        let faults =
            FaultContext::new(context.journal.clone(), context.log.clone(), sampler, context.database.clone(), losses);
        Ok(ScriptResources { faults: Rc::new(Faults::new(faults)), oplog, outside, for_sessions })
    }

    async fn work(&self, hooks: &mut HookRunner, resources: ScriptResources, clients: Option<&Clients>) -> Result<()> {
        let Some(clients) = clients else { return hooks.run_with_lab(Hook::Script, resources).await };
        let meanwhile = async {
            if self.scenario.description.has(Hook::Meanwhile) {
                hooks.run_with_lab(Hook::Meanwhile, resources).await?;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            // First, or a `meanwhile` that never waits would use up the task's turn every time.
            ended = clients.run(async |reach| self.context.admit(reach).await) => ended,
            stopped = meanwhile => stopped,
        }
    }

    /// A throwaway cluster that is about to go needs no mending, and one with a dead member is mended
    /// when it is released.
    async fn is_worth_restoring(&self, so_far: &Result<()>) -> bool {
        let deployment = &self.context.deployment;
        let ends_its_use =
            so_far.as_ref().is_err_and(|problem| matches!(problem.kind, Kind::Trouble | Kind::Interrupted));
        !(ends_its_use && deployment.is_throwaway()) && deployment.check_members_alive().await.is_ok()
    }

    /// Undoes the faults, ends open transactions, and waits until the members agree.
    async fn restore(&self, faults: &Rc<Faults>, so_far: &Result<()>) -> Result<()> {
        let undone = faults.undo_all().await;
        if !self.is_worth_restoring(so_far).await {
            return undone;
        }
        undone.and(self.context.journal.restore().await).and(self.context.deployment.settle().await)
    }

    async fn judge_load(
        &mut self,
        hooks: &mut HookRunner,
        mut measured: Measured,
        plan: &Plan,
        around: Circumstances,
        oplog: Result<Oplog, String>,
    ) -> Result<()> {
        let context = &self.context;
        let log = &self.context.log;
        load_figures::judge(&measured, plan, &around, self.figures, context).await?;
        if plan.strategy.uses_transactions() {
            load_figures::audit(&mut measured, &around, oplog, &mut self.figures.summary, log).await?;
        }
        // To `verify`, the requests that were cut off would look like the strategy's failures.
        if !self.scenario.description.has(Hook::Verify) || self.figures.was_cut_short {
            return Ok(());
        }
        log.take_judged();
        match hooks.verify(&plan.strategy.name, &mut measured.streamed.ledger).await {
            // That nothing committed is the finding, and `verify` tripping over the empty result is not.
            Err(problem)
                if problem.kind == Kind::Mistake
                    && !problem.is_unknown_name
                    && measured.meter.total().count(Outcome::Committed) == 0 =>
            {
                log.doubt(format!("`verify` could not finish: {problem}"));
                Ok(())
            }
            Ok(()) if !log.take_judged() => {
                log.doubt("`verify` checked nothing; call check() in it");
                Ok(())
            }
            verified => verified,
        }
    }
}
