//! Round trips and partitions.

use nix::sys::signal::Signal;

use crate::support::programs::{judge, on_python};
use crate::support::servers::condition;
use crate::support::{Lab, column, number, script, until};

fn linked(body: &str) -> String {
    format!("export const cluster = {{ links: true }};\n{}", script(body))
}

#[test]
fn a_transfer_takes_three_round_trips_which_are_measured_and_sweep() {
    let lab = Lab::on_cluster();
    let line = "run hot-wallets --strategy cb --clients 1 --requests 8 --rtt 0,100ms";
    lab.run(line).exits(0).says("a round trip of 0 or 100 ms").says("✓ exactly once");
    let summary = lab.table("summary.csv");
    assert_eq!(column(&summary, "rtt_ms"), ["0", "100"]);
    assert!(number(&summary[1], "p50_ms") >= 300.0 && number(&summary[1], "measured_rtt_ms") > 90.0, "{summary:?}");
    assert!(number(&summary[0], "measured_rtt_ms") < 90.0, "{summary:?}");
    lab.run(&format!("{line} --uri {}", lab.uri())).exits(0);
    lab.run("compare").exits(0).says("cb rtt_ms=100");
    lab.run("report -o page.html").exits(0);
    assert!(std::fs::read_to_string(lab.path("page.html")).unwrap().contains("by rtt_ms"));
}

#[test]
fn a_round_trip_between_members_delays_a_majority_and_not_a_read() {
    let lab = Lab::with_room();
    let body = "
        const took = (action) => { const began = Date.now(); action(); return Date.now() - began; };
        const majority = () => lab.db.c.insertOne({}, { writeConcern: { w: 'majority' } });
        majority();
        check('a majority is a round trip away', took(majority) >= 300);
        check('a read is not', Math.min(...[1, 2, 3].map(() => took(() => lab.db.c.findOne()))) < 300);
        const slow = lab.delay('secondaries', 500);
        check('a delay adds to it', took(majority) >= 800);
        slow.undo();";
    lab.write("s.js", linked(body)).run("run s.js --member-rtt 300ms").exits(0);
    assert!(number(&lab.table("summary.csv")[0], "measured_member_rtt_ms") > 290.0);
    lab.assert_nothing_is_left();
}

#[test]
fn a_silent_partition_holds_replication_back_and_one_that_cuts_nothing_never_fired() {
    let lab = Lab::with_room();
    let body = "
        const away = lab.member('secondary');
        const cut = lab.partition([away], { silent: true });
        lab.db.c.insertOne({}, { writeConcern: { w: 'majority' } });
        expectError('it never hears of a write', { code: 64 }, () => lab.db.c.insertOne({}, { writeConcern: { w: 3, wtimeout: 500 } }));
        check('clients still reach it', away.db.c.countDocuments(), 0);
        cut.undo();
        check('after the undo it agrees', away.db.c.countDocuments(), 2);
        lab.partition('all');";
    let done = lab.write("s.js", linked(body)).run("run s.js").exits(4);
    done.says("✓ after the undo it agrees").says("a fault never fired: cut off all").never_says("✗");
}

#[test]
fn links_need_processes_and_a_scenario_must_ask_for_them() {
    let lab = Lab::bare();
    lab.run("run split-brain --backend docker").exits(4).says("local processes").never_says("starting");
    lab.run("run split-brain --image mongo:8.0").exits(4).says("local processes").never_says("starting");
    lab.run("run hot-wallets --member-rtt 2ms --uri mongodb://127.0.0.1:1").exits(4).says("without --uri");
    lab.run("run hot-wallets --member-rtt 2ms --members 1").exits(2).says("only one");
    lab.run("run step-down --members 1").exits(2).says("at least 3 members");
    lab.script("lab.partition('primary');", "").exits(2).says("cluster = { links: true }");
}

#[test]
fn ctrl_c_and_kill_9_during_a_partition_leave_nothing_and_a_kept_cluster_as_it_was() {
    let lab = Lab::with_room();
    let uri = lab.run("up --members 1").exits(0).out.trim().to_owned();
    let before = condition(&uri);
    let kept = lab.servers();
    lab.write("s.js", linked("lab.partition('primary'); print('cut'); sleep(1e5);"));
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        lab.start("run s.js").until_it_says("cut\n").signal(signal);
        until("its servers are gone", || lab.servers() == kept && lab.cluster_folders() == 1);
    }
    assert_eq!(condition(&uri), before);
}

#[test]
fn a_program_gets_its_round_trip_too() {
    let lab = Lab::with_processes();
    let program = on_python("docs/examples/charge.py");
    judge(&lab, &format!("--rtt 40ms --trial 3 -- {program}"), 1, "duplicated").says("a round trip of 40 ms");
    assert!(number(&lab.table("summary.csv")[0], "measured_rtt_ms") > 35.0);
}
