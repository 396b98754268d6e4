//! A second `lab` process that stands between `lab` and a program, and ends whatever that program starts.
//!
//! On Linux, orphans become its children, so not even `setsid` hides one. It acts when the program ends,
//! and when its own input closes, which happens however `lab` goes.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, wait, waitpid};
use nix::unistd::Pid;

/// The name of the hidden command.
pub const COMMAND: &str = "keep";

/// Gives the program's exit code, as a shell would.
pub fn keep(words: &[String]) -> std::io::Result<i32> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let program = Command::new(&words[0]).args(&words[1..]).stdin(Stdio::null()).process_group(0).spawn()?;
    let program = Pid::from_raw(program.id().cast_signed());
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        let _ = (killpg(program, Signal::SIGKILL), kill(program, Signal::SIGKILL));
    });
    let code = loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid == program => break code,
            WaitStatus::Signaled(pid, signal, _) if pid == program => break 128 + signal as i32,
            _ => {}
        }
    };
    let _ = killpg(program, Signal::SIGKILL);
    // Each one that dies hands over its own children.
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
        if status == WaitStatus::StillAlive {
            if children().filter(|child| kill(*child, Signal::SIGKILL).is_ok()).count() == 0 {
                break;
            }
            wait()?;
        }
    }
    Ok(code)
}

fn children() -> impl Iterator<Item = Pid> {
    processes_by_parent().filter(|(parent, _)| *parent == Pid::this()).map(|(_, child)| child)
}

/// A pair for each process of this machine: its parent, and itself.
pub(super) fn processes_by_parent() -> impl Iterator<Item = (Pid, Pid)> {
    let pid = |text: &str| text.parse().ok().map(Pid::from_raw);
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let process = pid(entry.file_name().to_str()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // After the name, which may hold anything, come the state and the parent.
        let parent = pid(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?)?;
        Some((parent, process))
    })
}
