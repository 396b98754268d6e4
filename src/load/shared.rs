//! What the clients of one thread have in common.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use mongodb::Database;
use mongodb::options::TransactionOptions;
use tokio::sync::{mpsc, oneshot};

use super::Plan;
use super::meter::Meter;
use super::queue::Queues;
use super::stream::Batch;
use super::thread::Report;
use crate::mongo::Reach;
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, PartialEq, PartialOrd, serde::Serialize, serde::Deserialize)]
pub enum Phase {
    Running,
    /// The attempts that are under way may end, and no others begin.
    WindingDown,
    Stopped,
}

pub struct Shared {
    pub plan: Plan,
    pub options: TransactionOptions,
    pub trial: u32,
    pub thread: usize,
    pub database: Database,
    pub began: Instant,
    pub meter: RefCell<Meter>,
    pub batch: RefCell<Batch>,
    pub queues: Queues,
    pub phase: Cell<Phase>,
    pub reports: mpsc::Sender<Report>,
    /// What operations outside the trial's database have been allowed.
    pub admitted: RefCell<Vec<Reach>>,
}

impl Shared {
    pub fn is_warm(&self, time: Instant) -> bool {
        time >= self.began + self.plan.warmup
    }

    pub fn is_stopped(&self) -> bool {
        self.phase.get() == Phase::Stopped
    }

    /// Waits if the trial cannot save batches as fast as they come.
    pub async fn flush(&self) {
        if let Ok(permit) = self.reports.reserve().await {
            permit.send(Report::Batch(self.thread, Batch { until: self.began.elapsed(), ..self.batch.take() }));
        }
    }

    pub async fn flush_if_full(&self) {
        if self.batch.borrow().is_full() {
            self.flush().await;
        }
    }

    pub async fn admit(&self, reach: Reach) -> Result<()> {
        if self.admitted.borrow().contains(&reach) {
            return Ok(());
        }
        let (answer, answered) = oneshot::channel();
        let _ = self.reports.send(Report::Admit(reach.clone(), answer)).await;
        answered.await.unwrap_or_else(|_| Err(Problem::interrupted()))?;
        if reach.command.is_none() {
            self.admitted.borrow_mut().push(reach);
        }
        Ok(())
    }
}
