//! `lab app --serve`, on a real web service.

use crate::support::programs::{CALLER, judge, kind, on_python, serve};
use crate::support::{Lab, column};

fn checkout(flaw: &str, flags: &str) -> String {
    format!("{} --effects 'cat provider.log' {flags} -- {CALLER}", serve("tests/programs/service.py", flaw))
}

#[test]
fn a_correct_service_holds_under_every_fault_and_its_relay_gets_faults_too() {
    let lab = Lab::for_programs();
    let line = checkout("", "--faults all");
    lab.run(&format!("app --members 1 {line}")).exits(0).never_says("warning");
    let trials = lab.table("app.csv");
    assert!(column(&trials, "outcome").iter().all(|outcome| *outcome == "safe"));
    let relays = trials.iter().filter(|trial| trial["target"] == "update app.outbox");
    assert_eq!(
        relays.map(|trial| trial["fault"].as_str()).collect::<Vec<_>>(),
        ["lost-write-reply", "lost-write", "crash"]
    );
    assert!(std::fs::read_to_string(lab.latest("output/service.log")).unwrap().contains("POST /pay/42"));
    lab.assert_nothing_is_left();
}

macro_rules! flaws {
    ($($test:ident: $flaw:literal, $flags:literal, $outcomes:literal, $said:literal;)*) => {$(
        #[test]
        fn $test() {
            let line = checkout($flaw, $flags);
            judge(&Lab::for_programs(), &line, 1, $outcomes).says($said);
        }
    )*};
}

flaws! {
    an_amount_changed_on_retry_is_caught: "amount", "--faults aborted-commit", "wrong-data", "balance is 860, not 880";
    a_forgotten_session_is_caught: "session", "--faults aborted-commit", "duplicated", "without the session";
    a_key_stored_outside_the_transaction_is_caught: "key-outside", "--faults crash --timeout 8s", "lost safe safe", "one transaction";
    a_provider_called_in_the_callback_is_caught: "provider", "--faults aborted-commit", "duplicated", "outbox";
}

#[test]
fn the_readmes_shop_is_caught_and_its_fix_holds() {
    let lab = Lab::for_programs();
    let line = |file| format!("{} --faults crash,resend -- {CALLER}", serve(file, ""));
    judge(&lab, &line("docs/examples/shop.py"), 1, "unsafe-to-repeat duplicated").says("balance is 800, not 900");
    judge(&lab, &line("docs/examples/shop_fixed.py"), 0, "safe safe");
}

#[test]
fn a_service_that_never_gets_ready_is_inconclusive_with_its_last_words() {
    let lab = Lab::for_programs();
    judge(&lab, "--serve 'echo no such table; exit 3' -- true", 4, "")
        .says("before it was ready")
        .says("no such table");
    judge(&lab, r#"--serve 'printf "Error: no module\n  at main\n\nNode.js v20\n"; exit 1' -- true"#, 4, "")
        .says("and ends: Error: no module");
}

#[test]
fn every_corner_of_http_passes_and_a_body_is_compared_decoded() {
    let lab = Lab::for_programs();
    let program = on_python("tests/programs/http_corners.py");
    let line = format!(
        "--serve {} --faults commit-timeout,aborted-commit -- {program} call",
        shell_words::quote(&format!("{program} serve"))
    );
    judge(&lab, &line, 1, "safe wrong-answer").says("attempts is 2, not 1").says("does not speak HTTP");
}

#[test]
fn a_service_that_listens_before_it_can_answer_gets_each_output_named_and_the_advice() {
    let lab = Lab::for_programs();
    let line = kind("no_such_function", "app SERVED");
    lab.run(&line).exits(4).says("--ready").says("the caller's output is in").says("the service's output is in");
}
