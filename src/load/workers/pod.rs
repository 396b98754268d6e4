//! A worker's end: the process that keeps its pod alive, and the one that runs its shares of one trial.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Stdin, Stdout};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};

use super::messages::{BEAT, FromWorker, GREETING, Task, ToWorker, receive, send};
use crate::cluster::{self, options_for_a_trial};
use crate::load::Recipe;
use crate::load::queue::Queues;
use crate::load::shared::Phase;
use crate::load::thread::{self, Report, Ties};
use crate::notice::User;
use crate::problem::{Context, Problem, Result};

/// The name of the hidden command, and of its container.
pub const COMMAND: &str = "worker";
/// The clients stop when `lab` has been silent for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(8);
/// A pod ends when no trial has come for this long.
const LONGEST_IDLE: Duration = Duration::from_secs(30 * 60);
const FIRST_CONTACT: Duration = Duration::from_secs(8);

type Answers = RefCell<Vec<Option<oneshot::Sender<Result<()>>>>>;

/// That folder is the pod's own, and writable in any image.
fn socket(job: &str) -> PathBuf {
    PathBuf::from(format!("/dev/shm/{job}-{}", std::env::var("JOB_COMPLETION_INDEX").unwrap_or_default()))
}

/// The pod's first process. It ends, and with it the Job, when a trial breaks off or none comes.
pub async fn hold(job: &str) -> io::Result<()> {
    let trials = UnixListener::bind(socket(job))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let held = async {
        while let Ok(trial) = tokio::time::timeout(LONGEST_IDLE, trials.accept()).await {
            if trial?.0.read(&mut [0]).await? == 0 {
                break;
            }
        }
        Ok(())
    };
    let held = tokio::select! { held = held => held, _ = terminate.recv() => Ok(()) };
    std::fs::remove_file(socket(job)).and(held)
}

pub async fn work<R: Recipe>(job: &str, user: &User) -> Result<()> {
    let worked = async {
        let pod = crate::wait::until(FIRST_CONTACT, async || UnixStream::connect(socket(job)).await.ok()).await;
        let mut pod = pod.ok_or(io::ErrorKind::NotConnected)?;
        let mut input = BufReader::new(tokio::io::stdin());
        let mut output = tokio::io::stdout();
        output.write_all(GREETING.as_bytes()).await?;
        output.flush().await?;
        let task: Task<R> = receive(&mut input, LONGEST_SILENCE).await?;
        let orders = watch::Sender::new(None);
        let (reports, inbox) = mpsc::channel(16);
        let answers = Answers::default();
        let threads = task.shares.len();
        let started = async {
            if let Err(problem) = start(task, &orders, &reports, user).await {
                let _ = reports.send(Report::Ended(Err(problem))).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            told = tell(output, inbox, threads, &answers) => told?,
            gone = listen(input, &orders, &answers) => gone?,
            () = started => {}
        }
        pod.write_all(b".").await
    };
    worked.await.or_trouble("the worker has lost its link to lab")
}

async fn start<R: Recipe>(
    task: Task<R>,
    orders: &watch::Sender<Option<(Instant, Phase)>>,
    reports: &mpsc::Sender<Report>,
    user: &User,
) -> Result<()> {
    let options = cluster::parse_uri(&task.uri, user).await?;
    let queues = Queues::default();
    let mut impatient = options.clone();
    impatient.server_selection_timeout = Some(FIRST_CONTACT);
    crate::mongo::Hello::ask(&cluster::connect(impatient)?, 2 * FIRST_CONTACT).await.map_err(|failure| {
        let problem = Problem::trouble(format!("cannot connect to the deployment of --uri: {}", crate::text::shortened(&failure.message, 400)));
        problem.help("the pods must reach every member by the name that the replica set gives it; see to the network, or to --pod-spec")
    })?;
    crate::machine::require_files(
        256 + task.shares.iter().map(|it| u64::from(it.plan.clients.div_ceil(it.plan.threads))).sum::<u64>(),
    )?;
    for share in task.shares {
        let options = options_for_a_trial(options.clone(), &share.database, share.plan.timeout);
        let ties = Ties { options, queues: queues.clone(), orders: orders.subscribe(), reports: reports.clone() };
        thread::spawn(share, ties).or_trouble("cannot start a thread")?;
    }
    Ok(())
}

/// Ends only when `lab` is gone.
async fn listen(
    mut input: BufReader<Stdin>,
    orders: &watch::Sender<Option<(Instant, Phase)>>,
    answers: &Answers,
) -> io::Result<()> {
    loop {
        match receive(&mut input, LONGEST_SILENCE).await? {
            ToWorker::Beat => {}
            ToWorker::Order(phase) => {
                orders.send_modify(|order| *order = Some((order.map_or_else(Instant::now, |(began, _)| began), phase)))
            }
            ToWorker::Admitted(number, answer) => {
                drop(answers.borrow_mut()[number].take().map(|asker| asker.send(answer)))
            }
        }
    }
}

async fn tell(
    mut output: Stdout,
    mut inbox: mpsc::Receiver<Report>,
    mut threads: usize,
    answers: &Answers,
) -> io::Result<()> {
    while threads > 0 {
        let message = match tokio::time::timeout(BEAT, inbox.recv()).await.ok().flatten() {
            None => FromWorker::Beat,
            Some(Report::Ready(sessions)) => FromWorker::Ready(sessions),
            Some(Report::Batch(thread, batch)) => FromWorker::Batch(thread, batch),
            Some(Report::Ended(ended)) => FromWorker::Ended(ended),
            Some(Report::Lost(problem)) => FromWorker::Ended(Err(problem)),
            Some(Report::Stopped(meter)) => {
                threads -= 1;
                FromWorker::Stopped(meter)
            }
            Some(Report::Admit(reach, answer)) => {
                answers.borrow_mut().push(Some(answer));
                FromWorker::Admit(answers.borrow().len() - 1, reach)
            }
        };
        send(&mut output, &message).await?;
    }
    Ok(())
}
