//! A running deployment that this command has the use of.

use std::cell::Cell;
use std::time::Duration;

use bson::Document;
use itertools::Itertools;
use mongodb::Client;
use mongodb::options::{ClientOptions, ServerAddress};

use super::record::{Cluster, Host, Lifetime};
use super::{Backend, Child, Claim, ClusterSpec, Members, Needs, Part, State, diagnosis};
use crate::link::Relay;
use crate::mongo::oplog::Oplog;
use crate::mongo::{self, Failure, Hello};
use crate::problem::{Context, Problem, Result};
use crate::results::{Meta, RunKind, Versions};
use crate::wait;

/// For a question that a healthy server answers at once.
pub const QUICK: Duration = Duration::from_secs(3);
/// For a change of state: a start, an election, catching up.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Deployment {
    /// Where every client's options start from.
    pub options: ClientOptions,
    /// For `lab`'s own use.
    pub client: Client,
    pub nodes: Vec<Node>,
    pub version: String,
    /// "3 members in Docker"
    pub words: String,
    pub is_sharded: bool,
    /// Their names, as far as they are known.
    pub shards: Vec<String>,
    /// Past the router, for each shard of a cluster that `lab` started.
    pub(super) shard_clients: Vec<Client>,
    /// Between the members.
    pub links: Option<Relay>,
    /// Whether a scenario may touch more than its own database.
    pub allows_faults: bool,
    pub claim: Claim,
    /// Absent for a deployment that `lab` did not start.
    pub(super) own: Option<(Cluster, Box<dyn Members>)>,
}

pub struct Node {
    pub address: String,
    /// The address by which the other servers and the clients know it.
    pub advertised: String,
    pub part: Part,
    /// Connected to this server alone.
    pub client: Client,
    pub down: Cell<Option<Down>>,
}

/// How a fault has taken a member away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Down {
    Paused,
    Killed,
}

pub fn connect(options: ClientOptions) -> Result<Client> {
    Client::with_options(options).map_err(Failure::from).or_trouble("cannot create a client")
}

/// For `lab`'s own questions. `$currentOp` and the oplog refuse the read concerns that `--uri` may set.
pub(super) fn connect_as_lab(mut options: ClientOptions) -> Result<Client> {
    options.read_concern = None;
    connect(options)
}

fn aim_at(address: &str, options: &mut ClientOptions) {
    options.hosts = ServerAddress::parse(address).into_iter().collect();
    options.direct_connection = Some(options.load_balanced != Some(true));
    options.repl_set_name = None;
    options.server_selection_timeout = Some(QUICK);
}

impl Node {
    pub(super) fn new(address: &str, part: Part, base: &ClientOptions) -> Result<Self> {
        let mut options = base.clone();
        aim_at(address, &mut options);
        let client = connect_as_lab(options)?;
        let address = address.to_owned();
        Ok(Self { advertised: address.clone(), address, part, client, down: Cell::default() })
    }

    /// Makes a client's options name this server alone.
    pub fn aim(&self, options: &mut ClientOptions) {
        aim_at(&self.address, options);
    }

    pub async fn hello(&self) -> Option<Hello> {
        if self.down.get().is_some() { None } else { Hello::ask(&self.client, QUICK).await.ok() }
    }

    /// Sends a command that is safe to repeat until the server answers, since a pooled connection
    /// may be from before a restart.
    pub async fn command(&self, command: Document) -> Result<Document, Failure> {
        let send = async || mongo::admin(&self.client, command.clone(), PATIENCE).await;
        let is_answer = |reply: &Result<_, Failure>| !matches!(reply, Err(e) if e.kind == mongo::FailureKind::Network);
        match wait::until(3 * QUICK, async || Some(send().await).filter(is_answer)).await {
            Some(reply) => reply,
            None => send().await,
        }
    }
}

impl Deployment {
    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    pub fn is_throwaway(&self) -> bool {
        self.own.as_ref().is_some_and(|(cluster, _)| cluster.life == Lifetime::Throwaway)
    }

    /// The description of a run that begins now on this deployment.
    pub fn describe(&self, name: &str, kind: RunKind) -> Meta {
        let server = self.version.clone();
        let driver = format!("mongodb {} (Rust)", mongo::DRIVER_VERSION);
        let versions = Versions { server, driver, lab: env!("CARGO_PKG_VERSION").into() };
        let mut meta = Meta::new(name, kind, self.words.clone(), versions);
        let cache = self.own.as_ref().map(|(cluster, _)| bytesize::ByteSize(cluster.cache_bytes));
        meta.settings.extend(cache.map(|size| ("cache".into(), size.to_string().into())));
        meta
    }

    /// What gives one more cluster on the same back end, with so many members. `spec` has given this one.
    pub fn spec_of_another(&self, spec: &ClusterSpec, members: usize) -> ClusterSpec {
        let is_local = self.own.as_ref().is_some_and(|(cluster, _)| matches!(cluster.host, Host::Process { .. }));
        let backend = if is_local { Backend::Process } else { Backend::Docker };
        let needs = Needs { links: self.links.is_some(), ..Needs::default() };
        ClusterSpec { backend, members: Some(members), needs, ..spec.clone() }
    }

    pub fn uri(&self) -> Option<String> {
        self.own.as_ref().map(|(cluster, _)| cluster.uri())
    }

    /// Whether a scenario with this `spec` would have been given this deployment, or one like it.
    pub fn suits(&self, spec: &ClusterSpec) -> bool {
        self.own.as_ref().is_none_or(|(cluster, _)| match cluster.life {
            Lifetime::Throwaway => cluster.topology == spec.topology() && self.links.is_some() == spec.needs.links,
            Lifetime::Kept | Lifetime::Compose => cluster.fits(spec),
        })
    }

    /// `--uri` never falls back to a cluster of `lab`'s own.
    pub fn require(&self, needs: Needs, subject: &str) -> Result<()> {
        let (needed, thing, there) = match (needs.shards, self.is_sharded) {
            (_, true) if self.shards.is_empty() => return Ok(()),
            (0, false) => (needs.members, "member", self.nodes.len()),
            (shards, _) => (shards, "shard", self.shards.len()),
        };
        if needed <= there {
            return Ok(());
        }
        let needed = crate::text::counted(needed as u64, thing);
        Err(Problem::inconclusive(format!("{subject} needs {needed}, and this deployment has {there}"))
            .help("run it without --uri"))
    }

    fn indexes(&self, is_wanted: impl Fn(Part) -> bool) -> Vec<usize> {
        self.nodes.iter().positions(|node| is_wanted(node.part)).collect()
    }

    /// The servers that clients talk to.
    pub fn entries(&self) -> Vec<usize> {
        self.indexes(|part| !self.is_sharded || part == Part::Router)
    }

    /// The members of each replica set, the config server's included.
    pub(super) fn sets(&self) -> Vec<Vec<usize>> {
        let parts = self.nodes.iter().map(|node| node.part).filter(|part| *part != Part::Router).dedup();
        parts.map(|set| self.indexes(|part| part == set)).collect()
    }

    /// The members of the replica set, or of each shard. Behind somebody else's router, none are known.
    pub fn data_sets(&self) -> Vec<Vec<usize>> {
        self.sets().into_iter().filter(|set| self.nodes[set[0]].part != Part::Config).collect()
    }

    /// The servers that hold data, or else the routers in front of them.
    pub fn data_members(&self) -> Vec<usize> {
        Some(self.data_sets().concat()).filter(|all| !all.is_empty()).unwrap_or_else(|| self.entries())
    }

    /// "member 2", "shard-1", or "shard-1 member 2".
    pub fn name_of(&self, member: usize) -> String {
        let set = self.indexes(|part| part == self.nodes[member].part);
        let part = self.nodes[member].part;
        match (self.is_sharded, member - set[0] + 1) {
            (false, number) => format!("member {number}"),
            (true, _) if set.len() == 1 => part.to_string(),
            (true, number) => format!("{part} member {number}"),
        }
    }

    /// The addresses that a client starts from.
    pub fn entry_addresses(&self) -> Vec<String> {
        self.entries().into_iter().map(|member| self.nodes[member].advertised.clone()).collect()
    }

    pub fn data_nodes(&self) -> impl Iterator<Item = &Node> {
        self.data_members().into_iter().map(|member| &self.nodes[member])
    }

    /// The servers themselves, for a scenario that wants `to` do something to them.
    pub fn members(&self, to: &str) -> Result<&dyn Members> {
        let (_, members) = self.own.as_ref().ok_or_else(|| {
            Problem::inconclusive(format!("lab cannot {to} the members of a deployment that it did not start"))
                .help("run this scenario without --uri")
        })?;
        Ok(&**members)
    }

    pub fn require_faults(&self, what: &str) -> Result<()> {
        if self.allows_faults {
            return Ok(());
        }
        Err(Problem::inconclusive(format!("{what} reaches beyond lab's own database on this deployment"))
            .help("pass --allow-faults if that is acceptable there"))
    }

    /// Marks the present end of the oplog. An error says why it cannot be read.
    pub async fn oplog(&self) -> Result<Oplog, String> {
        let sets = if self.shard_clients.is_empty() { std::slice::from_ref(&self.client) } else { &self.shard_clients };
        Oplog::from_now(sets).await
    }

    /// An error if a member has died that no fault killed.
    pub async fn check_members_alive(&self) -> Result<()> {
        let Some((_, members)) = &self.own else { return Ok(()) };
        for (index, node) in self.nodes.iter().enumerate() {
            let is_killed = || node.down.get() == Some(Down::Killed);
            // Asked before and after, because a fault may begin or end in between.
            if !is_killed()
                && let State::Stopped(exit) = members.state(index).await?
                && !is_killed()
            {
                let log = members.log(index, 0).await?;
                return Err(diagnosis::death(&node.address, exit, &log, &members.kernel()));
            }
        }
        Ok(())
    }

    /// Starts or resumes every member, and waits for a healthy set.
    pub async fn revive(&self) -> Result<()> {
        super::bring_up::start_members(self.members("start")?).await?;
        for node in &self.nodes {
            node.down.set(None);
        }
        self.settle().await
    }

    /// Removes the cluster, unless it is meant to stay.
    pub async fn release(&self) -> Result<()> {
        match &self.own {
            Some((_, members)) if self.is_throwaway() => destroy(&**members, &self.claim).await,
            None if !self.claim.has_journal() => self.claim.delete(),
            _ => Ok(()),
        }
    }
}

pub(super) async fn destroy(members: &dyn Members, claim: &Claim) -> Result<()> {
    members.remove().await?;
    for child in Child::all_in(&claim.folder) {
        child.kill().await?;
    }
    claim.delete()
}
