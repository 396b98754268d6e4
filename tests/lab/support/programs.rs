//! Command lines for the programs of `tests/programs`.

use std::path::Path;

use shell_words::quote;

use super::{Done, LAB, Lab, column, python, repository};

pub const PYMONGO: &str = "Python with pymongo";
pub const FLASK: &str = "Python with pymongo and flask, and curl";
pub const SERVICES: &str = "Python with tests/programs/requirements.txt";
pub const CALLER: &str = "curl -fsS -X POST 127.0.0.1:{port}/pay/42";
/// For a service with no write below a majority, this leaves the races alone.
pub const ONLY_RACES: &str = "--faults rollback";
/// Requests may then meet in another server, so a pair is raced however few conflicts it has.
pub const EVERY_CONTACT: &str = "--allow localhost:1";

fn on_python(modules: &str, program: &str) -> Option<String> {
    Some(format!("{} {}", python(modules)?, quote(repository(program).to_str().unwrap())))
}

pub fn on_pymongo(program: &str) -> Option<String> {
    on_python("pymongo", program)
}

pub fn on_rust(way: &str) -> Option<String> {
    let program = Path::new(LAB).with_file_name("examples/charge");
    program.exists().then(|| format!("{} {way}", quote(program.to_str().unwrap())))
}

/// One of `cases.py`, as a single word for a flag that takes a shell command.
pub fn case_command(name: &str) -> Option<String> {
    Some(quote(&format!("{} {name}", on_pymongo("tests/programs/cases.py")?)).into_owned())
}

/// `--setup`, then `flags`, then one of `cases.py` as the program.
pub fn case(name: &str, flags: &str) -> Option<String> {
    Some(format!("--setup {} {flags} -- {} {name}", case_command("setup")?, on_pymongo("tests/programs/cases.py")?))
}

/// The flag that serves a Flask program.
pub fn serve(program: &str, argument: &str) -> Option<String> {
    Some(format!("--serve {}", quote(&format!("{} {argument}", on_python("pymongo, flask", program)?))))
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
pub fn kind(name: &str, line: &str) -> Option<String> {
    let program = on_pymongo("tests/programs/kinds.py")?;
    let [setup, serve] =
        ["setup".to_owned(), format!("serve {name}")].map(|words| quote(&format!("{program} {words}")).into_owned());
    let caller = if line.contains("SERVED") {
        "curl -fsS -X POST 127.0.0.1:{port}".to_owned()
    } else {
        format!("{program} {name}")
    };
    let members = if line.contains("--members") { "" } else { "--members 1" };
    Some(format!("{} {members} --setup {setup} -- {caller}", line.replace("SERVED", &format!("--serve {serve}"))))
}

/// The command line of `lab api` for one of `services/harm.py`.
pub fn harm_case(name: &str, flags: &str) -> Option<String> {
    api_case("harm", name, flags)
}

/// The same for a case of any file in `services/`.
pub fn api_case(file: &str, name: &str, flags: &str) -> Option<String> {
    let program =
        on_python("pymongo, flask, dotenv, gunicorn, hypercorn", &format!("tests/programs/services/{file}.py"))?;
    let members = if flags.contains("--members") { "" } else { "--members 1" };
    Some(format!(
        "api {members} {flags} --serve {} -- {program} test {name}",
        quote(&format!("{program} serve {name}"))
    ))
}
