//! Gets servers the way `lab` does, and shares clusters between tests.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError, TryLockError};

use bson::{Document, doc};

use super::turns::{self, Weight};
use super::{LAB, Lab};

type Slot = Mutex<Option<Shared>>;

pub struct Shared {
    home: PathBuf,
    uri: String,
}

/// Installed once, in a home that outlives the tests.
pub fn mongod() -> &'static Path {
    static MONGOD: LazyLock<PathBuf> = LazyLock::new(|| {
        let lab =
            Lab::bare().with("LAB_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/home")).with("LAB_BACKEND", "process");
        if lab.run("doctor").out.contains("will try to install") {
            lab.script("check('it runs', true);", "").exits(0);
        }
        let done = lab.run("doctor");
        let path = done.out.lines().find_map(|line| line.split_once(" is at "));
        path.unwrap_or_else(|| panic!("lab has no mongod: {done}")).1.into()
    });
    &MONGOD
}

/// Runs `line` when the tests end, however they end: its shell waits for a pipe that closes with this process.
pub fn at_exit(shell: &mut Command, line: &str) {
    static JANITORS: Mutex<Vec<Child>> = Mutex::new(Vec::new());
    shell.args(["-c", &format!("trap '' INT; cat; {line}")]).current_dir("/");
    let janitor = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    JANITORS.lock().unwrap().push(janitor);
}

impl Lab {
    /// Starts clusters of its own, as processes.
    pub fn with_processes() -> Self {
        turns::take(Weight::Light);
        Self::bare().with("LAB_MONGOD", mongod()).with("LAB_BACKEND", "process")
    }

    /// The same, for a test that starts many servers or depends on their speed.
    pub fn with_room() -> Self {
        turns::take(Weight::Heavy);
        Self::with_processes()
    }

    /// Has a running cluster to itself until it is dropped.
    pub fn on_cluster() -> Self {
        static CLUSTERS: [Slot; 2] = [const { Mutex::new(None) }; 2];
        turns::take(Weight::Heavy);
        Self::on_one_of(&CLUSTERS, "up")
    }

    /// The same with one member, for the commands that empty their cluster.
    pub fn for_programs() -> Self {
        static CLUSTERS: [Slot; 6] = [const { Mutex::new(None) }; 6];
        Self::on_one_of(&CLUSTERS, "up --members 1").with("LAB_EMPTY_THE_RUNNING_CLUSTER", "1")
    }

    fn on_one_of(pool: &'static [Slot], up: &str) -> Self {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let mut lab = Self::with_processes();
        let free = |slot: &'static Slot| match slot.try_lock() {
            Err(TryLockError::Poisoned(failed)) => Some(failed.into_inner()),
            taken => taken.ok(),
        };
        let mut slot = pool.iter().find_map(free).unwrap_or_else(|| {
            pool[TURN.fetch_add(1, Ordering::Relaxed) % pool.len()].lock().unwrap_or_else(PoisonError::into_inner)
        });
        let shared = slot.get_or_insert_with(|| {
            lab.home = tempfile::tempdir().unwrap().keep();
            at_exit(lab.program("sh").env("LAB", LAB), r#""$LAB" down && rm -r "$LAB_HOME""#);
            Shared { home: lab.home.clone(), uri: lab.run(up).exits(0).out.trim().to_owned() }
        });
        lab.home = shared.home.clone();
        lab.shared = Some(slot);
        lab
    }

    pub fn uri(&self) -> &str {
        &self.shared.as_ref().unwrap().as_ref().unwrap().uri
    }
}

pub fn try_command(uri: &str, database: &str, command: Document) -> mongodb::error::Result<Document> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { mongodb::Client::with_uri_str(uri).await?.database(database).run_command(command).await })
}

pub fn admin(uri: &str, command: Document) -> Document {
    try_command(uri, "admin", command).unwrap()
}

pub fn databases(uri: &str) -> Vec<String> {
    let reply = admin(uri, doc! { "listDatabases": 1, "nameOnly": true });
    reply
        .get_array("databases")
        .unwrap()
        .iter()
        .map(|it| it.as_document().unwrap().get_str("name").unwrap().to_owned())
        .collect()
}

/// What a trial must leave as it found it: the databases, and each member's health, settings and open transactions.
pub fn condition(uri: &str) -> Vec<String> {
    let hosts = uri.trim_start_matches("mongodb://").split('/').next().unwrap().split(',');
    let member = |host| {
        let member = format!("mongodb://{host}/?directConnection=true");
        let all = admin(&member, doc! { "getParameter": "*" });
        let mode = |name| all.get_document(name).unwrap().get("mode").cloned();
        let hello = admin(&member, doc! { "hello": 1 });
        let is_healthy = hello.get_bool("isWritablePrimary").unwrap() || hello.get_bool("secondary").unwrap();
        let status = admin(&member, doc! { "serverStatus": 1 });
        let open = status.get_document("transactions").unwrap().get("currentOpen");
        let settings = ["transactionLifetimeLimitSeconds", "ttlMonitorSleepSecs"].map(|name| all.get(name));
        format!(
            "{host} {is_healthy} {settings:?} {:?} {open:?}",
            ["failpoint.failCommand", "failpoint.failAllInserts"].map(mode)
        )
    };
    hosts.map(member).chain(databases(uri)).collect()
}
