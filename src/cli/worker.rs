//! `lab worker`, which runs in a pod, and the flags of `lab run` that start such pods.

use std::path::PathBuf;

use super::{Exit, Invocation};
use crate::load::workers::{self, PodSpec, WorkerOptions};
use crate::problem::{Context, Problem, Result};
use crate::scenario::ClientRecipe;

#[derive(clap::Args)]
pub struct Args {
    job: String,
    /// Runs the clients of one trial; without it, keeps the pod alive
    #[arg(long)]
    work: bool,
}

#[derive(clap::Args)]
pub struct FleetArgs {
    /// Deals the clients to this many pods of a Kubernetes Job, through kubectl; needs --uri
    #[arg(long, value_name = "N", requires = "worker_image", conflicts_with = "rtt", value_parser = clap::value_parser!(u32).range(1..=256))]
    workers: Option<u32>,
    /// An image that has this version of lab on its PATH
    #[arg(long, value_name = "IMAGE", requires = "workers")]
    worker_image: Option<String>,
    /// The namespace of the workers [default: that of kubectl's context]
    #[arg(long, value_name = "NAME", requires = "workers")]
    namespace: Option<String>,
    /// Fields of the pods' spec, in YAML or JSON, such as resources, tolerations or hostNetwork
    #[arg(long, value_name = "FILE", requires = "workers")]
    pod_spec: Option<PathBuf>,
}

impl FleetArgs {
    pub fn options(&self, invocation: &Invocation) -> Result<Option<WorkerOptions>> {
        let Some((count, image)) = self.workers.zip(self.worker_image.clone()) else { return Ok(None) };
        let uri = invocation.common.specs()?.pop().and_then(|spec| spec.uri);
        let uri = uri.ok_or_else(|| {
            Problem::mistake("--workers needs --uri")
                .help("the pods cannot reach a cluster that lab starts on this machine")
        })?;
        let pod_spec = self.pod_spec.as_deref().map(PodSpec::read).transpose()?.unwrap_or_default();
        Ok(Some(WorkerOptions { count, image, namespace: self.namespace.clone(), pod_spec, uri }))
    }
}

pub async fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    if args.work {
        workers::work::<ClientRecipe>(&args.job, &invocation.user).await?
    } else {
        workers::hold(&args.job).await.or_trouble("the worker cannot wait for its trials")?
    }
    Ok(Exit::Held)
}
