//! Takes `lab api` from its recording, through its plan, to its saved run.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use futures_util::future::{join_all, try_join_all};
use serde_json::json;

use super::plan::{self, Plan};
use super::recording::Recording;
use super::so_far::SoFar;
use super::{ApiOptions, Brief, OpenApi, hooked, job_hosts, noise, served, untried};
use crate::cluster::{Deployment, Distance};
use crate::engine::{Run, RunRecord};
use crate::notice::User;
use crate::problem::Result;
use crate::processes::{self, Host, Network};
use crate::results::{NOISE, Routes, RunKind, Variant, WorkKind};
use crate::saving::Ended;
use crate::text::counted;

pub async fn examine(
    options: &ApiOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    user: &User,
) -> Result<Ended> {
    let program = &options.program;
    let mut meta = deployment.describe("api", RunKind::Api);
    program.describe(&options.command, &mut meta);
    meta.settings.insert("faults".into(), json!(options.choice.faults));
    if let Some(part) = options.choice.part {
        meta.settings.insert("part".into(), json!(format!("{}/{}", part.number, part.count)));
    }
    processes::examine(program, deployment, network, meta, async |record| {
        let findings = record.get_mut().findings.clone();
        findings.borrow_mut().policy.joins_rollbacks = true;
        findings.borrow_mut().listener = Some(user.clone());
        let mut recording = Recording { ignored: program.ignored.clone(), ..Recording::default() };
        let stopped = run(options, deployment, network, &mut recording, record, user).await;
        user.notices.progress_ended();

        for (name, route) in &recording.routes {
            record.get_mut().routes.entry(name.clone()).or_default().requests = route.requests;
        }
        stopped
    })
    .await
}

async fn run(
    options: &ApiOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    recording: &mut Recording,
    record: &mut RefCell<RunRecord>,
    user: &User,
) -> Run<()> {
    let ApiOptions { program, choice, .. } = options;
    let began = SystemTime::now();
    let deadline = choice.budget.and_then(|budget| Instant::now().checked_add(budget));
    let suite = record.get_mut().coverage.plan(Routes::whole_service(), WorkKind::Suite);
    let writer = record.get_mut().log.writer.clone();
    let mut host =
        user.unless_interrupted(Host::new(program, network, writer, job_hosts::stage(program, deployment))).await?;
    let _distance = Distance::start(program.round_trips, deployment, None);
    let brief = Brief { options, deadline, user };

    let (warning, document) = if program.serve.is_none() {
        let warning = user.unless_interrupted(hooked::record(brief, &mut host, recording)).await?;
        (warning, options.openapi.as_ref().and_then(OpenApi::of_a_file))
    } else {
        user.unless_interrupted(served::record(brief, &mut host, recording)).await?
    };
    let database_file = processes::database_file_changed_since(began);
    recording.has_other_stores = database_file.is_some() || network.has_other_servers();
    let RunRecord { log, coverage, .. } = record.get_mut();
    if let Some(warning) = warning {
        log.warn(warning);
    }
    let uncalled = document.map(|document| document.uncalled(recording.routes.keys())).unwrap_or_default();
    coverage.settle(suite, untried::state_of_suite(recording));
    let plan = plan::plan(recording, &uncalled, choice, program.policy.only.as_ref(), coverage)?;
    plan::require_a_write(recording, choice)?;
    log.set("work", plan.digest.clone());
    user.say(extent(recording, &plan));

    let limits = host.left_out();
    let clusters = job_hosts::start_clusters(brief, &host, &plan, database_file).await?;
    let stopped = try_all(brief, host, &clusters, recording, plan, record).await;
    let alive = try_join_all(clusters.iter().map(Deployment::check_members_alive)).await;
    let released: Result<()> = join_all(clusters.iter().map(Deployment::release)).await.into_iter().collect();

    let RunRecord { log, coverage, findings, .. } = record.get_mut();
    let reads = "a request that only reads, beside one that writes; and three at once (lab race)";
    coverage.add_limits([reads.to_owned()].into_iter().chain(limits).chain(network.left_out()));
    if let Some(advice) = noise::advice(recording, &findings.borrow()) {
        let (preparation, _) = log.begin_trial(0, 1, Variant::default());
        preparation.observe(NOISE, advice, None)?;
        log.end_preparation(&preparation);
    }
    alive.and(released)?;
    stopped
}

async fn try_all<'a>(
    brief: Brief<'a>,
    first: Host<'a>,
    clusters: &'a [Deployment],
    recording: &Recording,
    Plan { scenes, work, routes, .. }: Plan,
    record: &RefCell<RunRecord>,
) -> Run<()> {
    let program = &brief.options.program;
    let mut hosts = job_hosts::hosts(brief, first, clusters).await?;
    let _distances: Vec<_> =
        clusters.iter().map(|cluster| Distance::start(program.round_trips, cluster, None)).collect();
    record.borrow_mut().log.set("jobs", hosts.len());

    let so_far = SoFar::new(record, brief.user, routes, &work, &scenes);
    let stopped = if program.serve.is_some() {
        served::try_all(brief, &mut hosts, recording, (&scenes, work), &so_far).await
    } else {
        hooked::try_all(brief, hosts, recording, (&scenes, work), &so_far).await
    };
    so_far.close();
    stopped
}

/// "41 requests on 8 routes that write; 20 pairs to race"
fn extent(recording: &Recording, plan: &Plan) -> String {
    let writing = recording.routes.values().filter(|route| !route.cases.is_empty()).count() as u64;
    let requests = counted(recording.requests as u64, "request");
    let verb = if writing == 1 { "writes" } else { "write" };
    let pairs = counted(plan.work.pairs.iter().filter(|pair| pair.search.is_none()).count() as u64, "pair");
    format!("{requests} on {} that {verb}; {pairs} to race", counted(writing, "route"))
}
