//! `lab api`, on real services and their tests.

use itertools::Itertools;
use nix::sys::signal::Signal;

use crate::support::programs::serve;
use crate::support::{Done, Lab, column, repository};

/// A folder with the example shop and its tests.
pub fn with_the_shop() -> Lab {
    let lab = Lab::with_python();
    for name in ["shop.py", "shop_fixed.py", "test_shop.py"] {
        lab.write(name, std::fs::read(repository("docs/examples/store").join(name)).unwrap());
    }
    lab
}

/// One member starts soonest.
pub fn api(lab: &Lab, line: &str) -> Done {
    lab.run(&format!("api --members 1 {line}"))
}

pub fn findings(lab: &Lab) -> Vec<String> {
    lab.table("findings.csv").iter().map(|it| format!("{} {}", it["outcome"], it["routes"])).sorted().collect()
}

const IDS_OF_THE_SHOP: [&str; 5] =
    ["duplicated-eb1429", "half-done-f3103d", "race-2846fa", "race-6a04a4", "race-f76304"];

fn ids(lab: &Lab) -> Vec<String> {
    lab.table("findings.csv").iter().map(|it| it["finding"].clone()).sorted().collect()
}

fn route(lab: &Lab, name: &str, column: &str) -> String {
    lab.table("routes.csv").into_iter().find(|row| row["route"] == name).unwrap()[column].clone()
}

#[test]
fn each_bug_of_the_shop_is_told_once_and_can_be_tried_by_its_id() {
    let lab = with_the_shop();
    let run = |flags: &str| lab.run(&format!("api --members 1 --serve 'python3 shop.py' {flags} -- python3 -m pytest"));
    run("--junit lab.xml")
        .exits(1)
        .says("tried 9 of 9 routes")
        .says("from the test \"test_shop.py::test_a_coupon_runs_out\"")
        .says("5 high findings\n")
        .says("left is -1. One after the other, it is 0.")
        .says("app.wallets had 2 writes, not 1")
        .says("and then orders has a document too many: {total: 30}\n");
    let expected = [
        "duplicated POST /wallets/{id}/top-up",
        "half-done POST /orders",
        "race DELETE /carts/{id} + PUT /carts/{id}",
        "race POST /coupons/{id}/use + POST /coupons/{id}/use",
        "race POST /products/{id}/restock + POST /products/{id}/restock",
    ];
    assert_eq!(findings(&lab), expected);
    assert_eq!(ids(&lab), IDS_OF_THE_SHOP);
    let rows = lab.table("findings.csv");
    let xml = std::fs::read_to_string(lab.path("lab.xml")).unwrap();
    assert_eq!(
        (column(&rows, "cause"), rows.iter().any(|it| it["remedy"].is_empty())),
        (vec!["1", "2", "3", "4", "5"], false)
    );
    assert!(
        xml.contains(r#"name="POST /orders"><failure"#)
            && xml.contains(r#"name="PUT /carts/{id} + PUT /carts/{id}"></testcase>"#),
        "{xml}"
    );

    run(&format!("--only {}", rows[0]["finding"])).exits(1);
    assert_eq!((findings(&lab), lab.table("app.csv").len()), (vec![expected[2].to_owned()], 0));
}

#[test]
fn the_shop_has_the_same_ids_through_its_test_client() {
    let lab = with_the_shop();
    lab.run("api --members 1 -- pytest").exits(1).says("tried 9 of 9 routes");
    assert_eq!(ids(&lab), IDS_OF_THE_SHOP);
}

#[test]
fn the_fixed_shop_holds_with_several_workers() {
    let lab = with_the_shop();
    lab.run(
        "api --members 1 --serve 'python3 -m gunicorn -w 2 -b 127.0.0.1:$PORT shop_fixed:app' -- python3 -m pytest",
    )
    .exits(0)
    .says("No finding");
    let routes_with = |column: &str| lab.table("routes.csv").iter().filter(|it| it[column] != "0").count();
    // The others have too few conflicts with any request.
    assert_eq!(["faults", "schedules"].map(routes_with), [9, 2]);
}

fn forum(lab: &Lab, argument: &str, flags: &str, suite: &str) -> String {
    lab.write("suite.sh", format!("set -e\nask() {{ curl -fsS \"$@\"; }}\n{suite}"));
    format!("api --members 1 {} {flags} -- sh suite.sh", serve("tests/programs/forum.py", argument))
}

#[test]
fn cookies_tokens_forms_redirects_a_wipe_and_a_get_that_writes_are_all_replayed() {
    let lab = Lab::for_programs();
    let suite = r#"
        ask $BASE_URL/health
        ask -c jar -d 'name=ann&password=pw' $BASE_URL/login
        ask -b jar -L -F text=one $BASE_URL/posts
        python3 -c 'import os, pymongo; pymongo.MongoClient(os.environ["MONGODB_URI"]).drop_database("app")'
        token=$(ask -d 'name=bob&password=pw' $BASE_URL/login | cut -d '"' -f 4)
        ask -H "Authorization: Bearer $token" -d text=two $BASE_URL/posts
        exit 3"#;
    lab.run(&forum(&lab, "", "--faults lost-write", suite)).exits(1).says("the suite exited with 3");
    assert_eq!(findings(&lab), ["race GET /posts/{id} + GET /posts/{id}"]);
    assert_eq!([route(&lab, "POST /posts", "faults"), route(&lab, "POST /login", "faults")], ["2", "2"]);
}

#[test]
fn the_last_seat_is_raced_wherever_the_suite_comes_to_it() {
    let lab = Lab::for_programs();
    for suite in [
        "for n in 1 2; do ask -X POST $BASE_URL/rooms/2/seats; done",
        "for n in 1 2 3 4 5; do curl -s -X POST $BASE_URL/rooms/4/seats; done",
        "for name in a b c d e; do curl -s -d name=$name $BASE_URL/rooms/4/seats; done",
    ] {
        lab.run(&forum(&lab, "", "--faults lost-write", suite)).exits(1).says("a document too many");
        assert_eq!(findings(&lab), ["race POST /rooms/{id}/seats + POST /rooms/{id}/seats"], "{suite}");
    }
    let suite =
        "for name in a b c; do ask -d name=$name $BASE_URL/rooms/9/seats; done; curl -X POST $BASE_URL/rooms/0/seats";
    let held = lab.run(&forum(&lab, "", "--faults lost-write", suite));
    held.exits(0).says("1 request like two earlier").never_says("not aimed");
}

#[test]
fn a_limit_is_raced_though_its_requests_are_about_different_objects() {
    let lab = Lab::for_programs();
    let suite = "for n in 1 2 3 4; do ask -d name=$n $BASE_URL/rooms/9/seats; done
        for n in 1 2 3 4; do curl -s -X DELETE $BASE_URL/seats/$n; done";
    let line = forum(&lab, "", "--faults lost-write --route 'DELETE *'", suite);
    lab.run(&line).exits(1).says("request 2: DELETE /seats/4");
    assert!(findings(&lab).contains(&"race DELETE /seats/{id} + DELETE /seats/{id}".to_owned()));
}

#[test]
fn requests_in_parallel_and_a_long_poll_do_not_stop_the_recording() {
    let lab = Lab::for_programs();

    let script = "const ask = (path, method) => fetch(process.env.BASE_URL + path, { method }).then((it) => it.text());
        const poll = ask('/wait', 'GET');
        await new Promise((go) => setTimeout(go, 500));
        await Promise.all([poll, ...[1, 2, 3, 4].map(() => ask('/tips', 'POST'))]);";
    lab.write("suite.mjs", script);
    let line = forum(&lab, "", "--idempotent /tips --faults resend", "node suite.mjs");
    lab.run(&line).exits(1).says("GET /wait: a long poll").never_says("failed with no fault");
    assert_eq!(
        (findings(&lab), route(&lab, "POST /tips", "requests")),
        (vec!["duplicated POST /tips".to_owned()], "4".to_owned())
    );
}

#[test]
fn a_request_that_does_not_repeat_makes_the_run_inconclusive_unless_it_is_skipped() {
    let lab = Lab::for_programs();
    // No answer has the ticket as it is sent, so lab cannot get a new one.
    let suite =
        r#"ask --json "$(ask -X POST $BASE_URL/tickets | tr a-d A-D)" $BASE_URL/votes; ask -X POST $BASE_URL/tips"#;
    let run = |flags| lab.run(&forum(&lab, "", &format!("--faults lost-write {flags}"), suite));
    run("").exits(4).says("POST /votes (with 1 pair): made again").says("could not get a new credential");
    run("--skip-route 'POST /vote*'").exits(0).says("POST /votes: skipped");
    run("--route 'POST /tps'").exits(2).says("matches no route").says("did you mean `POST /tips`");
}

#[test]
fn a_collection_that_is_behind_most_findings_is_named_once() {
    let lab = Lab::for_programs();
    let suite = "ask -c jar -d 'name=ann&password=pw' $BASE_URL/login; ask -b jar -F text=one $BASE_URL/posts; ask -X POST $BASE_URL/tips";
    let line = forum(&lab, "metrics", "--faults failed-read --switches 1", suite);
    lab.run(&line).exits(1).says("--ignore metrics").says("the same cause in");
}

#[test]
fn a_run_that_is_cut_short_saves_what_is_done() {
    let lab = with_the_shop();
    let line = |flags| format!("api --members 1 --serve 'python3 shop.py' {flags} -- python3 -m pytest");
    lab.start(&line(""))
        .until_it_says("found half-done")
        .signal(Signal::SIGINT)
        .exits(130)
        .says("what was left when the run ended");
    assert!(findings(&lab).contains(&"half-done POST /orders".to_owned()));
    lab.run(&line("--budget 1s")).exits(4).says("--budget ran out");
}

#[test]
fn what_cannot_be_recorded_gets_its_cause() {
    let lab = Lab::for_programs();
    lab.run(&forum(&lab, "", "", "true"))
        .exits(4)
        .says("sent no HTTP request")
        .says("BASE_URL")
        .says("leave out --serve");
    lab.run(&forum(&lab, "", "", "ask $BASE_URL/health")).exits(4).says("no request of the suite writes");
    lab.run("api --members 1 --timeout 1s --serve 'sleep 600' -- true").exits(4).says("not ready within --timeout");

    lab.write(
        "elsewhere.py",
        "import flask, os\napp = flask.Flask('a')\napp.post('/')(lambda: 'ok')\napp.run(port=os.environ['PORT'])",
    );
    let suite = "sh -c 'curl -X POST $BASE_URL; sleep 600'";
    lab.run(&format!("api --members 1 --serve 'python3 elsewhere.py' -- {suite}"))
        .exits(4)
        .says("may have used another database");
}
