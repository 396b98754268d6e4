//! Takes `lab api` from its recording, through its plan, to its saved run.

use std::rc::Rc;
use std::time::Instant;

use serde_json::json;

use super::plan::{self, Plan};
use super::recording::Recording;
use super::{ApiOptions, Brief, OpenApi, hooked, noise, served, untried};
use crate::cluster::{Deployment, Distance};
use crate::engine::{Run, RunRecord, Stage, Subject, Waits};
use crate::notice::User;
use crate::problem::Result;
use crate::processes::{self, Host, Network};
use crate::proxy::ClusterFacts;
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
        record.findings.policy.joins_rollbacks = true;
        record.findings.listener = Some(user.clone());
        let mut recording = Recording { ignored: program.ignored.clone(), ..Recording::default() };
        let stopped = run(options, deployment, network, &mut recording, record, user).await;
        user.notices.progress_ended();

        for (name, route) in &recording.routes {
            record.routes.entry(name.clone()).or_default().requests = route.requests;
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
    record: &mut RunRecord,
    user: &User,
) -> Run<()> {
    let ApiOptions { program, choice, .. } = options;
    let deadline = choice.budget.and_then(|budget| Instant::now().checked_add(budget));
    let suite = record.coverage.plan(Routes::whole_service(), WorkKind::Suite);
    let names = vec!["request 1".to_owned(), "request 2".to_owned()];
    let waits = Waits::for_many_scenes(program.timeout, program.settle);
    let is_hooked = program.serve.is_none();
    let facts = ClusterFacts { has_random_databases: is_hooked, ..ClusterFacts::default() };
    let stage = Stage { subject: Subject::Service, ..program.stage(deployment, names, facts, waits) };
    let mut host = user.unless_interrupted(Host::new(program, network, record.log.writer.clone(), stage)).await?;
    let _distance = Distance::start(program.round_trips, deployment, None);
    let brief = Brief { options, deadline, user };

    let (warning, document) = if is_hooked {
        let warning = user.unless_interrupted(hooked::record(brief, &mut host, recording)).await?;
        (warning, options.openapi.as_ref().and_then(OpenApi::of_a_file))
    } else {
        user.unless_interrupted(served::record(brief, &mut host, recording)).await?
    };
    if let Some(warning) = warning {
        record.log.warn(warning);
    }
    let uncalled = document.map(|document| document.uncalled(recording.routes.keys())).unwrap_or_default();
    record.coverage.settle(suite, untried::state_of_suite(recording));
    let plan = plan::plan(recording, &uncalled, choice, program.policy.only.as_ref(), &mut record.coverage)?;
    plan::require_a_write(recording, choice)?;
    record.log.set("work", plan.digest.clone());
    user.say(extent(recording, &plan));

    let stopped = if is_hooked {
        hooked::try_all(brief, &mut host, recording, plan, record).await
    } else {
        served::try_all(brief, &mut host, recording, plan, record).await
    };
    let reads = "a request that only reads, beside one that writes; and three at once (lab race)";
    record.coverage.add_limits([reads.to_owned()]);
    record.coverage.add_limits(host.left_out());
    if let Some(advice) = noise::advice(recording, &record.findings) {
        let (log, _) = record.log.begin_trial(0, 1, Variant::default());
        log.observe(NOISE, advice, None)?;
        record.log.end_preparation(&log);
    }
    stopped
}

/// "41 requests on 8 routes that write; 20 pairs to race"
fn extent(recording: &Recording, plan: &Plan) -> String {
    let writing = recording.routes.values().filter(|route| !route.cases.is_empty()).count() as u64;
    let requests = counted(recording.requests as u64, "request");
    let pairs = counted(
        plan.rounds.iter().flat_map(|round| &round.pairs).filter(|pair| pair.search.is_none()).count() as u64,
        "pair",
    );
    format!(
        "{requests} on {} that {}; {pairs} to race",
        counted(writing, "route"),
        if writing == 1 { "writes" } else { "write" }
    )
}
