//! The user's processes with their data, from one trial to the next.

use std::rc::Rc;
use std::time::Duration;

use super::{Network, Output, ProgramOptions, Seat, Site};
use crate::cluster::Deployment;
use crate::data::{Keep, Mark, Moment};
use crate::engine::{Stage, Start, Subject, TRANSACTION_LIFETIME};
use crate::problem::Result;
use crate::proxy::{ClusterFacts, Mode};
use crate::results::{Check, RunWriter, Status};
use crate::trace::{Checks, Observed};

/// How long a service must send nothing new before it is taken to have started.
const BOOT: Duration = Duration::from_millis(500);

pub struct Host<'a> {
    pub site: Site<'a>,
    pub stage: Stage<'a>,
    pub seats: Vec<Seat>,
    /// Of `--setup`, `--verify` and `--effects`.
    pub output: Output,
    /// From before any service started.
    after_setup: Mark,
    /// From when the services were ready.
    ready: Option<Mark>,
    /// The services have been seen to send nothing once they are ready.
    starts_silently: bool,
    began: bson::DateTime,
    /// The lines of `--effects` when the trial began.
    effects: Option<Vec<String>>,
}

impl<'a> Host<'a> {
    /// Runs `--setup`.
    pub async fn new(
        options: &'a ProgramOptions,
        deployment: &'a Deployment,
        network: &Rc<Network>,
        writer: Rc<RunWriter>,
        (subject, names): (Subject, Vec<String>),
    ) -> Result<Self> {
        let facts = ClusterFacts { ignored: options.ignored.clone(), ..ClusterFacts::default() };
        let stage = Stage::new(subject, deployment, names, facts, options.timeout);
        let stage = Stage { settle: options.settle, always_restarts: options.restart, ..stage };
        let site = Site::new(options, deployment, network, writer, stage.lanes.clone()).await?;
        if stage.lanes.len() > 1 {
            site.set_parameter(TRANSACTION_LIFETIME.0, TRANSACTION_LIFETIME.1).await?;
        }
        let output = site.output("setup")?;
        let mut seats = Vec::new();
        site.set_up(&output).await?;
        for lane in &stage.lanes {
            seats.push(Seat::new(&site, lane, (stage.lanes.len() > 1).then_some(lane.actor + 1)).await?);
        }
        let after_setup = site.mark().await?;
        let began = bson::DateTime::now();
        Ok(Self { site, stage, seats, output, after_setup, ready: None, starts_silently: false, began, effects: None })
    }

    pub fn mark(&mut self) -> &mut Mark {
        self.ready.as_mut().unwrap_or(&mut self.after_setup)
    }

    /// For a program that runs alone: makes its data anew.
    pub async fn set_up_again(&mut self) -> Result<()> {
        if self.effects.is_some() {
            self.site.set_up(&self.output).await?;
            self.after_setup = self.site.mark().await?;
        }
        self.begin(self.effects.is_none() || self.site.options.setup.is_some()).await
    }

    /// Puts the data back as it was after `--setup`, and after the start of the services.
    pub async fn reset(&mut self, start: Start) -> Result<()> {
        match &mut self.ready {
            _ if !self.stage.is_served() => {
                // Looking for a collection that a program has made is not worth it until one has had the chance.
                let keep = if self.stage.wire.saw_other_command.get() { Keep::Nothing } else { Keep::Additions };
                self.after_setup.restore(keep).await?;
            }
            Some(ready) if start == Start::AsLeft && !self.stage.restarts() => ready.restore(Keep::Additions).await?,
            _ => {
                self.stop_services().await?;
                self.after_setup.restore(Keep::Nothing).await?;
                self.start_services(self.seats.len()).await?;
                self.ready = Some(self.site.mark().await?);
            }
        }
        self.begin(self.effects.is_none()).await
    }

    /// Puts the data as it was at a moment of a recording, with the first `copies` of the service running.
    pub async fn travel(&mut self, moment: &Moment, start: Start, copies: usize) -> Result<()> {
        if start == Start::Fresh || self.stage.restarts() {
            self.stop_services().await?;
        }
        self.after_setup.travel(moment).await?;
        if self.seats[..copies].iter().any(|seat| seat.running.borrow().service.is_none()) {
            self.start_services(copies).await?;
            self.after_setup.restore(Keep::Additions).await?;
        }
        self.begin(self.effects.is_none()).await
    }

    pub async fn stop_services(&self) -> Result<()> {
        self.seats.iter().for_each(Seat::stop_service);
        self.site.end_transactions().await
    }

    /// Starts those of the first `copies` that are not running, and waits until they have done what they do as they boot.
    pub async fn start_services(&mut self, copies: usize) -> Result<()> {
        for seat in self.seats[..copies].iter().filter(|seat| seat.running.borrow().service.is_none()) {
            seat.lane.mode.set(Mode::Idle);
            seat.start_service(&self.site).await?;
        }
        let wire = &self.stage.wire;
        let timeout = self.stage.timeout;
        let quiet = self.stage.settle.unwrap_or(BOOT);
        if !self.starts_silently {
            let saw_late_work = wire.saw_late_work.get();
            self.starts_silently = !wire.listen(quiet..quiet, timeout).await;
            if wire.has_background() {
                self.site.mark().await?.settle(quiet, timeout).await?;
            }
            wire.saw_late_work.set(saw_late_work);
        }
        Ok(())
    }

    /// With `may_lack_effects`, what `--effects` lists may not exist yet.
    async fn begin(&mut self, may_lack_effects: bool) -> Result<()> {
        self.effects = Some(self.site.effects(may_lack_effects, &self.output).await?);
        self.began = bson::DateTime::now();
        Ok(())
    }

    pub async fn observe(&mut self) -> Result<Observed> {
        let mark = self.ready.as_mut().unwrap_or(&mut self.after_setup);
        self.site.observe(mark, self.began, self.effects.as_deref().unwrap_or_default(), &self.output).await
    }

    pub async fn verify(&self) -> Result<Checks> {
        let mut checks = Checks::default();
        if self.site.options.verify.is_some() {
            let failure = self.site.verify(&self.output).await?;
            let status = if failure.is_some() { Status::Violated } else { Status::Held };
            let name = "--verify".to_owned();
            let expected = "exit code 0".to_owned();
            let actual = failure.unwrap_or_default();
            checks.record(Check { trial: 1, name, status, expected, actual, location: String::new() })?;
        }
        Ok(checks)
    }

    pub fn service_hint(&self) -> String {
        self.seats[0].served.as_ref().map(|served| served.hint()).unwrap_or_default()
    }

    /// For Not tried.
    pub fn left_out(&self) -> Vec<String> {
        let saw_other_protocol =
            self.seats.iter().flat_map(|seat| &seat.served).any(|it| it.http.link.saw_other_protocol.get());
        let lines = [
            saw_other_protocol
                .then_some("the service's answers were not compared, since the caller does not speak HTTP/1"),
            self.site.options.verify_only.then_some("comparing the data and the answers (leave out --verify-only)"),
            self.site.options.effects.is_none().then_some("effects outside MongoDB (--effects)"),
        ];
        lines.into_iter().flatten().map(String::from).chain(self.site.network().left_out()).collect()
    }
}
