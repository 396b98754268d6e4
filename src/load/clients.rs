//! All the clients of a trial, on their threads: ready before it starts, started together, and counted when it ends.

use std::cell::{OnceCell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mongodb::options::ClientOptions;
use tokio::sync::{Mutex, mpsc, watch};

use super::meter::Meter;
use super::queue::Queues;
use super::shared::Phase;
use super::stream::Batch;
use super::thread::{self, Report, Share, Ties};
use super::workers::Fleet;
use super::{Ledger, Plan, Recipe, Streamed};
use crate::mongo::Reach;
use crate::notice::User;
use crate::problem::{Context, Problem, Result};
use crate::saving::TrialLog;

const REPORTS_UNDER_WAY: usize = 16;

pub struct Clients {
    plan: Plan,
    log: Rc<TrialLog>,
    user: User,
    sessions: Vec<Vec<u8>>,
    orders: watch::Sender<Option<(std::time::Instant, Phase)>>,
    reports: Mutex<mpsc::Receiver<Report>>,
    streamed: RefCell<Streamed>,
    /// Why a worker will report no more.
    lost: OnceCell<Problem>,
}

/// Where the threads run.
pub enum Home<'a> {
    Here(Box<ClientOptions>),
    Workers(&'a Fleet<'a>),
}

/// What a load came to.
pub struct Measured {
    pub meter: Meter,
    pub streamed: Streamed,
    /// Each client's session id.
    pub sessions: Vec<Vec<u8>>,
}

fn gone() -> Problem {
    Problem::trouble("a thread of clients ended without its results")
}

impl Clients {
    pub async fn connect(
        plan: Plan,
        recipe: impl Recipe,
        home: Home<'_>,
        database: &str,
        log: Rc<TrialLog>,
        user: User,
    ) -> Result<Self> {
        let orders = watch::Sender::new(None);
        let (sender, mut reports) = mpsc::channel(REPORTS_UNDER_WAY);
        let share = |thread| Share {
            plan: plan.clone(),
            recipe: recipe.clone(),
            trial: log.trial,
            database: database.into(),
            thread,
        };
        match home {
            Home::Workers(fleet) => {
                fleet.deal((0..plan.threads).map(share).collect(), &orders.subscribe(), &sender, &user).await?
            }
            Home::Here(options) => {
                let ties = Ties {
                    options: *options,
                    queues: Queues::default(),
                    orders: orders.subscribe(),
                    reports: sender.clone(),
                };
                (0..plan.threads)
                    .try_for_each(|thread| thread::spawn(share(thread), ties.clone()))
                    .or_trouble("cannot start a thread")?;
            }
        }
        drop(sender);
        let mut sessions = vec![Vec::new(); plan.clients as usize];
        for _ in 0..plan.threads {
            match reports.recv().await {
                Some(Report::Ready(ids)) => ids.into_iter().for_each(|(client, id)| sessions[client as usize - 1] = id),
                Some(Report::Ended(Err(problem)) | Report::Lost(problem)) => return Err(problem),
                _ => return Err(gone()),
            }
        }
        let streamed = Streamed::new(Ledger::create(log.writer.folder())?, plan.threads as usize).into();
        Ok(Self { plan, log, user, sessions, orders, reports: reports.into(), streamed, lost: OnceCell::new() })
    }

    /// Ends with the last client, or with the first problem.
    pub async fn run(&self, admit: impl AsyncFn(&Reach) -> Result<()>) -> Result<()> {
        let mut reports = self.reports.lock().await;
        let mut running = self.plan.threads;
        self.order(Phase::Running);
        while running > 0 {
            match reports.recv().await {
                Some(Report::Batch(thread, batch)) => self.take(thread, &batch)?,
                Some(Report::Admit(reach, answer)) => drop(answer.send(admit(&reach).await)),
                Some(Report::Ended(ended)) => running -= ended.map(|()| 1)?,
                Some(Report::Lost(problem)) => return Err(self.lost.get_or_init(|| problem).clone()),
                _ => return Err(gone()),
            }
        }
        Ok(())
    }

    fn order(&self, phase: Phase) {
        self.orders
            .send_if_modified(|order| order.replace((self.log.began(), phase)).is_none_or(|(_, was)| was != phase));
    }

    fn take(&self, thread: usize, batch: &Batch) -> Result<()> {
        for text in &batch.printed {
            self.user.say(text);
        }
        self.streamed.borrow_mut().add(thread, batch, &self.log.writer)
    }

    pub fn so_far(&self) -> Ref<'_, Streamed> {
        self.streamed.borrow()
    }

    /// Lets the attempts end that are under way, and begins no others.
    pub fn wind_down(&self) {
        self.order(Phase::WindingDown);
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        let plan = &self.plan;
        let by_count =
            plan.requests.map(|each| self.so_far().requests as f64 / (each as f64 * f64::from(plan.clients)));
        let by_time = plan.duration.map(|duration| self.log.began().elapsed().div_duration_f64(duration));
        by_count.unwrap_or(0.0).max(by_time.unwrap_or(0.0)).min(1.0)
    }

    pub fn save_latencies(&self, now: Duration) {
        self.log.writer.add_latencies(self.log.trial, now, &mut self.streamed.borrow_mut().latencies);
    }

    /// Stops the clients, closes the accounts of the requests that are still under way, and merges the meters.
    pub async fn stop(mut self) -> Result<Measured> {
        self.order(Phase::Stopped);
        let mut meter = Meter::new(self.plan.mix.len());
        let mut running = self.plan.threads;
        while running > 0 {
            match self.reports.get_mut().recv().await.ok_or_else(|| self.lost.get().cloned().unwrap_or_else(gone))? {
                Report::Batch(thread, batch) => self.take(thread, &batch)?,
                Report::Stopped(own) => {
                    meter.merge(*own);
                    running -= 1;
                }
                Report::Lost(problem) => drop(self.lost.set(problem)),
                Report::Ready(_) | Report::Admit(..) | Report::Ended(_) => {}
            }
        }
        self.save_latencies(self.log.began().elapsed());
        self.log.add_notebook(std::mem::take(&mut meter.notebook))?;
        Ok(Measured { meter, streamed: self.streamed.into_inner(), sessions: self.sessions })
    }
}
