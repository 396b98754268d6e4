//! The races that tests never set up, each with a twin that holds: `tests/programs/services/meetings.py`.

use itertools::Itertools;

use crate::support::programs::{ONLY_RACES, api_case};
use crate::support::{Done, Lab};

fn run(lab: &Lab, case: &str, flags: &str) -> Done {
    lab.run(&api_case("meetings", case, flags)).never_says("suite exited")
}

fn found(lab: &Lab) -> Vec<String> {
    let findings = lab.table("findings.csv").into_iter();
    findings
        .map(|it| format!("{} {}: {}", it["severity"], it["outcome"], it["routes"].split(" + ").dedup().join(" + ")))
        .sorted()
        .dedup()
        .collect()
}

#[track_caller]
fn assert_it_holds_when_fixed(lab: Lab, case: &str, flags: &str) -> (Lab, Done) {
    let lab = lab.with("FIXED", "1");
    let done = run(&lab, case, flags).exits(0).says("No finding");
    (lab, done)
}

#[test]
fn a_second_user_meets_the_first_with_all_that_belongs_to_it() {
    let lab = Lab::for_programs();
    let done = run(&lab, "users", ONLY_RACES).exits(1);
    assert_eq!(
        found(&lab),
        ["high race: POST /petitions/{id}/sign", "high race: POST /posts/{id}/like", "high race: POST /votes"],
        "{done}"
    );
    done.says("&as=bob\n    cookie: <secret")
        .says("    lab sent it as another user\n")
        .says("POST /keys/{id}/use: 1 request from a second user");
    assert_it_holds_when_fixed(lab, "users", ONLY_RACES);
}

#[test]
fn requests_meet_on_swapped_ids_on_other_fields_and_on_ids_wherever_they_stand() {
    let lab = Lab::for_programs();
    let flags = format!("{ONLY_RACES} --switches 1");
    let done = run(&lab, "objects", &flags).exits(1);
    let expected = [
        "high race: DELETE /carts/{id} + PUT /carts/{id}",
        "high race: DELETE /folders/{id} + POST /folders",
        "high race: PATCH /me",
        "high race: PATCH /nodes/{id}",
        "high race: POST /albums/remove + POST /photos",
    ];
    assert_eq!(found(&lab), expected, "{done}");
    done.says("request 2: PATCH /nodes/2 {\"parent\":1}\n    lab sent it with two ids swapped");
    assert_it_holds_when_fixed(lab, "objects", &flags);
}

#[test]
fn the_edge_of_a_limit_is_raced_and_one_out_of_reach_is_named() {
    let lab = Lab::for_programs();
    let done = run(&lab, "edges", ONLY_RACES).exits(1);
    let expected = [
        "high race: POST /buses/{id}/seats",
        "high race: POST /courses/{id}/join",
        "high race: POST /guests",
        "high race: POST /projects",
        "high race: POST /withdrawals",
        "low server-error: POST /projects",
    ];
    assert_eq!(found(&lab), expected, "{done}");
    done.says("POST /withdrawals {\"amount\":15}\n    lab sent it after 5 requests like it");

    let twice = |route| lab.table("routes.csv").into_iter().find(|it| it["route"] == route).unwrap()["twice"].clone();
    assert_eq!(["POST /events", "POST /projects"].map(twice), ["repeats", "refused"]);
    let states = lab.table("coverage.csv").into_iter().filter(|it| it["routes"] == "POST /events + POST /events");
    assert_eq!(states.map(|it| it["state"].clone()).collect_vec(), ["needless"], "two inserts never touch");

    let (lab, done) = assert_it_holds_when_fixed(lab, "edges", ONLY_RACES);
    let lines = lab.table("not_tried.csv").into_iter().map(|it| it["text"].clone());
    let unreached =
        lines.filter(|line| line.ends_with("the route may have a limit that no test reaches")).collect_vec();
    assert!(
        matches!(&unreached[..], [line] if line.starts_with("POST /notes:") && line.contains("20 in a row")),
        "{done}"
    );
}

#[test]
fn a_lock_that_fails_open_is_wrong_data_and_a_retry_that_trips_over_itself_is_low() {
    let lab = Lab::for_programs();
    let done = run(&lab, "faults", "").exits(1);
    assert_eq!(
        found(&lab),
        [
            "high wrong-data: POST /pages/{id}/publish",
            "high wrong-data: PUT /pages/{id}",
            "low wrong-answer: POST /tickets"
        ],
        "{done}"
    );
    done.says("fault: failed-read at find app.locks").says("a request that must be refused writes pages");
    let routes = lab.table("routes.csv");
    assert_eq!(routes.iter().map(|it| it["twice"].as_str()).collect_vec(), ["repeats", "repeats", "no change"]);
    assert_it_holds_when_fixed(lab, "faults", "");
}
