//! `lab race`: several programs, in every order of their commands.

use std::rc::Rc;

use itertools::Itertools;

use crate::cluster::{Deployment, Distance};
use crate::coverage::{Scope, State};
use crate::engine::{
    Race, RaceOptions, Run, RunRecord, SerialRepeats, Serials, Staged, Stop, TrialEngine, Waits, World,
};
use crate::explore::Gathering;
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::processes::{self, Host, Network, ProgramOptions, Programs, command_line};
use crate::proxy::ClusterFacts;
use crate::results::{APP_DATABASE, Figure, Routes, RunKind, Summary, Verdict, WorkKind};
use crate::saving::{Ended, TrialLog};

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
    processes::examine(program, deployment, network, meta, async |record| {
        let record = record.get_mut();
        let (log, mut summary) = record.log.begin_trial(1, 1, program.round_trips.variant());
        let searched =
            user.unless_interrupted(search(options, deployment, network, record, &log, &mut summary, user)).await;
        let is_bounded = options.search.switches.is_some() || options.search.max_schedules.is_some();
        // The search ends at its first finding.
        if is_bounded
            || summary[Figure::SwitchesCovered] < Some(2.0)
            || record.findings.borrow().verdict() != Verdict::Held
        {
            record.coverage.narrow(Scope::SomeTrials);
        }
        summary[Figure::Seconds] = Some(log.began().elapsed().as_secs_f64());
        let saved = match &searched {
            Ok(State::Tried) => record.log.end_trial(&log, summary, Ok(())),
            Ok(_) => record.log.end_trial_with_gap(&log, summary),
            Err(stop) => {
                summary.verdict = stop.verdict();
                record.log.end_trial_with_gap(&log, summary)
            }
        };
        searched?;
        Ok(saved?)
    })
    .await
}

async fn search(
    options: &RacingOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    record: &mut RunRecord,
    log: &TrialLog,
    summary: &mut Summary,
    user: &User,
) -> Run<State> {
    let program = &options.program;
    let count = options.actors.len();
    let names = (1..=count).map(|number| format!("actor {number}")).collect();
    let stage = program.stage(deployment, names, ClusterFacts::default(), Waits::new(program.timeout, program.settle));
    let host = Host::new(program, network, log.writer.clone(), stage.clone()).await?;
    let distance = Distance::start(program.round_trips, deployment, Some(&host.seats[0].entrance.proxy.addresses[0]));
    let programs = Programs::new(host, &options.actors, program.answer_scope(), options.compares_output)?;
    let mut engine = TrialEngine::new(Staged::new(programs, stage), user);
    user.say("running the actors one after another");
    let serials = Serials::of_every_order(&mut engine, program.answers(), &options.search.faults).await?;
    // An actor may be meant to fail alone, as one that cancels an order which is not there yet.
    let failed = (0..count).find(|&actor| !serials.alone(actor).first_end().has_succeeded());
    if let Some(actor) = failed.filter(|_| network.has_refused()) {
        let ending = serials.alone(actor).first_end().text();
        return Err(Problem::inconclusive(format!("alone, actor {} {ending}", actor + 1))
            .help(engine.world.hint(actor))
            .into());
    }
    if program.effects.is_some() && !serials.has_effects() {
        return Err(super::no_effects("no actor added a line").into());
    }
    let routes = Routes::of_race((0..count).map(|actor| engine.world.actors.routes(actor, serials.alone(actor))));
    program.policy.require_only_of(&routes)?;
    record.program = Some(routes.clone());
    let ticket = record.coverage.plan(routes.clone(), WorkKind::Pair);
    let race = Race {
        options: &options.search,
        database: APP_DATABASE,
        routes: &routes,
        repeats: SerialRepeats::AtOnce(Gathering::Always),
        rank: 0,
        is_symmetric: false,
        shows_progress: true,
        findings: &record.findings,
        log,
        summary,
    };
    let searched = race.search(&mut engine, serials).await;
    distance.finish(summary, log).await;
    let (state, left_out) = match searched {
        Err(stop @ Stop::Refused { .. }) => (State::Gap(stop.into_gap(&routes)?), Vec::new()),
        searched => searched?,
    };
    record.coverage.settle(ticket, state.clone());
    let faults = options.search.faults.is_empty().then(|| "faults during the race (--faults all)".to_owned());
    record.coverage.add_limits(left_out.into_iter().chain(faults).chain(engine.world.actors.left_out()));
    Ok(state)
}
