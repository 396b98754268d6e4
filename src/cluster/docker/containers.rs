//! One holder container publishes the ports. The servers join its network namespace and
//! advertise 127.0.0.1, so the same addresses work inside and outside.

use std::collections::HashMap;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, ContainerState, HostConfig, NetworkCreateRequest, PortBinding};
use bollard::query_parameters::{CreateContainerOptions, LogsOptions, RemoveContainerOptions};
use futures_util::TryStreamExt;
use futures_util::future::join_all;

use super::{CLUSTER_LABEL, DockerEngine, is_not_found};
use crate::cluster::record::Cluster;
use crate::cluster::{Members, PATIENCE, Part, State, diagnosis};
use crate::machine;
use crate::problem::{Context, Problem, Result};

pub struct Containers {
    pub engine: DockerEngine,
    pub cluster: Cluster,
    pub image: String,
    pub holder: String,
    pub members: Vec<String>,
}

impl Containers {
    fn labels(&self) -> Option<HashMap<String, String>> {
        Some(HashMap::from([(CLUSTER_LABEL.to_owned(), self.cluster.set_name.clone())]))
    }

    async fn create_one(&self, name: &str, body: ContainerCreateBody) -> Result<()> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        let body = ContainerCreateBody { image: Some(self.image.clone()), labels: self.labels(), ..body };
        self.engine
            .api
            .create_container(Some(options), body)
            .await
            .map(drop)
            .or_trouble(format!("cannot create {name}"))
    }

    fn holder_body(&self) -> ContainerCreateBody {
        let binding = |port: &u16| {
            let on_host = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: Some(port.to_string()) };
            (format!("{port}/tcp"), Some(vec![on_host]))
        };
        let bindings: HashMap<_, _> = self.cluster.ports.iter().map(binding).collect();
        ContainerCreateBody {
            entrypoint: Some(vec!["sleep".into()]),
            cmd: Some(vec!["infinity".into()]),
            exposed_ports: Some(bindings.keys().cloned().collect()),
            host_config: Some(HostConfig {
                network_mode: Some(self.cluster.set_name.clone()),
                port_bindings: Some(bindings),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    fn member_body(&self, member: usize) -> ContainerCreateBody {
        let (variable, value) = machine::KERNEL_REMEDY;
        let program = if self.cluster.topology.parts()[member] == Part::Router { "mongos" } else { "mongod" };
        ContainerCreateBody {
            cmd: Some([vec![program.into(), "--bind_ip_all".into()], self.cluster.arguments(member)].concat()),
            env: Some(vec![format!("{variable}={value}")]),
            host_config: Some(HostConfig {
                network_mode: Some(format!("container:{}", self.holder)),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    async fn inspect(&self, name: &str) -> Result<ContainerState> {
        let container = self.engine.api.inspect_container(name, None).await;
        Ok(container.or_trouble(format!("cannot inspect the container {name}"))?.state.unwrap_or_default())
    }

    /// Does nothing to a container that is running.
    async fn start_one(&self, name: &str) -> Result<()> {
        self.engine.api.start_container(name, None).await.or_trouble(format!("cannot start {name}")).map_err(
            |problem| {
                let is_taken =
                    ["already allocated", "already in use"].iter().any(|text| problem.message.contains(text));
                if is_taken { problem.help(diagnosis::port_in_use("a member")) } else { problem }
            },
        )
    }

    async fn remove_one(&self, name: &str) -> Result<()> {
        // The official image declares volumes, which would otherwise stay behind.
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        match self.engine.api.remove_container(name, Some(options)).await {
            Err(error) if is_not_found(&error) => Ok(()),
            removed => removed.or_trouble(format!("cannot remove the container {name}")),
        }
    }
}

#[async_trait(?Send)]
impl Members for Containers {
    fn count(&self) -> usize {
        self.members.len()
    }

    async fn create(&self) -> Result<()> {
        let network =
            NetworkCreateRequest { name: self.cluster.set_name.clone(), labels: self.labels(), ..Default::default() };
        self.engine.api.create_network(network).await.or_trouble("cannot create a Docker network")?;
        self.create_one(&self.holder, self.holder_body()).await?;
        let members =
            self.members.iter().enumerate().map(|(index, name)| self.create_one(name, self.member_body(index)));
        let (holder, members) = tokio::join!(self.start_one(&self.holder), join_all(members));
        holder.and(members.into_iter().collect())
    }

    async fn start(&self, member: usize) -> Result<()> {
        // A restart of the engine stops the holder too.
        self.start_one(&self.holder).await?;
        self.start_one(&self.members[member]).await
    }

    async fn kill(&self, member: usize) -> Result<()> {
        self.engine.api.kill_container(&self.members[member], None).await.or_trouble("cannot kill a member")?;
        let stopped = async || self.state(member).await.map(|state| (state != State::Alive).then_some(())).transpose();
        crate::wait::until(PATIENCE, stopped)
            .await
            .unwrap_or_else(|| Err(Problem::trouble("a killed member does not stop")))
    }

    async fn pause(&self, member: usize) -> Result<()> {
        self.engine.api.pause_container(&self.members[member]).await.or_trouble("cannot pause a member")
    }

    async fn resume(&self, member: usize) -> Result<()> {
        if self.inspect(&self.members[member]).await?.paused == Some(true) {
            self.engine.api.unpause_container(&self.members[member]).await.or_trouble("cannot resume a member")?;
        }
        Ok(())
    }

    async fn state(&self, member: usize) -> Result<State> {
        let state = self.inspect(&self.members[member]).await?;
        Ok(if state.running == Some(true) { State::Alive } else { State::Stopped(state.exit_code) })
    }

    fn kernel(&self) -> String {
        self.engine.kernel.clone()
    }

    fn log_mark(&self, _: usize) -> u64 {
        jiff::Timestamp::now().as_second().unsigned_abs() - 1
    }

    async fn log(&self, member: usize, from_mark: u64) -> Result<String> {
        let options = LogsOptions { stdout: true, stderr: true, since: from_mark as i32, ..Default::default() };
        let chunks =
            self.engine.api.logs(&self.members[member], Some(options)).map_ok(|chunk| chunk.into_bytes().to_vec());
        Ok(String::from_utf8_lossy(&chunks.try_concat().await.or_trouble("cannot read a member's log")?).into_owned())
    }

    async fn remove(&self) -> Result<()> {
        join_all(self.members.iter().map(|name| self.remove_one(name))).await.into_iter().collect::<Result<()>>()?;
        // Podman refuses to remove a container whose network others still use.
        self.remove_one(&self.holder).await?;
        match self.engine.api.remove_network(&self.cluster.set_name).await {
            Err(error) if is_not_found(&error) => Ok(()),
            removed => removed.or_trouble("cannot remove the cluster's network"),
        }
    }
}
