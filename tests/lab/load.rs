//! Strategies, arrivals and the figures of a load.

use crate::support::{Lab, column, hot_wallets_with, number, output_of, python, repository};

#[test]
fn the_files_of_a_run_agree_with_each_other() {
    let lab = Lab::on_cluster();
    lab.run("run hot-wallets --strategy core,cb,plain --requests 40 --label 'a label' --seed 7")
        .exits(0)
        .says("too few samples");
    let attempts = lab.table("attempts.csv");
    let errors = lab.table("errors.csv");
    for trial in lab.table("summary.csv") {
        let ours = || attempts.iter().filter(|row| row["trial"] == trial["trial"]);
        let counted = |file: &[crate::support::Row]| {
            file.iter().filter(|row| row["trial"] == trial["trial"]).map(|row| number(row, "count")).sum::<f64>()
        };
        assert_eq!(ours().count() as f64, number(&trial, "attempts"));
        assert_eq!(ours().filter(|row| row["outcome"] == "committed").count() as f64, number(&trial, "committed"));
        assert_eq!(ours().filter(|row| row["code"] == "112").count() as f64, counted(&errors));
        assert_eq!(counted(&lab.table("conflicts.csv")), counted(&errors));
        assert_eq!(number(&trial, "committed") + number(&trial, "failed"), 160.0);
        let is_plain = trial["strategy"] == "plain";
        assert_eq!(trial["server_committed"], if is_plain { "0" } else { &trial["committed"] });
        assert_eq!(trial["duplicated"], if is_plain { "" } else { "0" });
    }
    let samples = lab.table("server.csv");
    for counter in
        ["transactions_started", "write_conflicts", "write_tickets_available", "cache_bytes", "replication_lag_ms"]
    {
        assert!(samples.iter().filter(|row| row["counter"] == counter).count() >= 18, "{counter}");
    }
    assert_eq!((lab.meta()["seed"].as_u64(), lab.meta()["format"].as_u64()), (Some(7), Some(1)));
    lab.run("show 'a label'")
        .exits(0)
        .says("of core's requests failed with WriteConflict (112), most at hot-wallets.js:2");
}

#[test]
fn another_hdr_histogram_gets_the_same_percentiles() {
    let lab = Lab::on_cluster();
    let python = python();
    // The first trial has no interval at time zero, and the second has one.
    hot_wallets_with(&lab, "export const params = { ...wallets.params, late: [1100, 0] }; let calls = 0;
        export function transaction(db, request, { late }) { if (!calls++) sleep(late); wallets.transaction(db, request); }");
    lab.run("run s.js --strategy cb --duration 2s --warmup 300ms --repeat 2").exits(0);
    for row in lab.table("summary.csv") {
        let mut command = lab.program(python);
        command.arg(repository("tests/programs/percentiles.py")).arg(lab.latest("latency.hlog"));
        let theirs = output_of(command.arg(format!("committed-{}", row["trial"])));
        assert_eq!(theirs, ["p50_ms", "p95_ms", "p99_ms", "max_ms"].map(|name| row[name].as_str()).join(" "));
    }
}

#[test]
fn one_seed_gives_every_strategy_the_same_requests_and_each_repeat_others() {
    let lab = Lab::on_cluster();
    let verify = "export const verify = (db, params, { committed }) => {
        check('all commit', [...committed].length, 12);
        observe('requests', [...committed].map((request) => JSON.stringify(request)).sort().join());
    };";
    hot_wallets_with(&lab, verify);
    lab.run("run s.js --strategy loop,cb,queue --requests 3 --repeat 4 --seed 5").exits(0);
    let trials = lab.table("summary.csv");
    let drawn: Vec<_> = lab.table("checks.csv").into_iter().filter(|row| row["name"] == "requests").collect();
    for (a, b) in (0..12).flat_map(|a| (0..a).map(move |b| (a, b))) {
        assert_eq!(drawn[a]["actual"] == drawn[b]["actual"], trials[a]["repeat"] == trials[b]["repeat"]);
    }
    assert!(column(&trials, "repeat").is_sorted());
    assert!(column(&trials, "strategy").chunks(3).any(|round| round != ["loop", "cb", "queue"]));
}

#[test]
fn a_load_that_commits_nothing_is_inconclusive_and_says_why() {
    let lab = Lab::on_cluster();
    for (from, to, why) in [
        ("debit = db.wallets", "debit = db.walets", "the collection `walets` does not exist: did you mean `wallets`?"),
        ("db.wallets.insertMany", "db.walets.insertMany", r#"by reject("insufficient funds")"#),
        ("$inc: { balance: -amount }", "$icn: { balance: -amount }", "by error 9: Unknown modifier"),
    ] {
        lab.edit("hot-wallets", from, to).run("run hot-wallets --strategy cb --requests 5").exits(4).says(why);
    }
    for (body, why) in [
        ("db.wallets.updateOne({ id: 1 }, { $set: { a: 1 } });", "no write matched a document"),
        ("", "made no database call"),
    ] {
        hot_wallets_with(&lab, &format!("export function transaction(db) {{ {body} }} export function verify() {{}}"));
        lab.run("run s.js --strategy cb --requests 5").exits(4).says(why);
    }
}

#[test]
fn a_stall_shows_in_the_percentiles_at_a_fixed_rate() {
    let lab = Lab::on_cluster();
    hot_wallets_with(
        &lab,
        "export function meanwhile(lab) { sleep(3000); const f = lab.pause('secondaries'); sleep(2000); f.undo(); }",
    );
    lab.run("run s.js --strategy cb --rate 25 --duration 10s --set wallets=1000 --seed 1 --require 'p95_ms<1000'")
        .exits(1)
        .says("✗ p95_ms<1000");
    let row = &lab.table("summary.csv")[0];
    assert!(number(row, "p95_ms") > 1000.0 && (200.0..300.0).contains(&number(row, "requests")), "{row:?}");
}

#[test]
fn a_request_past_its_deadline_never_starts_and_the_rate_is_not_reached() {
    let lab = Lab::on_cluster();
    hot_wallets_with(
        &lab,
        "export function transaction(db, request) { sleep(200); wallets.transaction(db, request); }",
    );
    lab.run("run s.js --strategy loop,cb --clients 1 --rate 50 --requests 30 --deadline 300ms")
        .exits(0)
        .says("was not reached");
    for row in lab.table("summary.csv") {
        assert!(
            number(&row, "failed") >= 15.0 && row["attempts"] == row["committed"] && row["requests"] == "30",
            "{row:?}"
        );
    }
    assert!(lab.table("attempts.csv").iter().all(|row| number(row, "start_ms") - number(row, "due_ms") < 301.0));
}

#[test]
fn the_warm_up_is_left_out_of_the_percentiles_and_of_nothing_else() {
    let lab = Lab::on_cluster();
    let slow_start = "let calls = 0;
        export function transaction(db, request) { if (++calls === 1) sleep(3000); wallets.transaction(db, request); }";
    hot_wallets_with(&lab, slow_start);
    lab.run(
        "run s.js --strategy cb --clients 1 --requests 10 --warmup 2s --require committed==10 --require 'max_ms<3000'",
    )
    .exits(0);
    lab.run("run hot-wallets --strategy cb --requests 1 --warmup 1h --require 'p50_ms<9'").exits(4).says("empty cell");
}

#[test]
fn the_hot_documents_are_those_that_the_skew_favours() {
    let lab = Lab::on_cluster();
    let done =
        lab.run("run hot-wallets --strategy loop --clients 8 --requests 25 --set wallets=1000 --set skew=2").exits(0);
    done.says(r#"Documents with most conflicts: wallets {"_id":0}"#).says(r#"wallets {"_id":1}"#);
}

#[test]
fn a_commit_that_may_have_landed_is_unknown_whatever_its_labels() {
    let lab = Lab::on_cluster();
    // What the fault is, how often it fires, and the outcome and commit retries of core, loop and cb.
    for (fault, times, expected) in [
        ("writeConcernError: { code: 100, errmsg: 'x' }", 1, ["unknown 0", "unknown 0", "unknown 0"]),
        ("writeConcernError: { code: 64, errmsg: 'x' }", 2, ["unknown 0", "committed 2", "committed 2"]),
        ("closeConnection: true", 1, ["committed 1", "committed 1", "committed 1"]),
        ("errorCode: 112", 1, ["failed 0", "committed 0", "committed 0"]),
    ] {
        let exports = format!(
            "export function meanwhile(lab) {{
                lab.failCommand({{ failCommands: ['commitTransaction'], {fault} }}, {{ times: {times} }});
                lab.db.wallets.insertOne({{ _id: 'armed', balance: 0 }});
            }}
            export function transaction(db, request) {{
                if (!db.wallets.findOne({{ _id: 'armed' }})) reject('not yet');
                wallets.transaction(db, request);
            }}
            export const verify = () => {{}};"
        );
        hot_wallets_with(&lab, &exports);
        lab.run("run s.js --clients 1 --rate 20 --duration 2s --seed 1").never_says("✗");
        let attempts = lab.table("attempts.csv");
        let outcome = |trial: &crate::support::Row| {
            let odd = ["unknown", "failed"].into_iter().find(|outcome| trial[*outcome] != "0");
            assert!(
                attempts
                    .iter()
                    .any(|row| row["trial"] == trial["trial"] && row["outcome"] == odd.unwrap_or("committed"))
            );
            format!("{} {}", odd.unwrap_or("committed"), trial["commit_retries"])
        };
        assert_eq!(lab.table("summary.csv").iter().map(outcome).collect::<Vec<_>>(), expected, "{fault}");
    }
}

#[test]
fn without_a_transaction_a_request_that_stops_after_a_write_is_unknown() {
    let lab = Lab::on_cluster();
    let exports = "let calls = 0;
        export function transaction(db, request) {
            if (++calls === 1) reject('before');
            wallets.transaction(db, request);
            if (calls === 2) reject('after');
        }";
    hot_wallets_with(&lab, exports);
    lab.run("run s.js --strategy plain,cb --clients 1 --requests 3").exits(0).never_says("another client");
    assert_eq!(
        column(&lab.table("attempts.csv"), "outcome"),
        ["rejected", "unknown", "committed", "rejected", "rejected", "committed"]
    );
}

#[test]
fn another_clients_transactions_are_noticed() {
    let lab = Lab::on_cluster();
    hot_wallets_with(&lab, "export function meanwhile(lab) { lab.db.c.findOne(); print('running'); }");
    let running = lab.start("run s.js --strategy cb --rate 10 --duration 4s").until_it_says("running\n");
    // A second lab that knows the cluster only by its address, so that it does not wait its turn.
    let other = Lab::offline().with("LAB_URI", lab.uri());
    other
        .script("const s = lab.session('s'); s.withTransaction(() => s.db.c.insertOne({})); check('a', true);", "")
        .exits(0);
    running.wait().exits(0).says("another client probably ran transactions").never_says("✓ attempts match");
}

#[test]
fn a_client_that_cannot_keep_up_says_that_it_is_the_bottleneck() {
    let lab = Lab::on_cluster();
    hot_wallets_with(
        &lab,
        "export function transaction(db, request) { for (let i = 0; i < 3e6; i++); wallets.transaction(db, request); }",
    );
    lab.run("run s.js --strategy cb --requests 5 --set wallets=1000")
        .exits(0)
        .says("lab itself was the bottleneck")
        .says("--threads");
}

#[test]
fn an_operation_that_gets_no_reply_ends_the_load() {
    let lab = Lab::on_cluster();
    hot_wallets_with(&lab, "export function meanwhile(lab) { lab.pause('secondaries'); }");
    lab.run("run s.js --strategy cb --clients 1 --duration 1min --timeout 1s")
        .exits(4)
        .says("no reply to commitTransaction within 1s");
    assert_eq!(lab.table("summary.csv")[0]["unknown"], "1");
}

#[test]
fn a_meanwhile_that_comes_too_late_shows_nothing() {
    let lab = Lab::on_cluster();
    hot_wallets_with(&lab, "export function meanwhile(lab) { sleep(1e6); lab.stepDown(); }");
    lab.run("run s.js --strategy cb --requests 2").exits(4).says("ended before `meanwhile`");
    lab.run("run failover-under-load --strategy cb --requests 5").exits(4).says("ended before");
    hot_wallets_with(
        &lab,
        "export function meanwhile(lab) { until('never', () => lab.db.c.findOne()); lab.stepDown(); }",
    );
    lab.run("run s.js --strategy cb --requests 5").exits(4).says("ended before `meanwhile`");
}

#[test]
fn a_retry_loop_that_never_reaches_the_server_can_be_interrupted() {
    let lab = Lab::on_cluster();
    let exports = "let calls = 0;
        export function transaction(db) { if (++calls === 9) print('spinning'); db.c.insertOne({}, { writeConcern: { w: 1 } }); }";
    hot_wallets_with(&lab, exports);
    lab.start("run s.js --strategy rerun --deadline 1h")
        .until_it_says("spinning")
        .signal(nix::sys::signal::Signal::SIGINT)
        .exits(130);
}
