//! Makes three members into a healthy replica set, from whatever state they are in.

use std::time::Duration;

use bson::doc;
use futures_util::future::try_join_all;
use mongodb::options::ClientOptions;

use super::deployment::connect;
use super::record::Cluster;
use super::{Claim, Deployment, MEMBERS, Members, Node, PATIENCE, State};
use crate::mongo::{Failure, Hello};
use crate::problem::{Context, Problem, Result};
use crate::wait;

/// Connects lazily: nothing is asked of the members yet.
pub async fn attach(cluster: Cluster, members: Box<dyn Members>, claim: Claim) -> Result<Deployment> {
    let options = options(&cluster).await?;
    Ok(Deployment {
        client: connect(options.clone())?,
        nodes: nodes(&cluster, &options)?,
        version: cluster.version.clone(),
        words: cluster.words(),
        is_sharded: false,
        allows_faults: true,
        own: Some((cluster, members)),
        options,
        claim,
    })
}

pub async fn options(cluster: &Cluster) -> Result<ClientOptions> {
    let mut options =
        ClientOptions::parse(cluster.uri()).await.map_err(Failure::from).or_trouble("bad cluster record")?;
    options.app_name = Some("lab".to_owned());
    Ok(options)
}

pub fn nodes(cluster: &Cluster, options: &ClientOptions) -> Result<Vec<Node>> {
    cluster.addresses().iter().map(|address| Node::new(address, options)).collect()
}

/// Starts the members that are stopped, and resumes those that are paused.
pub async fn start_members(members: &dyn Members) -> Result<()> {
    let start = async |member| match members.state(member).await? {
        State::Alive => members.resume(member).await,
        State::Stopped(_) => members.start(member).await,
    };
    // Every request is left to finish, so that nothing starts after the cluster has been removed.
    futures_util::future::join_all((0..MEMBERS).map(start)).await.into_iter().collect()
}

pub async fn bring_up(deployment: &mut Deployment) -> Result<()> {
    let Some((cluster, _)) = &deployment.own else { return Ok(()) };
    // `replSetInitiate` fails with 74 unless all three listen.
    let hellos = try_join_all(deployment.nodes.iter().map(|node| listening(deployment, node))).await?;
    // Clients that met a closed port would wait half a second before they try again.
    deployment.nodes = nodes(cluster, &deployment.options)?;
    if hellos.iter().all(|hello| hello.set_name.is_none()) {
        let members = cluster.addresses().into_iter().zip(0..).map(|(host, id)| doc! { "_id": id, "host": host });
        let initiate = doc! { "replSetInitiate": { "_id": &cluster.set_name, "members": members.collect::<Vec<_>>() } };
        match deployment.nodes[0].command(initiate).await {
            // Members that have just restarted answer before they have read their configuration.
            Err(failure) if failure.code != Some(ALREADY_INITIALIZED) => {
                deployment.check_members_alive().await?;
                return Err(failure).or_trouble("cannot initiate the replica set");
            }
            _ => {}
        }
    }
    deployment.settle().await?;
    deployment.version = version(&deployment.nodes[0]).await?;
    deployment.client = connect(deployment.options.clone())?;
    Ok(())
}

const ALREADY_INITIALIZED: i32 = 23;

pub async fn version(node: &Node) -> Result<String> {
    let info = node.command(doc! { "buildInfo": 1 }).await.or_trouble(format!("{} does not answer", node.address))?;
    Ok(info.get_str("version").unwrap_or_default().to_owned())
}

/// Docker accepts connections before the server does, so only an answer counts.
async fn listening(deployment: &Deployment, node: &Node) -> Result<Hello> {
    let answer = wait::until(PATIENCE, async || {
        if tokio::net::TcpStream::connect(&node.address).await.is_ok() {
            let fresh = Node::new(&node.address, &deployment.options).ok()?;
            if let Ok(hello) = Hello::ask(&fresh.client, Duration::from_millis(250)).await {
                return Some(Ok(hello));
            }
        }
        deployment.check_members_alive().await.err().map(Err)
    });
    answer.await.unwrap_or_else(|| {
        Err(Problem::trouble(format!("the member {} runs, but does not answer", node.address))
            .help("if the Docker engine is on another host, its ports are not on this one: use --backend process"))
    })
}
