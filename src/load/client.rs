//! One client: it draws requests, and takes each through its strategy.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::RawBson;
use mongodb::ClientSession;
use mongodb::error::Error;

use super::account::Account;
use super::arrivals::Arrivals;
use super::outcome::Closing;
use super::shared::Phase;
use super::strategy::{Next, Policy, RetryState};
use super::{Attempt, Ending, HELPER_LIMIT, Workload};
use crate::mongo::Failure;
use crate::problem::{Context, Result};
use crate::seed::{Generator, Purpose};

pub struct Client<W> {
    body: Body<W>,
    session: ClientSession,
    random: Generator,
}

struct Body<W> {
    workload: W,
    account: Rc<Account>,
}

/// A request, and the time after which no attempt at it starts.
#[derive(Clone, Copy)]
struct Job<'a> {
    request: &'a RawBson,
    deadline: Instant,
}

/// An error is the commit's, if that is what ended the request.
type End = Result<(), Option<Failure>>;

impl<W: Workload> Client<W> {
    pub fn new(workload: W, account: Rc<Account>, session: ClientSession) -> Self {
        let random = account.shared.plan.seed.generator(Purpose::Jitter, &[account.client.into()]);
        Self { body: Body { workload, account }, session, random }
    }

    pub async fn run(mut self) -> Result<()> {
        let account = self.body.account.clone();
        let shared = &account.shared;
        let began = account.shared.began;
        let plan = &shared.plan;
        let mut arrivals = Arrivals::new(plan, account.client);
        for number in 1..=plan.requests.unwrap_or(u64::MAX) {
            let scheduled = arrivals.as_mut().map(Arrivals::next_due);
            let arrives = scheduled.unwrap_or_else(|| began.elapsed());
            let is_over = plan.duration.is_some_and(|duration| arrives >= duration);
            if scheduled.is_some() {
                crate::wait::precisely_until(began + plan.duration.map_or(arrives, |duration| duration.min(arrives)))
                    .await;
            }
            if is_over || shared.phase.get() > Phase::Running {
                break;
            }
            let random = plan.seed.generator(Purpose::Request, &[account.client.into(), number]);
            let kind = plan.kind_of(account.client, number);
            let request = self.body.workload.request(kind, random);
            shared.batch.borrow_mut().printed.extend(self.body.workload.take_printed());
            let request = Rc::new(request?);
            let due = scheduled.map_or_else(Instant::now, |scheduled| began + scheduled);
            account.begin_request(number, kind, due, request.clone());
            let job = Job { request: &request, deadline: due + plan.deadline };
            let end = match plan.strategy.policy {
                Some(policy) => self.by_policy(job, policy).await?,
                None => self.by_helper(job).await?,
            };
            drop(request);
            match end {
                Ok(()) => account.end_request(Closing::Succeeded, None),
                Err(at_commit) => account.end_request(Closing::Failed, at_commit.as_ref()),
            }
        }
        Ok(())
    }

    async fn by_helper(&mut self, job: Job<'_>) -> Result<End> {
        let options = self.body.account.shared.options.clone();
        let mut problem = None;
        let transaction = self.session.start_transaction().with_options(options);
        let result = transaction.and_run2(async |session| match self.body.attempt(job, session).await {
            Ok(Ending::Returned) => Ok(()),
            Ok(Ending::Threw(failure)) => Err(failure.into_driver_error()),
            other => {
                problem = other.err();
                Err(Error::custom(()))
            }
        });
        let result = result.await.map_err(|error| error.get_custom::<()>().is_none().then(|| error.into()));
        problem.map_or(Ok(result), Err)
    }

    async fn by_policy(&mut self, job: Job<'_>, policy: Policy) -> Result<End> {
        let shared = self.body.account.shared.clone();
        let _turn = if let Some(instances) = policy.queues {
            let instance = self.body.account.client % instances;
            let asked = Instant::now();
            let turn = shared.queues.turn(instance, self.body.workload.keys(job.request)?);
            let turn = tokio::time::timeout_at(job.deadline.into(), turn).await;
            shared.meter.borrow_mut().times.in_queues += asked.elapsed();
            let Ok(turn) = turn else { return Ok(self.past_deadline(None)) };
            Some(turn)
        } else {
            None
        };
        let began = Instant::now();
        let mut retry = RetryState::default();
        loop {
            if policy.in_transaction {
                let started = self.session.start_transaction().with_options(shared.options.clone()).await;
                started.map_err(Failure::from).or_mistake("the load's transaction options are not valid")?;
            }
            let ending = self.body.attempt(job, &mut self.session).await?;
            retry.attempts += 1;
            retry.at_commit = matches!(ending, Ending::Returned);
            if policy.in_transaction && !retry.at_commit {
                // An abort that fails changes nothing: the server ends the transaction in time.
                let _ = self.session.abort_transaction().await;
            }
            let mut result = match ending {
                Ending::Returned if policy.in_transaction => self.commit().await,
                Ending::Returned => Ok(()),
                Ending::Threw(failure) => Err(*failure),
                Ending::Rejected { .. } | Ending::Stopped => return Ok(Err(None)),
            };
            retry.last_sleep = loop {
                let Err(failure) = result else { return Ok(Ok(())) };
                match policy.next(&failure, retry, &mut self.random) {
                    Next::CommitAgain if began.elapsed() < HELPER_LIMIT && !shared.is_stopped() => {
                        result = self.commit().await
                    }
                    Next::RunAgain { after } if Instant::now() + after <= job.deadline => break after,
                    Next::RunAgain { .. } => return Ok(self.past_deadline(retry.at_commit.then_some(failure))),
                    _ => return Ok(Err(retry.at_commit.then_some(failure))),
                }
            };
            // In whole milliseconds, as the driver's helper sleeps.
            if let millis @ 1.. = (retry.last_sleep.as_secs_f64() * 1000.0).round() as u64 {
                tokio::time::sleep(Duration::from_millis(millis)).await;
            }
        }
    }

    fn past_deadline(&self, at_commit: Option<Failure>) -> End {
        self.body.account.note_deadline();
        Err(at_commit)
    }

    async fn commit(&mut self) -> Result<(), Failure> {
        Ok(self.session.commit_transaction().await?)
    }
}

impl<W: Workload> Body<W> {
    async fn attempt(&mut self, job: Job<'_>, session: &mut ClientSession) -> Result<Ending> {
        // An attempt that sends nothing never waits, and would keep the thread to itself.
        tokio::task::consume_budget().await;
        self.account.shared.flush_if_full().await;
        if Instant::now() > job.deadline {
            self.account.note_deadline();
            return Ok(Ending::Stopped);
        }
        if self.account.shared.phase.get() > Phase::Running {
            return Ok(Ending::Stopped);
        }
        self.account.begin_attempt();
        let mut attempt = Attempt { account: &self.account, session };
        let ending = self.workload.transaction(job.request, &mut attempt).await?;
        attempt.note(&ending);
        Ok(if attempt.is_stopped() { Ending::Stopped } else { ending })
    }
}
