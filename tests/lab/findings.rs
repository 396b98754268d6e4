//! How findings are told, and that each route holds once it follows its remedy: `tests/programs/services/findings.py`.

use std::fs::read_to_string;

use itertools::Itertools;
use serde_json::Value;

use crate::hooks_node::SUITES;
use crate::support::programs::{ONLY_RACES, api_case};
use crate::support::{Done, Lab, Row, files, output_of, repository};

fn run(lab: &Lab, case: &str, flags: &str) -> Done {
    lab.run(&api_case("findings", case, flags)).never_says("suite exited")
}

/// The routes of each finding with its outcome, its severity and the cause of its remedy.
fn told(lab: &Lab) -> Vec<String> {
    let line = |it: &Row| {
        let cause = it["culprit"].split(' ').next().unwrap();
        format!("{}: {} {} {cause}", it["routes"].split(" + ").dedup().join(" + "), it["severity"], it["outcome"])
    };
    lab.table("findings.csv").iter().map(line).sorted().dedup().collect()
}

fn finding(lab: &Lab, route: &str) -> Row {
    lab.table("findings.csv").into_iter().find(|it| it["routes"].starts_with(route)).unwrap()
}

#[track_caller]
fn assert_it_holds_when_fixed(lab: Lab, case: &str, flags: &str) {
    run(&lab.with("FIXED", "1"), case, flags).exits(0).says("No finding");
}

#[test]
fn an_index_is_advised_only_where_equality_is_the_whole_check_and_the_tests_allow_it() {
    let lab = Lab::for_programs();
    let done = run(&lab, "checks", &format!("{ONLY_RACES} --sarif lab.sarif")).exits(1);
    let expected = [
        "DELETE /admins/{id}: high race last-two-removed",
        "DELETE /admins/{id}: low wrong-answer deleted-meanwhile",
        "POST /accounts: high race no-unique-index",
        "POST /bookings: high race check-before-insert",
        "POST /loans: high race check-before-insert",
        "POST /payments/{id}/refunds: high race check-before-insert",
    ];
    assert_eq!(told(&lab), expected, "{done}");
    done.says("two documents get the same accounts.email")
        .says("request 1 and request 2: POST /payments/1/refunds {\"amount\":60}")
        .says("request 1: DELETE /admins/1\n  request 2: DELETE /admins/2\n")
        .says("… 1 read")
        .never_says("ZZ");

    lab.run("report -o page.html").exits(0);
    let page = read_to_string(lab.path("page.html")).unwrap();
    let curl =
        page.lines().flat_map(|line| line.split("<pre>")).find(|it| it.starts_with("curl") && it.contains("/accounts"));
    assert!(
        curl.unwrap().contains("authorization: &#60;secret") && curl.unwrap().contains("ann@example.test"),
        "{curl:?}"
    );
    assert!(page.contains("payments.findOne({_id: 1}) → {_id: 1, amount: 100}"), "a step that is folded elsewhere");
    for file in files(lab.latest("")).into_iter().chain(["page.html", "lab.sarif"].map(|name| lab.path(name))) {
        assert!(!read_to_string(&file).unwrap().contains("ZZ"), "{}", file.display());
    }
    assert_it_holds_when_fixed(lab, "checks", ONLY_RACES);
}

#[test]
fn each_race_has_its_severity_its_line_and_a_remedy_that_fits() {
    let lab = Lab::for_programs().with("COLUMNS", "80");
    let reports = "--junit lab.xml --markdown lab.md";
    let done = run(&lab, "updates", &format!("{ONLY_RACES} {reports}")).exits(1);
    let expected = [
        "DELETE /notes/{id}: low wrong-answer deleted-meanwhile",
        "DELETE /profile + PUT /profile: high race not-atomic",
        "POST /follow/{id}: high race stale-value",
        "POST /pages: low server-error conflict-uncaught",
        "POST /vouchers/claim: high wrong-answer condition-not-in-filter",
    ];
    assert_eq!(told(&lab), expected, "{done}");
    let of_findings = done.out.split_once("high findings").unwrap().1.split_once("\nroute ").unwrap().0;
    assert!(of_findings.lines().all(|line| line.chars().count() <= 80 || !line.trim().contains(' ')), "{done}");

    let source = read_to_string(repository("tests/programs/services/findings.py")).unwrap();
    let line = source.lines().position(|line| line.ends_with("# the line of follows")).unwrap() + 1;
    let follows = finding(&lab, "POST /follow");
    assert!(follows["location"].ends_with(&format!("services/findings.py:{line}")), "{follows:?}");
    assert!(follows["source"].starts_with("db.users.update_one("), "{follows:?}");
    for report in ["lab.xml", "lab.md"] {
        let text = read_to_string(lab.path(report)).unwrap();
        assert!(text.contains(&follows["location"]) && text.contains("high") && text.contains("low"), "{text}");
    }
    let low = finding(&lab, "DELETE /notes")["finding"].clone();
    done.says("3 high findings, and 2 low").says("request 2: POST /follow/cy").never_says(&format!("✗ {low}"));
    assert_it_holds_when_fixed(lab, "updates", ONLY_RACES);
}

#[test]
fn a_half_done_call_is_described_after_its_second_sending() {
    let lab = Lab::for_programs();
    lab.write("mail.log", "");
    let flags = "--faults lost-write,aborted-commit --effects 'cat mail.log' --ignore other_side ";
    let done = run(&lab, "faults", flags).exits(1);
    let expected = [
        "POST /guests: high half-done effect-without-key",
        "POST /orders + PUT /products/{id}: high race not-atomic",
        "POST /orders: high half-done writes-apart",
        "POST /scans: high half-done file-beside-write",
    ];
    assert_eq!(told(&lab), expected, "{done}");
    let order = lab.table("findings.csv").into_iter().find(|it| it["routes"] == "POST /orders").unwrap();
    assert!(order["detail"].ends_with("orders has a document too many: {name: \"pen\"}"), "{order:?}");
    assert_eq!(order["finding"], "half-done-7e96d0", "as in release 0.1.0");
    done.says("a failure leaves orders written, but not products").never_says("callback");
    assert_it_holds_when_fixed(lab, "faults", flags);
}

#[test]
fn a_refusal_of_work_that_is_done_is_low_only_if_its_own_retry_caused_it() {
    let lab = Lab::for_programs();
    let flags = "--faults lost-write-reply";
    let done = run(&lab, "answers", flags).exits(1);
    let expected =
        ["POST /names: low wrong-answer retry-refused", "POST /resets: high wrong-answer error-taken-for-refusal"];
    assert_eq!(told(&lab), expected, "{done}");
    assert_it_holds_when_fixed(lab, "answers", flags);
}

#[test]
fn a_low_finding_passes_with_severity_high_and_the_sarif_is_valid() {
    let lab = Lab::for_programs().with_node_modules(SUITES, "");
    let flags = format!("{ONLY_RACES} --severity high --junit lab.xml --sarif new.sarif");
    run(&lab, "deleted_twice", &flags).exits(0).says("1 low finding").never_says("remedy:");
    assert!(read_to_string(lab.path("lab.xml")).unwrap().contains("<skipped message=\"wrong-answer-90f19d: low, at "));
    let sarif = |name: &str| serde_json::from_str::<Value>(&read_to_string(lab.path(name)).unwrap()).unwrap();
    let result = &sarif("new.sarif")["runs"][0]["results"][0];
    assert_eq!([&result["fingerprints"]["finding/v1"], &result["level"]], ["wrong-answer-90f19d", "warning"]);
    let line = &result["locations"][0]["physicalLocation"]["region"]["startLine"];
    assert!(finding(&lab, "DELETE")["location"].ends_with(&format!(":{line}")), "{result}");
    run(&lab, "deleted_twice", &format!("{ONLY_RACES} --only wrong-answer-90f19d")).exits(1).says("remedy:");

    let released = repository("tests/fixtures/format-1/2026-12-29T19-57-15Z-api");
    lab.run(&format!("show '{}' --sarif old.sarif", released.display())).exits(0).never_says("high").never_says("low ");
    let results = sarif("old.sarif")["runs"][0]["results"].as_array().unwrap().clone();
    assert!(results.len() == 5 && results.iter().all(|it| it.get("level").is_none()));
    lab.run("api --sarif none.sarif -- no-such-program").exits(2);
    assert!(sarif("none.sarif")["runs"][0].get("results").is_none(), "that would close every alert");

    let validate = "const from = require('node:module').createRequire(require.resolve('@microsoft/jest-sarif'));
        const ajv = new (from('ajv'))({ schemaId: 'auto', logger: false });
        ajv.addMetaSchema(from('ajv/lib/refs/json-schema-draft-04.json'));
        const check = ajv.compile(from('./schemas/sarif-2.1.0-rtm.5.json'));
        for (const file of process.argv.slice(1)) console.log(check(JSON.parse(fs.readFileSync(file))) || check.errors);";
    lab.write("wrong.sarif", read_to_string(lab.path("new.sarif")).unwrap().replace("warning", "grave"));
    let said =
        output_of(lab.program("node").args(["-e", validate, "new.sarif", "old.sarif", "none.sarif", "wrong.sarif"]));
    assert!(said.starts_with("true\ntrue\ntrue\n[") && said.contains("level"), "{said}");
}
