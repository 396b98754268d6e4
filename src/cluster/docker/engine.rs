//! Finds the Docker engine as the `docker` command does. bollard knows nothing of contexts.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::Docker;
use serde_json::Value;

use crate::problem::{Context, Problem, Result};

const DEFAULT_ENDPOINT: &str = "unix:///var/run/docker.sock";
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub struct DockerEngine {
    pub api: Docker,
    pub endpoint: String,
    pub version: String,
    pub kernel: String,
}

impl DockerEngine {
    pub async fn find() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(endpoint) = variable("DOCKER_HOST") {
            return Self::at(&endpoint).await;
        }
        let config = variable("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".docker")));
        let config = config.unwrap_or_default();
        let current = || Some(read_json(&config.join("config.json"))?["currentContext"].as_str()?.to_owned());
        match variable("DOCKER_CONTEXT").or_else(current).filter(|name| !["", "default"].contains(&name.as_str())) {
            Some(name) => Self::at(&context_endpoint(&config, &name)?).await.map_err(|problem| Problem {
                message: format!("{} (the Docker context `{name}`)", problem.message),
                ..problem
            }),
            None => Self::at(DEFAULT_ENDPOINT).await,
        }
    }

    pub async fn at(endpoint: &str) -> Result<Self> {
        if !is_local(endpoint) {
            return Err(Problem::trouble(format!(
                "the Docker engine at {endpoint} is remote, so its ports are not on this host"
            ))
            .help("use a local engine, --backend process, or --uri"));
        }
        let silent = |why: String| {
            Problem::trouble(format!("no Docker engine answers at {endpoint}: {why}"))
                .help("start Docker, choose its context with `docker context use`, or use --backend process")
        };
        // bollard's own error does not tell a missing socket from a forbidden one.
        match endpoint.strip_prefix("unix://").map(std::os::unix::net::UnixStream::connect) {
            Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(Problem::trouble(format!("no permission to use the Docker engine's socket, {endpoint}"))
                    .help("join the docker group and log in again, or use --backend process"));
            }
            Some(Err(error)) => return Err(silent(error.to_string())),
            _ => {}
        }
        let greeting = tokio::time::timeout(ANSWER_WITHIN, async {
            let api = Docker::connect_with_host(endpoint)?.negotiate_version().await?;
            api.version().await.map(|about| (api, about))
        });
        let (api, about) = greeting.await.map_err(|e| silent(e.to_string()))?.map_err(|e| silent(e.to_string()))?;
        Ok(Self {
            api,
            endpoint: endpoint.to_owned(),
            version: about.version.unwrap_or_default(),
            kernel: about.kernel_version.unwrap_or_default(),
        })
    }
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn context_endpoint(config: &Path, name: &str) -> Result<String> {
    let folders = config.join("contexts/meta").read_dir().into_iter().flatten().flatten();
    let mut contexts = folders.filter_map(|folder| read_json(&folder.path().join("meta.json")));
    let context = contexts.find(|context| context["Name"] == name).unwrap_or_default();
    let endpoint = context["Endpoints"]["docker"]["Host"].as_str().ok_or("see `docker context ls`");
    endpoint.map(str::to_owned).or_trouble(format!("the Docker context `{name}` does not exist"))
}

fn is_local(endpoint: &str) -> bool {
    match endpoint.split_once("://") {
        Some(("unix", _)) => true,
        Some(("tcp" | "http", address)) => {
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::is_local;

    #[test]
    fn only_sockets_and_loopback_are_local() {
        assert!(
            ["unix:///run/docker.sock", "tcp://127.0.0.1:2375", "tcp://[::1]:2375", "tcp://localhost:1"]
                .into_iter()
                .all(is_local)
        );
        assert!(!["ssh://ci@build", "tcp://192.0.2.1:2375", "tcp://docker:2376"].into_iter().any(is_local));
    }
}
