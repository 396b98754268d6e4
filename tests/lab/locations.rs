//! Each command gets the line that sent it. In these programs, the comment on a line names its command.

use std::fs::read_to_string;

use crate::api::api;
use crate::hooks_node::with_files_of;
use crate::support::{Lab, output_of, python, repository};

/// Sending it twice gives a finding with every command.
const TWICE: &str = "app --members 1 --faults resend";

const ONLY_TWICE: &str = "--faults resend --idempotent /pay --max-schedules 1";

#[track_caller]
fn assert_each_command_has_its_line(lab: &Lab, file: &str) {
    let source = read_to_string(lab.path(file)).unwrap();
    let steps = lab.table("finding_steps.csv").into_iter().filter(|step| step["kind"] != "end").collect::<Vec<_>>();
    assert!(steps.len() >= 10, "{steps:?}");
    for step in steps {
        let (near, location) = step["location"].split_at(if step["location"].starts_with("near ") { 5 } else { 0 });
        let line: usize = location.strip_prefix(&format!("{file}:")).and_then(|it| it.parse().ok()).unwrap_or(1);
        let comment = source.lines().nth(line - 1).unwrap().rsplit_once(['/', '#']).unwrap_or_default().1;
        assert_eq!(comment.trim(), format!("{near}{}", step["command"].split('(').next().unwrap()), "{step:?}");
    }
}

#[test]
fn in_pymongo_motor_and_beanie() {
    let python = python();
    let lab = Lab::for_programs();
    lab.write("located.py", std::fs::read(repository("tests/programs/located.py")).unwrap());
    for driver in ["pymongo", "motor", "beanie"] {
        lab.run(&format!("{TWICE} -- {python} located.py {driver}")).exits(1).says("located.py:");
        assert_each_command_has_its_line(&lab, "located.py");
    }
    // Where the hook cannot load, the finding names its command.
    lab.run(&format!("{TWICE} -- {python} -E located.py pymongo"))
        .exits(1)
        .says("  at   wallets.insertOne({balance: 9})");
    assert!(!lab.latest("output/trial-1-located.log").exists());
}

#[test]
fn in_mongoose_as_a_program_and_as_a_service_that_tsc_has_compiled() {
    let lab = with_files_of("tests/suites/node/located").with("MONGOOSE", "mongoose-8");
    lab.run(&format!("{TWICE} -- node main.cjs ./pay.cjs")).exits(1);
    assert_each_command_has_its_line(&lab, "pay.cjs");

    // This target has no `await`, so a helper of the compiler's sends each query.
    let flags = "typed.ts --target es2016 --module commonjs --esModuleInterop --sourceMap --outDir dist --noCheck";
    output_of(lab.program("node").arg("node_modules/typescript/bin/tsc").args(flags.split(' ')));
    let line = format!("{ONLY_TWICE} --serve 'node main.cjs ./dist/typed.js' -- node --test by_url.cjs");
    api(&lab, &line).exits(1).says("from the test \"it pays at a URL\"");
    assert_each_command_has_its_line(&lab, "typed.ts");
}

#[test]
fn in_mongoose_under_jest_and_in_typescript_under_vitest() {
    let lab = with_files_of("tests/suites/node/located").with("MONGOOSE", "mongoose-8");
    lab.write("package.json", "{}");
    for (runner, file) in [("jest --testRegex pay.jest", "pay.cjs"), ("vitest run", "typed.ts")] {
        api(&lab, &format!("{ONLY_TWICE} -- {runner}")).exits(1).says("from the test \"it pays\"");
        assert_each_command_has_its_line(&lab, file);
    }
}
