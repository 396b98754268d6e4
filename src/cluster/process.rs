//! Servers as local processes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;

use async_trait::async_trait;
use nix::sys::signal::Signal;

use super::record::Cluster;
use super::{Child, Members, Part, State};
use crate::machine;
use crate::problem::{Context, Problem, Result};

pub struct Processes {
    cluster: Cluster,
    mongod: PathBuf,
    folder: PathBuf,
    children: Vec<Child>,
}

impl Processes {
    pub fn new(cluster: Cluster, mongod: PathBuf, folder: &Path) -> Self {
        let children = (0..cluster.ports.len()).map(|member| Child::at(data(folder, member))).collect();
        Self { cluster, mongod, folder: folder.to_owned(), children }
    }

    fn log_file(&self, member: usize) -> PathBuf {
        data(&self.folder, member).with_extension("log")
    }
}

fn data(folder: &Path, member: usize) -> PathBuf {
    folder.join(format!("member-{member}"))
}

pub fn mongod_command(mongod: &Path) -> Command {
    let mut command = Command::new(mongod);
    command.envs([machine::KERNEL_REMEDY]);
    command
}

pub fn mongos_beside(mongod: &Path) -> Result<PathBuf> {
    let mongos = mongod.with_file_name("mongos");
    which::which(&mongos).map_err(|_| {
        Problem::trouble(format!("shards need a mongos beside mongod, and there is none at {}", mongos.display()))
            .help("put one of the same version there, name another mongod with --mongod, or use --backend docker")
    })
}

#[async_trait(?Send)]
impl Members for Processes {
    fn count(&self) -> usize {
        self.children.len()
    }

    async fn create(&self) -> Result<()> {
        machine::require_disk(&self.folder, self.cluster.topology.data_size(), "LAB_HOME")?;
        (0..self.count())
            .try_for_each(|member| fs::create_dir(data(&self.folder, member)))
            .or_trouble("cannot create data folders")
    }

    async fn start(&self, member: usize) -> Result<()> {
        let log =
            File::options().create(true).append(true).open(self.log_file(member)).or_trouble("cannot open a log")?;
        let is_router = self.cluster.topology.parts()[member] == Part::Router;
        let mut command = mongod_command(&if is_router { mongos_beside(&self.mongod)? } else { self.mongod.clone() });
        command.args(self.cluster.arguments(member)).args(["--bind_ip", "127.0.0.1"]);
        if !is_router {
            command.arg("--dbpath").arg(data(&self.folder, member));
        }
        self.children[member].spawn(command.current_dir(&self.folder), &log)
    }

    async fn kill(&self, member: usize) -> Result<()> {
        self.children[member].kill().await
    }

    async fn pause(&self, member: usize) -> Result<()> {
        self.children[member].signal(Signal::SIGSTOP);
        Ok(())
    }

    async fn resume(&self, member: usize) -> Result<()> {
        self.children[member].signal(Signal::SIGCONT);
        Ok(())
    }

    async fn state(&self, member: usize) -> Result<State> {
        Ok(self.children[member].state())
    }

    fn kernel(&self) -> String {
        if cfg!(target_os = "linux") { machine::kernel() } else { String::new() }
    }

    fn log_mark(&self, member: usize) -> u64 {
        self.log_file(member).metadata().map_or(0, |log| log.len())
    }

    async fn log(&self, member: usize, from_mark: u64) -> Result<String> {
        let mut bytes = Vec::new();
        let mut log = File::open(self.log_file(member)).or_trouble("cannot open a member's log")?;
        log.seek(SeekFrom::Start(from_mark))
            .and_then(|_| log.read_to_end(&mut bytes))
            .or_trouble("cannot read a log")?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    async fn remove(&self) -> Result<()> {
        futures_util::future::try_join_all(self.children.iter().map(Child::kill)).await.map(drop)
    }
}
