//! Figures that do not mislead, on one hot counter.

use crate::support::{Lab, hot_wallets_with, number};

fn counter() -> Lab {
    Lab::on_cluster().with_cases()
}

#[test]
fn a_requirement_names_each_variant_that_misses_it_and_a_heading_lists_a_sweep() {
    let lab = counter();
    let done = lab.run("run counter.js --clients 8,128 --requests 1 --strategy core --require 'p99_ms<0.01'").exits(1);
    let done = done.says("8 or 128 clients");
    for row in lab.table("summary.csv") {
        assert!(done.out.contains(&format!("core clients={}: {}", row["clients"], row["p99_ms"])), "{done}");
    }
}

#[test]
fn the_deadline_is_blamed_for_the_requests_that_it_ends() {
    counter()
        .run("run counter.js --deadline 20ms --clients 16 --requests 5 --strategy cb,loop")
        .exits(0)
        .says("of cb's requests; until then")
        .says("The deadline ended")
        .never_says("requests failed");
}

#[test]
fn more_clients_are_not_advised_against_conflicts() {
    counter()
        .run("run counter.js --rate 3000 --requests 15")
        .exits(0)
        .says("was not reached")
        .says("conflicts are the limit")
        .never_says("--clients");
}

#[test]
fn rejections_stand_apart_and_the_conflicts_of_plain_are_shown() {
    let lab = counter();
    lab.run("run counter.js --set stock=40 --strategy cb,plain --require failed_percent==0")
        .exits(0)
        .says("The scenario rejected 75% of cb's requests (sold out")
        .says("Those answers took")
        .says("server conflicts")
        .never_says("not committed");
    assert!(lab.table("summary.csv").iter().all(|row| number(row, "rejected_p50_ms") > 0.0));
}

#[test]
fn a_loop_inside_the_transaction_shows_as_calls_and_hot_documents_are_of_each_variant() {
    let lab = Lab::on_cluster();
    let exports = "export function transaction(db, request) { for (const _ of [1, 2, 3]) db.wallets.findOne(); wallets.transaction(db, request); }";
    hot_wallets_with(&lab, exports);
    lab.run("run s.js --strategy loop --set wallets=2,3 --requests 10")
        .exits(0)
        .says("calls/request")
        .says("Documents with most conflicts in loop wallets=2")
        .says("Documents with most conflicts in loop wallets=3");
}

#[test]
fn an_outage_leads_the_result_and_the_report() {
    let lab = Lab::on_cluster();
    let exports = "export function meanwhile(lab) { const f = lab.pause('secondaries'); sleep(1500); f.undo(); }";
    hot_wallets_with(&lab, exports);
    let done = lab.run("run s.js --strategy cb --duration 3s --threads 2").exits(0);
    assert!(done.out.lines().nth(2).unwrap().starts_with("The longest time without a commit was"), "{done}");
    assert!(number(&lab.table("summary.csv")[0], "longest_gap_ms") > 1400.0);
    lab.run("report -o page.html").exits(0);
    assert!(std::fs::read_to_string(lab.path("page.html")).unwrap().contains("</strong> The longest time without"));
}
