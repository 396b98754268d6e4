//! `lab api` as a gate for CI: `lab.toml`, accepted findings, parts and reports.

use std::fs::read_to_string;
use std::path::PathBuf;

use itertools::Itertools;

use crate::api::with_the_shop;
use crate::support::{Lab, column};

fn ids(lab: &Lab) -> Vec<String> {
    column(&lab.table("findings.csv"), "finding").into_iter().map(String::from).sorted().collect()
}

fn edit(lab: &Lab, file: &str, from: &str, to: &str) {
    let text = read_to_string(lab.path(file)).unwrap();
    assert!(text.contains(from), "{text}");
    lab.write(file, text.replace(from, to));
}

/// `tests` are the ends of their names, in the order in which they run.
fn configure(lab: &Lab, tests: &[&str]) {
    let tests = tests.iter().map(|name| format!("test_shop.py::test_a_{name}")).join(" ");
    lab.write("suite.sh", format!("python3 -m pytest {tests}"));
    if !lab.path("lab.toml").exists() {
        lab.write(
            "lab.toml",
            "\u{feff}# ours\r\n[api]\r\nserve = 'python3 shop.py'\r\nmembers = 1\r\nprogram = ['sh', 'suite.sh']\r\n",
        );
    }
}

#[test]
fn a_teams_month() {
    let lab = with_the_shop();
    let delivery = "delivery_raises_the_stock";
    let wallet = "wallet_can_be_topped_up";
    configure(&lab, &[delivery, wallet]);
    lab.run("api --label first").exits(1).says("read lab.toml").says("2 high findings");
    let old = ids(&lab);
    lab.run("api --accept").exits(0).says("accepted 2 new findings");
    assert!(read_to_string(lab.path("lab.toml")).unwrap().starts_with("\u{feff}# ours\r\n[api]\r\n"));

    // The tests in another order, and one more route.
    configure(&lab, &[wallet, "cart_can_be_edited", delivery]);
    lab.run("api --junit lab.xml").exits(0).says("No new finding, and 2 accepted");
    assert_eq!((ids(&lab), read_to_string(lab.path("lab.xml")).unwrap().matches("<skipped").count()), (old.clone(), 2));

    // A new bug, and an old one fixed.
    configure(&lab, &[delivery, wallet, "coupon_runs_out"]);
    edit(&lab, "shop.py", "continue  # BUG", "abort(503)  #");
    lab.write("summary.md", "earlier\n");
    lab.run("api --label last --markdown summary.md")
        .exits(1)
        .says("1 high finding, and 1 accepted")
        .says(&format!("stale: {}", old[0]));
    let summary = read_to_string(lab.path("summary.md")).unwrap();
    assert!(
        summary.starts_with("earlier\n\n## violated: ") && summary.contains(r"| high | race-2846fa | shop.py:49 |"),
        "{summary}"
    );
    lab.run("compare first last").exits(0).says("1 new, 1 gone, 1 unchanged");

    // An entry is stale only for a run that has given its route all its trials.
    lab.run("api --route '*top-up' --faults lost-write --accept").exits(0).never_says("stale:");
    lab.run("api --route '*top-up' --accept").exits(0).says("removed 1");
    let entries = read_to_string(lab.path("lab.toml")).unwrap();
    assert!(!entries.contains(&old[0]) && entries.contains(&old[1]), "{entries}");
}

#[test]
fn three_parts_merged_are_one_run() {
    let lab = with_the_shop();
    configure(&lab, &["delivery_raises_the_stock", "wallet_can_be_topped_up"]);
    let tables = |lab: &Lab| {
        let findings = lab
            .table("findings.csv")
            .iter()
            .map(|it| ["finding", "cause", "trials", "severity", "location"].map(|name| &it[name]).iter().join(" "))
            .collect_vec();
        let coverage =
            read_to_string(lab.latest("coverage.csv")).unwrap().lines().map(String::from).sorted().collect_vec();
        (findings, lab.table("routes.csv"), coverage)
    };
    lab.run("api").exits(1);
    let whole = tables(&lab);
    for part in 1..=3 {
        lab.run(&format!("api --part {part}/3 --results downloads/part-{part}/results"));
    }
    lab.run("merge downloads --junit lab.xml").exits(1).says("2 high findings").says("stock is 10. One after");
    assert_eq!(tables(&lab), whole);
    lab.run("merge downloads/part-1 downloads/part-3").exits(2).says("part 2/3 is missing");
    lab.run("merge downloads downloads/part-3").exits(2).says("part 3/3 is there twice");
    lab.run("merge downloads results").exits(2).says("is no part");
    let parts = (1..=3).flat_map(|part| crate::support::entries(lab.path(&format!("downloads/part-{part}/results"))));
    let has_a_finding = |part: &PathBuf| read_to_string(part.join("findings.csv")).unwrap().lines().count() > 1;
    let part = parts.into_iter().find(has_a_finding).unwrap();
    for file in ["findings.csv", "summary.csv", "coverage.csv"] {
        let text = read_to_string(part.join(file)).unwrap();
        for emptied in ["", text.split_inclusive('\n').next().unwrap()] {
            std::fs::write(part.join(file), emptied).unwrap();
            lab.run("merge downloads").exits(2).says(file);
        }
        std::fs::write(part.join(file), text).unwrap();
    }
    let meta = crate::support::entries(lab.path("downloads/part-2/results")).next().unwrap().join("run.json");
    edit(&lab, meta.to_str().unwrap(), "\"work\": \"", "\"work\": \"0");
    lab.run("merge downloads").exits(2).says("not parts of one run");
}

#[test]
fn a_mistake_in_the_file_names_its_line_and_a_flag_wins_over_it() {
    let lab = Lab::offline();
    for (line, complaint) in [
        ("serv = 'x'", "did you mean `serve`"),
        ("restart = 'yes'", "must be true or false"),
        ("program = 'pytest tests'", "must be a list of words"),
        ("route = ['orders']", "write a method and a path"),
        ("timeout = 5", "must be text in quotes"),
        ("serve = x", "not valid TOML"),
        ("[[accept]]", "needs a `finding`"),
        ("[apl]", "did you mean `api`"),
    ] {
        lab.write("lab.toml", format!("[api]\n{line}\n"))
            .run("api --serve x -- true")
            .exits(2)
            .complains(complaint)
            .says("lab.toml:2");
    }
    lab.run("api --help").exits(0);
    lab.write("lab.toml", "[race]\nprogram = ['no-such-program']\ncopies = 3\ntimeout = '1s'\n");
    lab.run("race").exits(2).says("no-such-program");
    lab.run("race --timeout 2s -- another-program").exits(2).says("another-program");
    lab.run("race --actor true").exits(2).says("2 to 4 actors, not 1");
}

#[test]
fn a_program_that_has_findings_is_accepted_and_its_entry_is_no_other_runs_to_remove() {
    let lab = Lab::for_programs();
    let run = |name, flags: &str| lab.run(&crate::support::programs::kind(name, &format!("race {flags}")));
    run("lost_pin", "--accept").exits(0);
    run("last_event_wins", "--accept").exits(0).says("removed 0");
    run("lost_pin", "").exits(0).says("1 accepted finding in lab.toml").never_says("✓ serializable");
}
