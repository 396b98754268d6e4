//! `lab compare`.

use crate::support::{Lab, Row, column, rows, script};

/// A sheet of one strategy whose p99 is near `p99`, and whose other figures do not change.
fn sheet(strategy: &str, repeats: u32, p99: f64, committed: u32) -> String {
    let row = |trial| format!("{trial},{strategy},4,1200,{committed},{:.4}\n", p99 + f64::from(trial) * 0.0123);
    "trial,strategy,clients,requests,committed,p99_ms\n".to_owned() + &(1..=repeats).map(row).collect::<String>()
}

#[test]
fn fail_if_worse_fails_only_on_evidence() {
    let lab = Lab::offline();
    for (baseline, other, exit, says) in [
        (sheet("cb", 7, 100.0, 1200), sheet("cb", 7, 130.0, 1200), 1, "worse by more than 10%: p99_ms of cb"),
        (sheet("cb", 7, 100.0, 1200), sheet("cb", 7, 105.0, 1200), 0, "worse in p99 ms (+5.0%)"),
        (sheet("cb", 7, 100.0, 1200), sheet("cb", 7, 50.0, 1200), 0, "better in p99 ms (-50.0%)"),
        (sheet("cb", 7, 100.0, 1200), sheet("cb", 7, 50.0, 600), 1, "cannot tell in p99 ms"),
        (sheet("cb", 2, 100.0, 1200), sheet("cb", 2, 900.0, 1200), 4, "--repeat 4"),
        (sheet("cb", 7, 100.0, 1200), sheet("loop", 7, 100.0, 1200), 4, "no variants"),
        (sheet("cb", 7, 100.0, 1200), sheet("cb", 7, 100.0, 1200).replace("1200", ""), 4, "too few repeats"),
        (
            sheet("backoff:cap=1s", 7, 100.0, 1200),
            sheet("backoff:cap=1s", 7, 100.0, 1200).to_uppercase(),
            0,
            "no difference",
        ),
    ] {
        lab.write("a.csv", baseline)
            .write("b.csv", other)
            .run("compare a.csv b.csv --fail-if-worse 10")
            .exits(exit)
            .says(says);
    }
}

#[test]
fn variants_match_on_what_varies_within_a_run_and_the_rest_is_what_is_compared() {
    let lab = Lab::on_cluster();
    lab.run("run hot-wallets --strategy cb --clients 1,2 --requests 5 --label few").exits(0);
    lab.run("compare").exits(2).says("only one run of hot-wallets");
    lab.run("run compensation").exits(0);
    lab.run("run hot-wallets --strategy cb --clients 2,3 --requests 5 --set wallets=50").exits(0);
    let done =
        lab.run("compare").exits(0).says("few").says("cb clients=1 in A has no counterpart").says("Too few repeats");
    assert!(done.out.lines().any(|line| line.split_whitespace().eq(["wallets", "5", "50"])), "{done}");

    let table = rows(&lab.run("compare --format csv").exits(0).out);
    assert!(
        table.len() == 6 && table.iter().all(|row| row["variant"] == "cb clients=2" && row["verdict"] == "cannot tell")
    );
    let json: serde_json::Value = serde_json::from_str(&lab.run("compare --format json").out).unwrap();
    let [baseline, value, change] = ["baseline", "value", "change_percent"].map(|name| json[2][name].as_f64().unwrap());
    assert_eq!(baseline.to_string(), table[2]["baseline"].trim_end_matches(".0"));
    assert!((change - 100.0 * (value / baseline - 1.0)).abs() < 0.01);
    lab.run("compare --format markdown").exits(0).says("| cb clients=2 | commits/s |");
}

#[test]
fn scripted_runs_show_their_checks_side_by_side() {
    let lab = Lab::on_cluster();
    lab.write(
        "s.js",
        format!(
            "export const params = {{ n: 1 }};\n{}",
            script("check('same', true); check('one', params.n, 1); observe('n', params.n);")
        ),
    );
    lab.run("run s.js").exits(0);
    lab.run("run s.js --set n=3").exits(1);
    assert_eq!(lab.run("compare").exits(0).out.matches("← differs").count(), 2);
    let table: Vec<Row> = rows(&lab.run("compare --format csv").out);
    assert_eq!(column(&table, "verdict"), ["cannot tell", "worse", "cannot tell"]);
    assert_eq!(column(&table, "value"), ["held", "violated", "3"]);
}
