//! The cluster that a program runs against, and the user's commands around each run.

use std::io::{Read, Seek};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bson::doc;
use bytesize::ByteSize;
use itertools::Itertools;

use super::{Output, Process, ProgramOptions, how_it_ended, shell};
use crate::cluster::Deployment;
use crate::data::{self, Counts, Mark, Snapshot};
use crate::fault::{end_sessions, has_open_transactions};
use crate::mongo::oplog::WriteKind;
use crate::problem::{Context, Problem, Result};
use crate::proxy::{Proxy, Tap};
use crate::results::{APP_DATABASE, EFFECTS, RunWriter};

const LARGEST_EFFECTS: ByteSize = ByteSize::mib(64);

pub struct Site<'a> {
    pub options: &'a ProgramOptions,
    pub deployment: &'a Deployment,
    writer: Rc<RunWriter>,
}

/// What a run has done so far.
#[derive(Clone, Default)]
pub struct Observed {
    pub snapshot: Snapshot,
    pub counts: Counts,
}

impl<'a> Site<'a> {
    /// The cluster must be a throwaway: its settings are changed for good.
    pub async fn new(options: &'a ProgramOptions, deployment: &'a Deployment, writer: Rc<RunWriter>) -> Result<Self> {
        // Deletes by a TTL index would pass for the program's, and a mark must stay readable for a whole trial.
        let history = (options.timeout.as_secs() * 8).clamp(600, 86_400) as i32;
        let site = Self { options, deployment, writer };
        site.set_parameter("ttlMonitorEnabled", false).await?;
        site.set_parameter("minSnapshotHistoryWindowInSeconds", history).await.map(|()| site)
    }

    pub async fn set_parameter(&self, name: &str, value: impl Into<bson::Bson> + Copy) -> Result<()> {
        for node in self.deployment.data_nodes() {
            node.command(doc! { "setParameter": 1, name: value.into() })
                .await
                .or_trouble("cannot prepare the servers")?;
        }
        Ok(())
    }

    /// A new way to the cluster, and its connection string.
    pub async fn proxy(&self, tap: Rc<dyn Tap>) -> Result<(Proxy, String)> {
        let proxy = Proxy::start(&self.deployment.entry_addresses(), tap, self.options.round_trips.client).await?;
        let uri = self.deployment.uri_through(&proxy.addresses, APP_DATABASE);
        Ok((proxy, uri))
    }

    /// `name` is that of its file.
    pub fn output(&self, name: &str) -> Result<Output> {
        let path = Path::new("output").join(format!("{name}.log"));
        Output::new(self.writer.create_file(&path)?, self.writer.folder().join(path))
    }

    /// With a connection string that meets no fault.
    async fn run(&self, command: &str, output: &std::fs::File, errors: &Output) -> Result<Option<i32>> {
        let uri = self.deployment.uri_through(&self.deployment.entry_addresses(), APP_DATABASE);
        let process = Process::start(&shell(command), &[(&self.options.variable, uri)], output, &errors.inlet)?;
        Ok(process.wait(self.options.timeout).await)
    }

    /// Empties the cluster, and runs `--setup`.
    pub async fn set_up(&self, output: &Output) -> Result<()> {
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

    /// How long a transaction that a fault has orphaned stays open.
    pub fn orphan_time(&self) -> Duration {
        self.options.timeout / 12
    }

    /// Gives a running service time to end its transactions, and then ends them.
    pub async fn await_transactions(&self) -> Result<()> {
        let ended = crate::wait::until(self.orphan_time(), async || {
            (!has_open_transactions(self.deployment).await).then_some(())
        });
        if ended.await.is_some() { Ok(()) } else { self.end_transactions().await }
    }

    /// Waits until no data has changed for `quiet`.
    pub async fn settle(&self, mark: &mut Mark, quiet: Duration) -> Result<()> {
        if mark.settle(quiet, self.options.timeout).await? {
            return Ok(());
        }
        let busiest = mark.counts().writes.iter().max_by_key(|(_, count)| **count).map(|((name, _), _)| name.as_str());
        Err(Problem::inconclusive(format!("{} was still changing after --timeout", busiest.unwrap_or("the data")))
            .help("leave out what never rests, such as a heartbeat, with --ignore or --ignore-field"))
    }

    /// The last line of `--verify`, if there is one and it fails.
    pub async fn verify(&self, output: &Output) -> Result<Option<String>> {
        let Some(verify) = &self.options.verify else { return Ok(None) };
        output.note("--verify");
        match self.run(verify, &output.inlet, output).await? {
            Some(0) => Ok(None),
            // The shell's own codes for a command that it could not run.
            exit @ (None | Some(126 | 127)) => {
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
