//! No tick and no `held` without evidence, and no input without an end.

use crate::support::{LAB, Lab, column, python};

fn with_cases() -> Lab {
    Lab::on_cluster().with_cases()
}

#[test]
fn a_meanwhile_that_is_cut_off_is_named_with_its_line_and_polling_is_no_work() {
    let lab = with_cases();
    lab.run("run late-fault.js").exits(4).says("ended before `meanwhile`").says("late-fault.js:5");
    lab.run("run endless-check.js").exits(0).says("while `meanwhile` was at endless-check.js:5");
}

#[test]
fn the_audit_ticks_only_what_it_could_have_seen_fail() {
    let lab = with_cases();
    let with = |update: &str| {
        let transaction = format!("(db) => db.counters.findOneAndUpdate({{ _id: 0 }}, {update})");
        lab.write("s.js", format!("export * from './counter.js'; export const transaction = {transaction};"));
        lab.run("run s.js --requests 3").exits(0).never_says("✓ exactly once")
    };
    with("{ $set: { sold: 1 } }").says("a lost commit would go unseen");
    assert_eq!(lab.table("summary.csv")[0]["lost"], "");
    lab.write("s.js", "export * from './counter.js'; export const transaction = (db) => db.counters.findOne();");
    lab.run("run s.js").exits(0).never_says("✓ exactly once").says("no request changed any data");
}

#[test]
fn a_lost_find_one_and_update_is_found() {
    let lab = with_cases();
    lab.run("run blind-audit.js").exits(0).says("✓ exactly once");
    let rollback = "export * from './blind-audit.js';
        export const load = { strategy: ['loop'], clients: 1, rate: 20, duration: 4000, writeConcern: { w: 1 } };
        export function meanwhile(lab) {
            const secondaries = lab.kill('secondaries');
            const { sold } = lab.db.counters.findOne();
            until('more commits are acknowledged', () => lab.db.counters.findOne().sold > sold + 2);
            lab.kill('primary');
            secondaries.undo();
        }";
    lab.write("s.js", rollback).run("run s.js").exits(1).says("was acknowledged and is gone");
}

#[test]
fn a_check_that_some_trials_did_not_make_says_so_in_words() {
    let lab = with_cases();
    lab.run("run counter.js --strategy plain").exits(0).says("nothing was checked").never_says("✓");
    lab.run("run counter.js --strategy cb,plain --requests 2 --repeat 2")
        .exits(0)
        .says("✓ exactly once (checked only in cb, and held each time)")
        .says("nothing was checked in plain");
}

#[test]
fn a_text_parameter_stays_text() {
    let lab = with_cases();
    lab.run("run counter.js --requests 1 --set tag=1.1,1.10,TRUE").exits(0).says("\ncb        1.10 ").says("TRUE");
    lab.run(&format!("compare '{}'", lab.latest("summary.csv").display())).exits(0).says("tag=1.10");
}

#[test]
fn endless_printing_is_stopped_with_its_place() {
    let lab = Lab::offline().with_cases();
    lab.run("check endless-print.js").exits(2).complains("an endless loop").says("endless-print.js:2");
    lab.write("s.js", "export * from './counter.js';\nexport function request() { for (;;) print(1); }");
    lab.run("run s.js").exits(2).complains("`request` keeps printing").says("s.js:2");
}

/// Runs `lab`, which must refuse the input, and gives its peak memory in MiB.
fn peak_when_refusing(lab: &Lab, python: &str, line: &str) -> u64 {
    let measure = "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); \
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> (20 if sys.platform == 'darwin' else 10)); exit(code)";
    let done = crate::support::Running::start(lab.program(python).args(["-c", measure, LAB]).args(line.split(' ')));
    done.wait().exits(2).complains("512.0 MiB").out.lines().last().unwrap().parse().unwrap()
}

#[test]
fn a_huge_value_is_refused_near_the_stated_limit() {
    let lab = with_cases();
    let python = python();
    assert!(peak_when_refusing(&lab, python, "run huge-result.js") < 750);
    lab.write("s.js", crate::support::script("check('a', Array(4000).fill('x'.repeat(5e5)), 1);"));
    assert!(peak_when_refusing(&lab, python, "check s.js") < 750);
}

#[test]
fn a_name_has_a_limit() {
    let done = Lab::offline().script("check('x'.repeat(5e7), true);", "").exits(2).complains("at most 1000 characters");
    assert!(done.err.len() < 1000);
}

#[test]
fn a_row_of_totals_is_named() {
    let lab = Lab::offline().with_cases();
    lab.run("compare total-row.csv --format csv").exits(2).complains("not a trial").says("total-row.csv:4");
    lab.write("a.csv", "strategy,requests,committed\ncb,9,9\nTotal,9,9\n")
        .run("compare a.csv")
        .exits(2)
        .says("a.csv:3");
}

#[test]
fn fail_if_worse_fails_a_run_that_violated_a_check() {
    let sheet = |verdict| (0..7).fold("strategy,requests,committed,verdict\n".to_owned(), |text, _| text + verdict);
    let lab = Lab::offline();
    lab.write("a.csv", sheet("cb,9,9,held\n")).write("b.csv", sheet("cb,9,9,violated\n"));
    lab.run("compare a.csv b.csv --fail-if-worse 10").exits(1).says("b.csv violated a check");
    lab.run("compare b.csv a.csv --fail-if-worse 10").exits(0);
}

#[test]
fn values_and_cursors_behave_as_in_mongosh() {
    let lab = with_cases().with("TZ", "America/New_York");
    lab.run("run as-in-mongosh.js").exits(0);
    assert_eq!(column(&lab.table("checks.csv"), "status"), ["held"; 7]);
}
