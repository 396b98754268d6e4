//! The cluster that a program runs against, and the user's commands around each run.

use std::io::{Read, Seek};
use std::rc::Rc;

use bson::doc;
use bytesize::ByteSize;
use itertools::Itertools;

use super::entrance::Cluster;
use super::{Entrance, Network, Output, ProgramOptions, how_it_ended, shell};
use crate::cluster::Deployment;
use crate::data::{self, Mark};
use crate::fault::end_sessions;
use crate::mongo::oplog::WriteKind;
use crate::problem::{Context, Problem, Result};
use crate::proxy::{Lane, Mode, Tap, Unwatched};
use crate::results::{EFFECTS, RunWriter};
use crate::trace::Observed;

const LARGEST_EFFECTS: ByteSize = ByteSize::mib(64);

/// Of a site beside the one that has made a recording.
#[derive(Clone, Copy)]
pub struct Job {
    pub number: usize,
    /// Its one member stands in for several.
    pub is_smaller: bool,
}

pub struct Site<'a> {
    pub options: &'a ProgramOptions,
    pub deployment: &'a Deployment,
    /// For the commands that meet no fault.
    pub entrance: Rc<Entrance>,
    /// Of a service that is running, which `--verify` and `--effects` may ask.
    pub port: std::cell::Cell<Option<u16>>,
    pub job: Option<Job>,
    writer: Rc<RunWriter>,
    lanes: Vec<Rc<Lane>>,
}

impl<'a> Site<'a> {
    /// The cluster must be a throwaway: its settings are changed for good.
    pub async fn new(
        options: &'a ProgramOptions,
        deployment: &'a Deployment,
        network: &Rc<Network>,
        writer: Rc<RunWriter>,
        lanes: Vec<Rc<Lane>>,
        job: Option<Job>,
    ) -> Result<Self> {
        let cluster =
            Cluster::prepare(options, deployment, network.clone(), job.is_some_and(|it| it.is_smaller)).await?;
        let entrance = Entrance::open(&cluster, options, Rc::new(Unwatched), None, None).await?;
        let site = Self { options, deployment, entrance, port: None.into(), job, writer, lanes };
        // Deletes by a TTL index would pass for the program's, and a mark must stay readable for a whole run.
        site.set_parameter("ttlMonitorEnabled", false).await?;
        site.set_parameter("minSnapshotHistoryWindowInSeconds", 86_400).await.map(|()| site)
    }

    pub async fn set_parameter(&self, name: &str, value: impl Into<bson::Bson> + Copy) -> Result<()> {
        for node in self.deployment.data_nodes() {
            node.command(doc! { "setParameter": 1, name: value.into() })
                .await
                .or_trouble("cannot prepare the servers")?;
        }
        Ok(())
    }

    /// One whose commands go past `tap`. `actor` is the number of one that is not alone.
    pub async fn open_entrance(&self, tap: Rc<dyn Tap>, actor: Option<usize>) -> Result<Rc<Entrance>> {
        let round_trip = self.options.round_trips.client;
        Entrance::open(&self.entrance.cluster, self.options, tap, round_trip, actor).await
    }

    pub fn network(&self) -> &Network {
        &self.entrance.cluster.network
    }

    /// Whether any process has sent a command that one member alone would answer otherwise.
    pub fn needs_several_members(&self) -> &std::cell::Cell<bool> {
        &self.entrance.cluster.needs_several_members
    }

    pub(super) fn writer(&self) -> Rc<RunWriter> {
        self.writer.clone()
    }

    pub fn folder(&self) -> &std::path::Path {
        self.writer.folder()
    }

    /// `name` is that of its file.
    pub fn output(&self, name: &str) -> Result<Output> {
        let name = self.job.map_or(name.to_owned(), |job| format!("job-{}-{name}", job.number));
        Output::new(self.writer.create_output(&name)?)
    }

    async fn run(&self, command: &str, output: &std::fs::File, errors: &Output) -> Result<Option<i32>> {
        let mut variables = Vec::new();
        let mut command = command.to_owned();
        if let Some(port) = self.port.get() {
            variables.push(("PORT".to_owned(), port.to_string()));
            command = command.replace("{port}", &port.to_string());
        }
        let process = self.entrance.start(&shell(&command), &variables, output, &errors.inlet)?;
        // What it asks of the service is no part of a call.
        let modes = self.lanes.iter().map(|lane| lane.mode.replace(Mode::Open)).collect_vec();
        let exit = process.wait(self.options.timeout).await;
        for (lane, mode) in self.lanes.iter().zip(modes) {
            lane.mode.set(mode);
        }
        Ok(exit)
    }

    /// Empties the cluster, and runs `--setup`.
    pub async fn set_up(&self, output: &Output) -> Result<()> {
        // A transaction that an earlier run left open would keep a database from being dropped, for a day.
        self.end_transactions().await?;
        data::empty_everything(&self.deployment.client).await?;
        let Some(setup) = &self.options.setup else { return Ok(()) };
        match self.run(setup, &output.inlet, output).await? {
            Some(0) => self.end_transactions().await.and(self.deployment.settle().await),
            exit => Err(Problem::inconclusive(format!("--setup {}", how_it_ended(exit))).help(output.hint())),
        }
    }

    pub async fn mark(&self) -> Result<Mark> {
        let oplog = self.deployment.oplog().await.map_err(Problem::inconclusive)?;
        Mark::new(&self.deployment.client, oplog, None, self.options.ignored.clone()).await
    }

    /// For when nobody is left to commit them, so that it only brings their expiry forward.
    pub async fn end_transactions(&self) -> Result<()> {
        end_sessions(self.deployment, doc! { "transaction": { "$exists": true } }).await
    }

    /// The last line of `--verify`, if there is one and it fails.
    pub async fn verify(&self, output: &Output) -> Result<Option<String>> {
        let Some(verify) = &self.options.verify else { return Ok(None) };
        output.note("--verify");
        let began = std::time::Instant::now();
        let exit = self.run(verify, &output.inlet, output).await?;
        // 126 and 127 are the shell's own codes for a command that it could not run.
        let could_not_check = matches!(exit, None | Some(126 | 127)) || self.network().has_refused_since(began);
        match exit {
            Some(0) => Ok(None),
            exit if could_not_check => {
                Err(Problem::inconclusive(format!("--verify {}", how_it_ended(exit))).help(output.hint()))
            }
            exit => Ok(Some(
                output
                    .last_line()
                    .filter(|line| !line.starts_with("--- lab:"))
                    .unwrap_or(format!("it {}", how_it_ended(exit))),
            )),
        }
    }

    /// The lines of `--effects`. With `may_fail`, a failure gives none.
    pub async fn effects(&self, may_fail: bool, output: &Output) -> Result<Vec<String>> {
        const DOING: &str = "cannot read the output of --effects";
        let Some(command) = &self.options.effects else { return Ok(Vec::new()) };
        let mut file = tempfile::tempfile_in(self.writer.folder()).or_trouble(DOING)?;
        match self.run(command, &file, output).await? {
            Some(0) => {}
            Some(_) if may_fail => return Ok(Vec::new()),
            exit => return Err(Problem::inconclusive(format!("--effects {}", how_it_ended(exit))).help(output.hint())),
        }
        if file.metadata().or_trouble(DOING)?.len() > LARGEST_EFFECTS.0 {
            return Err(Problem::inconclusive(format!("--effects printed more than the limit of {LARGEST_EFFECTS}")));
        }
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).or_trouble(DOING)?;
        Ok(String::from_utf8_lossy(&bytes).lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect())
    }

    /// What has happened since `mark`, which was set after `began` and when `--effects` had the lines `before`.
    pub async fn observe(
        &self,
        mark: &mut Mark,
        began: bson::DateTime,
        before: &[String],
        output: &Output,
    ) -> Result<Observed> {
        mark.poll().await?;
        let mut observed = Observed { snapshot: mark.snapshot().await?, counts: mark.counts().clone() };
        observed.snapshot.span = began.timestamp_millis()..bson::DateTime::now().timestamp_millis();
        let mut old = before.iter().map(String::as_str).counts();
        for line in self.effects(false, output).await? {
            match old.get_mut(line.as_str()) {
                Some(left @ 1..) => *left -= 1,
                _ => {
                    observed.snapshot.add_result(EFFECTS, &doc! { "text": &line });
                    *observed.counts.writes.entry((EFFECTS.to_owned(), WriteKind::Insert)).or_default() += 1;
                }
            }
        }
        Ok(observed)
    }
}
