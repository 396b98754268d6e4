//! The engine's rules, in the world in memory.

use itertools::Itertools;

use super::memory::{Cure, Handler, Memory, Symptom, Trouble, meta, nobody};
use super::*;
use crate::coverage::State;
use crate::explore::Gathering;
use crate::oracle::{Answers, Standard};
use crate::results::TrialOutcome::{self, Duplicated, GaveUp, Safe, Serial, ServerError};
use crate::results::{APP_DATABASE, AppFault, RaceRow, Routes, RunKind, SavedRun, Variant};

fn world(handler: Handler, seed: u64, trouble: Option<Trouble>) -> Memory {
    let mut world = Memory::new(vec![[(handler, "app.stock"); 2]], seed);
    world.controls = vec![[Some(0); 2]];
    world.trouble = trouble;
    world
}

/// The outcomes of its schedules, each once, and the number of calls that it took.
async fn race(world: Memory) -> Run<(Vec<TrialOutcome>, usize)> {
    let folder = tempfile::tempdir().unwrap();
    let record = RunRecord::start(folder.path(), meta(RunKind::Race), Policy::default())?;
    let user = nobody();
    let mut engine = TrialEngine::new(world, &user);
    let serials = Serials::of_every_order(&mut engine, Answers::AsToldToCallers, &[]).await?;
    let (log, mut summary) = record.log.begin_trial(1, 1, Variant::default());
    let race = Race {
        options: &RaceOptions { keep_going: true, ..RaceOptions::default() },
        database: APP_DATABASE,
        routes: &Routes::one("POST /stock"),
        repeats: SerialRepeats::AtOnce(Gathering::AsLearnt),
        rank: 0,
        is_symmetric: false,
        shows_progress: false,
        findings: &record.findings,
        log: &log,
        summary: &mut summary,
    };
    assert_eq!(race.search(&mut engine, serials).await?.0, State::Tried);
    let rows = SavedRun::open(log.writer.folder())?.all::<RaceRow>()?;
    Ok((rows.iter().map(|row| row.outcome).sorted().dedup().collect(), engine.world.calls))
}

/// The outcomes of its faults, or the reason for its gap.
async fn faults(world: Memory) -> Result<Vec<TrialOutcome>, String> {
    let user = nobody();
    let mut engine = TrialEngine::new(world, &user);
    let mut clean = Clean::begin(&mut engine, 0, Standard::SingleCall).await.unwrap();
    clean.repeat(&mut engine).await.unwrap();
    let mut batch = Batch::default();
    let targets = clean.targets(&engine.world);
    let case = batch.add_case(Routes::one("POST /stock"), 0, clean);
    for (number, target) in (1..).zip(targets) {
        let attempt = Attempt { case, number, targets: vec![target] };
        let why_not = why_not_tried(&attempt, &[AppFault::LostWriteReply, AppFault::LostWrite], "");
        batch.plan(attempt, why_not, &mut Default::default());
    }
    batch.run(&mut engine, |_| ()).await.unwrap();
    match &batch.cases[case].gap {
        Some(gap) => Err(gap.reason.clone()),
        None => Ok(batch.tried.values().map(|tried| tried.judgement.outcome).collect()),
    }
}

#[tokio::test]
async fn a_lost_update_is_a_race_and_an_increment_is_none() {
    assert_eq!(race(world(Handler::Racy, 0, None)).await.unwrap().0, [TrialOutcome::Race, Serial]);
    assert_eq!(race(world(Handler::Atomic, 0, None)).await.unwrap().0, [Serial]);
}

#[tokio::test]
async fn a_service_that_starts_to_refuse_at_any_point_of_a_search_is_mended_or_ends_it() {
    let (outcomes, calls) = race(world(Handler::Racy, 0, None)).await.unwrap();
    for after in 0..calls {
        let refusing =
            |status, cure| world(Handler::Racy, 0, Some(Trouble { after, symptom: Symptom::Refuses(status), cure }));
        for (status, cure) in [(429, Cure::Restart), (503, Cure::Restart), (401, Cure::Renewal), (429, Cure::Time(1))] {
            assert_eq!(race(refusing(status, cure)).await.unwrap().0, outcomes, "{status} after {after} calls");
        }
        let stop = race(refusing(429, Cure::Nothing)).await.unwrap_err();
        assert!(matches!(&stop, Stop::Refused { reason, .. } if reason.contains("got 429")), "{stop:?}");
    }
}

#[tokio::test]
async fn a_fault_counts_only_on_a_service_that_still_works() {
    assert_eq!(faults(world(Handler::Retries, 0, None)).await.unwrap(), [Duplicated, Safe]);
    for after in 2..6 {
        let refusing =
            |status, cure| world(Handler::Retries, 0, Some(Trouble { after, symptom: Symptom::Refuses(status), cure }));
        for (status, cure) in [(429, Cure::Restart), (403, Cure::Renewal)] {
            assert_eq!(
                faults(refusing(status, cure)).await.unwrap(),
                [Duplicated, Safe],
                "{status} after {after} calls"
            );
        }
        assert!(faults(refusing(503, Cure::Nothing)).await.unwrap_err().contains("got 503"));
    }
}

#[tokio::test]
async fn a_death_in_a_race_is_a_server_error() {
    assert_eq!(race(world(Handler::DiesInARace, 0, None)).await.unwrap().0, [ServerError, Serial]);
}

#[tokio::test]
async fn a_value_that_is_one_of_two_by_chance_raises_no_alarm() {
    for seed in 0..60 {
        assert_eq!(faults(world(Handler::TossesACoin, seed, None)).await.unwrap(), [GaveUp, GaveUp], "seed {seed}");
        assert_eq!(race(world(Handler::TossesACoin, seed, None)).await.unwrap().0, [Serial], "seed {seed}");
    }
}
