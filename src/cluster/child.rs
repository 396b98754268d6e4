//! A process group that any later `lab` command can find and end.
//!
//! The child gets an empty, locked file as its standard input. The lock lasts exactly as long as the
//! child does, so a process id that the system has since given to another program is never signalled.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::State;
use super::home::open_lock;
use crate::problem::{Context, Problem, Result};

const LONGEST_EXIT: Duration = Duration::from_secs(30);

pub struct Child {
    /// Its files are this path with an extension.
    stem: PathBuf,
    /// Set while the process is this command's own, and has not been waited for.
    own: Cell<Option<Pid>>,
    exit: Cell<Option<i64>>,
}

impl Child {
    pub fn at(stem: PathBuf) -> Self {
        Self { stem, own: Cell::default(), exit: Cell::default() }
    }

    /// The children that were ever started in `folder`.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "pid")).map(Self::at).collect()
    }

    /// In a group of its own, so that Ctrl-C reaches only `lab`, which then ends things in order.
    pub fn spawn(&self, command: &mut Command, output: &File) -> Result<()> {
        let doing = format!("cannot start {}", command.get_program().display());
        // A new file, in case a stray descendant of the last child still holds the old one.
        let _ = fs::remove_file(self.stem.with_extension("alive"));
        let alive = open_lock(&self.stem.with_extension("alive"))?;
        alive.lock().or_trouble(&doing)?;
        let copy = || output.try_clone().or_trouble(&doing);
        let spawned = command.stdin(alive).stdout(copy()?).stderr(copy()?).process_group(0).spawn();
        // The command keeps our copy of the lock until its input is replaced.
        command.stdin(std::process::Stdio::null());
        let pid = spawned.or_trouble(&doing)?.id();
        self.own.set(Some(Pid::from_raw(pid.cast_signed())));
        self.exit.set(None);
        fs::write(self.stem.with_extension("pid"), pid.to_string()).or_trouble(doing)
    }

    /// The exit code, once the process that this command started has ended.
    pub fn exit(&self) -> Option<i64> {
        if let Some(pid) = self.own.get() {
            match waitpid(pid, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(_, code)) => self.exit.set(Some(code.into())),
                Ok(WaitStatus::Signaled(_, signal, _)) => self.exit.set(Some(128 + signal as i64)),
                _ => return None,
            }
            self.own.set(None);
            // Whatever it left running goes with it.
            let _ = killpg(pid, Signal::SIGKILL);
        }
        self.exit.get()
    }

    fn pid(&self) -> Option<Pid> {
        self.exit();
        self.own.get().or_else(|| {
            let alive = File::open(self.stem.with_extension("alive")).ok()?;
            alive.try_lock_shared().err()?;
            fs::read_to_string(self.stem.with_extension("pid")).ok()?.parse().ok().map(Pid::from_raw)
        })
    }

    pub fn state(&self) -> State {
        if self.pid().is_some() { State::Alive } else { State::Stopped(self.exit.get()) }
    }

    /// Does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) -> bool {
        self.pid().is_some_and(|pid| killpg(pid, signal).is_ok())
    }

    /// SIGKILL, because a paused process ignores SIGTERM.
    pub async fn kill(&self) -> Result<()> {
        let gone = crate::wait::until(LONGEST_EXIT, async || (!self.signal(Signal::SIGKILL)).then_some(())).await;
        gone.ok_or_else(|| Problem::trouble(format!("the process of {} does not end", self.stem.display())))
    }
}
