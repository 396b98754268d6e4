//! A folder to run `lab` in, and what it printed and saved.

pub mod image;
pub mod outside;
pub mod programs;
pub mod servers;
pub mod skips;
pub mod tools;
pub mod turns;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{MutexGuard, Once};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
pub use tools::python;

/// A link to the binary, which stays in its place while maturin moves the original to pack it.
pub const LAB: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/lab");
const LONGEST_WAIT: Duration = Duration::from_secs(900);

/// What is in a folder, which need not exist.
pub fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path())
}

/// The file, or all the files under the folder.
pub fn files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() { entries(path).flat_map(files).collect() } else { vec![path] }
}

/// What is in a project of the repository, without what somebody who has tried it has left there.
fn own_files(project: &str) -> impl Iterator<Item = PathBuf> {
    const LEFT: [&str; 5] = ["node_modules", "package-lock.json", "results", "target", "wallets"];
    entries(repository(project)).filter(|path| !LEFT.iter().any(|name| path.ends_with(name)))
}

fn copy_project(project: &str, folder: &Path) {
    output_of(Command::new("cp").arg("-R").args(own_files(project)).arg(folder));
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Prints past the test harness, which would swallow it.
fn aside(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn link_the_binary() {
    let built = Path::new(env!("CARGO_BIN_EXE_lab"));
    let inode = |path: &Path| path.metadata().ok().map(|it| it.ino());
    if inode(Path::new(LAB)) != inode(built) {
        let _ = fs::remove_file(LAB);
        fs::hard_link(built, LAB).unwrap();
    }
}

pub fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONGEST_WAIT, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// An empty folder, with a `LAB_HOME` of its own unless it shares a cluster.
pub struct Lab {
    folder: TempDir,
    variables: Vec<(String, String)>,
    pub home: PathBuf,
    shared: Option<MutexGuard<'static, Option<servers::Shared>>>,
}

impl Lab {
    /// It can get no server, which proves that a command needs none.
    pub fn offline() -> Self {
        Self::bare().with("LAB_MONGOD", "/no/such/mongod")
    }

    pub fn bare() -> Self {
        static LINKING: Once = Once::new();
        LINKING.call_once(link_the_binary);
        let folder = tempfile::Builder::new().prefix("lab test é ").tempdir().unwrap();
        Self { home: folder.path().join("home"), folder, variables: Vec::new(), shared: None }
    }

    pub fn with(mut self, name: &str, value: impl AsRef<Path>) -> Self {
        self.variables.push((name.to_owned(), value.as_ref().to_str().unwrap().to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Writes a built-in scenario to `scenarios/`, with its imports and one change.
    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        output_of(Command::new("cp").arg("-R").arg(repository("scenarios")).arg(self.path("")));
        let source = fs::read_to_string(self.path(&format!("scenarios/{name}.js"))).unwrap();
        assert!(source.contains(from), "{name} has no `{from}`");
        self.write(&format!("scenarios/{name}.js"), source.replacen(from, to, 1))
    }

    /// Copies the inputs of `tests/cases` to this folder.
    pub fn with_cases(self) -> Self {
        self.with_files_of("tests/cases")
    }

    /// Copies the files of a folder of the repository to this folder.
    pub fn with_files_of(self, folder: &str) -> Self {
        for file in entries(repository(folder)).filter(|it| it.is_file()) {
            fs::copy(&file, self.path("").join(file.file_name().unwrap())).unwrap();
        }
        self
    }

    /// Copies a project of the repository to this folder, with its own folders.
    pub fn with_project(self, project: &str) -> Self {
        copy_project(project, &self.path(""));
        self
    }

    /// Gives `folder` the packages of a project of the repository, and puts their programs on the path.
    pub fn with_node_modules(self, project: &str, folder: &str) -> Self {
        let modules = tools::node_modules(project);
        std::os::unix::fs::symlink(&modules, self.path(folder).join("node_modules")).unwrap();
        self.with("PATH", format!("{}:{}", modules.join(".bin").display(), tools::path()))
    }

    /// Any program, in this folder and with these variables.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = tools::command(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("LAB_") || name.contains("COLOR")) {
            command.env_remove(name);
        }
        command.current_dir(self.path("")).env("LAB_HOME", &self.home).env("LAB_PULL", "never");
        command.envs(self.variables.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// `line` is split as a shell would.
    pub fn start(&self, line: &str) -> Running {
        Running::start(self.program(LAB).args(shell_words::split(line).unwrap()))
    }

    pub fn run(&self, line: &str) -> Done {
        self.start(line).wait()
    }

    /// For limits and redirections. `$LAB` is the binary.
    pub fn shell(&self, line: &str) -> Done {
        Running::start(self.program("bash").env("LAB", LAB).args(["-c", line])).wait()
    }

    /// Runs a script of which `body` is the function's body.
    pub fn script(&self, body: &str, flags: &str) -> Done {
        self.write("s.js", script(body)).run(&format!("run s.js {flags}"))
    }

    pub fn runs(&self) -> Vec<PathBuf> {
        let mut runs: Vec<_> = entries(self.path("results")).collect();
        runs.sort();
        runs
    }

    pub fn latest(&self, file: &str) -> PathBuf {
        self.runs().pop().unwrap_or_default().join(file)
    }

    /// A table of the latest run.
    pub fn table(&self, file: &str) -> Vec<Row> {
        rows(&fs::read_to_string(self.latest(file)).unwrap())
    }

    pub fn meta(&self) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.latest("run.json")).unwrap()).unwrap()
    }

    /// The actual value of a check or an observation in the first trial that has it.
    pub fn observed(&self, name: &str) -> String {
        self.table("checks.csv").into_iter().find(|row| row["name"] == name).unwrap()["actual"].clone()
    }

    /// The processes whose command line names this home.
    pub fn servers(&self) -> Vec<Pid> {
        let processes = output_of(Command::new("ps").args(["-axww", "-o", "pid=,args="]));
        // `ps` may not print the rest of the path as it is.
        let mark = self.folder.path().to_str().unwrap().rsplit(' ').next().unwrap();
        let ours = processes.lines().filter(|line| line.contains(mark) && line.contains("--dbpath"));
        ours.map(|line| Pid::from_raw(line.split_whitespace().next().unwrap().parse().unwrap())).collect()
    }

    /// A dying process loses its command line before it lets go of its files, so `servers` misses it.
    pub fn has_live_members(&self) -> bool {
        let mut locks = entries(self.home.join("clusters")).flat_map(entries);
        locks.any(|path| path.extension() == Some("alive".as_ref()) && File::open(path).unwrap().try_lock().is_err())
    }

    pub fn cluster_folders(&self) -> usize {
        entries(self.home.join("clusters")).filter(|it| it.is_dir()).count()
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!((self.servers(), self.cluster_folders()), (Vec::new(), self.shared.is_some().into()));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.shared.is_none() && self.cluster_folders() > 0 {
            let _ = self.program(LAB).arg("down").output();
        }
    }
}

/// The body starts on line 3.
pub fn script(body: &str) -> String {
    format!("export const about = 'a test';\nexport function script(lab, params) {{\n{body}\n}}\n")
}

/// hot-wallets with these exports in place of its own, which `wallets` still has.
pub fn hot_wallets_with(lab: &Lab, exports: &str) {
    lab.write("hot-wallets.js", fs::read(repository("scenarios/hot-wallets.js")).unwrap());
    lab.write(
        "s.js",
        format!("import * as wallets from './hot-wallets.js';\nexport * from './hot-wallets.js';\n{exports}\n"),
    );
}

pub struct Running {
    child: Background,
    outputs: TempDir,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = tempfile::tempdir().unwrap();
        let [out, err] = ["out", "err"].map(|name| File::create(outputs.path().join(name)).unwrap());
        Self { child: Background(command.stdout(out).stderr(err).spawn().unwrap()), outputs }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.outputs.path().join(name)).unwrap()).into_owned()
    }

    /// Waits until standard error has `text`.
    #[track_caller]
    pub fn until_it_says(mut self, text: &str) -> Self {
        until(text, || self.child.0.try_wait().unwrap().is_some() || self.read("err").contains(text));
        assert!(self.read("err").contains(text), "it ended without `{text}`: {}{}", self.read("out"), self.read("err"));
        self
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.0.id() as i32)
    }

    pub fn signal(self, signal: Signal) -> Done {
        kill(self.pid(), signal).unwrap();
        self.wait()
    }

    fn has_ended(&mut self) -> bool {
        self.child.0.try_wait().unwrap().is_some()
    }

    /// For a command of many parts. The limit on a wait is for each of them, since it is there to end a hang.
    pub fn wait_for_parts(mut self, parts_begun: impl Fn() -> usize) -> Done {
        while !self.has_ended() {
            let before = parts_begun();
            until("lab ends, or begins its next part", || self.has_ended() || parts_begun() > before);
        }
        self.wait()
    }

    pub fn wait(mut self) -> Done {
        until("lab ends", || self.has_ended());
        let done = Done { code: self.child.0.wait().unwrap().code(), out: self.read("out"), err: self.read("err") };
        assert!(!done.err.contains("panicked"), "{done}");
        done
    }
}

pub struct Done {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no `{text}` in:\n{self}");
        self
    }

    /// In the error or its help, and not in the line of source that it quotes.
    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        let mut lines = self.err.lines().filter(|line| !line.contains(" | "));
        assert!(lines.any(|line| line.contains(text)), "no complaint of `{text}` in:\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.out.contains(text) && !self.err.contains(text), "`{text}` in:\n{self}");
        self
    }
}

impl std::fmt::Display for Done {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "--- stdout\n{}--- stderr\n{}", self.out, self.err)
    }
}

pub type Row = HashMap<String, String>;

pub fn rows(text: &str) -> Vec<Row> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} is no number in {row:?}"))
}

pub fn column<'a>(rows: &'a [Row], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[name].as_str()).collect()
}
