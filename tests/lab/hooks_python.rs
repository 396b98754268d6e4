//! `lab api` with no `--serve`, on the Python suites of `tests/suites/python`.

use nix::sys::signal::Signal;

use crate::api::{api, findings};
use crate::support::{Lab, column, entries, files};

fn with_the_suites() -> Lab {
    Lab::with_python().with_files_of("tests/suites/python")
}

#[test]
fn the_wallets_give_their_two_bugs_through_starlettes_client_and_motor() {
    let lab = with_the_suites();
    api(&lab, "-- pytest test_wallets.py").exits(1).never_says("suite exited").never_says("a lock in memory");
    let of_the_lost_update = ["race POST /payouts + POST /top-ups", "race POST /top-ups + POST /top-ups"];
    assert_eq!(findings(&lab), [&["half-done POST /payouts"][..], &of_the_lost_update].concat());
    let culprits = ["stale-value wallets.py:36", "stale-value wallets.py:36", "writes-apart wallets.py:42"];
    assert_eq!(column(&lab.table("findings.csv"), "culprit"), culprits);
    assert!(lab.table("gaps.csv").is_empty() && !lab.latest("output/rerun-2.log").exists());
}

#[test]
fn a_paused_request_meets_a_later_tests_user_its_swap_and_its_edge_and_a_refused_one_gets_a_failed_read() {
    let lab = with_the_suites();
    api(&lab, "--faults failed-read -- pytest test_meetings.py").exits(1).never_says("suite exited");
    let twice = |route| format!("race {route} + {route}");
    let races = ["POST /accounts/{id}/withdraw", "POST /posts/{id}/like", "PUT /nodes/{id}"].map(twice);
    assert_eq!(findings(&lab), [&races[..], &["wrong-data POST /accounts/{id}/withdraw".to_owned()]].concat());
    assert!(lab.table("gaps.csv").is_empty() && !lab.latest("output/rerun-2.log").exists());
}

#[test]
fn djangos_two_clients_under_unittest_and_only_reruns_one_test() {
    let lab = with_the_suites();
    let suite = "-- python3 -m unittest -v test_django";
    api(&lab, &format!("--faults lost-write {suite}")).exits(1).never_says("suite exited");
    assert_eq!(findings(&lab), ["race POST /likes + POST /likes", "race POST /visits + POST /visits"]);

    let id = lab.table("findings.csv").pop().unwrap()["finding"].clone();
    api(&lab, &format!("--only {id} {suite}")).exits(1).says(&id);
    let rerun = std::fs::read_to_string(lab.latest("output/rerun-1.log")).unwrap();
    assert!(rerun.contains("test_visits") && !rerun.contains("test_likes"), "{rerun}");
}

#[test]
fn beanie_under_xdist_with_a_random_database_for_each_test_has_the_same_id_in_each_run() {
    let lab = with_the_suites();
    let suite = "-- pytest -n 2 test_async.py";
    api(&lab, &format!("--faults lost-write --route '* /carts/*' {suite}")).exits(1).never_says("suite exited");
    assert_eq!(findings(&lab), ["race DELETE /carts/{id} + PUT /carts/{id}"]);
    // That of the example shop, whose carts are in the default database.
    assert_eq!(column(&lab.table("findings.csv"), "finding"), ["race-6a04a4"]);
    assert!(lab.table("gaps.csv").is_empty() && !lab.latest("output/rerun-2.log").exists());

    // The code has no upsert to leave out.
    let finding = lab.table("findings.csv").remove(0);
    assert_eq!([&finding["source"], &finding["culprit"]], ["await cart.save()", "save-after-delete test_async.py:35"]);
    assert!(finding["test"].starts_with("test_async.py::") && !finding["remedy"].contains("upsert"), "{finding:?}");
    let flawed = std::fs::read_to_string(lab.path("test_async.py")).unwrap();
    lab.write("test_async.py", flawed.replace("cart.save()", "Cart.find_one(Cart.id == id).set({Cart.total: 30})"));
    api(&lab, &format!("--faults lost-write --route '* /carts/*' {suite}")).exits(0).never_says("suite exited");
}

#[test]
fn an_app_that_does_not_work_in_a_fork_is_served_in_place_with_its_mocks_as_they_were() {
    let lab = with_the_suites();
    api(&lab, "--faults lost-write -- pytest test_async.py -k stock").exits(1).says("a lock in memory");
    assert_eq!(findings(&lab), ["race POST /blocking + POST /blocking", "race POST /stock + POST /stock"]);
    assert!(lab.table("gaps.csv").is_empty() && !lab.latest("output/rerun-2.log").exists());
}

#[test]
fn a_test_that_goes_otherwise_when_it_runs_again_is_a_gap_and_a_fork_can_die_and_crash() {
    let lab = with_the_suites().with("PYTHONPATH", "own");
    lab.write("own/sitecustomize.py", "IS_THE_USERS = True");
    let done = api(&lab, "--faults lost-write,crash -- pytest test_corners.py").exits(1);
    done.says("1 failed, 7 passed")
        .says(r#"request 1 of "test_corners.py::test_counts[changes]" got 409, and not 200"#)
        .says(r#"did not come to request 1 of "test_corners.py::test_counts[vanishes]""#);
    assert_eq!(findings(&lab), ["server-error POST /exits + POST /exits", "unsafe-to-repeat POST /keyed"]);
    assert_eq!(column(&lab.table("gaps.csv"), "routes"), ["POST /changes", "POST /vanishes"]);
    assert!(lab.table("routes.csv").iter().any(|it| it["route"] == "POST /session/use" && it["faults"] != "0"));
    for file in files(lab.latest("")) {
        assert!(!std::fs::read_to_string(&file).unwrap().contains("ZZ-a-token"), "{}", file.display());
    }
}

#[test]
fn a_race_is_found_behind_what_the_tests_context_has_cached_and_in_work_after_the_answer() {
    let lab = with_the_suites();
    let done = api(&lab, "--faults rollback -- pytest test_flask.py").exits(1);
    done.says("tried 3 of 3 routes").says("such as Flask's g").never_says("background");
    assert_eq!(findings(&lab), ["race POST /later + POST /later", "race POST /spend + POST /spend"]);
}

#[test]
fn what_the_hook_cannot_see_gets_its_cause() {
    let lab = with_the_suites();
    api(&lab, "-- pytest test_corners.py -k mock").exits(4).says("a mock of MongoDB");
    api(&lab, "-- sh -c 'curl $BASE_URL/orders'").exits(4).says("lab api --serve COMMAND");
    lab.write("own.py", "import subprocess\nsubprocess.run(['mongod', '--dbpath', '.', '--replSet', 'own'])");
    api(&lab, "-- python3 own.py").exits(4).says("a replica set of their own");
    lab.run("api --openapi /openapi.json -- true").exits(2).says("give its file");
    // Each script has its turn when the other has just had one.
    let script = "import os, sys, time, flask\n\
        for turn in sys.argv[1]:\n\
        \x20   while not os.path.exists(turn): time.sleep(0.01)\n\
        \x20   flask.Flask('a').test_client().get('/')\n\
        \x20   open(str(int(turn) + 1), 'w')";
    lab.write("turns.py", script).write("1", "");
    api(&lab, "-- sh -c 'python3 turns.py 13 & python3 turns.py 2; wait'").exits(4).says("side by side");
}

#[test]
fn ctrl_c_in_a_pause_saves_what_is_done_and_leaves_nothing() {
    let lab = with_the_suites();
    let temporary = tempfile::tempdir().unwrap();
    let lab = lab.with("TMPDIR", temporary.path());
    let running = lab.start("api --members 1 -- pytest test_wallets.py").until_it_says("found half-done");
    running.signal(Signal::SIGINT).exits(130).says("what was left when the run ended");
    assert!(findings(&lab).contains(&"half-done POST /payouts".to_owned()));
    assert!(entries(temporary.path().into()).all(|it| !it.to_string_lossy().contains("lab-hook")));
    let is_in_the_folder =
        |process: &std::path::PathBuf| process.join("cwd").read_link().is_ok_and(|it| it == lab.path(""));
    assert_eq!(entries("/proc".into()).filter(is_in_the_folder).filter(|it| is_pytest(it)).count(), 0);
}

fn is_pytest(process: &std::path::Path) -> bool {
    std::fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.contains("pytest"))
}
