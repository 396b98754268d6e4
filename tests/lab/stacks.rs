//! The wallets of `docs/examples` on each stack give their two bugs, and hold with their `fix.patch`.

use crate::api::{api, findings};
use crate::support::{Done, Lab, column, tools};

/// `build` is a shell line. Gives the run that has found the bugs, with their culprits.
#[track_caller]
fn find_and_fix(lab: &Lab, build: &str, line: &str, [payout, top_up]: [&str; 2]) -> (Done, Vec<String>) {
    lab.shell(build).exits(0);
    let flawed = api(lab, line).exits(1).says("tried 3 of 3 routes").never_says("suite exited").never_says("--ignore");
    let expected =
        [format!("half-done {payout}"), format!("race {payout} + {top_up}"), format!("race {top_up} + {top_up}")];
    assert_eq!(findings(lab), expected, "{flawed}");
    assert_eq!(column(&lab.table("gaps.csv"), "reason"), [""; 0]);
    let mut culprits: Vec<String> = lab.table("findings.csv").into_iter().map(|row| row["culprit"].clone()).collect();
    culprits.dedup();

    lab.shell(&format!("git apply fix.patch && {build}")).exits(0);
    api(lab, line).exits(0).says("tried 3 of 3 routes").never_says("suite exited");
    (flawed, culprits)
}

const PATHS: [&str; 2] = ["POST /wallets/{id}/payouts", "POST /wallets/{id}/top-ups"];

fn with_node(name: &str) -> Lab {
    let project = format!("docs/examples/{name}");
    // First, so that no cluster is kept from other tests during the install.
    tools::node_modules(&project);
    Lab::for_programs().with_project(&project).with_node_modules(&project, "")
}

#[test]
fn nest_with_mongoose_under_jest() {
    let (flawed, culprits) = find_and_fix(&with_node("nest"), "tsc --noEmit", "-- npm test", PATHS);
    assert_eq!(culprits, ["stale-save src/wallets.service.ts:24", "writes-apart src/wallets.service.ts:29"]);
    flawed.says("wallets.updateOne $inc balance: -30, updatedAt");
}

#[test]
fn yoga_through_its_own_fetch_under_vitest() {
    let routes = ["POST /graphql payOut", "POST /graphql topUp"];
    let (_, culprits) = find_and_fix(&with_node("graphql"), "true", "-- npm test", routes);
    assert_eq!(culprits, ["stale-value schema.js:31", "writes-apart schema.js:37"]);
}

#[test]
fn express_with_prisma() {
    let lab = with_node("prisma");
    let unset = api(&lab, "--serve 'env -u DATABASE_URL node server.js' -- npm test").exits(4);
    unset.says("POST /wallets failed with no fault").says("Error [StructuredError]: ");
    let (_, culprits) = find_and_fix(&lab, "true", "--serve 'npm start' -- npm test", PATHS);
    assert_eq!(culprits, ["stale-value server.js:18", "writes-apart server.js:23"]);
}

#[test]
fn spring_boot_with_spring_data() {
    tools::java();
    let lab = Lab::for_programs().with_project("docs/examples/spring");
    let lab = lab.with("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    find_and_fix(&lab, "mvn package", "--serve 'java -jar target/wallets.jar' -- mvn --offline test", PATHS);
}

/// Its requests have a deadline of 10 s, and the driver resends a lost command until then.
#[test]
fn go_with_a_deadline() {
    tools::go();
    let lab = Lab::for_programs().with_project("docs/examples/go");
    find_and_fix(&lab, "go vet && go build", "--jobs 3 --serve ./wallets -- go test -count=1", PATHS);
}
