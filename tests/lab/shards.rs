//! Sharded clusters.

use bson::doc;
use nix::sys::signal::Signal;

use crate::docker::alone_in_docker;
use crate::need;
use crate::support::image::DOCKER;
use crate::support::programs::{case, judge};
use crate::support::servers::{admin, databases};
use crate::support::{Lab, Row, column, entries, number, script, until};

#[test]
fn loads_are_counted_at_the_router_and_audited_on_every_shard() {
    let lab = Lab::with_room();
    let uri = lab.run("up --shards 2").exits(0).out.trim().to_owned();
    lab.run("status").exits(0).says("2 shards of 1 member").says("shard-2").says("mongos").never_says("healthy");
    lab.run("up --shards 3").exits(2).says("lab down");

    lab.run("run hot-wallets --shards 2 --strategy cb --requests 20")
        .exits(0)
        .says("✓ exactly once")
        .says("in two phases");
    let hot = &lab.table("summary.csv")[0];
    assert_eq!(hot["attempts"], hot["server_started"]);
    assert!(
        (1.0..80.0).contains(&number(hot, "server_two_phase")) && number(hot, "server_write_conflicts") > 0.0,
        "{hot:?}"
    );

    lab.run("run double-charge --shards 2 --strategy rerun,cb --requests 20").exits(0);
    let ledger: Vec<Row> =
        lab.table("checks.csv").into_iter().filter(|it| it["name"] == "no order is charged twice").collect();
    assert_eq!(column(&lab.table("summary.csv"), "duplicated"), column(&ledger, "actual"));
    assert!(number(&ledger[0], "actual") > 0.0);

    lab.run(&format!("run cross-shard-read --uri {uri}")).exits(0);
    lab.write("s.js", format!("export const cluster = {{ shards: 3 }};\n{}", script("check('it ran', true);")));
    lab.run(&format!("run s.js --uri {uri}")).exits(4).says("needs 3 shards").never_says("starting");
    lab.run("down").exits(0);
    lab.assert_nothing_is_left();
}

#[test]
fn ctrl_c_and_kill_9_with_a_transaction_prepared_leave_a_kept_cluster_healthy() {
    let lab = Lab::with_room();
    let uri = lab.run("up --shards 2").exits(0).out.trim().to_owned();
    let before = databases(&uri);
    lab.edit("two-phase-commit", "dead.undo();", "print('prepared'); sleep(1e5);");
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        lab.start("run two-phase-commit").until_it_says("prepared\n").signal(signal);
        let journal = entries(lab.home.join("clusters")).find(|it| it.is_dir()).unwrap().join("undo.json");
        until("everything is undone", || std::fs::read_to_string(&journal).unwrap() == "[]");
        assert_eq!(databases(&uri), before);
    }
    assert_eq!(admin(&uri, doc! { "listShards": 1 }).get_array("shards").unwrap().len(), 2);
    lab.run("run cross-shard-read").exits(0).says("using the running cluster");
}

#[test]
fn a_race_across_shards_tries_the_orders_that_a_replica_set_leaves_out() {
    let lab = Lab::with_processes();
    let actors = "export const about = 'a race';
        import { balance, transfer } from './scenarios/lib/bank.js';
        export { setup } from './scenarios/lib/shards.js';
        export const actors = {
          audit: (s) => s.withTransaction(() => balance(s.db, 'ann') + balance(s.db, 'dan')),
          pay: (s) => s.withTransaction(() => transfer(s.db, 'ann', 'dan', 100)),
        };";
    lab.edit("hot-wallets", "", "").write("s.js", actors);
    lab.run("run s.js --members 1").exits(0);
    lab.run("run s.js --shards 2").exits(1).says("value is 2100, not 2000").says("--shards 2 --schedule");
}

#[test]
fn programs_are_judged_and_raced_through_a_router() {
    let lab = Lab::with_processes();
    let line = case("taxed_again", "--shards 2");
    judge(&lab, &line, 1, "wrong-data safe safe safe wrong-data").says("balance is 860, not 880");
    lab.run(&format!("race {}", case("read_then_write", "--shards 2"))).exits(1).says("balance is 900. One after");
}

#[test]
fn shards_work_in_docker_and_links_do_not() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    lab.run("run two-phase-commit split-brain").exits(4).says("2 shards of 1 member in Docker").says("held: saved");
    lab.assert_nothing_is_left();
}

#[test]
fn a_cluster_whose_record_has_no_topology_is_found_used_and_removed() {
    let lab = Lab::with_room();
    lab.run("up").exits(0);
    let path = entries(lab.home.join("clusters")).find(|it| it.is_dir()).unwrap().join("cluster.json");
    let mut record: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    record.as_object_mut().unwrap().retain(|key, _| !["topology", "relay_ports"].contains(&key.as_str()));
    std::fs::write(path, record.to_string()).unwrap();
    lab.run("run compensation").exits(0).says("using the running cluster");
    lab.run("down").exits(0);
    lab.assert_nothing_is_left();
}
