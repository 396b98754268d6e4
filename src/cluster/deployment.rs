//! A running deployment that this command has the use of.

use std::cell::Cell;
use std::time::Duration;

use bson::{Document, doc};
use futures_util::future::join_all;
use mongodb::Client;
use mongodb::options::{ClientOptions, ServerAddress};

use super::record::{Cluster, Lifetime};
use super::{Child, Claim, Members, State, diagnosis};
use crate::mongo::oplog::Oplog;
use crate::mongo::{self, Failure, Hello, Role};
use crate::problem::{Context, Problem, Result};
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
    /// Whether a scenario may touch more than its own database.
    pub allows_faults: bool,
    pub claim: Claim,
    /// Absent for a deployment that `lab` did not start.
    pub(super) own: Option<(Cluster, Box<dyn Members>)>,
}

pub struct Node {
    pub address: String,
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

pub(super) fn connect(options: ClientOptions) -> Result<Client> {
    Client::with_options(options).map_err(Failure::from).or_trouble("cannot create a client")
}

/// For `lab`'s own questions. `$currentOp` and the oplog refuse the read concerns that `--uri` may set.
pub(super) fn connect_as_lab(mut options: ClientOptions) -> Result<Client> {
    options.read_concern = None;
    connect(options)
}

impl Node {
    pub(super) fn new(address: &str, base: &ClientOptions) -> Result<Self> {
        let mut options = base.clone();
        options.hosts = vec![ServerAddress::parse(address).map_err(Failure::from).or_trouble(address)?];
        options.direct_connection = Some(options.load_balanced != Some(true));
        options.repl_set_name = None;
        options.server_selection_timeout = Some(QUICK);
        Ok(Self { address: address.to_owned(), client: connect_as_lab(options)?, down: Cell::default() })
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

    pub fn cache_bytes(&self) -> Option<u64> {
        self.own.as_ref().map(|(cluster, _)| cluster.cache_bytes)
    }

    pub fn uri(&self) -> Option<String> {
        self.own.as_ref().map(|(cluster, _)| cluster.uri())
    }

    /// The addresses that a client starts from.
    pub fn entry_addresses(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.address.clone()).collect()
    }

    /// A connection string that has `addresses` in place of those.
    pub fn uri_through(&self, addresses: &[String], database: &str) -> String {
        let set = self.options.repl_set_name.as_ref().map(|name| format!("?replicaSet={name}"));
        format!("mongodb://{}/{database}{}", addresses.join(","), set.unwrap_or_default())
    }

    /// The servers that hold data.
    pub fn data_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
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

    /// A client for a trial. The driver's own retries on overload are off, so that `lab` sees every attempt.
    pub fn connect(&self, adjust: impl FnOnce(&mut ClientOptions)) -> Result<Client> {
        let mut options = self.options.clone();
        options.max_adaptive_retries = Some(0);
        adjust(&mut options);
        connect(options)
    }

    /// Marks the present end of the oplog. An error says why it cannot be read.
    pub async fn oplog(&self) -> Result<Oplog, String> {
        Oplog::from_now(std::slice::from_ref(&self.client)).await
    }

    pub async fn hellos(&self) -> Vec<Option<Hello>> {
        join_all(self.nodes.iter().map(Node::hello)).await
    }

    /// The index of the primary, waiting through an election. Any `mongos` will do.
    pub async fn primary(&self) -> Option<usize> {
        wait::until(PATIENCE / 3, async || primary_of(&self.hellos().await)).await
    }

    /// Waits until the members that are up answer and, if there is a primary, have caught up with it.
    pub async fn catch_up(&self) -> Result<()> {
        self.converge(false).await
    }

    /// Waits for a primary too, and calls an election rather than wait ten seconds for one.
    pub async fn settle(&self) -> Result<()> {
        self.converge(true).await
    }

    async fn converge(&self, needs_primary: bool) -> Result<()> {
        let mut target = None;
        let converged = wait::until(PATIENCE, async || {
            let hellos = self.hellos().await;
            // Somebody else's deployment may have members that are delayed or out of reach.
            let awaited = self.nodes.iter().zip(&hellos).filter(|(node, _)| self.is_own() && node.down.get().is_none());
            let awaited: Vec<_> =
                awaited.map(|(_, hello)| hello.as_ref().filter(|it| it.role != Role::Other)).collect();
            let Some(awaited) = awaited.into_iter().collect::<Option<Vec<_>>>() else {
                if needs_primary && primary_of(&hellos).is_none() {
                    self.elect(&hellos).await;
                }
                return self.check_members_alive().await.err().map(Err);
            };
            let Some(primary) = primary_of(&hellos).and_then(|index| hellos[index].as_ref()) else {
                if needs_primary {
                    self.elect(&hellos).await;
                }
                return (!needs_primary).then_some(Ok(()));
            };
            let term = |position: Option<(i64, _)>| position.map(|(term, _)| term);
            if term(target) != term(primary.written) {
                target = primary.written;
            }
            let has_majority = !self.is_own() || awaited.len() * 2 > self.nodes.len();
            (awaited.iter().all(|hello| hello.written >= target) && (!has_majority || primary.majority >= target))
                .then_some(Ok(()))
        });
        if let Some(result) = converged.await {
            return result;
        }
        let role = |hello: Option<Hello>| hello.map_or("no answer".to_owned(), |hello| hello.role.to_string());
        let roles =
            self.nodes.iter().zip(self.hellos().await).map(|(node, it)| format!("{}: {}", node.address, role(it)));
        let (patience, roles) = (crate::text::span(PATIENCE), roles.collect::<Vec<_>>().join(", "));
        Err(Problem::trouble(format!("the members did not agree within {patience} ({roles})")))
    }

    async fn elect(&self, hellos: &[Option<Hello>]) {
        let secondaries = self.nodes.iter().zip(hellos).filter_map(|(node, hello)| Some((node, hello.as_ref()?)));
        let freshest = secondaries.filter(|(_, it)| it.role == Role::Secondary).rev().max_by_key(|(_, it)| it.written);
        if let Some((node, _)) = freshest.filter(|_| self.is_own()) {
            // It fails until enough members can vote, and is tried again.
            let _ = mongo::admin(&node.client, doc! { "replSetStepUp": 1 }, QUICK).await;
        }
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
        self.nodes.iter().for_each(|node| node.down.set(None));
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

fn primary_of(hellos: &[Option<Hello>]) -> Option<usize> {
    let leads = |hello: &Hello| matches!(hello.role, Role::Primary | Role::Router);
    let leaders =
        hellos.iter().enumerate().filter_map(|(index, hello)| Some((index, hello.as_ref().filter(|it| leads(it))?)));
    // A primary that was paused believes in its old term for a moment.
    leaders.max_by_key(|(_, hello)| hello.written).map(|(index, _)| index)
}

pub(super) async fn destroy(members: &dyn Members, claim: &Claim) -> Result<()> {
    members.remove().await?;
    for child in Child::all_in(&claim.folder) {
        child.kill().await?;
    }
    claim.delete()
}
