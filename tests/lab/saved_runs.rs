//! Runs of format 1 open, also after a spreadsheet has had them. The fixtures must never be regenerated.

use std::fs;

use crate::support::{Lab, entries, repository, script};

pub fn with_fixtures() -> Lab {
    Lab::offline().with("LAB_RESULTS", repository("tests/fixtures/format-1"))
}

/// The labels of the fixtures.
const KINDS: [&str; 15] = [
    "load", "script", "app", "service", "race", "programs", "mix", "ramp", "rates", "shards", "api", "gaps", "hooked",
    "told", "edges",
];

#[test]
fn each_kind_of_run_of_format_1_opens_whole() {
    let lab = with_fixtures();
    lab.run("show load")
        .exits(0)
        .says("28% of the requests of core clients=2 failed")
        .says("pause secondaries")
        .says("wallets {\"_id\":")
        .says("✓ exactly once");
    lab.run("show script").exits(0).says("killed this transaction").says("✓ an upsert raises no error");
    lab.run("show app").exits(0).says("lost-commit-reply").says("duplicated").says("repeat it: add --trial 3");
    lab.run("show service").exits(0).says("killed and called again").says("balance is 800, not 900");
    lab.run("show service").says("repeats the write to the data. Take a key");
    lab.run("show race").exits(0).says("{$set: {balance: 300}}").says("Ran 10 schedules: 10 serial");
    lab.run("show programs").exits(0).says("left is -1, not 0").says("--schedule 1,2,2,1");
    lab.run("show mix").exits(0).says("browse").says("87.8");
    lab.run("show ramp").exits(0).says("100–120");
    lab.run("show rates").exits(0).says("is 162 requests a second").says("conflicts are the limit");
    lab.run("show shards").exits(0).says("a round trip of 0 or 5 ms").says("in two phases");
    lab.run("show api").exits(0).says("5 findings").says("balance is 100, not 50").says("--only race-2846fa");
    lab.run("show api").says("9 routes that write, from 13 requests");
    lab.run("show gaps")
        .exits(0)
        .says("tried 1 of 3 routes")
        .says("? gap-54c764: POST /stock/add")
        .says("no test calls it");
    lab.run("show hooked").exits(0).says("balance is 105, not 75").says("a lock in memory can hide a race");
    lab.run("show told").exits(0).says("3 high findings with 2 causes").says("app.js:23   await wallet.save();");
    lab.run("show told").says("POST /top-ups {\"amount\":5}").says("wallets.findOne → balance: 100");
    lab.run("show edges").exits(0).says("lab sent it after 3 requests like it").says("twice").says("no change");
    for run in ["app", "service", "programs", "api", "hooked"] {
        lab.run(&format!("show {run}")).never_says("high").never_says("low finding");
    }
    for run in KINDS {
        lab.run(&format!("report {run} -o page.html")).exits(0);
        let same = match run {
            "api" => "0 new, 0 gone, 5 unchanged",
            "hooked" | "told" => "0 new, 0 gone, 3 unchanged",
            "edges" => "0 new, 0 gone, 4 unchanged",
            "gaps" => "0 new, 0 gone, 0 unchanged",
            _ => "No setting differs",
        };
        lab.run(&format!("compare {run} {run}")).exits(0).says(same);
    }
}

#[test]
fn tables_and_timelines_fit_80_columns() {
    let lab = with_fixtures().with("COLUMNS", "80");
    for run in KINDS {
        let shown = lab.run(&format!("show {run}")).exits(0).out;
        // Sentences are left for the terminal to wrap. A table is a block whose heading has gaps between its columns.
        let tables: Vec<&str> =
            shown.split("\n\n").skip(1).filter(|it| it.lines().next().unwrap().contains("  ")).collect();
        assert!(!tables.is_empty(), "{shown}");
        assert!(tables.iter().flat_map(|table| table.lines()).all(|line| line.chars().count() <= 80), "{shown}");
    }
}

#[test]
fn the_readme_shows_the_run_that_the_repository_keeps() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let run = repository(readme.lines().find_map(|line| line.strip_prefix("held: saved in ")).unwrap());
    let shown = Lab::offline().run(&format!("show '{}'", run.display())).exits(0).out;
    assert!(readme.contains(shown.split_once("held: saved in").unwrap().0), "{shown}");
}

#[test]
fn a_summary_that_has_been_through_a_spreadsheet_compares_the_same() {
    let lab = with_fixtures();
    let run =
        entries(repository("tests/fixtures/format-1")).find(|run| run.to_str().unwrap().ends_with("stall")).unwrap();
    let clean = fs::read_to_string(run.join("summary.csv")).unwrap();
    let line = |(index, line): (usize, &str)| {
        let cell = |cell: &str| match cell.parse::<f64>() {
            Ok(number) => number.to_string().replace('.', ","),
            Err(_) if index == 0 && cell.starts_with("commit") => cell.replace('_', " ").replacen('c', "C", 1),
            Err(_) if index == 0 || cell == "core" => cell.to_uppercase(),
            Err(_) => format!("\"{cell}\""),
        };
        line.split(',').rev().map(cell).collect::<Vec<_>>().join(";") + "\r\n;;;\r\n"
    };
    lab.write("clean.csv", &clean).write(
        "saved.csv",
        "\u{feff}Results, week 3;;\r\n\r\n".to_owned() + &clean.lines().enumerate().map(line).collect::<String>(),
    );
    let compare = |file| lab.run(&format!("compare load {file} --format csv")).exits(0).out;
    assert_eq!(compare("saved.csv"), compare("clean.csv"));
    assert_eq!(compare("clean.csv"), compare("load"));
    lab.write("odd.csv", "strategy;requests;committed;p50_ms\ncb;9;9;8,125\n")
        .run("compare load odd.csv")
        .exits(2)
        .says("ambiguous")
        .says("odd.csv:2");
}

#[test]
fn a_run_of_a_later_format_is_refused() {
    Lab::offline().write("run/run.json", r#"{"format": 2}"#).run("show run").exits(2).says("install a newer lab");
}

#[test]
fn users_text_stays_text_everywhere() {
    let lab = Lab::on_cluster();
    let text = "=1+1|<script>\x1b[2J\u{202e}\n*x*";
    let body = format!(
        "const text = {text:?}; print(text); lab.session(text).db.c.findOne({{ text }}); check(text, text, '@x');"
    );
    lab.write("s.js", format!("export const params = {{ p: '-2+3' }};\n{}", script(&body)));
    for _ in 0..2 {
        lab.run(&format!("run s.js --label '{text}'"))
            .exits(1)
            .says("=1+1|<script>\\u{1b}[2J")
            .never_says("\x1b")
            .never_says("\u{202e}");
    }
    assert_eq!(lab.table("checks.csv")[0]["name"], format!("'{text}"));
    assert_eq!(lab.table("summary.csv")[0]["param_p"], "'-2+3");
    lab.run("compare --format markdown").says("=1+1\\|&lt;script&gt;").never_says("<script>").never_says("*x*");
    lab.run("compare --format csv").says(",'=1+1").never_says("\x1b");
    lab.run("compare --format json").never_says("\x1b").never_says("\u{202e}");
    lab.run("report -o page.html").exits(0);
    let page = fs::read_to_string(lab.path("page.html")).unwrap();
    assert!(!page.contains("<script") && !page.contains(['\x1b', '\u{202e}']) && page.contains(r"\u{1b}[2J"));
}
