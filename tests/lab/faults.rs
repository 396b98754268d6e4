//! Faults are undone however a trial ends.

use nix::sys::signal::{Signal, kill};

use crate::support::servers::{condition, try_command};
use crate::support::{Lab, hot_wallets_with, number, script};

/// Leaves every kind of trace that a script can.
pub const HAVOC: &str = "
    lab.setParameter('transactionLifetimeLimitSeconds', 77);
    lab.db.adminCommand({ setParameter: 1, ttlMonitorSleepSecs: 33 });
    lab.failCommand({ failCommands: ['distinct'], errorCode: 2 }, { probability: 1 });
    expectError('it fires', { code: 2 }, () => lab.db.c.distinct('a'));
    lab.db.getSiblingDB('sibling').c.insertOne({});
    lab.db.c.insertOne({});
    const open = lab.session('open');
    open.startTransaction();
    open.db.c.deleteOne({});
    lab.db.adminCommand({ configureFailPoint: 'failAllInserts', mode: { times: 0 } });
    lab.kill('secondary');
    lab.pause('secondary');
    print('havoc is complete');";

#[test]
fn a_kept_cluster_is_as_it_was_whether_a_run_held_threw_or_was_interrupted() {
    let lab = Lab::on_cluster();
    let before = condition(lab.uri());
    lab.script(HAVOC, "").exits(0);
    assert_eq!(condition(lab.uri()), before);
    lab.script(&format!("{HAVOC} throw new Error('oops');"), "").exits(2).says("oops");
    assert_eq!(condition(lab.uri()), before);
    lab.write("s.js", script(&format!("{HAVOC} sleep(1e5);")));
    lab.start("run s.js").until_it_says("havoc is complete").signal(Signal::SIGTERM).exits(130);
    assert_eq!(condition(lab.uri()), before);
    assert_eq!(lab.table("steps.csv").iter().filter(|step| step["session"] == "fault").count(), 4);
}

#[test]
fn a_setting_reaches_a_member_that_was_down_when_it_was_made() {
    let lab = Lab::on_cluster();
    let body = "
        const [killed, paused] = [lab.kill('secondary'), lab.pause('secondary')];
        lab.setParameter('ttlMonitorSleepSecs', 33);
        killed.undo();
        paused.undo();
        lab.stepDown();
        check('on the new primary', lab.db.adminCommand({ getParameter: 1, ttlMonitorSleepSecs: 1 }).ttlMonitorSleepSecs, 33);";
    lab.script(body, "").exits(0);
}

#[test]
fn a_fail_point_that_is_spent_does_not_fire_again_on_a_new_primary() {
    let body = "
        lab.failCommand({ failCommands: ['distinct'], errorCode: 2 }, { times: 1 });
        expectError('once', { code: 2 }, () => lab.db.c.distinct('a'));
        lab.stepDown();
        check('not twice', lab.db.c.distinct('a'), []);";
    Lab::on_cluster().script(body, "").exits(0);
}

#[test]
fn a_database_that_the_user_made_is_never_dropped() {
    let lab = Lab::on_cluster();
    try_command(lab.uri(), "mine", bson::doc! { "insert": "c", "documents": [{}] }).unwrap();
    lab.script("check('a', lab.db.getSiblingDB('mine').c.insertOne({ _id: 1 }).insertedId, 1);", "").exits(0);
    let count = try_command(lab.uri(), "mine", bson::doc! { "count": "c" }).unwrap();
    try_command(lab.uri(), "mine", bson::doc! { "dropDatabase": 1 }).unwrap();
    assert_eq!(count.get_i32("n").unwrap(), 2);
}

pub fn interrupt_with_members_paused(lab: &Lab) {
    let meanwhile = "export function meanwhile(lab) {
        until('money moves', () => lab.db.wallets.findOne({ balance: { $ne: 1e7 } }, null, { readConcern: { level: 'majority' } }));
        sleep(300);
        lab.pause('all');
        print('all are paused');
    }";
    hot_wallets_with(lab, meanwhile);
    lab.start("run s.js --duration 5min")
        .until_it_says("all are paused")
        .signal(Signal::SIGINT)
        .exits(130)
        .says("interrupted");
    let [row] = &lab.table("summary.csv")[..] else { panic!("one trial had begun") };
    assert!(row["verdict"] == "interrupted" && number(row, "committed") > 0.0);
    assert_eq!(lab.table("attempts.csv").len() as f64, number(row, "attempts"));
    lab.assert_nothing_is_left();
}

#[test]
fn ctrl_c_with_members_paused_saves_the_run_and_leaves_nothing() {
    interrupt_with_members_paused(&Lab::with_processes());
}

#[test]
fn a_request_that_ctrl_c_cuts_off_is_not_blamed_on_its_strategy() {
    let lab = Lab::on_cluster();
    hot_wallets_with(&lab, "export function transaction(db) { db.wallets.findOne(); print('halfway'); sleep(2e4); }");
    let running = lab.start("run s.js --strategy loop --clients 1").until_it_says("halfway");
    running.signal(Signal::SIGINT).exits(130).says("loop had 1 of its requests cut off").never_says("loop lost");
}

#[test]
fn a_member_that_dies_on_its_own_is_an_error_with_its_last_words() {
    let lab = Lab::with_processes();
    let running = lab
        .write("s.js", script("check('a', true); print('waiting'); sleep(1e5);"))
        .start("run s.js")
        .until_it_says("waiting\n");
    kill(lab.servers()[1], Signal::SIGABRT).unwrap();
    running.wait().exits(3).says("died on its own").says("Got signal: 6");
    assert_eq!(lab.meta()["verdict"], "error");
    lab.assert_nothing_is_left();
}
