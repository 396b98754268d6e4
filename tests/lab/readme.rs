//! Each command that the README shows runs, and prints what the README says.

use std::process::Command;

use crate::api::SHOP;
use crate::hooks_node::{NODE, with_packages};
use crate::need;
use crate::support::{Lab, output_of, python, repository};

/// How a command begins, the flags that make it shorter here, and its exit code.
const COMMANDS: [(&str, &str, i32); 13] = [
    ("lab run hot-wallets", "--requests 10", 0),
    ("lab api -- npm", "--members 1 --route '*top-ups' --faults rollback", 1),
    ("lab api -- pytest", "--members 1 --route '*/use' --faults rollback", 1),
    ("lab api --serve", "--members 1 --route '*top-up'", 1),
    ("lab doctor", "", 0),
    ("lab explain", "", 0),
    ("lab run swallowed-error", "", 0),
    ("lab new", "", 0),
    ("lab run retry-strategies", "--clients 2 --requests 3", 0),
    ("lab report", "", 0),
    ("lab run flash-sale", "--members 1 --set design=buckets --rate 20 --duration 300ms --require 'p50_ms<0.01'", 1),
    ("lab app", "", 1),
    ("lab race", "", 1),
];

/// These build or install. `package.rs` tests the wheel.
const ELSEWHERE: [&str; 5] = ["npm install", "cargo test", "cargo install", "pip install", "packaging/wheel"];

#[test]
fn each_command_of_the_readme_runs() {
    let lab = need!(python("pymongo, flask, pytest, requests, gunicorn").and(Lab::alone()), SHOP);
    output_of(Command::new("cp").arg("-R").arg(repository("docs")).arg(lab.path("")));
    let lab = need!(with_packages(lab, "docs/examples/wallets"), NODE);
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let mut ran = Vec::new();
    let mut printed = String::new();
    for block in readme.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
        let mut folder = "true";
        for line in block.lines().filter(|line| !ELSEWHERE.iter().any(|it| line.starts_with(it))) {
            if line.starts_with("cd ") {
                folder = line;
                continue;
            }
            let line = line.replace("cargo run --", "lab");
            let (start, flags, code) = COMMANDS.iter().find(|it| line.starts_with(it.0)).expect(&line);
            let command = start.split(" --").next().unwrap();
            let shorter = line.replacen(command, &format!("{command} {flags}"), 1);
            printed += &lab.shell(&format!("{folder} && COLUMNS=200 \"$LAB\"{}", &shorter[3..])).exits(*code).out;
            ran.push(*start);
        }
    }
    assert_eq!(ran, COMMANDS.map(|it| it.0));

    let shown =
        ["high  race-2846fa", "high  duplicated", "Of ", "✗ unsafe", "  killed", "✗ race-", "  docs/", "  remedy: "];
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for start in shown {
        let line = readme.lines().find(|line| line.starts_with(start)).expect(start);
        assert!(words(&printed).contains(&words(line)), "no `{line}` in:\n{printed}");
    }
}
