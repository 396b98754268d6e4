//! `lab app`, on real programs.

use nix::sys::signal::Signal;

use crate::support::Lab;
use crate::support::programs::{judge, on_python, on_rust};

fn charge(way: &str) -> String {
    format!("{} {way}", on_python("tests/programs/charge.py"))
}

macro_rules! programs {
    ($($test:ident: $program:expr, $exit:literal, $outcomes:literal;)*) => {$(
        #[test]
        fn $test() {
            let program = $program;
            judge(&Lab::for_programs(), &format!("-- {program}"), $exit, $outcomes);
        }
    )*};
}

// The outcomes of a conflict, a lost commit, a lost reply, a timeout and an aborted commit, in that order.
programs! {
    pymongos_helper_is_safe: on_python("docs/examples/charge_fixed.py"), 0, "safe safe safe safe safe";
    a_stable_key_on_python_is_safe: charge("stable-key"), 0, "safe safe safe safe safe";
    a_stable_key_on_rust_is_safe: on_rust("stable-key"), 0, "safe safe safe safe safe";
    a_fresh_key_on_rust_is_caught: on_rust("fresh-key"), 1, "safe safe duplicated duplicated safe";
    a_fresh_key_on_python_is_caught: charge("fresh-key"), 1, "safe safe duplicated duplicated safe";
    a_swallowed_commit_on_python_is_caught: charge("swallow"), 1, "lost lost safe safe lost";
    the_rust_drivers_helper_is_safe: on_rust("helper"), 0, "safe safe safe safe safe";
    a_rerun_on_rust_is_caught: on_rust("rerun"), 1, "safe safe duplicated duplicated safe";
    a_swallowed_commit_on_rust_is_caught: on_rust("swallow"), 1, "lost lost safe safe lost";
}

#[test]
fn a_finding_comes_with_its_commands_its_remedy_and_the_flag_that_repeats_it() {
    let lab = Lab::with_processes();
    let program = on_python("docs/examples/charge.py");
    let done = judge(&lab, &format!("--members 3 -- {program} 'a $b'"), 1, "safe safe duplicated duplicated safe");
    let done = done.says("app.charges had 2 inserts, not 1").says("its reply is lost").says("had landed. On");
    assert!(std::fs::read_to_string(lab.latest("output/trial-3.log")).unwrap().contains("trying again"));
    let repeat = done.out.lines().find_map(|line| line.strip_prefix("  repeat it: add ")).unwrap();
    judge(&lab, &format!("{repeat} -- {program}"), 1, "duplicated");
}

#[test]
fn a_write_that_reports_failure_and_stays_is_unsafe_to_repeat() {
    let lab = Lab::for_programs();
    let program = charge("");
    let setup = shell_words::quote(&format!("{program} seed")).into_owned();
    judge(&lab, &format!("--setup {setup} --env SHOP_DB -- {program} bare-write"), 1, "unsafe-to-repeat gave-up")
        .says("2 updates, not 1");
}

#[test]
fn a_log_of_tries_differs_unless_it_is_ignored() {
    let lab = Lab::for_programs();
    let program = charge("log-tries");
    judge(&lab, &format!("--trial 1 -- {program}"), 4, "differs").says("--ignore");
    judge(&lab, &format!("--trial 1 --ignore tries -- {program}"), 0, "safe");
}

#[test]
fn a_failure_that_leaves_nothing_gave_up_and_a_point_that_is_not_reached_did_not_fire() {
    let lab = Lab::for_programs();
    let program = charge("");
    judge(&lab, &format!("--trial 1 -- {program} no-retry"), 0, "gave-up");
    judge(&lab, &format!("--trial 1 -- {program} only-twice"), 4, "not-fired");
}

#[test]
fn of_a_long_output_the_start_and_the_end_are_saved() {
    let lab = Lab::for_programs();
    let program = charge("noisy");
    judge(&lab, &format!("--trial 1 -- {program}"), 0, "safe");
    let saved = std::fs::read_to_string(lab.latest("output/trial-1.log")).unwrap();
    assert!(saved.starts_with("first") && saved.ends_with("last\n") && saved.contains("left out"));
    assert!(saved.len() < 2_100_000);
}

#[test]
fn a_program_that_hangs_is_ended() {
    let lab = Lab::for_programs();
    let program = charge("hang");
    judge(&lab, &format!("--trial 1 --timeout 6s -- {program}"), 1, "hung");
}

#[test]
fn a_program_that_gives_no_baseline_is_inconclusive_with_the_reason() {
    let lab = Lab::for_programs();
    let erratic = charge("erratic");
    judge(&lab, &format!("-- {erratic}"), 4, "").says("two runs with no fault differ");
    judge(&lab, "-- true", 4, "").says("never connected");
    lab.run("app -- no-such-program").exits(2).never_says("starting");
}

#[test]
fn the_proxy_carries_every_corner_of_the_protocol_and_a_failover() {
    let lab = Lab::with_processes();
    let program = on_python("tests/programs/wire.py");
    judge(&lab, &format!("--members 3 -- {program}"), 4, "").says("exited with 9").says("every corner works");
}

#[test]
fn ctrl_c_ends_the_program_and_its_children() {
    let lab = Lab::with_processes();
    let running = lab.start("app -- sh -c 'exec < /dev/null; sleep 600 & echo $! > child; wait'");
    crate::support::until("the program runs", || {
        std::fs::read_to_string(lab.path("child")).is_ok_and(|pid| pid.ends_with('\n'))
    });
    running.signal(Signal::SIGINT).exits(130);
    crate::support::until("its child is gone", || lab.shell("ps -o stat= -p $(cat child) | grep -v Z").out.is_empty());
    lab.assert_nothing_is_left();
}
