//! Clients in the pods of a Kubernetes Job. A worker is one more place for a thread's share to run.

mod job;
mod kubectl;
mod link;
mod messages;
mod pod;
mod start;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use job::PodSpec;
pub use pod::{COMMAND, hold, work};

use self::job::Job;
use super::Recipe;
use super::thread::{Orders, Report, Share};
use crate::notice::User;
use crate::problem::Result;

pub struct WorkerOptions {
    pub count: u32,
    pub image: String,
    pub namespace: Option<String>,
    pub pod_spec: PodSpec,
    /// It reaches a worker only through that worker's standard input.
    pub uri: String,
}

/// The workers of one run. They start with its first load, and dropping this removes their Job.
pub struct Fleet<'a> {
    pub options: &'a WorkerOptions,
    job: RefCell<Option<Job>>,
    /// The next trial then gets a new Job.
    has_lost_one: Rc<Cell<bool>>,
}

impl<'a> Fleet<'a> {
    pub fn new(options: &'a WorkerOptions) -> Self {
        Self { options, job: None.into(), has_lost_one: Rc::default() }
    }

    /// The shares are dealt to the workers in turn.
    pub(super) async fn deal<R: Recipe>(
        &self,
        shares: Vec<Share<R>>,
        orders: &Orders,
        reports: &tokio::sync::mpsc::Sender<Report>,
        user: &User,
    ) -> Result<()> {
        let job = match self.job.take().filter(|_| !self.has_lost_one.take()) {
            Some(job) => job,
            None => Job::start(self.options, user).await?,
        };
        let mut hands: Vec<Vec<_>> = job.pods.iter().map(|_| Vec::new()).collect();
        for share in shares {
            hands[(share.thread % self.options.count) as usize].push(share);
        }
        for (worker, shares) in hands.into_iter().enumerate().filter(|(_, shares)| !shares.is_empty()) {
            let link = link::Link::open(&job, worker)?;
            let task = messages::Task { uri: self.options.uri.clone(), shares };
            let has_lost_one = self.has_lost_one.clone();
            tokio::task::spawn_local(link.run(task, orders.clone(), reports.clone(), has_lost_one));
        }
        self.job.replace(Some(job));
        Ok(())
    }
}
