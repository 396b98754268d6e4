//! Plans trials, and takes each through setup, work, checks and saving.

mod connections;
mod figures;
mod find_rate;
mod limit;
mod load_figures;
mod load_judge;
mod load_plan;
mod plan;
mod race;
mod rate_search;
pub mod recovery;
mod settings;
mod supervisor;
mod trial;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

pub use plan::{RunPlan, check_flags};

use self::figures::Figures;
use self::plan::Trial;
use crate::cluster::Deployment;
use crate::engine::RaceOptions;
use crate::load::workers::{Fleet, WorkerOptions};
use crate::load::{Rate, Strategy};
use crate::notice::User;
use crate::problem::Result;
use crate::results::Requirement;
use crate::saving::{Ended, RunLog, TrialLog};

/// The flags of `lab run`. An empty list leaves the choice to the scenario.
pub struct RunOptions {
    pub set: Vec<(String, String)>,
    pub strategies: Vec<Strategy>,
    pub clients: Vec<u64>,
    pub rates: Vec<Rate>,
    pub finds_rate: bool,
    pub threads: Option<u32>,
    pub workers: Option<WorkerOptions>,
    pub round_trips: Vec<Duration>,
    pub member_round_trips: Vec<Duration>,
    pub requests: Option<u64>,
    pub duration: Option<Duration>,
    pub deadline: Option<Duration>,
    pub warmup: Option<Duration>,
    pub timeout: Duration,
    pub repeat: u32,
    pub seed: u64,
    pub requirements: Vec<Requirement>,
    pub label: Option<String>,
    pub results: PathBuf,
    pub race: RaceOptions,
    /// Those that choose the cluster, as they would be typed.
    pub server_flags: Vec<String>,
}

impl Default for RunOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(180);
        Self {
            race: RaceOptions::default(),
            server_flags: Vec::new(),
            finds_rate: false,
            threads: None,
            workers: None,
            round_trips: Vec::new(),
            member_round_trips: Vec::new(),
            set: Default::default(),
            strategies: Default::default(),
            clients: Default::default(),
            rates: Default::default(),
            requests: Default::default(),
            duration: Default::default(),
            deadline: Default::default(),
            warmup: Default::default(),
            timeout,
            repeat: 1,
            seed: 1,
            requirements: Default::default(),
            label: Default::default(),
            results: Default::default(),
        }
    }
}

/// What every trial of a run has at hand.
struct Runner<'a> {
    plan: &'a RunPlan,
    options: &'a RunOptions,
    deployment: &'a Rc<Deployment>,
    user: &'a User,
    fleet: Option<Fleet<'a>>,
}

impl Runner<'_> {
    async fn trial(&self, trial: &Trial, run_log: &RunLog) -> (Rc<TrialLog>, Figures, Result<()>) {
        let (log, summary) = run_log.begin_trial(trial.number, trial.repeat, trial.variant.clone());
        let mut figures = summary.into();
        let stopped = trial::run(self, trial, &log, &mut figures).await;
        (log, figures, stopped)
    }
}

/// Runs one scenario on one deployment, and saves the run.
pub async fn run(plan: &RunPlan, options: &RunOptions, deployment: &Rc<Deployment>, user: &User) -> Result<Ended> {
    let scenario = &plan.scenario;
    let files = scenario.files();
    let params: Vec<String> = scenario.description.params.iter().map(|param| param.name.clone()).collect();
    let kind = scenario.kind();
    let mut meta = deployment.describe(&scenario.name, kind);
    meta.file = files[0].0.to_string_lossy().into_owned();
    meta.about = scenario.description.about.clone();
    meta.label = options.label.clone();
    meta.seed = options.seed;
    meta.settings.extend(settings::of(plan, options));
    let mut run_log = RunLog::start(&options.results, meta, &params)?;
    let runner = Runner { plan, options, deployment, user, fleet: options.workers.as_ref().map(Fleet::new) };
    let trials = async {
        files.iter().try_for_each(|(path, text)| run_log.writer.save_source(path, text))?;
        let mut count = 0;
        for each in &plan.trials {
            if options.finds_rate && each.load.is_some() {
                runner.find_rate(each, &mut run_log, &mut count).await?;
                continue;
            }
            let (log, figures, stopped) = runner.trial(each, &run_log).await;
            let require = |()| options.requirements.iter().try_for_each(|it| log.require(it, &figures.rows()));
            let stopped = stopped.and_then(require);
            figures.save(&mut run_log, &log, stopped)?;
        }
        Ok(())
    };
    let stopped = trials.await.map_err(|problem| scenario.annotate(problem));
    Ok(run_log.finish(stopped))
}
