//! What a later `lab` command must know to use a cluster, or to remove it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::docker::{Containers, Engine};
use super::process::Processes;
use super::{Backend, ClusterSpec, Members};
use crate::problem::{Problem, Result};

pub const MEMBERS: usize = 3;
/// The three members' data and journals, with the room that an index build insists on.
pub const DATA_SIZE: ByteSize = ByteSize::mib(1536);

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
    pub ports: [u16; MEMBERS],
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
    Docker { endpoint: String, image: String, holder: String, members: [String; MEMBERS] },
}

impl Cluster {
    pub async fn members(&self, folder: &Path) -> Result<Box<dyn Members>> {
        Ok(match &self.host {
            Host::Process { mongod } => Box::new(Processes::new(self.clone(), mongod.clone(), folder)),
            Host::Docker { endpoint, image, holder, members } => Box::new(Containers {
                engine: Engine::at(endpoint).await?,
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

    pub fn uri(&self) -> String {
        format!("mongodb://{}/?replicaSet={}", self.addresses().join(","), self.set_name)
    }

    /// The arguments of `mongod` that are the same on both back ends.
    pub fn arguments(&self, member: usize) -> Vec<String> {
        let cache = self.cache_bytes as f64 / ByteSize::gib(1).0 as f64;
        let port = self.ports[member];
        let fixed = "--oplogSize 2048 --nounixsocket --setParameter enableTestCommands=1";
        let line = format!("--replSet {} --port {port} --wiredTigerCacheSizeGB {cache} {fixed}", self.set_name);
        line.split(' ').map(str::to_owned).collect()
    }

    pub fn words(&self) -> String {
        let place = match (&self.host, self.life) {
            (_, Lifetime::Compose) => "in Docker Compose",
            (Host::Docker { .. }, _) => "in Docker",
            (Host::Process { .. }, _) => "as local processes",
        };
        format!("{MEMBERS} members {place}")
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
