//! A test that is paused before a request, and whose hook serves trials with the same app.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::protocol::{Order, Report, out_of_turn};
use super::{Channel, Hooks, Serving};
use crate::problem::{Problem, Result};

#[derive(Clone, Copy)]
pub struct Pause<'a> {
    pub serving: Serving,
    /// By actor.
    pub ports: [u16; 2],
    channel: &'a Channel,
    /// How long the hook may take to answer.
    timeout: Duration,
}

impl<'a> Pause<'a> {
    /// It ends when the request is let through, or when another begins on the same channel.
    pub async fn begin(channel: &'a Channel, serving: Serving, timeout: Duration) -> Result<Self> {
        let pause = Self { serving, ports: [0; 2], channel, timeout };
        match pause.ask(Order::Serve { serving }).await? {
            Report::Serving { ports } => Ok(Self { ports, ..pause }),
            _ => Err(Problem::trouble(out_of_turn().to_string())),
        }
    }

    async fn ask(&self, order: Order) -> Result<Report> {
        match tokio::time::timeout(self.timeout, self.channel.ask(order)).await {
            Ok(Ok(Report::MovedOn)) => Err(Problem::inconclusive(
                "another test began during the pause, as when tests run concurrently or a stub ends its test",
            )),
            Ok(Ok(report)) => Ok(report),
            Ok(Err(_)) => Err(Problem::inconclusive("the test's process ended during a trial")),
            Err(_) => Err(Problem::inconclusive("the test's process was stuck for all of --timeout")),
        }
    }

    /// Whether an actor's app has died since this was last asked.
    pub async fn take_death(&self, actor: usize) -> Result<bool> {
        Ok(matches!(self.ask(Order::Check { actor }).await?, Report::Checked { has_died: true }))
    }

    /// Whether nothing is running that could send a command. Of an app that is served in place, that is never known.
    pub async fn is_at_rest(&self) -> bool {
        self.serving.has_forks() && matches!(self.ask(Order::Look).await, Ok(Report::Looked { is_at_rest: true }))
    }

    /// Kills the forks that are left. In place, it can only hang up on the requests.
    pub async fn end_calls(&self) -> Result<()> {
        self.ask(Order::EndCalls).await.map(drop)
    }

    /// What crashes an actor's fork while that waits for a reply.
    pub fn killer(hooks: &Hooks, actor: usize) -> Box<dyn Fn()> {
        let file = hooks.fork_file(actor);
        Box::new(move || {
            let pid = std::fs::read_to_string(&file).ok().and_then(|text| text.parse().ok());
            // Its id is good for once: after its death it may become another process's.
            if let Some(pid @ 2..) = pid.filter(|_| std::fs::remove_file(&file).is_ok()) {
                let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
            }
        })
    }
}
