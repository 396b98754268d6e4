//! The user's processes with their data, from one trial to the next.

use std::rc::Rc;
use std::time::Duration;

use super::site::Job;
use super::{Network, Output, ProgramOptions, Seat, Site, learn_secrets};

use crate::data::{Keep, Mark, Moment};
use crate::engine::{Stage, Start, TRANSACTION_LIFETIME, Waits};
use crate::problem::Result;
use crate::proxy::Mode;
use crate::proxy::http::{Exchange, Message, send};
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
        network: &Rc<Network>,
        writer: Rc<RunWriter>,
        stage: Stage<'a>,
    ) -> Result<Self> {
        let site = Site::new(options, stage.deployment, network, writer, stage.lanes.clone(), None).await?;
        let output = site.output("setup")?;
        site.set_up(&output).await?;
        Self::at(site, stage, output).await
    }

    /// One for the same processes on another cluster, which is empty. `number` is its job's.
    pub async fn another(&self, stage: Stage<'a>, number: usize) -> Result<Self> {
        let network = &self.site.entrance.cluster.network;
        let writer = self.site.writer();
        let job = Job { number, is_smaller: stage.deployment.nodes.len() < self.stage.deployment.nodes.len() };
        let site =
            Site::new(self.site.options, stage.deployment, network, writer, stage.lanes.clone(), Some(job)).await?;
        let output = site.output("setup")?;
        stage.wire.learn_from(&self.stage.wire);
        Ok(Self { starts_silently: self.starts_silently, ..Self::at(site, stage, output).await? })
    }

    /// Gives this one the data of the host that has made a `recording`, so that it can travel to any moment of that.
    pub async fn copy(&mut self, recording: &Self) -> Result<()> {
        self.after_setup.copy(&recording.after_setup).await
    }

    async fn at(site: Site<'a>, stage: Stage<'a>, output: Output) -> Result<Self> {
        if stage.lanes.len() > 1 {
            site.set_parameter(TRANSACTION_LIFETIME.0, TRANSACTION_LIFETIME.1).await?;
        }
        let mut seats = Vec::new();
        for lane in &stage.lanes {
            let number = (stage.lanes.len() > 1).then_some(lane.actor + 1);
            seats.push(Seat::new(&site, lane, number, stage.locator.as_deref()).await?);
        }
        let after_setup = site.mark().await?;
        Ok(Self {
            site,
            stage,
            seats,
            output,
            after_setup,
            ready: None,
            starts_silently: false,
            began: bson::DateTime::now(),
            effects: None,
        })
    }

    pub fn mark(&mut self) -> &mut Mark {
        self.ready.as_mut().unwrap_or(&mut self.after_setup)
    }

    /// For a program that runs alone: makes its data anew.
    pub async fn set_up_again(&mut self) -> Result<()> {
        if self.effects.is_some() {
            self.start_over().await?;
        }
        self.begin(self.effects.is_none() || self.site.options.setup.is_some()).await
    }

    /// Puts the data back as it was after `--setup`, and after the start of the services.
    pub async fn reset(&mut self, start: Start) -> Result<()> {
        match &mut self.ready {
            _ if !self.stage.is_served() => {
                // Looking for a collection that a program has made is not worth it until one has had the chance.
                let keep = if self.stage.wire.saw_other_command() { Keep::Nothing } else { Keep::Additions };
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
        if start == Start::Anew || self.stage.restarts() {
            self.stop_services().await?;
        } else if start == Start::Fresh {
            // No other copy gets faults.
            self.seats[0].stop_service();
            self.site.end_transactions().await?;
        }
        self.after_setup.travel(moment).await?;
        if self.seats[..copies].iter().any(|seat| seat.running.borrow().service.is_none()) {
            self.start_services(copies).await?;
            self.after_setup.restore(Keep::Additions).await?;
        }
        self.begin(self.effects.is_none()).await
    }

    /// The same for an app that `lab` neither starts nor stops.
    pub async fn put_back(&mut self, moment: &Moment) -> Result<()> {
        self.after_setup.travel(moment).await?;
        self.begin(self.effects.is_none()).await
    }

    /// Empties the cluster, and runs `--setup` again.
    pub async fn start_over(&mut self) -> Result<()> {
        self.site.set_up(&self.output).await?;
        self.after_setup = self.site.mark().await?;
        Ok(())
    }

    pub async fn stop_services(&self) -> Result<()> {
        self.seats.iter().for_each(Seat::stop_service);
        self.site.end_transactions().await
    }

    /// Starts those of the first `copies` that are not running, and waits until they have done what they do as they boot.
    pub async fn start_services(&mut self, copies: usize) -> Result<()> {
        self.start_and_listen(copies, self.stage.waits.settle.unwrap_or(BOOT)).await
    }

    /// The same, with a service that must send nothing new for `quiet`.
    pub async fn start_and_listen(&mut self, copies: usize, quiet: Duration) -> Result<()> {
        for seat in self.seats[..copies].iter().filter(|seat| seat.running.borrow().service.is_none()) {
            seat.lane.mode.set(Mode::Idle);
            seat.start_service(&self.site).await?;
        }
        let wire = &self.stage.wire;
        let Waits { timeout, settle, .. } = self.stage.waits;
        if !self.starts_silently {
            self.starts_silently = !wire.listen_to_a_start(quiet, timeout).await;
            if wire.has_background() {
                self.site.mark().await?.settle(settle.unwrap_or(BOOT), timeout).await?;
            }
        }
        Ok(())
    }

    /// Sends a request of `lab`'s own to an actor's service at `port`. Its commands are nobody's steps.
    pub async fn ask(&self, actor: usize, port: u16, request: &Message) -> Option<Exchange> {
        let seat = &self.seats[actor];
        let mode = seat.lane.mode.replace(Mode::Open);
        let exchange = tokio::time::timeout(self.stage.waits.timeout, send(port, request)).await.ok();
        seat.lane.mode.set(mode);
        exchange.inspect(learn_secrets)
    }

    /// Whether a caller has spoken something else than HTTP/1 to a service.
    pub fn saw_other_protocol(&self) -> bool {
        self.seats.iter().flat_map(|seat| &seat.served).any(|it| it.http.link.saw_other_protocol.get())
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

    /// For Not tried. The network has more.
    pub fn left_out(&self) -> Vec<String> {
        let lines = [
            self.saw_other_protocol()
                .then_some("the service's answers were not compared, since the caller does not speak HTTP/1"),
            self.site.options.verify_only.then_some("comparing the data and the answers (leave out --verify-only)"),
            self.site.options.effects.is_none().then_some("effects outside MongoDB (--effects)"),
        ];
        lines.into_iter().flatten().map(String::from).collect()
    }
}
