//! One of the user's commands, while it runs.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::keeper;
use crate::problem::{Context, Result};

/// Dropping it ends the command, and whatever that has started.
pub struct Process(RefCell<Child>);

impl Process {
    /// Its keeper is started by `spawn`.
    pub(super) fn start(
        words: &[String],
        variables: &[(String, String)],
        output: &File,
        errors: &File,
        spawn: impl FnOnce(&mut Command) -> std::io::Result<Child>,
    ) -> Result<Self> {
        let doing = format!("cannot start {}", words[0]);
        let mut command = Command::new(std::env::current_exe().or_trouble("cannot find lab's own program")?);
        command.args([keeper::COMMAND, "--"]).args(words).envs(variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(output.try_clone().or_trouble(&doing)?);
        // In a group of its own, so that Ctrl-C reaches only `lab`, which then ends things in order.
        command.stderr(errors.try_clone().or_trouble(&doing)?).process_group(0);
        spawn(&mut command).map(|child| Self(child.into())).or_trouble(doing)
    }

    pub fn exit(&self) -> Option<i32> {
        self.0.borrow_mut().try_wait().ok().flatten().map(|status| status.code().unwrap_or(-1))
    }

    /// `None` if it ran past `limit`, and was ended.
    pub async fn wait(&self, limit: Duration) -> Option<i32> {
        let exit = crate::wait::briskly(limit, async || self.exit()).await;
        self.kill();
        exit
    }

    /// Returns when it is gone, which takes a moment at most.
    pub fn kill(&self) {
        // Waiting closes the keeper's input.
        let _ = self.0.borrow_mut().wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
