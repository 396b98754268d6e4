//! Each command that the README shows runs, and prints what the README says.

use std::process::Command;

use crate::hooks_node::SUITES;
use crate::support::{Lab, output_of, python, repository};

/// How a command begins, the flags that make it shorter here, and its exit code.
const COMMANDS: [(&str, &str, i32); 16] = [
    ("lab run hot-wallets", "--requests 10", 0),
    ("lab api -- npm", "--members 1 --faults rollback", 1),
    ("lab doctor", "", 0),
    ("lab api -- pytest", "--members 1 --route '*/use' --faults rollback", 1),
    ("lab api --serve", "--members 1 --route '*top-up'", 1),
    ("lab run hot-wallets", "--members 1 --requests 10", 0),
    ("lab run hot-wallets --strategy", "--members 1 --clients 1", 0),
    ("lab run hot-wallets --strategy", "--members 1 --clients 1", 0),
    ("lab compare", "", 0),
    ("lab report", "", 0),
    ("lab run unknown-commit", "", 0),
    ("lab app", "", 1),
    ("lab race", "", 1),
    ("lab explain", "", 0),
    ("lab run swallowed-error", "", 0),
    ("lab new", "", 0),
];

/// These build or install.
const ELSEWHERE: [&str; 4] = ["npm install", "cargo test", "cargo install", "pip install"];

#[test]
fn each_command_of_the_readme_runs() {
    let lab = Lab::with_processes();
    python();
    output_of(Command::new("cp").arg("-R").arg(repository("docs")).arg(lab.path("")));
    let lab = lab.with_node_modules(SUITES, "docs/examples/wallets");
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let mut expected = COMMANDS.iter();
    let mut printed = String::new();
    for block in readme.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
        let mut folder = "true";
        for line in block.lines().filter(|line| !ELSEWHERE.iter().any(|it| line.starts_with(it))) {
            if line.starts_with("cd ") {
                folder = line;
                continue;
            }
            let line = line.replace("cargo run --", "lab");
            let (start, flags, code) = expected.next().filter(|it| line.starts_with(it.0)).expect(&line);
            let command = start.split(" --").next().unwrap();
            let shorter = line.replacen(command, &format!("{command} {flags}"), 1);
            printed += &lab.shell(&format!("{folder} && COLUMNS=200 \"$LAB\"{}", &shorter[3..])).exits(*code).out;
        }
    }
    assert_eq!(expected.next(), None);

    let shown = [
        "high  race-2846fa",
        "high  duplicated",
        "Of ",
        "✗ unsafe",
        "  killed",
        "✗ race-36",
        "  app.js",
        "✗ race-ea",
        "  docs/",
        "  remedy: What",
        "✓ rerunning",
    ];
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for start in shown {
        let line = readme.lines().find(|line| line.starts_with(start)).expect(start);
        assert!(words(&printed).contains(&words(line)), "no `{line}` in:\n{printed}");
    }
}
