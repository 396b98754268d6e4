//! `lab race`: several programs, in every order of their commands.

use std::rc::Rc;

use itertools::Itertools;

use crate::cluster::{Deployment, Distance};
use crate::engine::{Examination, Findings, RaceOptions, TrialEngine, World};
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::processes::{Host, Network, ProgramOptions, Programs, command_line};
use crate::results::{AND, APP_DATABASE, Figure, NotTried, RunKind, Summary, Verdict};
use crate::saving::{Ended, RunLog, TrialLog};

pub struct RacingOptions {
    pub program: ProgramOptions,
    /// The program after `--`, if there is one.
    pub command: Vec<String>,
    /// The program and the arguments of each.
    pub actors: Vec<Vec<String>>,
    pub compares_output: bool,
    pub search: RaceOptions,
}

pub async fn race(
    options: &RacingOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    user: &User,
) -> Result<Ended> {
    let program = &options.program;
    let mut meta = deployment.describe("race", RunKind::Race);
    program.describe(&options.command, &mut meta);
    meta.about = options.actors.iter().dedup().map(|words| command_line(words)).join(" against ");
    meta.settings.extend(options.search.given().into_iter().map(|(name, value)| (name.to_owned(), value.into())));
    let mut run_log = RunLog::start(&program.results, meta, &[])?;
    let (log, mut summary) = run_log.begin_trial(1, 1, program.round_trips.variant());
    let mut findings = Findings::new(program.policy.clone());
    let stopped =
        user.unless_interrupted(search(options, deployment, network, &log, &mut summary, &mut findings, user)).await;
    let stopped = network.explain(stopped, &mut run_log);
    findings.save(&log.writer);
    let routes = stopped.clone().unwrap_or_default();
    let is_unbounded =
        options.search.switches.is_none() && options.search.max_schedules.is_none() && program.policy.only.is_none();
    run_log.set(
        "is-whole",
        is_unbounded && summary[Figure::SwitchesCovered] >= Some(2.0) && findings.verdict() == Verdict::Held,
    );
    run_log.set("accepted", program.policy.accepted_of(RunKind::Race, &routes));
    summary[Figure::Seconds] = Some(log.began().elapsed().as_secs_f64());
    let stopped = run_log.end_trial(&log, summary, deployment.check_members_alive().await.and(stopped.map(drop)));
    Ok(run_log.finish(stopped))
}

/// Gives what the actors are known by.
async fn search(
    options: &RacingOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    log: &TrialLog,
    summary: &mut Summary,
    findings: &mut Findings,
    user: &User,
) -> Result<String> {
    let program = &options.program;
    let count = options.actors.len();
    let names = (1..=count).map(|number| format!("actor {number}")).collect();
    let host = Host::new(program, deployment, network, log.writer.clone(), (program.subject(), names)).await?;
    let stage = host.stage.clone();
    let distance = Distance::start(program.round_trips, deployment, Some(&host.seats[0].entrance.proxy.addresses[0]));
    let mut engine = TrialEngine::new(
        Programs::new(host, &options.actors, program.answer_scope(), options.compares_output)?,
        stage,
        user,
    );
    user.say("running the actors one after another");
    let serials = Examination::learn(&mut engine, program.answers(), &options.search).await?;
    // An actor may be meant to fail alone, as one that cancels an order which is not there yet.
    let failed = (0..count).find(|&actor| !serials.alone(actor).first_end().has_succeeded());
    if let Some(actor) = failed.filter(|_| network.has_refused()) {
        let ending = serials.alone(actor).first_end().text();
        return Err(
            Problem::inconclusive(format!("alone, actor {} {ending}", actor + 1)).help(engine.world.hint(actor))
        );
    }
    if program.effects.is_some() && !serials.has_effects() {
        return Err(super::no_effects("no actor added a line"));
    }
    let routes = (0..count).map(|actor| engine.world.routes(actor, serials.alone(actor))).sorted().join(AND);
    super::check_only(
        &program.policy,
        &routes,
        serials.all.iter().map(|it| &it.first),
        engine.world.mark().plain_collections(),
    )?;
    let examination = Examination {
        options: &options.search,
        database: APP_DATABASE,
        routes: routes.clone(),
        findings,
        log,
        summary,
    };
    let searched = examination.search(&mut engine, serials).await;
    distance.finish(summary, log).await;
    let faults = options.search.faults.is_empty().then(|| "faults during the race (--faults all)".to_owned());
    for text in faults.into_iter().chain(engine.world.left_out()) {
        log.writer.add(&NotTried { text });
    }
    searched.map(|()| routes)
}
