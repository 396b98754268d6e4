//! `lab api` with no `--serve`, on the Node suites of `tests/suites/node`.

use crate::api::{api, findings};
use crate::support::servers::mongod;
use crate::support::{Lab, column};

/// It has the packages for every folder of Node tests.
pub const SUITES: &str = "tests/suites/node";

pub fn with_files_of(folder: &str) -> Lab {
    Lab::for_programs().with_files_of(folder).with_node_modules(SUITES, "")
}

/// A pause that has spoilt its test would have made the suite run a third time.
#[track_caller]
fn assert_all_was_tried_in_one_rerun(lab: &Lab) {
    assert_eq!(column(&lab.table("gaps.csv"), "reason"), [""; 0]);
    assert!(lab.latest("output/rerun-1.log").exists() && !lab.latest("output/rerun-2.log").exists());
}

#[test]
fn the_wallets_give_their_two_bugs_under_jest_and_hold_when_fixed() {
    let lab = with_files_of("docs/examples/wallets");
    api(&lab, "-- npm test").exits(1).says("tried 2 of 2 routes").says("a lock in memory").never_says("suite exited");
    let of_the_lost_update = ["race POST /payouts + POST /top-ups", "race POST /top-ups + POST /top-ups"];
    assert_eq!(findings(&lab), [&["half-done POST /payouts"][..], &of_the_lost_update].concat());
    assert_all_was_tried_in_one_rerun(&lab);
    let rows = lab.table("findings.csv");
    assert_eq!(column(&rows, "culprit"), ["stale-save app.js:23", "stale-save app.js:23", "writes-apart app.js:28"]);
    assert_eq!(column(&rows, "cause"), ["1", "1", "2"]);

    let flawed = std::fs::read_to_string(lab.path("app.js")).unwrap();
    let (start, rest) = flawed.split_once("post(\"/top-ups\"").unwrap();
    let end = rest.split_once("module.exports").unwrap().1;
    let fixed = r#"
        post("/top-ups", async (owner, { amount }) => {
          const wallet = await Wallet.findOneAndUpdate({ owner }, { $inc: { balance: amount } }, { returnDocument: "after" });
          return { balance: wallet.balance };
        });
        post("/payouts", async (owner, { amount }) => {
          await mongoose.connection.transaction(async (session) => {
            await Entry.create([{ owner, amount }], { session });
            await Wallet.updateOne({ owner }, { $inc: { balance: -amount } }, { session });
          });
          await outside.sendMail(owner);
          return {};
        });"#;
    lab.write("app.js", format!("{start}{fixed}\nmodule.exports{end}"));
    api(&lab, "-- npm test").exits(0).says("tried 2 of 2 routes");
}

#[test]
fn vitest_with_typescript_fetch_and_fastifys_inject() {
    let lab = with_files_of("tests/suites/node");
    api(&lab, "--faults lost-write -- vitest run --maxWorkers 2").exits(1).never_says("suite exited");
    for route in ["POST /top-ups", "POST /injected", "POST /after-it"] {
        assert!(findings(&lab).contains(&format!("race {route} + {route}")), "{:?}", findings(&lab));
    }
    // Each file has an app of its own.
    assert!(
        column(&lab.table("gaps.csv"), "reason")
            .iter()
            .all(|it| it.contains("the app of its own test") && it.contains("404"))
    );
    assert!(!lab.latest("output/rerun-2.log").exists());
}

#[test]
fn mocha_in_parallel_with_chai_http_sinon_and_nock_and_only_reruns_one_test() {
    let lab = with_files_of("tests/suites/node");
    let suite = "-- mocha --parallel --jobs 2 chai.mocha.mjs wipes.mocha.mjs";
    api(&lab, &format!("--faults lost-write {suite}")).exits(1).never_says("suite exited");
    for route in ["POST /top-ups", "POST /rates"] {
        assert!(findings(&lab).contains(&format!("race {route} + {route}")), "{:?}", findings(&lab));
    }
    assert!(!lab.latest("output/rerun-2.log").exists());

    let rows = lab.table("findings.csv");
    let id = &rows.iter().find(|row| row["routes"] == "POST /rates + POST /rates").unwrap()["finding"];
    api(&lab, &format!("--only {id} {suite}")).exits(1).says(id);
    let rerun = std::fs::read_to_string(lab.latest("output/rerun-1.log")).unwrap();
    assert!(rerun.contains("paused before POST /rates") && !rerun.contains("topped up"), "{rerun}");
}

fn with_memory_servers() -> Lab {
    let lab = with_files_of("tests/suites/node").with("MONGOMS_SYSTEM_BINARY", mongod());
    lab.with("MONGOMS_SYSTEM_BINARY_VERSION_CHECK", "false")
}

#[test]
fn node_test_with_a_memory_server_for_each_file_and_an_app_that_dies() {
    let lab = with_memory_servers();
    let suite = "-- node --test --test-concurrency 2 top_up.node.cjs dies.node.cjs";
    api(&lab, &format!("--faults lost-write {suite}")).exits(1).never_says("suite exited");
    let found = findings(&lab);
    for (outcome, path) in [("race", "top-ups"), ("server-error", "exits"), ("server-error", "rejects")] {
        assert!(found.contains(&format!("{outcome} POST /{path} + POST /{path}")), "{found:?}");
    }
    assert!(!lab.latest("output/rerun-2.log").exists());

    let lab = lab.with("OWN_REPLICA_SET", "1");
    api(&lab, suite).exits(4).says("a replica set of their own").says("MONGODB_URI");
}

#[test]
fn an_old_driver_gets_its_faults_and_its_races_are_a_gap() {
    let lab = with_files_of("tests/suites/node").with("MONGOOSE", "old-mongoose");
    let script = "NODE_OPTIONS='--no-deprecation --no-warnings' jest --maxWorkers=2 --testRegex old_driver";
    lab.write("package.json", format!(r#"{{"scripts": {{"test": "{script}"}}}}"#));
    api(&lab, "--faults lost-write -- npm test").exits(1).says("driver is too old").never_says("suite exited");
    assert_eq!(findings(&lab), ["half-done POST /payouts"]);
    assert_eq!(lab.table("gaps.csv").len(), 1);
}
