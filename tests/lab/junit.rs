//! `--junit`, read by another XML parser.

use crate::support::programs::{case, judge};
use crate::support::{Lab, output_of, python};

/// Each case as `ending name`.
fn cases(lab: &Lab) -> String {
    let read = "import xml.etree.ElementTree as tree
for case in tree.parse('out/junit.xml').iter('testcase'): print(case[0].tag if len(case) else 'passed', case.get('name'))";
    output_of(lab.program(python()).args(["-c", read]))
}

#[test]
fn each_check_is_a_case_and_what_shows_nothing_is_an_error() {
    let lab = Lab::on_cluster();
    lab.script(r#"check('a', true); check('<b> & "c"\0\uffff', 1, 2);"#, "--junit out/junit.xml").exits(1);
    assert_eq!(cases(&lab), "passed a\nfailure <b> & \"c\"\\u{0}\u{fffd}");
    lab.script("check('a', true); skip('not today');", "--junit out/junit.xml").exits(4);
    assert_eq!(cases(&lab), "passed a\nerror the run comes to a result");
    lab.run("run nothing --junit out/junit.xml").exits(2);
    assert!(cases(&lab).starts_with("error `nothing` is not a file"));
}

#[test]
fn each_fault_and_each_race_of_a_program_is_a_case() {
    let lab = Lab::with_processes();
    let line = case("swallowed_failure", "--junit out/junit.xml");
    judge(&lab, &line, 1, "safe lost");
    assert_eq!(
        cases(&lab),
        "passed trial 1: lost-write-reply at update app.wallets\nfailure trial 2: lost-write at update app.wallets"
    );
    lab.run(&format!("race {}", case("read_then_write", "--members 1 --junit out/junit.xml"))).exits(1);
    assert_eq!(cases(&lab), "failure serializable\nfailure schedule 1,2,2,1");
}
