//! The programs of `tests/programs/kinds.py`, each with its right verdict.

use shell_words::quote;

use crate::support::programs::{kind, on_python};
use crate::support::{Lab, column};

/// A row has the command with its flags, the exit code, the outcomes of the findings, and what the output must say.
macro_rules! kinds {
    ($($test:ident $(= $name:ident)?: $line:literal, $exit:literal, $outcomes:literal $(, $said:literal)*;)*) => {$(
        #[test]
        fn $test() {
            let lab = Lab::for_programs();
            let name = [$(stringify!($name),)? stringify!($test)][0];
            let done = lab.run(&kind(name, $line)).exits($exit)$(.says($said))*;
            let findings = lab.table("findings.csv");
            let mut outcomes = column(&findings, "outcome");
            outcomes.dedup();
            assert_eq!(outcomes.join(" "), $outcomes, "{done}");
        }
    )*};
}

// What varies by itself
kinds! {
    dangling: "app --faults write-conflict", 1, "wrong-data";
    iso_extended: "app --faults write-conflict", 1, "wrong-data";
    epoch_extended: "app --faults write-conflict", 1, "wrong-data";
    epoch_stamp: "app", 0, "";
    keyed_by_id: "app", 0, "";
    random_fee: "race", 4, "differs";
    lost_pin: "race", 1, "race", "--schedule 2,1,2";
}

// Putting the data back
kinds! {
    makes_a_view: "race", 1, "race";
    next_number: "race", 1, "race", "→ error 11000", "Error 11000 in steps was swallowed";
}

// Points and orders
kinds! {
    third_of_four: "app --faults lost-write-reply", 1, "duplicated";
    reruns_with_a_timeout: "app --faults lost-commit-reply", 1, "duplicated";
    very_patient: "app --timeout 12s", 0, "", "timeout does not end in the first 9s";
    retries_in_its_session: "app --faults failed-read", 0, "", "1 safe";
    damaged_memory: "app SERVED --faults write-conflict,commit-timeout", 1, "wrong-data";
    late_retry: "app SERVED", 1, "duplicated", "balance is 800, not 900";
    rereads: "race SERVED", 1, "race";
    gives_up_slowly: "race", 1, "race";
    file_lock: "race", 0, "", "as behind a lock outside MongoDB";
    both_at_once: "race SERVED", 0, "", "sends at the same time";
    after_the_reply: "race SERVED", 1, "race";
    boots_late: "race SERVED", 1, "race";
    polls_like_go: "race SERVED", 0, "", "in the background";
}

// Answers
kinds! {
    wrong_receipt: "app SERVED --faults write-conflict", 1, "wrong-answer", "request: POST /", "total is 200, not 100";
    wrong_receipt_printed = wrong_receipt: "app --compare-output --faults write-conflict", 1, "wrong-answer";
    wrong_receipt_ignored = wrong_receipt: "app SERVED --faults write-conflict --ignore-answer total", 0, "";
    told_twice: "race SERVED", 1, "wrong-answer";
    signs_up: "race SERVED", 1, "server-error";
    reloads: "race", 0, "";
    reloads_strictly = reloads: "race --fail-on gave-up", 1, "gave-up";
    last_event_wins: "race", 0, "";
    last_event_wins_strictly = last_event_wins: "race --fail-on order-matters", 1, "order-matters";
}

// Faults and time
kinds! {
    failed_limit: "app --faults failed-read", 1, "wrong-data", "fault: failed-read at find app.wallets";
    stale_secondary: "app --faults stale-read", 1, "wrong-data", "fault: stale-read";
    one_member_only: "app", 1, "lost", "fault: rollback";
    stuck_key: "app --faults lost-write-reply", 1, "half-done";
    leased_key: "app", 0, "";
    unfenced_job: "race SERVED --faults stall", 1, "race";
    fenced_job: "race SERVED --switches 1 --faults stall", 0, "";
    spent_number: "race SERVED", 0, "", "leaves a gap in last in counters";
    refund_twice: "app --faults lost-write,lost-write-reply", 0, "", "balance: 100", "(--depth 2)";
    refund_twice_deeper = refund_twice: "app --faults lost-write,lost-write-reply --depth 2 --trial 704", 1, "duplicated", "then lost-write-reply at update app.wallets";
    saves_it_whole: "race", 1, "race", "replaceOne", "$set only the fields that changed";
    a_fault_in_a_race = third_of_four: "race --schedule 1 --faults lost-write-reply", 1, "race", "fault: lost-write-reply at ";
}

#[test]
fn an_index_keeps_its_own_collation() {
    let lab = Lab::for_programs();
    let program = on_python("tests/programs/kinds.py");
    lab.run(&format!("race --members 1 --setup {} -- {program} collated", quote(&format!("{program} collated_setup"))))
        .exits(0);
}

#[test]
fn an_answer_may_tell_what_its_actor_read() {
    let lab = Lab::for_programs();
    let line = kind("stale_view", "race SERVED");
    let actor = |path| format!("--actor 'curl -fsS -X POST 127.0.0.1:{{port}}/{path}'");
    lab.run(&format!("{} {} {}", line.split_once(" -- ").unwrap().0, actor("a"), actor("b")))
        .exits(0)
        .says("every order");
}

#[test]
fn a_finding_has_an_id_by_which_it_is_tried_again() {
    let lab = Lab::for_programs();
    let run = |flags: &str| lab.run(&kind("dangling", &format!("app {flags}")));
    run("--faults write-conflict").exits(1);
    let id = lab.table("findings.csv")[0]["finding"].clone();
    run(&format!("--faults aborted-commit,commit-timeout --only {id}")).exits(1).says(&format!("✗ {id}"));
    assert_eq!(column(&lab.table("app.csv"), "finding"), [id]);
    run("--only lost-123456").exits(2).says("is no finding of");
}

#[test]
fn a_retry_that_backs_off_is_a_wait_and_no_lock() {
    let done = Lab::for_programs().run(&kind("backs_off", "race")).exits(0);
    done.says("an actor that waits").never_says("a lock outside MongoDB");
}
