//! `lab`'s end of one worker, for one trial.

use std::cell::Cell;
use std::io;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

use super::job::Job;
use super::messages::{BEAT, FromWorker, GREETING, Task, ToWorker, receive, send};
use super::pod::COMMAND;
use crate::load::Recipe;
use crate::load::thread::{Orders, Report};
use crate::problem::{Context, Problem, Result};
use crate::text::shortened;

const LONGEST_SILENCE: Duration = Duration::from_secs(20);

pub struct Link {
    /// "worker 2 (pod lab-1a2b3c4d-1-x7k2p)"
    name: String,
    kubectl: Child,
}

impl Link {
    pub fn open(job: &Job, worker: usize) -> Result<Self> {
        let pod = &job.pods[worker];
        let mut command = tokio::process::Command::from(
            job.kubectl.command(&["exec", "-i", pod, "-c", COMMAND, "--", "lab", COMMAND, &job.name, "--work"]),
        );
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Ok(Self {
            name: format!("worker {} (pod {pod})", worker + 1),
            kubectl: command.spawn().or_trouble("cannot run kubectl")?,
        })
    }

    /// Stands in for the worker's threads, until they have all stopped or the trial has gone.
    pub async fn run<R: Recipe>(
        mut self,
        task: Task<R>,
        orders: Orders,
        reports: mpsc::Sender<Report>,
        has_lost_one: Rc<Cell<bool>>,
    ) {
        let talked = tokio::select! { talked = self.talk(task, orders, &reports) => talked, () = reports.closed() => return has_lost_one.set(true) };
        if let Err(problem) = talked {
            has_lost_one.set(true);
            let _ = reports.send(Report::Lost(problem)).await;
        }
    }

    async fn talk<R: Recipe>(&mut self, task: Task<R>, orders: Orders, reports: &mpsc::Sender<Report>) -> Result<()> {
        let (input, output) = self.kubectl.stdin.take().zip(self.kubectl.stdout.take()).expect("both are pipes");
        let mut output = BufReader::new(output);
        let mut greeting = String::new();
        let _ = tokio::time::timeout(LONGEST_SILENCE, output.read_line(&mut greeting)).await;
        if greeting.is_empty() {
            let said = self.last_words().await;
            let problem = format!("cannot reach {}{said}", self.name);
            return Err(if said.to_lowercase().contains("forbidden") {
                Problem::trouble(problem).help(super::kubectl::RIGHTS)
            } else {
                Problem::inconclusive(problem)
            });
        }
        if greeting != GREETING {
            let problem = Problem::inconclusive(format!(
                "{} is {}, and this is {}",
                self.name,
                shortened(greeting.trim(), 60),
                GREETING.trim()
            ));
            return Err(problem.help("give --worker-image an image with this version"));
        }
        let (answers, answered) = mpsc::unbounded_channel();
        let threads = task.shares.len();
        let talked = tokio::select! {
            biased;
            heard = listen(output, threads, reports, answers, &self.name) => heard,
            // What it said before it went may still be unread.
            never = async { drop(tell(input, task, orders, answered).await); std::future::pending().await } => never,
        };
        let Err(error) = talked else {
            let _ = tokio::time::timeout(BEAT, self.kubectl.wait()).await;
            return Ok(());
        };
        let what =
            if error.kind() == io::ErrorKind::TimedOut { "stopped answering" } else { "ended before its clients did" };
        Err(Problem::inconclusive(format!("{} {what}{}", self.name.clone(), self.last_words().await)))
    }

    /// ": " and the end of what kubectl or the worker has complained of.
    async fn last_words(&mut self) -> String {
        let mut said = Vec::new();
        if let Some(errors) = &mut self.kubectl.stderr {
            let _ = tokio::time::timeout(BEAT, errors.read_to_end(&mut said)).await;
        }
        String::from_utf8_lossy(&said)
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| format!(": {}", shortened(line, 400)))
            .unwrap_or_default()
    }
}

async fn tell<R: Recipe>(
    mut input: ChildStdin,
    task: Task<R>,
    mut orders: Orders,
    mut answered: mpsc::UnboundedReceiver<ToWorker>,
) -> io::Result<()> {
    send(&mut input, &task).await?;
    loop {
        let message = tokio::select! {
            Ok(()) = orders.changed() => orders.borrow().map_or(ToWorker::Beat, |(_, phase)| ToWorker::Order(phase)),
            Some(answer) = answered.recv() => answer,
            () = tokio::time::sleep(BEAT) => ToWorker::Beat,
        };
        send(&mut input, &message).await?;
    }
}

async fn listen(
    mut output: BufReader<ChildStdout>,
    mut threads: usize,
    reports: &mpsc::Sender<Report>,
    answers: mpsc::UnboundedSender<ToWorker>,
    name: &str,
) -> io::Result<()> {
    while threads > 0 {
        let report = match receive(&mut output, LONGEST_SILENCE).await? {
            FromWorker::Beat => continue,
            FromWorker::Ready(sessions) => Report::Ready(sessions),
            FromWorker::Batch(thread, batch) => Report::Batch(thread, batch),
            FromWorker::Ended(ended) => {
                Report::Ended(ended.map_err(|it| Problem { message: format!("{name}: {}", it.message), ..it }))
            }
            FromWorker::Stopped(meter) => {
                threads -= 1;
                Report::Stopped(meter)
            }
            FromWorker::Admit(number, reach) => {
                let (answer, answered) = oneshot::channel();
                let answers = answers.clone();
                tokio::task::spawn_local(
                    async move { answers.send(ToWorker::Admitted(number, answered.await.ok()?)).ok() },
                );
                Report::Admit(reach, answer)
            }
        };
        let _ = reports.send(report).await;
    }
    Ok(())
}
