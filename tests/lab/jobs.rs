//! The order and the cost of `lab api`'s work.

use itertools::Itertools;
use nix::sys::signal::Signal;

use crate::api::{findings, with_the_shop};
use crate::need;
use crate::support::outside::LINUX;
use crate::support::programs::{ONLY_RACES, api_case};
use crate::support::{Lab, entries, free_port, until};

/// All of each finding that does not depend on the ids of one run.
fn told(lab: &Lab) -> Vec<String> {
    let columns = ["finding", "cause", "severity", "routes", "fault", "trials", "location", "culprit", "schedule"];
    lab.table("findings.csv").iter().map(|row| columns.iter().map(|name| &row[*name]).join(" ")).collect()
}

fn coverage(lab: &Lab) -> Vec<String> {
    let columns = ["routes", "kind", "state", "count"];
    lab.table("coverage.csv").iter().map(|row| columns.iter().map(|name| &row[*name]).join(" ")).sorted().collect()
}

fn jobs(lab: &Lab) -> Option<u64> {
    lab.meta()["settings"]["jobs"].as_u64()
}

#[test]
fn one_job_and_four_give_the_same_findings_and_only_pairs_with_two_conflicts_are_raced() {
    let lab = Lab::for_programs();
    let run = |count: u64| {
        lab.run(&api_case("jobs", "much_to_try", &format!("--jobs {count}"))).exits(1).says("tried 24 of 24 routes");
        assert_eq!(jobs(&lab), Some(count));
        (told(&lab), coverage(&lab))
    };
    assert_eq!(run(1), run(4));

    let twice = |route: &str| format!("race POST {route} + POST {route}");
    let races = ["/seats", "/things/{id}/opbj", "/things/{id}/opj", "/tickets/{id}/punch"].map(twice);
    let tied = "server-error POST /slots/day + POST /slots/room".to_owned();
    let of_pairs = findings(&lab).into_iter().filter(|it| it.contains(" + ")).collect_vec();
    assert_eq!(of_pairs, races.into_iter().chain([tied]).collect_vec());
    let raced = lab.table("pairs.csv").into_iter().map(|row| row["routes"].clone());
    let of_things = raced.filter(|routes| routes.contains("/things/")).collect_vec();
    assert!(of_things.iter().all(|routes| routes.split(" + ").all(|route| route.ends_with('j'))), "{of_things:?}");
}

#[test]
fn so_do_tests_that_call_the_app_in_their_own_process() {
    let lab = with_the_shop();
    let run = |count: u64| {
        lab.run(&format!("api --members 1 --jobs {count} -- pytest")).exits(1);
        assert_eq!(jobs(&lab), Some(count));
        (told(&lab), coverage(&lab))
    };
    assert_eq!(run(1), run(4));
}

#[test]
fn the_likeliest_finding_is_printed_first_with_its_line_and_there_is_one_estimate() {
    let lab = with_the_shop();
    let done = lab.run("api --members 1 --jobs 1 --serve 'python3 shop.py' -- python3 -m pytest").exits(1);
    let found = done.err.lines().filter_map(|line| line.strip_prefix("found ")).collect_vec();
    let outcomes = found.iter().map(|line| line.rsplit_once(" (high): ").unwrap().0.rsplit_once('-').unwrap().0);
    assert_eq!(outcomes.collect_vec(), ["race", "race", "race", "half-done", "duplicated"]);
    assert!(found.iter().all(|line| line.contains(", shop.py:")), "{found:?}");
    let shares = done.err.lines().filter(|line| line.contains(" left; ")).filter_map(|line| line.rsplit_once(": "));
    assert!(shares.map(|(_, share)| share.trim_end_matches('%').parse::<u8>().unwrap()).is_sorted(), "{}", done.err);
}

#[test]
fn the_copy_that_a_race_has_started_does_not_take_the_work_that_a_fault_is_meant_for() {
    let lab = Lab::for_programs();
    let flags = "--jobs 1 --timeout 12s --faults lost-write,lost-write-reply";
    lab.run(&api_case("jobs", "worker_beside_a_race", flags)).exits(1);
    let trials = lab.table("app.csv");
    assert_eq!(trials.iter().filter(|it| it["target"].contains("app.sent")).count(), 2);
    assert!(trials.iter().all(|it| it["outcome"] != "not-fired"));
    assert!(findings(&lab).contains(&"lost POST /mails".to_owned()));
}

#[test]
fn there_is_one_job_where_copies_would_share_something() {
    let port = free_port();
    let lab = need!(Lab::with_filter(), LINUX).with("FIXED_PORT", port.to_string());
    for (case, flags, shared) in [
        ("with_a_fixed_port", "", format!("port {port}")),
        ("with_sqlite", "", "./sessions.sqlite3".to_owned()),
        ("counter", "--allow localhost:1", "the servers of --allow".to_owned()),
        ("counter", "--effects true", "what --effects lists".to_owned()),
    ] {
        lab.run(&api_case("jobs", case, &format!("--jobs 4 {ONLY_RACES} {flags}")))
            .exits(1)
            .says(&format!("running one job, since several would share {shared}"));
        assert_eq!(jobs(&lab), Some(1));
    }
}

#[test]
fn a_job_has_one_member_unless_the_service_can_tell() {
    let lab = Lab::with_room();
    for (case, cluster) in [("counter", "1 member"), ("waits_for_two_members", "3 members")] {
        let line = api_case("jobs", case, &format!("--jobs 2 {ONLY_RACES}"));
        lab.run(&line.replace("--members 1", "")).exits(1).says(&format!("2 jobs, each on a cluster of {cluster}"));
        assert_eq!(findings(&lab), ["race POST /count + POST /count"]);
        assert_eq!(lab.table("gaps.csv").len(), 0);
    }
    lab.assert_nothing_is_left();
}

#[test]
fn ctrl_c_and_kill_leave_nothing_of_any_job() {
    let temporary = tempfile::tempdir().unwrap();
    let lab = Lab::with_room().with("TMPDIR", temporary.path());
    let line = api_case("jobs", "much_to_try", "--jobs 3");
    let processes =
        || entries("/proc".into()).filter(|it| it.join("cwd").read_link().is_ok_and(|it| it == lab.path("")));
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let running = lab.start(&line).until_it_says("found race");
        assert_eq!(lab.servers().len(), 3);
        running.signal(signal);
        until("all is gone", || lab.cluster_folders() == 0 && processes().count() == 0);
        lab.assert_nothing_is_left();
        assert!(entries(temporary.path().into()).all(|it| !it.to_string_lossy().contains("lab-hook")));
    }
}
