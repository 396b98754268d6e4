//! Starts a process under a filter, and hands each of its `connect` calls to a task.

use std::io;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::call::Call;
use super::carry;
use super::seccomp::Listener;
use crate::problem::{Problem, Result};
use crate::processes::Entrance;

/// A filter cannot be taken off, so it is put on a thread that only starts the process. No other process ever has the
/// listener: when `lab` goes, however it goes, every `connect` under the filter fails.
fn filtered(command: &mut Command) -> io::Result<(Listener, Child)> {
    let start = || Ok((Listener::filter_this_thread()?, command.spawn()?));
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, start)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn spawn(command: &mut Command, entrance: Rc<Entrance>) -> io::Result<Child> {
    let (listener, child) = filtered(command)?;
    let listener = Arc::new(listener);
    let (calls, mut inbox) = mpsc::unbounded_channel();
    // Until a call has been received, a signal breaks it off. So that does not wait for `lab`'s busy main thread.
    std::thread::Builder::new().name("connects".into()).spawn(move || {
        while let Some(call) = listener.next()
            && calls.send(Call::new(&listener, &call)).is_ok()
        {}
    })?;
    tokio::task::spawn_local(async move {
        while let Some(call) = inbox.recv().await {
            tokio::task::spawn_local(carry::decide(call, entrance.clone()));
        }
    });
    Ok(child)
}

/// Tries all that `lab` needs of Linux, on a process that only waits.
pub fn check() -> Result<()> {
    let cannot = |why: String| {
        Problem::trouble(format!("Linux does not let lab see where your processes connect: {why}"))
            .help("--allow all runs them unseen, so that they can reach any database or server")
    };
    let mut command = Command::new("/bin/sh");
    let (listener, mut child) = filtered(command.args(["-c", "read line"]).stdin(Stdio::piped())).map_err(|error| {
        cannot(match error.kind() {
            io::ErrorKind::ResourceBusy => "another program already watches lab's system calls".to_owned(),
            _ => format!("it refuses a seccomp filter ({error})"),
        })
    })?;
    let memory = std::fs::File::open(format!("/proc/{}/mem", child.id()));
    // Waiting closes its input.
    let _ = child.wait();
    if !listener.can_replace() {
        return Err(cannot("that needs Linux 5.9 or later".to_owned()));
    }
    let why = |error| format!("it may not read their memory ({error}), as when kernel.yama.ptrace_scope is above 1");
    memory.map(drop).map_err(|error| cannot(why(error)))
}
