//! Takes one trial through setup, work and checks, and leaves the deployment as it found it.

use std::rc::Rc;
use std::time::Duration;

use mongodb::Client;
use mongodb::options::{ServerAddress, Tls};

use super::load_figures::{self, Around};
use super::plan::Trial;
use super::supervisor::supervise;
use super::{Options, RunPlan};
use crate::cluster::{Deployment, QUICK, Sampler};
use crate::fault::{Faults, Journal, Scene, Undo, Wire};
use crate::load::{Crowd, Measured, Plan};
use crate::machine::{busy_time, cpu_time};
use crate::mongo::Watch;
use crate::mongo::oplog::Oplog;
use crate::notice::User;
use crate::problem::{Kind, Problem, Result};
use crate::proxy::Proxy;
use crate::results::{Figure, Outcome, Summary, TrialLog, millis};
use crate::scenario::{Director, Props, Scenario, Stage, Worker};
use crate::seed::{Purpose, Seed};

/// The driver's own default for finding a server, which covers an election.
const LONGEST_SELECTION: Duration = Duration::from_secs(30);
const SCRIPT_POOL: u32 = 200;

pub async fn run(
    plan: &RunPlan,
    trial: &Trial,
    options: &Options,
    deployment: &Rc<Deployment>,
    log: &Rc<TrialLog>,
    summary: &mut Summary,
    user: &User,
) -> Result<()> {
    let stage = Rc::new(Stage {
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
    let title =
        format!("{} trial {} of {} {name}", plan.scenario.name, trial.number, plan.trials.len()).trim_end().to_owned();
    user.say(&title);
    let mut run =
        Run { scenario: &plan.scenario, trial, stage: stage.clone(), summary, title, clients: Vec::new(), proxy: None };

    let performed = run.perform().await;
    let performed = performed.and_then(|()| options.requirements.iter().try_for_each(|it| it.check(run.summary, log)));
    // A member's death explains whatever else went wrong.
    let performed = worse(performed, deployment.casualty().await);
    let cleaned = if run.is_worth_restoring(&performed).await { stage.journal.close().await } else { Ok(()) };
    let shutdowns =
        run.clients.drain(..).map(|client| crate::wait::within(QUICK, client.shutdown().immediate(true).into_future()));
    futures_util::future::join_all(shutdowns).await;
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
    stage: Rc<Stage>,
    summary: &'a mut Summary,
    title: String,
    clients: Vec<Client>,
    proxy: Option<(Proxy, Rc<Wire>)>,
}

impl Run<'_> {
    async fn perform(&mut self) -> Result<()> {
        let stage = self.stage.clone();
        let Stage { deployment, log, user, .. } = &*stage;
        let mut director = user.unless_interrupted(self.set_up()).await?;
        let crowd = user.unless_interrupted(self.gather()).await?;
        let props = user.unless_interrupted(self.props()).await?;
        let (faults, oplog) = (props.faults.clone(), props.oplog.clone());
        let sampler = &faults.scene.sampler;

        log.take_judged();
        let (began, cpu_before, busy_before) = (log.start_clock(), cpu_time(), busy_time());
        let worked = tokio::select! {
            biased;
            problem = supervise(&stage, sampler, crowd.as_ref(), &self.title) => Err(problem),
            worked = self.work(&mut director, props, crowd.as_ref()) => worked,
        };
        self.summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        self.summary[Figure::ClientCpu] = Some(millis(cpu_time() - cpu_before));
        let busy = (busy_time() - busy_before).div_duration_f64(began.elapsed());
        user.notices.progress_ended();
        let had_faults = faults.any();
        let cut_off = director.halt();
        let (script_tally, made_a_call) = director.wind_down();
        let measured = crowd.map(Crowd::disperse).transpose();
        match (&measured, &self.trial.load) {
            (Ok(Some(measured)), Some(plan)) => load_figures::save(measured, plan, self.summary, log),
            (Ok(None), _) => {
                self.summary[Figure::Attempts] = Some(script_tally.started as f64);
                self.summary[Figure::CommitRetries] = Some(script_tally.commit_retries as f64);
            }
            _ => {}
        }

        let worked = worse(worked, measured.as_ref().map(drop).map_err(Problem::clone));
        let restored = self.restore(&faults, &worked).await;
        let totals = sampler.finish().await;
        totals.figures.iter().for_each(|&(figure, value)| self.summary[figure] = Some(value as f64));
        worse(worse(worked, deployment.casualty().await), restored)?;

        let (Some(measured), Some(plan)) = (measured?, &self.trial.load) else {
            if !log.take_judged() {
                log.doubt("the script checked nothing; call check() or expectError()");
            }
            return Ok(());
        };
        const LONGER: &str = "make the load longer, as with --duration";
        match (cut_off, had_faults || made_a_call) {
            (Some(place), false) => log.doubt(format!(
                "the load ended before `meanwhile` made a fault, or a database call outside `until`: it was at {place}; {LONGER}"
            )),
            (Some(place), true) => log.warn(
                "meanwhile",
                format!("the load ended while `meanwhile` was at {place}, so nothing after that ran; if it should, {LONGER}"),
            ),
            (None, false) if self.scenario.description.has("meanwhile") => {
                log.doubt("`meanwhile` ended without a fault, or a database call outside `until`");
            }
            (None, _) => {}
        }
        let around = Around { busy, had_faults, script_tally, primary_restarted: totals.restarted };
        user.unless_interrupted(self.judge_load(&mut director, measured, plan, around, oplog)).await
    }

    async fn set_up(&mut self) -> Result<Director> {
        let stage = self.stage.clone();
        stage.deployment.settle().await?;
        stage.journal.note(Undo::DropDatabase(stage.database.clone()))?;
        stage.journal.note(Undo::EndSessions(stage.database.clone()))?;
        let mut director =
            Director::new(self.scenario, &self.trial.params, stage.clone(), &self.connect(SCRIPT_POOL)?)?;
        if self.scenario.description.uses_proxy {
            if matches!(stage.deployment.options.tls, Some(Tls::Enabled(_))) {
                return Err(Problem::inconclusive(
                    "this scenario needs the wire proxy, which cannot read a TLS connection",
                )
                .help("run it without --uri"));
            }
            let members: Vec<String> = stage.deployment.nodes.iter().map(|node| node.address.clone()).collect();
            let wire = Rc::new(Wire::new(stage.seed.generator(Purpose::Faults, &[])));
            self.proxy = Some((Proxy::start(&members, wire.clone()).await?, wire));
        }
        if self.scenario.description.has("setup") {
            director.setup().await?;
            stage.deployment.settle().await?;
        }
        Ok(director)
    }

    /// A client of the trial's own, through the proxy once there is one.
    fn connect(&mut self, pool: u32) -> Result<Client> {
        let stage = &self.stage;
        let client = stage.deployment.connect(|options| {
            options.app_name = Some(stage.database.clone());
            options.command_event_handler = Some(Watch::handler());
            // The defaults, 10 connections opened 2 at a time, would make a load measure the pool.
            (options.max_pool_size, options.max_connecting, options.min_pool_size) = (Some(pool), Some(pool), None);
            options.server_selection_timeout.get_or_insert(LONGEST_SELECTION.min(stage.timeout.max(QUICK)));
            if let Some((proxy, _)) = &self.proxy {
                options.hosts = proxy.addresses.iter().flat_map(ServerAddress::parse).collect();
            }
        })?;
        self.clients.push(client.clone());
        Ok(client)
    }

    async fn gather(&mut self) -> Result<Option<Crowd<Worker>>> {
        let Some(plan) = &self.trial.load else { return Ok(None) };
        let (client, stage) = (self.connect(plan.clients + 1)?, &self.stage);
        let worker = || Worker::new(self.scenario, &self.trial.params, stage.clone(), plan.clients);
        Crowd::gather(plan.clone(), &client, &stage.database, stage.log.clone(), worker).await.map(Some)
    }

    async fn props(&mut self) -> Result<Props> {
        let stage = self.stage.clone();
        let outside = self.connect(SCRIPT_POOL)?.database(&stage.database);
        let for_sessions = self.connect(SCRIPT_POOL)?.database(&stage.database);
        // So that the first steps of a timeline do not show the cost of connecting.
        for database in [&outside, &for_sessions] {
            let _ = database.run_command(bson::doc! { "ping": 1 }).await;
        }
        let oplog = Oplog::from_now(&stage.deployment.client).await;
        let sampler = Rc::new(Sampler::start(stage.deployment.clone(), stage.log.clone()).await);
        let scene = Scene::new(stage.journal.clone(), stage.log.clone(), sampler, stage.database.clone());
        let wire = self.proxy.as_ref().map(|(_, wire)| wire.clone());
        Ok(Props { faults: Rc::new(Faults::new(scene)), wire, oplog, outside, for_sessions })
    }

    async fn work(&self, director: &mut Director, props: Props, crowd: Option<&Crowd<Worker>>) -> Result<()> {
        let Some(crowd) = crowd else { return director.direct("script", props).await };
        let meanwhile = async {
            if self.scenario.description.has("meanwhile") {
                director.direct("meanwhile", props).await?;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            // First, or a `meanwhile` that never waits would use up the task's turn every time.
            ended = crowd.run() => ended,
            stopped = meanwhile => stopped,
        }
    }

    /// A throwaway cluster that is about to go needs no mending, and one with a dead member is mended
    /// when it is released.
    async fn is_worth_restoring(&self, so_far: &Result<()>) -> bool {
        let deployment = &self.stage.deployment;
        let ends_its_use =
            so_far.as_ref().is_err_and(|problem| matches!(problem.kind, Kind::Trouble | Kind::Interrupted));
        !(ends_its_use && deployment.is_throwaway()) && deployment.casualty().await.is_ok()
    }

    /// Undoes the faults, ends open transactions, and waits until the members agree.
    async fn restore(&self, faults: &Rc<Faults>, so_far: &Result<()>) -> Result<()> {
        let undone = faults.undo_all().await;
        if !self.is_worth_restoring(so_far).await {
            return undone;
        }
        undone.and(self.stage.journal.restore().await).and(self.stage.deployment.settle().await)
    }

    async fn judge_load(
        &mut self,
        director: &mut Director,
        mut measured: Measured,
        plan: &Plan,
        around: Around,
        oplog: Result<Oplog, String>,
    ) -> Result<()> {
        let (stage, log) = (&self.stage, &self.stage.log);
        load_figures::judge(&measured, plan, &around, self.summary, stage).await?;
        if plan.strategy.uses_transactions() {
            load_figures::audit(&mut measured, &around, oplog, self.summary, log).await?;
        }
        if !self.scenario.description.has("verify") {
            return Ok(());
        }
        log.take_judged();
        match director.verify(&plan.strategy.name, &mut measured.meter.ledger).await {
            // That nothing committed is the finding, and `verify` tripping over the empty result is not.
            Err(problem)
                if problem.kind == Kind::Mistake
                    && !problem.is_unknown_name
                    && measured.meter.count(Outcome::Committed) == 0 =>
            {
                log.doubt(format!("`verify` could not finish: {problem}"));
                Ok(())
            }
            Ok(()) if !log.take_judged() => {
                log.warn("verify", "`verify` checked nothing");
                Ok(())
            }
            verified => verified,
        }
    }
}
