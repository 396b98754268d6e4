//! One thread's share of the clients. It gets plain data, and gives back measurements.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::doc;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use mongodb::ClientSession;
use mongodb::options::{ClientOptions, DatabaseOptions};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use super::account::Account;
use super::client::Client;
use super::meter::Meter;
use super::outcome::Closing;
use super::queue::Queues;
use super::shared::{Phase, Shared};
use super::stream::Batch;
use super::{Plan, Recipe, Workload};
use crate::machine::busy_time;
use crate::mongo::{Failure, Reach};
use crate::problem::{Context, Problem, Result};

const FLUSH: Duration = Duration::from_millis(100);

/// What one thread is to do.
#[derive(Serialize, Deserialize)]
pub struct Share<R> {
    pub plan: Plan,
    pub recipe: R,
    pub trial: u32,
    pub database: String,
    /// From 0. The clients are dealt to the threads in turn.
    pub thread: u32,
}

/// When the trial began, once it has, and how it goes on.
pub type Orders = watch::Receiver<Option<(Instant, Phase)>>;

/// How a thread reaches the cluster, the trial and the other threads.
#[derive(Clone)]
pub struct Ties {
    pub options: ClientOptions,
    pub queues: Queues,
    pub orders: Orders,
    pub reports: mpsc::Sender<Report>,
}

pub enum Report {
    /// With the number and the session id of each client.
    Ready(Vec<(u32, Vec<u8>)>),
    Batch(usize, Batch),
    Admit(Reach, oneshot::Sender<Result<()>>),
    /// Its last client has ended, or something has gone wrong.
    Ended(Result<()>),
    Stopped(Box<Meter>),
    /// A worker is gone, with all its threads.
    Lost(Problem),
}

pub fn spawn<R: Recipe>(share: Share<R>, ties: Ties) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let body = move || {
        let _inside = runtime.enter();
        let reports = ties.reports.clone();
        tokio::task::LocalSet::new().block_on(&runtime, async {
            // As a task, so that a panic is reported too. The trial would wait for this thread forever.
            let lived = tokio::task::spawn_local(live(share, ties)).await;
            if let Err(problem) = lived.or_trouble("a thread of clients failed").flatten() {
                let _ = reports.send(Report::Ended(Err(problem))).await;
            }
        });
    };
    std::thread::Builder::new().name("clients".into()).stack_size(8 << 20).spawn(body).map(drop)
}

async fn live<R: Recipe>(share: Share<R>, Ties { mut options, queues, mut orders, reports }: Ties) -> Result<()> {
    let Share { plan, recipe, trial, database, thread } = share;
    let numbers: Vec<u32> = (thread + 1..=plan.clients).step_by(plan.threads as usize).collect();
    // The defaults, 10 connections opened 2 at a time, would make a load measure the pool.
    let pool = Some(numbers.len() as u32 + 1);
    options.max_pool_size = pool;
    options.max_connecting = pool;
    // A new driver, since the audit relies on sessions that nobody has used.
    let driver = mongodb::Client::with_options(options).map_err(Failure::from).or_trouble("cannot create a client")?;
    let options = plan.transaction_options()?;
    let mut concerns = DatabaseOptions::default();
    // A transaction has its own concerns. Without one, each statement takes them.
    if !plan.strategy.uses_transactions() {
        concerns.read_concern = options.read_concern.clone();
        concerns.write_concern = options.write_concern.clone();
    }
    let database = driver.database_with_options(&database, concerns);
    let sessions = connect(&database, numbers.len()).await?;
    let workloads = std::iter::repeat_with(recipe.prepare(&plan)).take(numbers.len()).collect::<Result<Vec<_>>>()?;
    let ids = sessions.iter().map(|session| session.id().get("id").map(super::audit::id_bytes).unwrap_or_default());
    let _ = reports.send(Report::Ready(numbers.iter().copied().zip(ids).collect())).await;

    let Ok(Some((began, phase))) = orders.wait_for(Option::is_some).await.map(|order| *order) else { return Ok(()) };
    let shared = Rc::new(Shared {
        meter: Meter::new(plan.mix.len()).into(),
        batch: RefCell::default(),
        admitted: RefCell::default(),
        phase: Cell::new(phase),
        thread: thread as usize,
        plan,
        options,
        trial,
        database,
        began,
        queues,
        reports,
    });
    let accounts: Vec<_> = numbers.iter().map(|&client| Rc::new(Account::new(client, shared.clone()))).collect();
    let clients =
        itertools::izip!(workloads, accounts.iter().cloned(), sessions).map(|it| Client::new(it.0, it.1, it.2));
    let meter = run(clients, &accounts, &shared, orders).await;
    let _ = shared.reports.send(Report::Stopped(meter.into())).await;
    crate::wait::within(FLUSH, driver.shutdown().immediate(true).into_future()).await;
    Ok(())
}

async fn connect(database: &mongodb::Database, count: usize) -> Result<Vec<ClientSession>> {
    let sessions = try_join_all((0..count).map(|_| database.client().start_session().into_future())).await;
    let mut sessions = sessions.map_err(Failure::from).or_trouble("cannot start the clients' sessions")?;
    database.run_command(doc! { "ping": 1 }).await.map_err(Failure::from).or_trouble("cannot connect")?;
    // Pings that are all under way at once take a connection each.
    let pings =
        sessions.iter_mut().map(|session| database.run_command(doc! { "ping": 1 }).session(session).into_future());
    try_join_all(pings).await.map_err(Failure::from).or_trouble("cannot open a connection for each client")?;
    Ok(sessions)
}

/// Ends when the trial says so. The clients are tasks of their own, so that cuts no driver call short.
async fn run<W: Workload + 'static>(
    clients: impl Iterator<Item = Client<W>>,
    accounts: &[Rc<Account>],
    shared: &Rc<Shared>,
    mut orders: Orders,
) -> Meter {
    let busy_before = busy_time();
    let start = |(client, account): (Client<W>, &Rc<Account>)| {
        let shared = shared.clone();
        // Stopped at once, or every other client would make the same mistake first.
        let run = async move { client.run().await.inspect_err(|_| shared.phase.set(Phase::Stopped)) };
        tokio::task::spawn_local(account.watch.over(run))
    };
    let mut running: FuturesUnordered<_> = clients.zip(accounts).map(start).collect();
    let work = async {
        let all_end = async {
            while let Some(ended) = running.next().await {
                ended.or_trouble("a client failed")??;
            }
            Ok(())
        };
        let ended = tokio::select! { ended = all_end => ended, problem = keep_watch(accounts, shared) => Err(problem) };
        shared.flush().await;
        let _ = shared.reports.send(Report::Ended(ended)).await;
        // The trial finds gaps between commits only up to the time that every thread has reported.
        loop {
            tokio::time::sleep(FLUSH).await;
            shared.flush().await;
        }
    };
    let follow_orders = async {
        for phase in [Phase::WindingDown, Phase::Stopped] {
            let _ = orders.wait_for(|order| order.is_some_and(|(_, ordered)| ordered >= phase)).await;
            shared.phase.update(|now| if phase > now { phase } else { now });
        }
    };
    tokio::select! { () = work => {}, () = follow_orders => {} }

    shared.phase.set(Phase::Stopped);
    let busy = (busy_time() - busy_before).div_duration_f64(shared.began.elapsed());
    for account in accounts.iter() {
        account.end_request(Closing::Abandoned, None);
    }
    // Clients that are still waiting for a reply get a meter that nobody reads.
    let meter = shared.meter.replace(Meter::new(shared.plan.mix.len()));
    let transactions = accounts.iter().map(|account| account.watch.counts()).sum();
    shared.flush().await;
    Meter { busy, transactions, ..meter }
}

/// Passes batches on, and ends if a client has waited too long for one reply.
async fn keep_watch(accounts: &[Rc<Account>], shared: &Shared) -> Problem {
    let limit = shared.plan.timeout;
    loop {
        tokio::time::sleep(FLUSH).await;
        shared.flush().await;
        let overdue =
            |account: &&Rc<Account>| account.watch.waiting().is_some_and(|(since, _)| since.elapsed() > limit);
        if let Some(account) = accounts.iter().find(overdue) {
            let client = account.client;
            let call = account.awaited_call();
            let limit = crate::text::span(limit);
            return Problem::inconclusive(format!("client {client} had no reply to {call} within {limit}"))
                .help("a longer --timeout waits for it");
        }
    }
}
