//! Gives each job its cluster and its processes.

use futures_util::future::{join_all, try_join_all};

use super::jobs::Facts;
use super::plan::Plan;
use super::{ApiOptions, Brief};
use crate::cluster::{self, ClusterSpec, Deployment, Home};
use crate::engine::{Stage, Subject, Waits};
use crate::machine;
use crate::notice::User;
use crate::problem::{Kind, Problem, Result};
use crate::processes::{Host, ProgramOptions};
use crate::proxy::ClusterFacts;
use crate::text::counted;

pub fn stage<'a>(program: &ProgramOptions, deployment: &'a Deployment) -> Stage<'a> {
    let names = vec!["request 1".to_owned(), "request 2".to_owned()];
    let waits = Waits::for_many_scenes(program.timeout, program.settle);
    let facts = ClusterFacts { has_random_databases: program.serve.is_none(), ..ClusterFacts::default() };
    Stage { subject: Subject::Service, ..program.stage(deployment, names, facts, waits) }
}

/// Those of the jobs, which the caller must release. `host` has made the recording.
/// Its cluster is one job's too, unless theirs are smaller.
pub async fn start_clusters(
    brief: Brief<'_>,
    host: &Host<'_>,
    plan: &Plan,
    database_file: Option<String>,
) -> Result<Vec<Deployment>> {
    let ApiOptions { program, cluster, .. } = brief.options;
    let first = host.stage.deployment;
    let can_tell = host.site.needs_several_members().get() || cluster.members.is_some() || first.links.is_some();
    let members = if can_tell { first.nodes.len() } else { 1 };
    let shared = if program.effects.is_some() {
        Some("what --effects lists".to_owned())
    } else if first.is_sharded {
        Some("the sharded cluster".to_owned())
    } else {
        host.site.network().shared().or(database_file)
    };
    let facts = Facts {
        asked: brief.options.jobs,
        shared,
        cost: plan.work.cost(),
        members,
        cores: machine::cores(),
        free_memory: machine::free_memory(),
    };
    let (count, reason) = facts.count();
    if let Some(reason) = reason {
        brief.user.say(reason);
    }
    if count == 1 {
        return Ok(Vec::new());
    }
    brief.user.say(format!("running {count} jobs, each on a cluster of {}", counted(members as u64, "member")));
    let new = if members < first.nodes.len() { count } else { count - 1 };
    start_each(&first.spec_of_another(cluster, members), new, brief.user).await
}

/// The run does without those that do not start.
async fn start_each(spec: &ClusterSpec, count: usize, user: &User) -> Result<Vec<Deployment>> {
    let home = Home::find()?;
    let untold = user.untold();
    let mut clusters = Vec::new();
    for started in join_all((0..count).map(|_| cluster::throwaway(spec, &home, &untold))).await {
        match started {
            Ok(cluster) => clusters.push(cluster),
            Err(problem) if problem.kind == Kind::Interrupted => {}
            Err(problem) => user.say(format!("warning: going on with one job less: {problem}")),
        }
    }
    Ok(clusters)
}

/// One for each job. The `first` has made the recording. Tests make their own data, and a service gets a copy of that one's.
pub async fn hosts<'a>(brief: Brief<'a>, first: Host<'a>, clusters: &'a [Deployment]) -> Result<Vec<Host<'a>>> {
    let program = &brief.options.program;
    let has_a_job = clusters.iter().all(|cluster| cluster.nodes.len() == first.stage.deployment.nodes.len());
    let another = async |(cluster, number): (&'a Deployment, usize)| {
        let mut host = first.another(stage(program, cluster), number).await?;
        if program.serve.is_some() {
            host.copy(&first).await?;
        }
        Ok::<_, Problem>(host)
    };
    let others = clusters.iter().zip(1 + usize::from(has_a_job)..).map(another);
    let mut hosts = match brief.user.unless_interrupted(try_join_all(others)).await {
        Err(problem) if problem.kind == Kind::Inconclusive => {
            brief.user.say(format!("running one job, since the data cannot be copied: {}", problem.message));
            Vec::new()
        }
        hosts => hosts?,
    };
    if has_a_job || hosts.is_empty() {
        hosts.insert(0, first);
    } else {
        first.stage.deployment.keep_only_the_primary().await?;
    }
    Ok(hosts)
}
