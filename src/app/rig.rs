//! The cluster and the proxy that the program runs against, and their state between executions.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use bson::doc;

use super::output::Output;
use super::points::{Site, Sites, Target};
use super::spy::Spy;
use super::{AppOptions, program};
use crate::cluster::{Deployment, PATIENCE};
use crate::fault::end_sessions;
use crate::mongo;
use crate::mongo::oplog::{Effects, Oplog};
use crate::problem::{Context, Problem, Result};
use crate::proxy::Proxy;
use crate::results::RunWriter;
use crate::trial::TrialLog;

const DEFAULT_DATABASE: &str = "app";
/// An orphaned transaction holds its documents for up to one and a half lifetimes.
const LIFETIMES_IN_A_TIMEOUT: u64 = 12;

pub struct Rig<'a> {
    pub options: &'a AppOptions,
    deployment: &'a Deployment,
    writer: Rc<RunWriter>,
    spy: Rc<Spy>,
    uri: String,
    _proxy: Proxy,
}

/// Empty databases after the setup, for one execution and perhaps its repeat.
pub struct Bench<'a> {
    rig: &'a Rig<'a>,
    oplog: Oplog,
    pub output: Output,
    executions: u32,
}

pub struct Run {
    /// `None` if it ran past the timeout.
    pub exit: Option<i32>,
    /// Since the setup.
    pub effects: Effects,
    pub sites: Sites,
    pub has_fired: bool,
}

impl<'a> Rig<'a> {
    pub async fn new(options: &'a AppOptions, deployment: &'a Deployment, writer: Rc<RunWriter>) -> Result<Self> {
        let lifetime = (options.timeout.as_secs() / LIFETIMES_IN_A_TIMEOUT).clamp(1, 60) as i32;
        for node in &deployment.nodes {
            node.command(doc! { "setParameter": 1, "transactionLifetimeLimitSeconds": lifetime })
                .await
                .or_trouble("cannot set the lifetime")?;
        }
        let spy = Rc::new(Spy::default());
        let members: Vec<String> = deployment.nodes.iter().map(|node| node.address.clone()).collect();
        let proxy = Proxy::start(&members, spy.clone()).await?;
        let set_name = deployment.options.repl_set_name.as_deref().unwrap_or_default();
        let uri = format!("mongodb://{}/{DEFAULT_DATABASE}?replicaSet={set_name}", proxy.addresses.join(","));
        Ok(Self { options, deployment, writer, spy, uri, _proxy: proxy })
    }

    /// `name` is that of the file that gets the output.
    pub async fn reset(&self, name: &str) -> Result<Bench<'_>> {
        let client = self.deployment.client.clone();
        let emptied = mongo::answered(PATIENCE, async move {
            for name in client.list_database_names().await? {
                if !["admin", "config", "local"].contains(&name.as_str()) {
                    client.database(&name).drop().await?;
                }
            }
            Ok(())
        });
        emptied.await.or_trouble("cannot empty the databases")?;
        let path = Path::new("output").join(format!("{name}.log"));
        let output = Output::new(self.writer.create_file(&path)?, self.writer.folder().join(path))?;
        if let Some(setup) = &self.options.setup {
            let exit = self.execute(&["sh", "-c", setup], &output.inlet).await?;
            if exit != Some(0) {
                let how = exit.map_or("ran past --timeout".to_owned(), |code| format!("exited with {code}"));
                return Err(Problem::inconclusive(format!("--setup {how}")).help(output.hint()));
            }
        }
        let oplog = Oplog::from_now(&self.deployment.client).await.map_err(Problem::inconclusive)?;
        Ok(Bench { rig: self, oplog, output, executions: 0 })
    }

    /// Returns once the transactions that it left open have ended too, and the members agree.
    async fn execute(&self, words: &[impl AsRef<str>], output: &File) -> Result<Option<i32>> {
        let exit = program::run(words, &self.uri, output, self.options, self.deployment).await?;
        // Nobody is left to commit them, so this only brings their expiry forward.
        end_sessions(self.deployment, doc! { "transaction": { "$exists": true } }).await?;
        self.deployment.settle().await.map(|()| exit)
    }
}

impl Bench<'_> {
    pub async fn execute(&mut self, target: Option<Target>, log: Option<&Rc<TrialLog>>) -> Result<Run> {
        let Rig { options, spy, .. } = self.rig;
        if self.executions > 0 {
            self.output.note("run again on the same data");
        }
        self.executions += 1;
        log.map(|log| log.start_clock());
        spy.begin(target, log.cloned());
        let exit = self.rig.execute(&options.command, &self.output.inlet).await;
        let mut execution = spy.end();
        let mut effects = self.oplog.effects().await.map_err(Problem::inconclusive)?;
        let is_ignored = |namespace: &str| {
            let collection = namespace.split_once('.').map(|(_, collection)| collection);
            options.ignored.iter().any(|ignored| ignored == namespace || Some(ignored.as_str()) == collection)
        };
        effects.retain(|(namespace, _), _| !is_ignored(namespace));
        execution.sites.retain(|site, _| !matches!(site, Site::Write(write) if write.split_once(' ').is_some_and(|(_, to)| is_ignored(to))));
        Ok(Run { exit: exit?, effects, sites: execution.sites, has_fired: execution.has_fired })
    }
}
