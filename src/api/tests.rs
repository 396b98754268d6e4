//! The plan and its loop, on recordings that are made up and in the world in memory.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use bson::doc;
use itertools::Itertools;
use proptest::prelude::*;

use super::order::Tier;
use super::plan::{Plan, plan};
use super::queue::Queue;
use super::recording::{Place, Recorded, Recording};
use super::so_far::SoFar;
use super::trials::{Shared, Trials};
use super::untried::state_of_suite;
use super::{Choice, Part};
use crate::coverage::Coverage;
use crate::data::{Counts, Moment};
use crate::engine::memory::{Cure, Handler, Memory, Route, Symptom, Trouble, meta, nobody};
use crate::engine::{Accepted, Policy, RaceOptions, RunRecord, TrialEngine};
use crate::hook::Test;
use crate::mongo::fields::FieldSet;
use crate::mongo::oplog::WriteKind;
use crate::oracle::Seen;
use crate::proxy::http::Exchange;
use crate::results::{CoverageRow, CoverageState, Finding, GapRow, Routes, RunKind, SavedRun, Verdict, WorkKind};
use crate::trace::access::{Access, Context};
use crate::trace::faults::{OF_ONE_CALL, offered};
use crate::trace::step::{Edit, Step};

/// A request's line, its status, and the collection that it writes.
pub(super) type Row<'a> = (&'a str, u16, Option<&'a str>);

/// A request of a suite, and what came of it.
pub(super) struct Sent<'a> {
    pub line: &'a str,
    pub headers: Vec<(&'static str, &'a str)>,
    pub body: &'a str,
    pub status: u16,
    pub answer: &'a str,
    pub steps: Vec<Step>,
}

impl<'a> Sent<'a> {
    pub fn new(line: &'a str) -> Self {
        Self { line, headers: Vec::new(), body: "", status: 200, answer: "", steps: Vec::new() }
    }
}

pub(super) fn recorded(all: Vec<Sent>) -> Recording {
    let mut recording = Recording::default();
    for Sent { line, headers, body, status, answer, steps } in all {
        let mut exchange = Exchange::made(line, body, status, answer);
        for (name, value) in headers {
            exchange.request.headers.insert(name, value.parse().unwrap());
        }
        let written = steps.iter().filter(|step| step.has_written()).map(|step| step.request.namespace().to_owned());
        let writes = written.map(|name| ((name, WriteKind::Update), 1)).collect();
        let time = |count: usize| bson::Timestamp { time: count as u32, increment: 0 };
        let statements = steps.iter().flat_map(|step| &step.request.statements);
        let fields = statements
            .flat_map(|it| Seen::default().changed_by(it).into_iter().map(|name| (it.namespace.clone(), name)));
        recording.changes.add(&fields.collect(), time(recording.requests + 1));
        recording.add(Recorded {
            test: None,
            exchange,
            place: Some(Place {
                test: Test { file: String::new(), name: "a test".into() },
                number: recording.requests + 1,
            }),
            before: Moment::made(time(recording.requests)),
            steps,
            counts: Counts { writes, ..Counts::default() },
            refusal: None,
            works_late: false,
        });
    }
    recording.join_alike();
    recording
}

pub(super) fn recording(rows: &[Row]) -> Recording {
    let write = |name| Step::made(0, name, Edit::Update(doc! { "$inc": { "n": 1 } }), Vec::new());
    let sent = rows.iter().map(|&(line, status, collection)| Sent {
        status,
        steps: Vec::from_iter(collection.map(write)),
        ..Sent::new(line)
    });
    recorded(sent.collect())
}

pub(super) fn choice() -> Choice {
    let search = RaceOptions { keep_going: true, ..RaceOptions::default() };
    Choice { faults: offered(OF_ONE_CALL), search, ..Choice::default() }
}

/// With the rows of its coverage, in which what is planned is still a gap.
fn planned(rows: &[Row], choice: &Choice) -> (Plan, Vec<CoverageRow>) {
    let mut coverage = Coverage::default();
    let plan = plan(&recording(rows), &["DELETE /uncalled".to_owned()], choice, None, &mut coverage).unwrap();
    (plan, coverage.rows())
}

fn pairs(plan: &Plan) -> Vec<String> {
    plan.work.pairs.iter().map(|pair| pair.meeting.routes().to_string()).collect()
}

const SHOP: &[Row] = &[
    ("POST /add", 200, Some("app.stock")),
    ("POST /take", 200, Some("app.stock")),
    ("POST /pay", 200, Some("app.wallets")),
];

#[test]
fn requests_meet_themselves_and_those_that_write_what_they_use() {
    let own = ["POST /add + POST /add", "POST /pay + POST /pay", "POST /take + POST /take"];
    let expected = own.into_iter().chain(["POST /add + POST /take"; 2]).sorted().collect_vec();
    assert_eq!(pairs(&planned(SHOP, &choice()).0).iter().sorted().collect_vec(), expected);
}

/// A command on the one document of a collection, as the proxy would see it.
fn command(collection: &str, edit: Edit) -> Step {
    let namespace = format!("app.{collection}");
    let shape = crate::data::hash((collection, edit.document().map(ToString::to_string)));
    let mut step = Step::filtered(&namespace, doc! { "_id": 1 }, edit, Vec::new());
    let request = Rc::get_mut(&mut step.request).unwrap();
    request.shape = shape;
    if request.kind.is_write() {
        request.statements[0].reads = FieldSet::of_paths(["_id"]);
        request.access = Access::write([namespace].into(), Context::Alone);
    } else {
        request.access = Access::read(Some(&namespace), Context::Alone);
    }
    step
}

fn increase(collection: &str, field: &str) -> Step {
    command(collection, Edit::Update(doc! { "$inc": { field: 1 } }))
}

fn read_and_set(collection: &str, field: &str) -> Vec<Step> {
    vec![command(collection, Edit::None), command(collection, Edit::Update(doc! { "$set": { field: 1 } }))]
}

fn plan_of(suite: Vec<(&str, Vec<Step>)>, choice: &Choice) -> Plan {
    let sent = suite.into_iter().map(|(line, steps)| Sent { steps, ..Sent::new(line) });
    plan(&recorded(sent.collect()), &[], choice, None, &mut Coverage::default()).unwrap()
}

#[test]
fn a_pair_needs_no_trial_if_its_second_request_finds_what_it_found_and_has_one_conflict() {
    let others = |choice: &Choice| {
        let suite = vec![
            ("POST /a", vec![increase("things", "a")]),
            ("POST /b", vec![increase("things", "b")]),
            ("POST /racy", read_and_set("things", "c")),
        ];
        let pairs = plan_of(suite, choice).work.pairs.into_iter().map(|pair| pair.meeting);
        let others = pairs.filter(|it| it.first.route != it.second.route);
        others.map(|it| format!("{}, {}", it.first.route, it.second.route)).collect_vec()
    };
    // It reads the whole document, which is another before each of these. Only a run shows what it does then.
    assert_eq!(others(&choice()), ["POST /a, POST /racy", "POST /b, POST /racy"]);
    assert_eq!(others(&Choice { judges_serial_orders: true, ..choice() }).len(), 6);
}

#[test]
fn a_write_after_a_read_comes_first_then_several_writes_and_of_pairs_that_collide_alike_one_comes_early() {
    let suite = vec![
        ("POST /atomic", vec![increase("likes", "n")]),
        ("POST /move", vec![increase("stock", "n"), increase("carts", "n")]),
        ("POST /top-up", read_and_set("wallets", "n")),
        ("POST /withdraw", read_and_set("wallets", "n")),
    ];
    let Plan { work, scenes, .. } = plan_of(suite, &choice());
    let faults = work.faults.iter().map(|it| (it.tier, scenes[it.scene].0[0].sample.route.clone()));
    let pairs = work.pairs.iter().filter(|it| it.search.is_none()).map(|it| (it.tier, it.meeting.routes().in_words()));
    let order = faults.chain(pairs).filter(|(tier, _)| *tier != Tier::Rest).sorted();
    assert_eq!(
        order.map(|(tier, routes)| format!("{tier:?}: {routes}")).collect_vec(),
        [
            "ReadThenWrite: POST /top-up + POST /withdraw",
            "ReadThenWrite: POST /top-up, twice",
            "SeveralWrites: POST /move",
            "Alike: POST /top-up + POST /withdraw",
            "Alike: POST /withdraw, twice",
        ]
    );
}

#[test]
fn a_route_that_never_wrote_is_left_out_unless_it_only_got_429_or_a_server_error() {
    let rows: &[Row] = &[
        ("GET /health", 200, None),
        ("POST /broken", 500, Some("app.stock")),
        ("POST /counted", 429, Some("app.rates")),
        ("POST /limited", 429, None),
        ("POST /orders/1", 200, None),
        ("POST /orders/import", 500, None),
        ("POST /orders/no-such", 404, None),
        ("POST /redeem", 400, None),
        ("POST /redeem", 503, None),
        ("POST /search", 200, None),
    ];
    let (_, coverage) = planned(rows, &choice());
    assert_eq!(
        coverage.iter().map(|row| format!("{} {}: {}", row.routes, row.state, row.reason)).collect_vec(),
        [
            "POST /broken gap: it wrote only when it failed; the tests got 500",
            "POST /counted gap: it wrote only when it failed; the tests got 429",
            "POST /limited gap: the tests only got 429",
            "POST /orders/import gap: the tests only got 500",
            "POST /orders/{id} left-out: it never wrote; the tests got 200 and 404",
            "POST /redeem left-out: the tests only got 400 and 503",
            "POST /search left-out: it never wrote; the tests got 200",
            "DELETE /uncalled left-out: in the OpenAPI document, but no test calls it",
        ]
    );
}

#[test]
fn no_case_of_a_route_is_dropped() {
    let collections = (0..9).map(|number| format!("app.kind{number}")).collect_vec();
    let rows = collections.iter().map(|name| ("POST /things", 200, Some(name.as_str()))).collect_vec();
    assert_eq!(planned(&rows, &choice()).0.work.faults.len(), 9);
}

#[test]
fn the_parts_share_out_every_route_and_pair() {
    let units = |part| {
        let (_, coverage) = planned(SHOP, &Choice { part, ..choice() });
        coverage.into_iter().map(|row| (row.routes, row.kind, row.count)).collect_vec()
    };
    let of_parts = (1..=3).flat_map(|number| units(Some(Part { number, count: 3 })));
    assert_eq!(of_parts.sorted().collect_vec(), units(None).into_iter().sorted().collect_vec());
}

struct Ended {
    verdict: Verdict,
    /// Each with its routes.
    findings: BTreeSet<(String, Routes)>,
    gaps: Vec<GapRow>,
    coverage: Vec<CoverageRow>,
    stale: Vec<String>,
    calls: usize,
}

impl Ended {
    fn tried(&self) -> Vec<(&Routes, WorkKind, u64)> {
        let tried = self.coverage.iter().filter(|row| row.state == CoverageState::Tried);
        tried.map(|row| (&row.routes, row.kind, row.count)).sorted().collect()
    }

    fn entries(&self) -> Vec<Accepted> {
        let met = self.findings.iter().cloned().chain(self.gaps.iter().map(|it| (it.gap.clone(), it.routes.clone())));
        met.map(|(id, routes)| Accepted { id, what: Some(routes.to_string()), command: None }).collect()
    }
}

/// A whole run of [`SHOP`], with these handlers for its routes.
fn run(handlers: [Handler; 3], trouble: Option<Trouble>, policy: Policy) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    let mut record = RunRecord::start(folder.path(), meta(RunKind::Api), policy).unwrap();
    let recording = recording(SHOP);
    let choice = choice();
    record.coverage.add(Routes::whole_service(), WorkKind::Suite, 1, state_of_suite(&recording));
    let plan = plan(&recording, &[], &choice, None, &mut record.coverage).unwrap();

    let route = |position: usize| -> Route { (handlers[position], SHOP[position].2.unwrap()) };
    let scenes = plan.scenes.iter().map(|scene| scene.0.each_ref().map(|call| route(call.sample.position)));
    let mut world = Memory::new(scenes.collect(), 0);
    world.controls = plan.scenes.iter().map(|scene| scene.0.each_ref().map(|call| Some(call.control))).collect();
    world.trouble = trouble;
    let user = nobody();
    let record = RefCell::new(record);
    let so_far = &SoFar::new(&record, &user, plan.routes, &plan.work, &plan.scenes);
    let queue = &Queue::new(plan.work, &plan.scenes, 1);
    let shared = Shared { choice: &choice, scenes: &plan.scenes, queue, so_far, ties: None };
    let mut trials = Trials::new(TrialEngine::new(world, &user), shared, 0);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let worked = runtime.block_on(trials.replay()).and_then(|()| runtime.block_on(trials.try_all()));
    trials.save_faults().unwrap();
    let calls = trials.engine.world.calls;
    drop(trials);
    let mut record = record.into_inner();
    let stopped = record.close(worked);

    let saved = SavedRun::open(&record.log.finish(stopped).folder).unwrap();
    Ended {
        verdict: saved.meta.verdict,
        findings: saved.all::<Finding>().unwrap().into_iter().map(|it| (it.finding, it.routes)).collect(),
        gaps: saved.all().unwrap(),
        coverage: saved.all().unwrap(),
        stale: saved.stale().unwrap(),
        calls,
    }
}

const FLAWED: [Handler; 3] = [Handler::Racy, Handler::Atomic, Handler::Retries];
const FIXED: [Handler; 3] = [Handler::Atomic; 3];

#[test]
fn a_finding_that_is_fixed_is_stale_and_a_gap_can_be_accepted() {
    let flawed = run(FLAWED, None, Policy::default());
    assert_eq!((flawed.verdict, flawed.findings.len()), (Verdict::Violated, 3));
    let fixed = run(FIXED, None, Policy { accepted: flawed.entries(), ..Policy::default() });
    assert_eq!((fixed.verdict, fixed.stale.len()), (Verdict::Held, 3));

    let trouble = Some(Trouble { after: 0, symptom: Symptom::Refuses(429), cure: Cure::Nothing });
    let refused = run(FIXED, trouble, Policy::default());
    assert_eq!((refused.verdict, refused.gaps.len()), (Verdict::Inconclusive, 3), "a route's gap covers its pairs");
    let accepting = || Policy { accepted: refused.entries(), ..Policy::default() };
    assert_eq!(run(FIXED, trouble, accepting()).verdict, Verdict::Held);
    assert_eq!(run(FIXED, None, accepting()).stale.len(), 3);
}

#[test]
fn a_refusal_that_ends_between_a_trial_and_its_control_makes_no_pair_needless() {
    let sound = run(FIXED, None, Policy::default());
    for after in 0..sound.calls / 2 {
        let trouble = Trouble { after, symptom: Symptom::Refuses(400), cure: Cure::Time(3) };
        let broken = run(FIXED, Some(trouble), Policy::default());
        assert!(broken.coverage.iter().all(|row| row.state != CoverageState::Needless), "after {after} calls");
    }
}

fn any_trouble() -> impl Strategy<Value = (f64, Symptom, Cure)> {
    let refusal = prop::sample::select(&[400, 401, 403, 409, 429, 500, 503][..]).prop_map(Symptom::Refuses);
    let symptom = prop_oneof![6 => refusal, 1 => Just(Symptom::Dies), 1 => Just(Symptom::CannotStart)];
    let cure =
        prop_oneof![Just(Cure::Nothing), Just(Cure::Restart), Just(Cure::Renewal), (1..6_usize).prop_map(Cure::Time)];
    (0.0..1.0, symptom, cure)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, ..crate::seeded() })]

    #[test]
    fn a_service_that_breaks_at_any_moment_never_holds_with_work_undone_or_loses_a_true_entry(
        (moment, symptom, cure) in any_trouble(),
        handlers in prop::array::uniform3(prop::sample::select(&[Handler::Atomic, Handler::Racy, Handler::Retries][..])),
    ) {
        let sound = run(handlers, None, Policy::default());
        let trouble = Some(Trouble { after: (moment * sound.calls as f64) as usize, symptom, cure });
        // With its true findings accepted, nothing but a gap keeps it from holding.
        let broken = run(handlers, trouble, Policy { accepted: sound.entries(), ..Policy::default() });
        if broken.verdict == Verdict::Held {
            prop_assert_eq!(broken.tried(), sound.tried());
            prop_assert_eq!(&broken.findings, &sound.findings);
        }
        prop_assert_eq!(broken.stale, Vec::<String>::new());
    }
}
