//! `lab app` judges the data: the programs of `tests/programs/cases.py`.

use nix::sys::signal::Signal;

use crate::support::programs::{case, case_command, judge, on_python};
use crate::support::{Lab, python, repository, until};

macro_rules! cases {
    ($($name:ident $flags:literal: $exit:literal, $outcomes:literal $(, $said:literal)*;)*) => {$(
        #[test]
        fn $name() {
            let line = case(stringify!($name), $flags);
            judge(&Lab::for_programs(), &line, $exit, $outcomes)$(.says($said))*;
        }
    )*};
}

cases! {
    taxed_again "": 1, "wrong-data safe safe safe wrong-data",
        r#"wallets "ann": balance is 860, not 880"#, "the same in trial 5";
    paid_but_marked_failed "--faults lost-commit,commit-timeout": 1, "lost wrong-data";
    forgotten_session "--faults aborted-commit,lost-write": 1, "lost duplicated", "without the session";
    swallowed_failure "": 1, "safe lost";
    with_a_timeout "--faults lost-write-reply": 1, "duplicated";
    client_bulk_write "--faults lost-write-reply": 1, "safe safe duplicated safe", "bulkWrite app.orders";
    time_series "": 1, "duplicated safe";
    stamped_set "": 0, "safe safe", "wallets:at";
    wipe_and_fill "": 0, "gave-up gave-up";
    idle_polls "--faults commit-timeout,lost-write,lost-write-reply": 0, "safe";
    copies_with_out "": 0, "safe safe";
    slow_transaction "--trial 4": 0, "safe";
    long_transaction "--trial 1": 0, "safe";
    mail_in_callback "--effects 'cat mail.log' --faults write-conflict": 1, "duplicated", "outbox";
    no_key "--faults all": 1, "safe safe safe safe safe unsafe-to-repeat duplicated";
    key_then_debit "--faults all": 1, "gave-up safe safe lost safe safe safe safe";
    random_receipt "--ignore-field orders:lines --trial 1": 0, "safe", "Not tried:", "lab race";
}

#[test]
fn a_ttl_index_deletes_nothing_and_a_user_from_the_setup_does_not_survive() {
    let setup = case_command("expiring_setup");
    let program = on_python("tests/programs/cases.py");
    let line = format!("--setup {setup} --faults write-conflict -- {program} outlives_a_ttl_pass");
    judge(&Lab::with_processes(), &line, 0, "safe").never_says("tokens");
}

#[test]
fn verify_judges_each_trial_and_the_clean_runs() {
    let lab = Lab::for_programs();
    let verify = case_command("balance_is_900");
    let line = |name| case(name, &format!("--verify {verify} --verify-only"));
    judge(&lab, &line("swallowed_failure"), 1, "safe wrong-data").says("--verify failed: ann has 1000");
    judge(&lab, &line("taxed_again"), 1, "").says("--verify fails with no fault: ann has 880");
}

#[test]
fn effects_that_a_clean_run_does_not_add_to_are_inconclusive() {
    let line = case("no_key", "--effects true");
    judge(&Lab::for_programs(), &line, 4, "").says("added no line");
}

#[test]
fn a_suite_is_judged_by_its_exit_code_whatever_its_fixtures_do() {
    let lab = Lab::for_programs();
    let python = python();
    std::fs::copy(repository("tests/programs/suite.py"), lab.path("suite.py")).unwrap();
    let line = format!("--tests --faults write-conflict,lost-write -- {python} -m pytest -q suite.py");
    judge(&lab, &line, 1, "test-passed test-failed");
    lab.run(&format!("app --faults crash {line}")).exits(2).says("crash");
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_ends_with_its_run_and_after_kill_9() {
    let lab = Lab::with_processes();
    lab.write("daemon.sh", "exec < /dev/null\nsetsid sh -c 'echo $$ >> daemons; exec sleep 600' &\nuntil [ -s daemons ]; do sleep 0.1; done\n$1\n");
    let are_gone = || lab.shell("ps -o stat= -p $(cat daemons) | grep -v Z").out.is_empty();
    judge(&lab, "-- sh daemon.sh true", 4, "");
    assert!(are_gone());

    std::fs::remove_file(lab.path("daemons")).unwrap();
    let running = lab.start("app -- sh daemon.sh 'sleep 600'");
    until("the daemon runs", || std::fs::read_to_string(lab.path("daemons")).is_ok_and(|pid| pid.ends_with('\n')));
    assert!(!are_gone());
    running.signal(Signal::SIGKILL);
    until("the daemon and the servers are gone", || are_gone() && lab.servers().is_empty());
}
