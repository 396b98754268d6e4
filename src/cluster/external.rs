//! A deployment that `lab` did not start.

use std::time::Duration;

use bson::doc;

use mongodb::options::ClientOptions;

use super::deployment::connect_as_lab;
use super::home::read_record;
use super::record::Record;
use super::{Claim, Deployment, Home, Node, PATIENCE, Part, bring_up};
use crate::mongo::{self, Failure, Hello, Role};
use crate::notice::User;
use crate::problem::{Problem, Result};

const FIRST_CONTACT: Duration = Duration::from_secs(10);

pub async fn open(uri: &str, allows_faults: bool, home: &Home, user: &User) -> Result<Deployment> {
    let (options, hello) = user.unless_interrupted(first_contact(uri, user)).await?;
    let seeds = || options.hosts.iter().map(ToString::to_string).collect();
    let (mut hosts, words): (Vec<String>, _) = match hello.role {
        Role::Standalone => {
            return Err(Problem::trouble("this is a standalone server, and transactions need a replica set")
                .help("restart it with --replSet and run rs.initiate(), or leave out --uri and let lab start one"));
        }
        Role::Router => (seeds(), "a sharded cluster".to_owned()),
        _ => {
            let words = format!("a replica set of {}", hello.hosts.len());
            (if options.direct_connection == Some(true) { seeds() } else { hello.hosts }, words)
        }
    };
    hosts.sort();
    let part = if hello.role == Role::Router { Part::Router } else { Part::Member(0) };
    let nodes = hosts.iter().map(|host| Node::new(host, part, &options)).collect::<Result<Vec<_>>>()?;
    let words = format!("{words} at {}", hosts.join(","));
    let name = format!("uri-{:08x}", rand::random::<u32>());
    let mut deployment = Deployment {
        client: connect_as_lab(options.clone())?,
        claim: home.claim_new(&name, &Record::External { hosts }, user).await?,
        is_sharded: hello.role == Role::Router,
        version: String::new(),
        shards: Vec::new(),
        shard_clients: Vec::new(),
        links: None,
        own: None,
        options,
        nodes,
        words,
        allows_faults,
    };
    let version = user.unless_interrupted(async {
        let primary = deployment.primary(&deployment.entries()).await;
        let primary = primary.ok_or_else(|| Problem::trouble("no member at --uri is primary"))?;
        if deployment.is_sharded {
            // A user who may not list them has none to name.
            deployment.shards = mongo::shard_names(&deployment.client).await.unwrap_or_default();
        }
        bring_up::version(&deployment.nodes[primary]).await
    });
    match version.await {
        Ok(version) => deployment.version = version,
        Err(problem) => return deployment.release().await.and(Err(problem)),
    }
    Ok(deployment)
}

/// The journals that killed commands left for this deployment. Only now are its credentials at hand.
pub fn abandoned_on(deployment: &Deployment, home: &Home) -> Vec<Claim> {
    let is_this = |hosts: &[String]| hosts.iter().eq(deployment.nodes.iter().map(|node| &node.address));
    let folders = home.cluster_folders().into_iter();
    let folders = folders.filter(|at| matches!(read_record(at), Some(Record::External { hosts }) if is_this(&hosts)));
    folders.filter_map(|folder| Claim::if_free(&folder)).collect()
}

async fn first_contact(uri: &str, user: &User) -> Result<(ClientOptions, Hello)> {
    let options = super::uri::parse(uri, user).await?;
    let mut impatient = options.clone();
    impatient.server_selection_timeout.get_or_insert(FIRST_CONTACT);
    let client = connect_as_lab(impatient)?;
    let unreachable = |failure: Failure| {
        Problem::trouble(format!("cannot connect to the deployment of --uri: {}", failure.message))
            .help("check its hosts and replicaSet, the user, password and authSource, and the TLS options")
    };
    let hello = Hello::ask(&client, PATIENCE).await.map_err(unreachable)?;
    // `hello` and `ping` are answered without a login. Any user who has logged in may list their own databases.
    let list = doc! { "listDatabases": 1, "nameOnly": true, "authorizedDatabases": true };
    if options.credential.is_none() && mongo::admin(&client, list, PATIENCE).await.is_err_and(|it| it.is_unauthorized())
    {
        return Err(Problem::trouble("the deployment of --uri requires authentication")
            .help("put a user and a password in the connection string; LAB_URI keeps it out of your shell's history"));
    }
    Ok((options, hello))
}
