//! Makes servers into healthy replica sets, and those into shards, from whatever state they are in.

use std::time::Duration;

use bson::doc;
use futures_util::future::{join_all, try_join_all};
use mongodb::Client;
use mongodb::options::ClientOptions;

use super::deployment::connect;
use super::record::Cluster;
use super::{Claim, Deployment, Members, Node, PATIENCE, Part, State};
use crate::link::{Callers, Relay};
use crate::mongo::{Failure, Hello};
use crate::problem::{Context, Problem, Result};
use crate::wait;

const ALREADY_INITIALIZED: i32 = 23;

/// Connects lazily: nothing is asked of the members yet.
pub async fn attach(cluster: Cluster, members: Box<dyn Members>, claim: Claim) -> Result<Deployment> {
    let options = options(&cluster.uri()).await?;
    Ok(Deployment {
        links: (!cluster.relay_ports.is_empty()).then(|| links(&cluster)).transpose()?,
        client: connect(options.clone())?,
        nodes: nodes(&cluster).await?,
        version: cluster.version.clone(),
        words: cluster.words(),
        is_sharded: cluster.topology.shards > 0,
        shards: (0..cluster.topology.shards).map(|shard| Part::Member(shard).to_string()).collect(),
        shard_clients: Vec::new(),
        allows_faults: true,
        own: Some((cluster, members)),
        options,
        claim,
    })
}

/// A router reaches every member, as a client does.
fn links(cluster: &Cluster) -> Result<Relay> {
    let servers = cluster.ports.iter().zip(cluster.topology.parts()).enumerate();
    let members = servers.filter(|(_, (_, part))| *part != Part::Router).map(|(index, (port, _))| (*port, index));
    Relay::start(cluster.relay_ports.iter().copied().zip(cluster.addresses()), Callers::Members(members.collect()))
}

async fn options(uri: &str) -> Result<ClientOptions> {
    let mut options = ClientOptions::parse(uri).await.map_err(Failure::from).or_trouble("bad cluster record")?;
    options.app_name = Some("lab".to_owned());
    Ok(options)
}

pub async fn nodes(cluster: &Cluster) -> Result<Vec<Node>> {
    let options = options(&cluster.uri()).await?;
    let node =
        |(address, advertised, part): (String, _, _)| Ok(Node { advertised, ..Node::new(&address, part, &options)? });
    itertools::izip!(cluster.addresses(), cluster.advertised(), cluster.topology.parts()).map(node).collect()
}

/// Starts the members that are stopped, and resumes those that are paused.
pub async fn start_members(members: &dyn Members) -> Result<()> {
    let start = async |member| match members.state(member).await? {
        State::Alive => members.resume(member).await,
        State::Stopped(_) => members.start(member).await,
    };
    // Every request is left to finish, so that nothing starts after the cluster has been removed.
    join_all((0..members.count()).map(start)).await.into_iter().collect()
}

pub async fn bring_up(deployment: &mut Deployment) -> Result<()> {
    let Some(cluster) = deployment.own.as_ref().map(|(cluster, _)| cluster.clone()) else { return Ok(()) };
    try_join_all(deployment.sets().iter().map(|set| initiate(deployment, &cluster, set))).await?;
    // Clients that met a closed port would wait half a second before they try again.
    deployment.nodes = nodes(&cluster).await?;
    deployment.settle().await?;
    if deployment.is_sharded {
        deployment.shard_clients = add_shards(deployment, &cluster).await?;
    }
    deployment.version = version(&deployment.nodes[0]).await?;
    deployment.client = connect(deployment.options.clone())?;
    Ok(())
}

async fn initiate(deployment: &Deployment, cluster: &Cluster, set: &[usize]) -> Result<()> {
    // `replSetInitiate` fails with 74 unless all the members listen.
    let answers = try_join_all(set.iter().map(|&member| listening(deployment, &deployment.nodes[member]))).await?;
    if answers.iter().any(|(_, hello)| hello.set_name.is_some()) {
        return Ok(());
    }
    let first = &answers[0].0;
    let members = cluster.hosts_of(first.part).into_iter().zip(0..).map(|(host, id)| doc! { "_id": id, "host": host });
    let set = doc! {
        "_id": cluster.name_of(first.part),
        "configsvr": first.part == Part::Config,
        "members": members.collect::<Vec<_>>(),
    };
    match first.command(doc! { "replSetInitiate": set }).await {
        // Members that have just restarted answer before they have read their configuration.
        Err(failure) if failure.code != Some(ALREADY_INITIALIZED) => {
            deployment.check_members_alive().await?;
            Err(failure).or_trouble("cannot initiate the replica set")
        }
        _ => Ok(()),
    }
}

/// Adding a shard again changes nothing. Gives a client for each.
async fn add_shards(deployment: &Deployment, cluster: &Cluster) -> Result<Vec<Client>> {
    let (router, _) = listening(deployment, &deployment.nodes[0]).await?;
    let mut clients = Vec::new();
    // A chunk that moved by itself would disturb a trial.
    router.command(doc! { "balancerStop": 1 }).await.or_trouble("cannot stop the balancer")?;
    for shard in (0..cluster.topology.shards).map(Part::Member) {
        let add = doc! { "addShard": cluster.seed_list(shard), "name": shard.to_string() };
        router.command(add).await.or_trouble(format!("cannot add {shard}"))?;
        clients.push(connect(options(&cluster.uri_of(shard)).await?)?);
    }
    Ok(clients)
}

pub async fn version(node: &Node) -> Result<String> {
    let info = node.command(doc! { "buildInfo": 1 }).await.or_trouble(format!("{} does not answer", node.address))?;
    Ok(info.get_str("version").unwrap_or_default().to_owned())
}

/// Docker accepts connections before the server does, so only an answer counts. Gives the way that got one.
async fn listening(deployment: &Deployment, node: &Node) -> Result<(Node, Hello)> {
    let answer = wait::until(PATIENCE, async || {
        if tokio::net::TcpStream::connect(&node.address).await.is_ok() {
            let fresh = Node::new(&node.address, node.part, &deployment.options).ok()?;
            if let Ok(hello) = Hello::ask(&fresh.client, Duration::from_millis(250)).await {
                return Some(Ok((fresh, hello)));
            }
        }
        deployment.check_members_alive().await.err().map(Err)
    });
    answer.await.unwrap_or_else(|| {
        Err(Problem::trouble(format!("the member {} runs, but does not answer", node.address))
            .help("if the Docker engine is on another host, its ports are not on this one: use --backend process"))
    })
}
