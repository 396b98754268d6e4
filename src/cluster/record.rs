//! What a later `lab` command must know to use a cluster, or to remove it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::docker::{Containers, DockerEngine};
use super::process::Processes;
use super::{Backend, ClusterSpec, Members, Part, Topology};
use crate::problem::{Problem, Result};

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Record {
    Own(Box<Cluster>),
    /// A deployment given by `--uri`. Its credentials are never written down.
    External {
        hosts: Vec<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    pub set_name: String,
    /// A record without one is of three members.
    #[serde(default)]
    pub topology: Topology,
    pub ports: Vec<u16>,
    /// Of the relay in front of each server, if the cluster has links.
    #[serde(default)]
    pub relay_ports: Vec<u16>,
    pub cache_bytes: u64,
    /// The `--image` that it was started with, which may have been out of reach.
    pub image: Option<String>,
    /// Known once the members answer.
    pub version: String,
    pub life: Lifetime,
    pub host: Host,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    /// Goes with the command that started it.
    Throwaway,
    /// From `lab up` until `lab down`.
    Kept,
    /// Belongs to Docker Compose.
    Compose,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Process { mongod: PathBuf },
    Docker { endpoint: String, image: String, holder: String, members: Vec<String> },
}

impl Cluster {
    pub async fn members(&self, folder: &Path) -> Result<Box<dyn Members>> {
        Ok(match &self.host {
            Host::Process { mongod } => Box::new(Processes::new(self.clone(), mongod.clone(), folder)),
            Host::Docker { endpoint, image, holder, members } => Box::new(Containers {
                engine: DockerEngine::at(endpoint).await?,
                cluster: self.clone(),
                image: image.clone(),
                holder: holder.clone(),
                members: members.clone(),
            }),
        })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect()
    }

    /// The addresses by which the servers know each other, and clients know them.
    pub fn advertised(&self) -> Vec<String> {
        let ports = if self.relay_ports.is_empty() { &self.ports } else { &self.relay_ports };
        ports.iter().map(|port| format!("127.0.0.1:{port}")).collect()
    }

    pub fn hosts_of(&self, part: Part) -> Vec<String> {
        self.advertised().into_iter().zip(self.topology.parts()).filter(|it| it.1 == part).map(|it| it.0).collect()
    }

    pub fn name_of(&self, part: Part) -> String {
        if self.topology.shards == 0 { self.set_name.clone() } else { format!("{}-{part}", self.set_name) }
    }

    /// A replica set, as one server names it to another.
    pub fn seed_list(&self, part: Part) -> String {
        format!("{}/{}", self.name_of(part), self.hosts_of(part).join(","))
    }

    pub fn uri_of(&self, part: Part) -> String {
        let set = if part == Part::Router { String::new() } else { format!("?replicaSet={}", self.name_of(part)) };
        format!("mongodb://{}/{set}", self.hosts_of(part).join(","))
    }

    pub fn uri(&self) -> String {
        self.uri_of(self.topology.parts()[0])
    }

    /// The arguments of a server that are the same on both back ends.
    pub fn arguments(&self, member: usize) -> Vec<String> {
        let cache = self.cache_bytes as f64 / ByteSize::gib(1).0 as f64;
        let part = self.topology.parts()[member];
        let mongod = format!("--replSet {} --wiredTigerCacheSizeGB {cache} --oplogSize 2048", self.name_of(part));
        let own = match part {
            Part::Router => format!("--configdb {}", self.seed_list(Part::Config)),
            Part::Config => format!("--configsvr {mongod}"),
            Part::Member(_) if self.topology.shards > 0 => format!("--shardsvr {mongod}"),
            Part::Member(_) => mongod,
        };
        // Nobody reads a throwaway server's diagnostic data, and it takes the cores that the clients need.
        let parameters = "--setParameter enableTestCommands=1 --setParameter diagnosticDataCollectionEnabled=false";
        let line = format!("{own} --port {} --nounixsocket {parameters}", self.ports[member]);
        line.split(' ').map(str::to_owned).collect()
    }

    pub fn words(&self) -> String {
        let place = match (&self.host, self.life) {
            (_, Lifetime::Compose) => "in Docker Compose",
            (Host::Docker { .. }, _) => "in Docker",
            (Host::Process { .. }, _) if self.ports.len() == 1 => "as a local process",
            (Host::Process { .. }, _) => "as local processes",
        };
        format!("{} {place}", self.topology)
    }

    /// Whether no flag asks for a different cluster than this running one.
    pub fn fits(&self, spec: &ClusterSpec) -> bool {
        let host_fits = match &self.host {
            Host::Process { mongod } => {
                let is_same = |asked: &PathBuf| which::which(asked).is_ok_and(|asked| asked == *mongod);
                spec.backend != Backend::Docker && spec.mongod.as_ref().is_none_or(is_same)
            }
            Host::Docker { .. } => spec.allows_docker(),
        };
        let image = match &self.host {
            Host::Docker { image, .. } => Some(image),
            Host::Process { .. } => self.image.as_ref(),
        };
        host_fits
            && (!spec.allows_docker() || spec.image.is_none() || spec.image.as_ref() == image)
            && (spec.mongod.is_some() || spec.version.as_ref().is_none_or(|version| version.fits(&self.version)))
            && spec.cache.is_none_or(|cache| cache.0 == self.cache_bytes)
            && spec.shards.is_none_or(|shards| shards == self.topology.shards)
            && spec.members.is_none_or(|members| members == self.topology.members)
            && self.topology.has(spec.needs)
            && spec.needs.links != self.relay_ports.is_empty()
    }
}

/// Ports below the range that outgoing connections use, so that none takes a killed member's port.
pub fn free_ports(count: usize) -> Result<Vec<u16>> {
    let mut ports: Vec<u16> = (20_000..27_000).collect();
    ports.shuffle(&mut rand::rng());
    let free = ports.into_iter().filter(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
    let free: Vec<u16> = free.take(count).collect();
    if free.len() == count {
        Ok(free)
    } else {
        Err(Problem::trouble("127.0.0.1 has too few free ports from 20000 to 26999"))
    }
}
