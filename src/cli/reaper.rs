//! A second `lab` process that waits for the first to die, and then clears up after it. Unlike a
//! parent-death signal it works for containers and for faults, and on macOS.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::Exit;
use crate::cluster::Home;
use crate::notice::User;
use crate::problem::{Context, Result};
use crate::run::recovery;

pub struct Reaper(Child);

impl Reaper {
    pub fn start() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe().or_trouble("cannot find lab's own program")?);
        command.arg("reap").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        command.spawn().map(Self).or_trouble("cannot start lab's own program")
    }
}

impl Drop for Reaper {
    /// After a panic it is left to do its work.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
}

pub async fn reap(user: &User) -> Result<Exit> {
    let parent = nix::unistd::getppid();
    // The pipe closes when the other end's process goes, however it goes.
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).or_trouble("cannot wait")?;
    // Its locks may outlast the pipe by a moment, but not the process.
    crate::wait::until(crate::cluster::QUICK, async || (nix::unistd::getppid() != parent).then_some(())).await;
    crate::hook::remove_those_of(parent);
    recovery::sweep(&Home::find()?, user).await.map(|()| Exit::Held)
}
