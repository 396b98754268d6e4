//! `lab api` finds what it could pass over, and puts on record what it cannot try.

use std::fs::read_to_string;

use itertools::Itertools;

use crate::api::findings;
use crate::support::programs::{api_case, serve};
use crate::support::{Lab, column, repository};

const RACE: &str = "race POST /stock/add + POST /stock/add";

/// A test for each case of a file, with the findings that it must give.
macro_rules! cases {
    ($file:literal: $($name:ident: $findings:expr;)*) => {$(
        #[test]
        fn $name() {
            let lab = Lab::for_programs();
            let done = lab.run(&api_case($file, stringify!($name), "")).exits(1);
            assert_eq!(findings(&lab), $findings, "{done}");
            assert_eq!(lab.table("gaps.csv"), [], "{done}");
        }
    )*};
}

cases! { "missed":
    rate_limited: [RACE];
    short_token: [RACE];
    random_colour: [RACE];
    seventh_operation: ["race POST /graphql restock + POST /graphql restock"];
    streams: [RACE];
    connects_early: [RACE];
    writes_the_same: ["race POST /me/visits + PUT /me"];
    merges: ["duplicated POST /totals"];
    dies: ["server-error POST /users + POST /users"];
    both_first: ["wrong-answer POST /queue + POST /queue"];
    sold_but_no_order: ["half-done POST /orders"];
}

cases! { "gaps":
    tokens_in_memory: [RACE];
    stored_session: [RACE];
    kept_alive: [RACE];
}

/// The rows of `coverage.csv` in this state, as their routes and their kind.
fn in_state(lab: &Lab, state: &str) -> Vec<String> {
    let rows = lab.table("coverage.csv").into_iter().filter(|row| row["state"] == state);
    rows.map(|row| format!("{}: {}", row["routes"], row["kind"])).sorted().collect()
}

#[test]
fn writes_later() {
    let lab = Lab::for_programs();
    lab.run(&api_case("missed", "writes_later", "--faults lost-write-reply")).exits(1);
    assert_eq!(findings(&lab), [RACE]);
}

#[test]
fn what_follows_an_offer_of_h2c_is_recorded() {
    let lab = Lab::for_programs();
    crate::support::tools::java();
    let line = api_case("gaps", "offers_h2c", "--faults rollback");
    for client in [String::new(), format!("java '{}'", repository("tests/programs/services/Post.java").display())] {
        lab.run(&format!("{line} {client}")).exits(1).says("tried 2 of 2 routes");
        assert_eq!(findings(&lab), [RACE]);
    }
}

#[test]
fn a_route_that_the_tests_only_saw_refused_is_named() {
    let lab = Lab::for_programs();
    let done = lab.run(&api_case("missed", "only_refused", "")).exits(0);
    done.says("tried 1 of 2 routes").says("- POST /redeem: the tests only got 400");
    assert!(in_state(&lab, "left-out").contains(&"POST /redeem: route".to_owned()));
}

#[test]
fn a_slow_worker_is_named_with_its_collections() {
    let lab = Lab::for_programs();
    let done = lab.run(&api_case("missed", "slow_worker", "")).exits(0);
    done.says("background work that writes jobs and wallets, which no trial waited for");
}

#[test]
fn only_stale_read_makes_a_secondary_lag() {
    let lab = Lab::with_processes();
    let line = api_case("missed", "reads_a_secondary", "--members 3 --member-rtt 60ms");
    // With a write concern of 1, a real secondary would always lack the note.
    lab.with("MONGODB_URI", "mongodb://127.0.0.1:1/live?w=1")
        .run(&line.replace("--members 3", "--members 3 --faults stale-read,failed-read"))
        .exits(1)
        .says("1 high finding\n")
        .says("✗ wrong-answer-df92de: a caller is told a wrong text");
}

#[test]
fn generated_values_in_a_path_give_the_same_ids_in_each_run() {
    let lab = Lab::for_programs();
    lab.run(&api_case("missed", "odd_ids", "--faults rollback")).exits(1).says("…/accept");
    let rows = lab.table("findings.csv");
    assert_eq!(column(&rows, "finding"), ["race-cb33ef", "race-398075", "race-277a16"]);
    let routes = ["POST /invites/{id}/accept", "POST /orders/ord_{id}/bump", "POST /{id}/visits"];
    assert_eq!(column(&lab.table("routes.csv"), "route"), routes);
}

#[test]
fn a_gap_fails_a_run_until_it_is_accepted_and_keeps_a_true_entry_from_going_stale() {
    let lab = Lab::for_programs();
    let run = |flags: &str| lab.run(&api_case("gaps", "limited_for_good", flags));
    let entries = || read_to_string(lab.path("lab.toml")).unwrap();
    run("--accept --openapi /openapi.json")
        .exits(0)
        .says("tried 2 of 3 routes")
        .says("- DELETE /notes/{id}: in the OpenAPI document, but no test calls it");
    assert!(entries().contains("race-2d64d9"));

    // The limit comes after the faults, in the search for an edge.
    lab.write("allowance", "x".repeat(44));
    run("--junit lab.xml").exits(4).says("1 gap").says("got 429").says("--accept").never_says("stale");
    assert_eq!(in_state(&lab, "gap"), ["POST /stock/add + POST /stock/add: pair"]);
    let id = lab.table("gaps.csv")[0]["gap"].clone();
    assert!(read_to_string(lab.path("lab.xml")).unwrap().contains(&format!("<error message=\"{id}: ")));

    // It comes earlier, and is the same gap.
    lab.write("allowance", "x");
    run("--accept").exits(0).says("tried 1 of 2 routes").says("accepted 0 new findings and 1 new gap, and removed 0");
    assert!(entries().contains("race-2d64d9") && entries().contains(&id), "{}", entries());

    std::fs::remove_file(lab.path("allowance")).unwrap();
    run("").exits(0).says(&format!("stale: {id}"));
}

#[test]
fn what_the_budget_cuts_off_is_never_accepted() {
    let lab = Lab::for_programs();
    lab.run(&api_case("missed", "streams", "--accept --budget 1s")).exits(4).says("--budget ran out");
    assert!(!lab.path("lab.toml").exists());
}

#[test]
fn a_request_that_cannot_be_re_aimed_is_a_gap() {
    let lab = Lab::for_programs();
    lab.run(&api_case("gaps", "cannot_be_aimed", "--faults rollback"))
        .exits(4)
        .says("lab could not aim POST /checkout at the document in carts of POST /carts/{id}/items");
    assert_eq!(in_state(&lab, "gap"), ["POST /carts/{id}/items + POST /checkout: pair"]);
}

#[test]
fn a_stream_without_end_is_left_out_and_is_a_gap_if_it_writes() {
    let lab = Lab::for_programs();
    lab.run(&api_case("gaps", "endless_streams", "--faults rollback"))
        .exits(4)
        .says("GET /events: a long poll, or a stream that does not end")
        .says("POST /jobs: it wrote, and its answer did not end in time");
}

#[test]
fn app_and_race_keep_the_same_record() {
    let lab = Lab::for_programs();
    let serve = serve("tests/programs/services/gaps.py", "serve limited_for_good");
    let setup = r#"python3 -c 'import os, pymongo; pymongo.MongoClient(os.environ[\"MONGODB_URI\"]).app.stock.insert_one(dict(_id=1, n=0))'"#;
    let run = |command: &str, allowance: usize| {
        lab.write("allowance", "x".repeat(allowance));
        lab.run(&format!(
            "{command} --members 1 --setup \"{setup}\" {serve} -- curl -s -X POST 127.0.0.1:{{port}}/stock/add"
        ))
    };
    run("app --faults failed-read,lost-write", 100).exits(0);
    assert_eq!(in_state(&lab, "tried"), ["POST /stock/add: fault", "POST /stock/add: route"]);
    run("app --faults failed-read,lost-write", 3).exits(4).says("got 429");
    assert_eq!(in_state(&lab, "gap"), ["POST /stock/add: fault", "POST /stock/add: route"]);
    run("race", 13).exits(4).says("got 429").never_says("✓");
    assert_eq!(in_state(&lab, "gap"), ["POST /stock/add + POST /stock/add: pair"]);
}

#[test]
fn an_openapi_file_that_cannot_be_read_is_refused_before_anything_starts() {
    let lab = Lab::offline();
    lab.run("api --serve x --openapi api.yaml -- true").exits(2).complains("cannot read api.yaml");
    lab.write("api.yaml", "info: {}").run("api --serve x --openapi api.yaml -- true").exits(2).complains("no `paths`");
}
