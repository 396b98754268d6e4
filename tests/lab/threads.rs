//! `--threads`, and queues.

use crate::support::{Lab, column, hot_wallets_with, number};

#[test]
fn one_and_two_threads_make_the_same_requests_with_the_same_checks() {
    let lab = Lab::on_cluster();
    let exports = "
        export function transaction(db, request) {
          wallets.transaction(db, request);
          observe('amount', request.amount);
          check('it ran', true);
        }
        export function verify(db, params, history) {
          wallets.verify(db, params, history);
          observe('requests', [...history.committed].map((it) => `${it.from}${it.to}:${it.amount}`).sort().join());
        }";
    hot_wallets_with(&lab, exports);
    let run = |threads| {
        let done =
            lab.run(&format!("run s.js --strategy loop,queue --clients 5 --requests 8 --seed 3 --threads {threads}"));
        done.exits(0).says("✓ attempts match the server's count\n").says("✓ exactly once\n").says("✓ it ran");
        let summary = lab.table("summary.csv");
        assert_eq!(column(&summary, "attempts"), column(&summary, "server_started"));
        assert_eq!(
            (&summary[1]["attempts"][..], &summary[1]["latency_samples"][..]),
            ("40", "40"),
            "one queue for all threads"
        );
        assert_eq!(lab.table("attempts.csv").len() as f64, number(&summary[0], "attempts") + 40.0);
        let amounts = lab.table("checks.csv").into_iter().rfind(|row| row["name"] == "amount").unwrap();
        (lab.observed("requests"), amounts["actual"].clone())
    };
    let one = run(1);
    let two = run(2);
    assert!(one.1.starts_with(r#"{"count":40,"least":"#), "{one:?}");
    assert_eq!(one, two);
}

#[test]
fn a_violation_or_a_mistake_on_any_thread_is_the_trials() {
    let lab = Lab::on_cluster();
    let body =
        |line| format!("export function transaction(db, request) {{ wallets.transaction(db, request); {line} }}");
    hot_wallets_with(&lab, &body("check('it is small', request.amount < 900);"));
    lab.run("run s.js --strategy cb --requests 10 --seed 1 --threads 4").exits(1).says("✗ it is small");
    hot_wallets_with(&lab, &body("if (request.amount >= 900) null.x;"));
    lab.run("run s.js --strategy cb --requests 10 --seed 1 --threads 4").exits(2).says("s.js:3");
}

#[test]
fn queues_in_several_instances_conflict_again() {
    let lab = Lab::on_cluster();
    lab.run("run hot-wallets --strategy queue,queue:instances=4 --requests 20").exits(0);
    let summary = lab.table("summary.csv");
    assert!(summary[0]["attempts"] == "80" && number(&summary[1], "attempts") > 80.0, "{summary:?}");
    lab.run("run hot-wallets --strategy queue:instances=0").exits(2).says("at least 1");
}
