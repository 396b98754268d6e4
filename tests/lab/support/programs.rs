//! Command lines for the programs of `tests/programs`.

use std::path::Path;

use shell_words::quote;

use super::{Done, Lab, column, python, repository};

pub const CALLER: &str = "curl -fsS -X POST 127.0.0.1:{port}/pay/42";
/// For a service with no write below a majority, this leaves the races alone.
pub const ONLY_RACES: &str = "--faults rollback";
/// Requests may then meet in another server, so a pair is raced however few conflicts it has.
pub const EVERY_CONTACT: &str = "--allow localhost:1";

impl Lab {
    /// [`Lab::for_programs`], where `python3` has the tests' packages.
    pub fn with_python() -> Self {
        python();
        Self::for_programs()
    }
}

pub fn on_python(program: &str) -> String {
    format!("{} {}", python(), quote(repository(program).to_str().unwrap()))
}

pub fn on_rust(way: &str) -> String {
    let program = Path::new(env!("CARGO_BIN_EXE_lab")).with_file_name("examples/charge");
    assert!(program.exists(), "a whole `cargo test` builds the examples, and so does `cargo build --examples`");
    format!("{} {way}", quote(program.to_str().unwrap()))
}

/// One of `cases.py`, as a single word for a flag that takes a shell command.
pub fn case_command(name: &str) -> String {
    quote(&format!("{} {name}", on_python("tests/programs/cases.py"))).into_owned()
}

/// `--setup`, then `flags`, then one of `cases.py` as the program.
pub fn case(name: &str, flags: &str) -> String {
    format!("--setup {} {flags} -- {} {name}", case_command("setup"), on_python("tests/programs/cases.py"))
}

/// The flag that serves a Flask program.
pub fn serve(program: &str, argument: &str) -> String {
    format!("--serve {}", quote(&format!("{} {argument}", on_python(program))))
}

/// Runs `lab app`, and expects these outcomes in the order of the trials. One member starts soonest.
#[track_caller]
pub fn judge(lab: &Lab, line: &str, exit: i32, outcomes: &str) -> Done {
    let members = if line.contains("--members") { "" } else { "--members 1" };
    let done = lab.run(&format!("app {members} {line}")).exits(exit);
    assert_eq!(column(&lab.table("app.csv"), "outcome").join(" "), outcomes, "{done}");
    lab.assert_nothing_is_left();
    done
}

/// The command line for one of `kinds.py`. `line` has the command and its flags, among which SERVED makes it a service.
pub fn kind(name: &str, line: &str) -> String {
    let program = on_python("tests/programs/kinds.py");
    let [setup, serve] =
        ["setup".to_owned(), format!("serve {name}")].map(|words| quote(&format!("{program} {words}")).into_owned());
    let caller = if line.contains("SERVED") {
        "curl -fsS -X POST 127.0.0.1:{port}".to_owned()
    } else {
        format!("{program} {name}")
    };
    let members = if line.contains("--members") { "" } else { "--members 1" };
    format!("{} {members} --setup {setup} -- {caller}", line.replace("SERVED", &format!("--serve {serve}")))
}

/// The command line of `lab api` for one of `services/harm.py`.
pub fn harm_case(name: &str, flags: &str) -> String {
    api_case("harm", name, flags)
}

/// The same for a case of any file in `services/`.
pub fn api_case(file: &str, name: &str, flags: &str) -> String {
    let program = on_python(&format!("tests/programs/services/{file}.py"));
    let members = if flags.contains("--members") { "" } else { "--members 1" };
    format!("api {members} {flags} --serve {} -- {program} test {name}", quote(&format!("{program} serve {name}")))
}
