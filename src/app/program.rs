//! Runs the user's program, or its setup, to its end or to the timeout.

use std::fs::File;
use std::process::Command;

use super::AppOptions;
use crate::cluster::{Child, Deployment};
use crate::problem::Result;

/// Ends the program if the user interrupts, even one that has closed the input by which others would find it.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.signal(nix::sys::signal::Signal::SIGKILL);
    }
}

/// `None` if it ran past the timeout. Whatever it started ends with it.
pub async fn run(
    words: &[impl AsRef<str>],
    uri: &str,
    output: &File,
    options: &AppOptions,
    deployment: &Deployment,
) -> Result<Option<i32>> {
    // In the cluster's folder, so that whoever removes the cluster ends the program too.
    let Running(child) = &Running(Child::at(deployment.claim.folder.join("program")));
    let mut command = Command::new(words[0].as_ref());
    child.spawn(command.args(words[1..].iter().map(AsRef::as_ref)).env(&options.variable, uri), output)?;
    let exit = crate::wait::until(options.timeout, async || child.exit()).await;
    child.kill().await.map(|()| exit.map(|code| code as i32))
}
