//! What `lab api`, `lab app` and `lab race` all do around their trials.

use std::cell::RefCell;

use super::{Network, ProgramOptions};
use crate::cluster::Deployment;
use crate::coverage::Scope;
use crate::engine::{Run, RunRecord};
use crate::problem::Result;
use crate::results::Meta;
use crate::saving::Ended;

/// Saves a run with all that `work` puts on its record, however that ends.
pub async fn examine(
    options: &ProgramOptions,
    deployment: &Deployment,
    network: &Network,
    meta: Meta,
    work: impl AsyncFnOnce(&mut RefCell<RunRecord>) -> Run<()>,
) -> Result<Ended> {
    let mut record = RunRecord::start(&options.results, meta, options.policy.clone())?;
    if options.policy.only.is_some() {
        record.coverage.narrow(Scope::SomeTrials);
        record.coverage.add_limits(["whatever gives another finding (leave out --only)".to_owned()]);
    }
    if options.verify_only {
        record.coverage.narrow(Scope::SomeTrials);
    }
    let mut record = RefCell::new(record);
    let worked = work(&mut record).await;
    let mut record = record.into_inner();
    let stopped = record.close(worked);
    let stopped = network.explain(stopped, &mut record.log);
    Ok(record.log.finish(deployment.check_members_alive().await.and(stopped)))
}
