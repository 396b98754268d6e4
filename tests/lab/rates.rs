//! Ramps, and `--find-rate`.

use crate::support::{Lab, hot_wallets_with, number};

/// Every request sleeps 0.4 s, so that 16 clients make 40 a second and a busy server changes that little.
fn slow(lab: &Lab, more: &str) {
    let transaction = "export function transaction(db, request) { sleep(400); wallets.transaction(db, request); MORE }";
    hot_wallets_with(lab, &transaction.replace("MORE", more));
}

#[test]
fn a_ramp_has_more_arrivals_late_and_shows_latency_against_the_rate() {
    let lab = Lab::on_cluster();
    lab.run("run hot-wallets --strategy cb --set wallets=1000 --rate 0..100 --duration 2s --seed 1")
        .exits(0)
        .says("80–100");
    let first_attempts = lab.table("attempts.csv").into_iter().filter(|row| row["attempt"] == "1");
    let (early, late): (Vec<_>, Vec<_>) = first_attempts.partition(|row| number(row, "due_ms") < 1000.0);
    assert!((12..38).contains(&early.len()) && (55..95).contains(&late.len()), "{} {}", early.len(), late.len());
    lab.run("report -o page.html").exits(0);
    assert!(std::fs::read_to_string(lab.path("page.html")).unwrap().contains("Latency against the rate"));
    lab.run("run hot-wallets --rate 10..100").exits(2).says("--duration");
}

#[test]
fn the_search_brackets_the_limit_confirms_it_and_names_it() {
    let lab = Lab::on_cluster();
    slow(&lab, "");
    let done = lab
        .run("run s.js --strategy cb --clients 16 --set wallets=10000 --find-rate --rate 160 --duration 2s --seed 1");
    let done = done.exits(0).says("the clients fell behind").says("to confirm it");
    let found = &lab.table("rates.csv")[0];
    let trials = lab.table("summary.csv");
    let passed = number(found, "passed_rate");
    let failed = number(found, "failed_rate");
    assert!(passed < 55.0 && passed < failed && failed <= 1.1 * passed, "{done}");
    let last = trials.last().unwrap();
    assert_eq!((number(last, "rate"), &last["repeat"][..]), (passed, "2"));
    assert!(number(&trials[0], "requests") < 200.0, "the hopeless first trial was cut short: {trials:?}");
}

#[test]
fn failed_requests_are_no_way_to_pass() {
    let lab = Lab::on_cluster();
    slow(&lab, "if (request.amount % 2) db.wallets.insertOne({ _id: 0 });");
    let line = "run s.js --strategy cb --clients 40 --set wallets=10000 --find-rate --rate 20 --duration 1s --seed 1 --require 'p50_ms<5000'";
    lab.run(line).exits(1).says("No rate was found").says("failed_percent was");
    assert_eq!(lab.table("rates.csv")[0]["passed_rate"], "");
}

#[test]
fn a_broken_invariant_stops_the_search_with_no_rate() {
    let lab = Lab::on_cluster();
    slow(&lab, "db.wallets.updateOne({ _id: request.to }, { $inc: { balance: 1 } });");
    lab.run("run s.js --strategy cb --clients 40 --set wallets=10000 --find-rate --rate 10 --duration 1s --seed 1")
        .exits(1)
        .says("✗ the total is conserved");
    assert_eq!((lab.table("summary.csv").len(), &lab.table("rates.csv")[0]["passed_rate"][..]), (1, ""));
}

#[test]
fn slow_requests_and_a_type_that_is_never_drawn_are_no_reason_to_fail_a_rate() {
    let lab = Lab::on_cluster();
    let mix = "export const about = 'a mix'; export const load = { strategy: ['plain'], clients: 90 };
        export const mix = {
          slow: { weight: 1, transaction(db) { sleep(700); db.c.insertOne({}); } },
          rare: { weight: 1e-9, transaction() {} },
        };";
    lab.write("s.js", mix)
        .run("run s.js --find-rate --rate 40 --duration 1s --seed 1")
        .exits(0)
        .says("too few clients")
        .never_says("nothing was checked");
    assert!(number(&lab.table("rates.csv")[0], "passed_rate") >= 40.0);
}
