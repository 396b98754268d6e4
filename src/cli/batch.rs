//! Several runs, each on a cluster that fits it, and on as few clusters as will do.

use std::rc::Rc;

use indexmap::IndexSet;

use super::{Exit, Invocation, console, show};
use crate::cluster::{ClusterSpec, Deployment, Home};
use crate::problem::{Kind, Problem, Result};
use crate::results::SavedRun;
use crate::run::{self, RunOptions, RunPlan, recovery};

pub struct Batch<'a> {
    pub runs: Vec<SavedRun>,
    /// Why each scenario of `--all` that the cluster cannot host was left out.
    pub skipped: IndexSet<String>,
    pub exit: Exit,
    invocation: &'a Invocation,
    home: Home,
    options: RunOptions,
    may_skip: bool,
}

type Job<'p> = (&'p RunPlan, ClusterSpec);

impl<'a> Batch<'a> {
    pub fn new(invocation: &'a Invocation, options: RunOptions, may_skip: bool) -> Result<Self> {
        Ok(Self {
            runs: Default::default(),
            skipped: Default::default(),
            exit: Exit::Held,
            invocation,
            home: Home::find()?,
            options,
            may_skip,
        })
    }

    /// The plans that `spec` can host, each with the cluster that it asks for.
    pub fn jobs<'p>(&mut self, plans: &'p [RunPlan], spec: &ClusterSpec) -> Result<Vec<Job<'p>>> {
        let links = !self.options.member_round_trips.is_empty();
        spec.needing(crate::cluster::Needs { links, ..Default::default() }, "--member-rtt")?;
        let mut jobs = Vec::new();
        for plan in plans {
            match spec.needing(plan.needs, &plan.scenario.name) {
                Ok(spec) => jobs.push((plan, spec)),
                Err(problem) if problem.kind == Kind::Mistake && !self.may_skip => return Err(problem),
                Err(problem) => self.leave_out(&problem),
            }
        }
        Ok(jobs)
    }

    fn leave_out(&mut self, why: &Problem) {
        if self.may_skip {
            self.skipped.insert(why.message.clone());
        } else {
            self.exit = self.exit.max(self.invocation.report(why));
        }
    }

    pub async fn run(&mut self, mut jobs: Vec<Job<'_>>) {
        // A run that ends in trouble may have lost its cluster, so the next gets another.
        while !jobs.is_empty() && !self.invocation.user.interrupt.is_cancelled() {
            if let Err(problem) = self.on_one_cluster(&mut jobs).await {
                self.exit = self.exit.max(self.invocation.report(&problem));
                break;
            }
        }
    }

    async fn on_one_cluster(&mut self, jobs: &mut Vec<Job<'_>>) -> Result<()> {
        let user = &self.invocation.user;
        let spec = &jobs[0].1;
        let deployment = match recovery::acquire(spec, &self.home, user).await {
            Ok(deployment) => Rc::new(deployment),
            // The others may need no mongos, or no mongod on this machine.
            Err(problem) if self.may_skip && (spec.needs.links || spec.needs.shards > 0) => {
                self.exit = self.exit.max(self.invocation.report(&problem));
                let needs = spec.needs;
                for (plan, _) in jobs.extract_if(.., |(_, spec)| spec.needs == needs) {
                    self.skipped.insert(format!("{} needs a cluster that did not start", plan.scenario.name));
                }
                return Ok(());
            }
            Err(problem) => return Err(problem),
        };
        if let Some(version) = spec.version.as_ref().filter(|version| !version.fits(&deployment.version)) {
            console::warning(&format!(
                "--mongo asks for {version}, but the server that you named is {}",
                deployment.version
            ));
        }
        let ran = self.run_those_that_suit(&deployment, jobs).await;
        let released = recovery::release(&deployment, &self.home, user).await;
        ran.and(released)
    }

    async fn run_those_that_suit(&mut self, deployment: &Rc<Deployment>, jobs: &mut Vec<Job<'_>>) -> Result<()> {
        let mut next = Some(0);
        while let Some((plan, _)) = next.map(|index| jobs.remove(index)) {
            next = jobs.iter().position(|(_, spec)| deployment.suits(spec));
            if let Err(problem) = deployment.require(plan.needs, &plan.scenario.name) {
                self.leave_out(&problem);
                continue;
            }
            let ended = run::run(plan, &self.options, deployment, &self.invocation.user).await?;
            console::out(if self.runs.is_empty() { "" } else { "\n" })?;
            let (saved, exit) = show::ended(&ended, self.invocation);
            self.runs.extend(saved);
            self.exit = self.exit.max(exit);
            if ended.problem.is_some_and(|problem| problem.kind != Kind::Mistake) {
                break;
            }
        }
        Ok(())
    }
}
