//! All the clients of a trial: ready before it starts, started together, and counted when it ends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bson::{Bson, doc};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use mongodb::options::DatabaseOptions;

use super::account::Account;
use super::client::Client;
use super::meter::Meter;
use super::outcome::Closing;
use super::queue::Queues;
use super::shared::Shared;
use super::{Ledger, Plan, Workload};
use crate::mongo::{Failure, TransactionCounts};
use crate::problem::{Context, Problem, Result};
use crate::trial::TrialLog;

pub struct Clients<W> {
    shared: Rc<Shared>,
    accounts: Vec<Rc<Account>>,
    sessions: Vec<Bson>,
    waiting: RefCell<Vec<Client<W>>>,
}

/// What a load came to.
pub struct Measured {
    pub meter: Meter,
    pub counts: TransactionCounts,
    /// Each client's session id.
    pub sessions: Vec<Bson>,
}

impl<W: Workload + 'static> Clients<W> {
    /// `driver` must be new, with a pool for all the clients: the audit relies on sessions that nobody has used.
    pub async fn connect(
        plan: Plan,
        driver: &mongodb::Client,
        database: &str,
        log: Rc<TrialLog>,
        workload: impl Fn() -> Result<W>,
    ) -> Result<Self> {
        // A transaction has its own concerns. Without one, each statement takes them.
        let mut options = DatabaseOptions::default();
        if !plan.strategy.uses_transactions() {
            (options.read_concern, options.write_concern) =
                (plan.options.read_concern.clone(), plan.options.write_concern.clone());
        }
        let shared = Rc::new(Shared {
            database: driver.database_with_options(database, options),
            meter: Meter::new(Ledger::create(log.writer.folder())?).into(),
            queues: Queues::default(),
            is_stopped: Cell::new(false),
            plan,
            log,
        });
        let sessions = try_join_all((0..shared.plan.clients).map(|_| driver.start_session().into_future())).await;
        let mut sessions = sessions.map_err(Failure::from).or_trouble("cannot start the clients' sessions")?;
        // Pings that are all under way at once take a connection each.
        let pings = sessions
            .iter_mut()
            .map(|session| shared.database.run_command(doc! { "ping": 1 }).session(session).into_future());
        shared.database.run_command(doc! { "ping": 1 }).await.map_err(Failure::from).or_trouble("cannot connect")?;
        try_join_all(pings).await.map_err(Failure::from).or_trouble("cannot open a connection for each client")?;

        let ids = sessions.iter().map(|session| session.id().get("id").cloned().unwrap_or(Bson::Null)).collect();
        let accounts: Vec<_> =
            (1..=shared.plan.clients).map(|client| Rc::new(Account::new(client, shared.clone()))).collect();
        let mut clients = Vec::new();
        for (account, session) in accounts.iter().zip(sessions) {
            clients.push(Client::new(workload()?, account.clone(), session));
            tokio::task::consume_budget().await;
        }
        Ok(Self { shared, accounts, sessions: ids, waiting: clients.into() })
    }

    /// Ends with the last client, or with the first problem. The clients are tasks of their own, so
    /// dropping this cuts no driver call short.
    pub async fn run(&self) -> Result<()> {
        let start = |(client, account): (Client<W>, &Rc<Account>)| {
            let shared = self.shared.clone();
            // Stopped at once, or every other client would make the same mistake first.
            let run = async move { client.run().await.inspect_err(|_| shared.is_stopped.set(true)) };
            tokio::task::spawn_local(account.watch.over(run))
        };
        let mut running: FuturesUnordered<_> = self.waiting.take().into_iter().zip(&self.accounts).map(start).collect();
        while let Some(ended) = running.next().await {
            ended.or_trouble("a client failed")??;
        }
        Ok(())
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        let Shared { plan, meter, log, .. } = &*self.shared;
        let by_count =
            plan.requests.map(|each| meter.borrow().requests() as f64 / (each as f64 * f64::from(plan.clients)));
        let by_time = plan.duration.map(|duration| log.began().elapsed().div_duration_f64(duration));
        by_count.unwrap_or(0.0).max(by_time.unwrap_or(0.0)).min(1.0)
    }

    /// A problem if a client has waited too long for one reply.
    pub fn check_waits(&self) -> Result<()> {
        let limit = self.shared.plan.timeout;
        for account in &self.accounts {
            if let Some((since, is_commit)) = account.watch.waiting()
                && since.elapsed() > limit
            {
                let call = account
                    .with_attempt(|it| (it.end.is_none()).then(|| format!("{}.{}", it.call.1, it.call.0)))
                    .flatten();
                let call =
                    call.unwrap_or_else(|| if is_commit { "commitTransaction" } else { "abortTransaction" }.to_owned());
                let (client, limit) = (account.client, crate::text::span(limit));
                return Err(Problem::inconclusive(format!("client {client} had no reply to {call} within {limit}"))
                    .help("a longer --timeout waits for it"));
            }
        }
        Ok(())
    }

    pub fn save_latencies(&self, now: Duration) {
        let log = &self.shared.log;
        log.writer.add_latencies(log.trial, now, &mut self.shared.meter.borrow_mut().latencies);
    }

    /// Stops the clients, and closes the accounts of the requests that are still under way.
    pub fn stop(self) -> Result<Measured> {
        self.shared.is_stopped.set(true);
        self.accounts.iter().try_for_each(|account| account.end_request(Closing::Abandoned, None))?;
        self.save_latencies(self.shared.log.began().elapsed());
        // Clients that are still waiting for a reply get a meter that nobody reads.
        let meter = self.shared.meter.replace(Meter::new(Ledger::create(self.shared.log.writer.folder())?));
        let counts = self.accounts.iter().map(|account| account.watch.counts()).sum();
        Ok(Measured { meter, counts, sessions: self.sessions })
    }
}
