//! Clusters that stay between runs: the one of `lab up`, and the one of Docker Compose.

use std::path::PathBuf;

use futures_util::future::join_all;

use super::bring_up::{self, attach, bring_up, start_members};
use super::deployment::destroy;
use super::docker::{self, DockerEngine};
use super::home::{self, read_record};
use super::record::{Cluster, Lifetime, Record};
use super::{Claim, Deployment, Home, Node, Part, State};
use crate::mongo::Role;
use crate::notice::User;
use crate::problem::Result;

pub struct Found {
    pub cluster: Cluster,
    folder: PathBuf,
}

pub async fn find(home: &Home, in_docker: bool) -> Result<Vec<Found>> {
    let kept = home.cluster_folders().into_iter().filter_map(|folder| match read_record(&folder)? {
        Record::Own(cluster) if cluster.life == Lifetime::Kept => Some(Found { cluster: *cluster, folder }),
        _ => None,
    });
    let mut found: Vec<Found> = kept.collect();
    if in_docker
        && let Ok(engine) = DockerEngine::find().await
        && let Some((name, mut cluster)) = docker::find_compose(&engine).await?
    {
        let nodes = bring_up::nodes(&cluster).await?;
        let versions = nodes.iter().map(|node| Box::pin(bring_up::version(node)));
        cluster.version =
            futures_util::future::select_ok(versions).await.map(|(version, _)| version).unwrap_or_default();
        found.push(Found { cluster, folder: home.path().join("clusters").join(name) });
    }
    Ok(found)
}

impl Found {
    /// False after a reboot, for example.
    pub async fn is_running(&self) -> bool {
        let Ok(members) = self.cluster.members(&self.folder).await else { return false };
        join_all((0..members.count()).map(|member| members.state(member)))
            .await
            .iter()
            .any(|it| matches!(it, Ok(State::Alive)))
    }

    /// Waits for its turn, and makes the cluster healthy. `None` if it was removed in the meantime.
    pub async fn adopt(&self, home: &Home, user: &User) -> Result<Option<Deployment>> {
        let claim = if self.cluster.life == Lifetime::Compose {
            let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
            home.claim_new(&name, &Record::Own(self.cluster.clone().into()), user).await?
        } else {
            Claim::wait(&self.folder, user).await?
        };
        if read_record(&self.folder).is_none() {
            return Ok(None);
        }
        revive(self.cluster.clone(), claim, user).await.map(Some)
    }
}

pub async fn revive(cluster: Cluster, claim: Claim, user: &User) -> Result<Deployment> {
    let members = cluster.members(&claim.folder).await?;
    start_members(&*members).await?;
    let mut deployment = attach(cluster, members, claim).await?;
    user.unless_interrupted(bring_up(&mut deployment)).await.map(|()| deployment)
}

pub struct Overview {
    pub uri: String,
    pub version: String,
    pub words: String,
    /// Each server's address, its part if there are shards, and its role if it answers.
    pub members: Vec<(String, Option<Part>, Option<Role>)>,
}

/// Looks without claiming, so that it works while a run is under way.
pub async fn inspect(home: &Home, in_docker: bool) -> Result<Vec<Overview>> {
    let mut overviews = Vec::new();
    for Found { cluster, .. } in find(home, in_docker).await? {
        let nodes = bring_up::nodes(&cluster).await?;
        let roles = join_all(nodes.iter().map(Node::hello)).await.into_iter().map(|hello| Some(hello?.role));
        let parts = nodes.iter().map(|node| Some(node.part).filter(|_| cluster.topology.shards > 0));
        let members = itertools::izip!(cluster.addresses(), parts, roles).collect();
        overviews.push(Overview { uri: cluster.uri(), words: cluster.words(), version: cluster.version, members });
    }
    Ok(overviews)
}

pub enum Removal {
    Removed(String),
    /// The containers are Compose's to remove.
    LeftToCompose,
}

pub async fn remove_kept(home: &Home, in_docker: bool, user: &User) -> Result<Vec<Removal>> {
    let mut removals = Vec::new();
    for Found { cluster, folder } in find(home, in_docker).await? {
        if cluster.life == Lifetime::Compose {
            removals.push(Removal::LeftToCompose);
            continue;
        }
        let claim = Claim::wait(&folder, user).await?;
        if home::read_record(&folder).is_some() {
            destroy(&*cluster.members(&folder).await?, &claim).await?;
            removals.push(Removal::Removed(cluster.words()));
        }
    }
    Ok(removals)
}
