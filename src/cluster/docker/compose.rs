//! Finds the containers of `docker-compose.yml`.

use std::collections::HashMap;

use bollard::query_parameters::ListContainersOptions;

use super::{CLUSTER_LABEL, DockerEngine};
use crate::cluster::record::{Cluster, Host, Lifetime};
use crate::cluster::{ClusterSpec, Topology};
use crate::problem::{Context, Problem, Result};

/// As in `docker-compose.yml`.
pub const COMPOSE_PORTS: [u16; 3] = [27117, 27118, 27119];
const SET_NAME: &str = "lab";
const ROLE_LABEL: &str = "contention-lab.role";

/// The cluster whose holder is running, and a name that is new whenever its containers are.
pub async fn find_compose(engine: &DockerEngine) -> Result<Option<(String, Cluster)>> {
    let list = async |role: &str, all| {
        let labels = vec![format!("{CLUSTER_LABEL}={SET_NAME}"), format!("{ROLE_LABEL}={role}")];
        let options = ListContainersOptions {
            all,
            filters: Some(HashMap::from([("label".into(), labels)])),
            ..Default::default()
        };
        engine.api.list_containers(Some(options)).await.or_trouble("cannot list Docker's containers")
    };
    let Some(holder) = list("holder", false).await?.pop() else { return Ok(None) };
    let image = holder.image.unwrap_or_default();
    let holder = holder.id.unwrap_or_default();
    let mut members = vec![String::new(); COMPOSE_PORTS.len()];
    for (index, member) in members.iter_mut().enumerate() {
        let containers = list(&format!("member-{index}"), true).await?.into_iter();
        let mut joined = containers.filter(|it| {
            it.host_config.as_ref().and_then(|it| it.network_mode.as_ref()).is_some_and(|mode| mode.contains(&holder))
        });
        *member = joined.next().and_then(|container| container.id).ok_or_else(|| {
            Problem::trouble("the Docker Compose cluster lacks a member").help("run `docker compose up -d` again")
        })?;
    }
    let name = format!("compose-{holder:.12}");
    let host = Host::Docker { endpoint: engine.endpoint.clone(), image, holder, members };
    let cluster = Cluster {
        set_name: SET_NAME.to_owned(),
        topology: Topology::default(),
        ports: COMPOSE_PORTS.to_vec(),
        relay_ports: Vec::new(),
        cache_bytes: ClusterSpec::LEAST_CACHE.0,
        image: None,
        version: String::new(),
        life: Lifetime::Compose,
        host,
    };
    Ok(Some((name, cluster)))
}
