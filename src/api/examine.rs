//! Takes `lab api` from its recording, through its plan, to its saved run.

use std::rc::Rc;
use std::time::Instant;

use serde_json::json;

use super::plan::{self, Plan};
use super::recording::Recording;
use super::replay::Replay;
use super::trials::Trials;
use super::{ApiOptions, noise, recorder, untried};
use crate::cluster::{Deployment, Distance};
use crate::engine::{Run, RunRecord, Staged, TrialEngine, Waits};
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

        record.requests = recording.routes.iter().map(|(name, route)| (name.clone(), route.requests)).collect();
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
    let stage = program.stage(deployment, names, ClusterFacts::default(), waits);
    let mut host =
        user.unless_interrupted(Host::new(program, network, record.log.writer.clone(), stage.clone())).await?;
    let _distance = Distance::start(program.round_trips, deployment, None);

    let recorded = async {
        // What keeps coming before any request is background work.
        host.start_and_listen(1, stage.waits.late).await?;
        let document = match &options.openapi {
            Some(openapi) => Some(openapi.document(&host).await?),
            None => None,
        };
        if let Some(warning) = recorder::record(&mut host, &options.command, deadline, recording, user).await? {
            record.log.warn(warning);
        }
        // What it remembers of the suite would make it answer otherwise than on the data alone.
        host.stop_services().await?;
        Run::Ok(document.map(|document| document.uncalled(recording.routes.keys())).unwrap_or_default())
    };
    let uncalled = user.unless_interrupted(recorded).await?;
    record.coverage.settle(suite, untried::state_of_suite(recording));
    let plan = plan::plan(recording, &uncalled, choice, program.policy.only.as_ref(), &mut record.coverage)?;
    plan::require_a_write(recording, choice)?;
    record.log.set("work", plan.digest.clone());
    user.say(extent(recording, &plan));

    let mut engine = TrialEngine::new(Staged::new(Replay::new(host, &plan.scenes, &recording.logins), stage), user);
    engine.deadline = deadline;
    let mut trials = Trials::new(engine, choice, &plan.scenes);
    let stopped = user.unless_interrupted(trials.run(plan.rounds, record)).await;
    trials.save_faults(record)?;
    let reads = "a request that only reads, beside one that writes; and three at once (lab race)";
    record.coverage.add_limits([reads.to_owned()]);
    record.coverage.add_limits(trials.engine.world.actors.host.left_out());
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
    let pairs = counted(plan.rounds.iter().map(|round| round.pairs.len() as u64).sum(), "pair");
    format!(
        "{requests} on {} that {}; {pairs} to race",
        counted(writing, "route"),
        if writing == 1 { "writes" } else { "write" }
    )
}
