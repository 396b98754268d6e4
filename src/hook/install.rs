//! Puts the hooks where the user's processes find them, through their environment alone.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use nix::unistd::Pid;
use serde_json::json;
use shell_words::quote;
use tempfile::TempDir;
use tokio::net::UnixListener;

use super::{Channel, Locator, Test, locator, test_names};
use crate::problem::{Context, Result};
use crate::proxy::ACTOR_MARKS;
use crate::proxy::http::LARGEST_BODY;

static NODE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/hook/node");
static PYTHON: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/hook/python");

/// A script may set `NODE_OPTIONS` or `PYTHONPATH` for one of these. So each has a stand-in, first on the `PATH`,
/// which puts the hook back.
const PROGRAMS: [&str; 4] = ["node", "python", "python3", "pytest"];

/// A test's own commands of these kinds wait until `lab` has seen what its last request changed.
const WRITES: [&str; 8] =
    ["insert", "update", "delete", "findAndModify", "bulkWrite", "commitTransaction", "drop", "dropDatabase"];

/// For one run of a suite.
pub struct Settings<'a> {
    pub may_pause: bool,
    /// The only ones to run, where the runner can be told.
    pub tests: Option<&'a [Test]>,
}

/// What hooks do beside locating commands.
#[derive(Clone, Copy)]
pub(super) enum Task<'a> {
    Nothing,
    /// For tests that call a URL.
    NameRequests,
    /// For tests that call the app in their own process.
    WatchTests(&'a Settings<'a>),
}

/// Dropping it removes their files.
pub struct Hooks {
    folder: TempDir,
}

/// Where the hooks call.
pub struct Listener(UnixListener);

/// What the hooks add to a variable, and what stands between its parts.
struct Addition {
    variable: &'static str,
    text: String,
    separator: char,
}

fn prefix(lab: Pid) -> String {
    format!("lab-hook-{lab}-")
}

/// For a `lab` that was killed.
pub fn remove_those_of(lab: Pid) {
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix(lab)) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

impl Hooks {
    pub fn for_tests(settings: &Settings, locator: Option<&Locator>) -> Result<(Self, Listener)> {
        let install = || -> io::Result<_> {
            let hooks = Self::install(Task::WatchTests(settings), locator.map(Locator::folder))?;
            let listener = Listener(UnixListener::bind(hooks.path("socket"))?);
            Ok((hooks, listener))
        };
        install().or_trouble("cannot put lab's hook in the temporary folder (TMPDIR)")
    }

    /// They locate commands in `locators_folder`, or else in their own.
    pub(super) fn install(task: Task, locators_folder: Option<&Path>) -> io::Result<Self> {
        let tests = if let Task::WatchTests(settings) = task { Some(settings) } else { None };
        // A service may change to another user, and Node does not start if it cannot read its hook.
        let permissions = std::fs::Permissions::from_mode(if tests.is_some() { 0o700 } else { 0o755 });
        // Node knows its files by their real paths.
        let temporary = std::env::temp_dir().canonicalize()?;
        let folder =
            tempfile::Builder::new().prefix(&prefix(Pid::this())).permissions(permissions).tempdir_in(temporary)?;
        let hooks = Self { folder };
        for (name, files) in [("node", &NODE), ("python", &PYTHON)] {
            std::fs::create_dir(hooks.path(name))?;
            files.extract(hooks.path(name))?;
        }
        let names = matches!(task, Task::NameRequests).then(|| hooks.path(test_names::FILE).display().to_string());
        let settings = json!({
            "project": std::env::current_dir()?.to_string_lossy(),
            "names": names,
            "watches_tests": tests.is_some(),
            "may_pause": tests.is_some_and(|it| it.may_pause),
            "tests": tests.and_then(|it| it.tests),
            "largest_body": LARGEST_BODY.0,
            "marks": ACTOR_MARKS,
            "writes": WRITES,
            "locator": locator::settings(locators_folder.unwrap_or(hooks.folder())),
        });
        std::fs::write(hooks.path("settings.json"), settings.to_string())?;
        std::fs::create_dir(hooks.path("bin"))?;
        for name in PROGRAMS {
            if let Ok(program) = which::which(name) {
                let stand_in = hooks.path("bin").join(name);
                std::fs::write(&stand_in, hooks.stand_in_for(&program))?;
                std::fs::set_permissions(stand_in, std::fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(hooks)
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn additions(&self) -> [Addition; 2] {
        // Node reads a quoted word as JSON does.
        let require = format!("--require {}", json!(self.path("node/index.cjs").to_string_lossy()));
        [
            Addition { variable: "NODE_OPTIONS", text: require, separator: ' ' },
            Addition { variable: "PYTHONPATH", text: self.path("python").display().to_string(), separator: ':' },
        ]
    }

    fn stand_in_for(&self, program: &Path) -> String {
        let put_back = self.additions().map(|Addition { variable, text, separator }| {
            let text = quote(&text);
            let joined = format!(r#"{text}"${{{variable}:+{separator}${variable}}}""#);
            format!(r#"case "${variable}" in {text}*) ;; *) export {variable}={joined} ;; esac"#)
        });
        let own_path = std::env::var("PATH").unwrap_or_default();
        let lines = [
            "#!/bin/sh".to_owned(),
            // A version manager's shim may look for the program on the `PATH` again, and would find this for ever.
            format!(r#"[ "$LAB_HOOK_STAND_IN" != "$$ $0" ] || PATH={}"#, quote(&own_path)),
            r#"export LAB_HOOK_STAND_IN="$$ $0""#.to_owned(),
            put_back.join("\n"),
            format!(r#"exec {} "$@""#, quote(&program.to_string_lossy())),
        ];
        lines.join("\n") + "\n"
    }

    /// Each keeps what the user has in it.
    pub fn variables(&self) -> Vec<(String, String)> {
        let path = Addition { variable: "PATH", text: self.path("bin").display().to_string(), separator: ':' };
        let joined = |Addition { variable, text, separator }| match std::env::var(variable) {
            Ok(own) if !own.is_empty() => (variable.to_owned(), format!("{text}{separator}{own}")),
            _ => (variable.to_owned(), text),
        };
        self.additions().into_iter().chain([path]).map(joined).collect()
    }

    /// Where the latest fork of an actor has written its process id.
    pub(super) fn fork_file(&self, actor: usize) -> PathBuf {
        self.path(&format!("fork-{actor}"))
    }
}

impl Listener {
    pub async fn accept(&self) -> io::Result<Channel> {
        self.0.accept().await.map(|(stream, _)| Channel::new(stream))
    }
}
