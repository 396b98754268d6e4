//! Chooses a cluster for a command, and starts one if none is running.

use std::time::Instant;

use super::bring_up::{attach, bring_up, start_members};
use super::deployment::destroy;
use super::docker::{self, DockerEngine};
use super::record::{Cluster, Host, Lifetime, Record, free_ports};
use super::{Backend, ClusterSpec, Deployment, Home, external, home, install, kept};
use crate::notice::User;
use crate::problem::{Kind, Problem, Result};

/// The deployment of `--uri`, else a running cluster that fits, else a new one that goes afterwards.
pub async fn acquire(spec: &ClusterSpec, home: &Home, user: &User) -> Result<Deployment> {
    if let Some(uri) = &spec.uri {
        return external::open(uri, spec.allow_faults, home, user).await;
    }
    for found in kept::find(home, spec.allows_docker()).await? {
        if found.cluster.fits(spec)
            && found.is_running().await
            && let Some(deployment) = found.adopt(home, user).await?
        {
            user.say(format!("using the running cluster: MongoDB {}, {}", deployment.version, deployment.words));
            return Ok(deployment);
        }
    }
    throwaway(spec, home, user).await
}

pub async fn throwaway(spec: &ClusterSpec, home: &Home, user: &User) -> Result<Deployment> {
    start(spec, Lifetime::Throwaway, home, user).await
}

/// The cluster that stays between runs, started if there is none.
pub async fn keep(spec: &ClusterSpec, home: &Home, user: &User) -> Result<Deployment> {
    let _only_one = home::lock(&home.folder("clusters")?.join("up.lock"), "another `lab up`", user).await?;
    for found in kept::find(home, spec.allows_docker()).await? {
        let Cluster { version, life, .. } = &found.cluster;
        if found.cluster.fits(spec) {
            if let Some(deployment) = found.adopt(home, user).await? {
                return Ok(deployment);
            }
        } else if *life == Lifetime::Kept {
            let words = found.cluster.words();
            return Err(Problem::mistake(format!("a different cluster is already up: MongoDB {version}, {words}"))
                .help("remove it with `lab down` first"));
        }
    }
    start(spec, Lifetime::Kept, home, user).await
}

async fn start(spec: &ClusterSpec, life: Lifetime, home: &Home, user: &User) -> Result<Deployment> {
    let mut no_docker = None;
    if spec.allows_docker() {
        match start_in_docker(spec, life, home, user).await {
            Err(problem) if spec.backend == Backend::Auto && problem.kind == Kind::Trouble => {
                for (index, line) in problem.message.lines().enumerate() {
                    user.say(if index == 0 { format!("not using Docker: {line}") } else { line.to_owned() });
                }
                no_docker = Some(problem);
            }
            started => return started,
        }
    }
    let mongod = install::mongod(spec, home, user).await.map_err(|problem| match no_docker {
        Some(docker) if problem.kind == Kind::Trouble => {
            Problem { message: format!("cannot get a server\n- {docker}\n- {}", problem.message), ..problem }
        }
        _ => problem,
    })?;
    start_on(Host::Process { mongod }, new_name(), spec, life, home, user).await
}

fn new_name() -> String {
    format!("lab-{:08x}", rand::random::<u32>())
}

async fn start_in_docker(spec: &ClusterSpec, life: Lifetime, home: &Home, user: &User) -> Result<Deployment> {
    let name = new_name();
    let image = spec.image();
    let engine = user.unless_interrupted(async {
        let engine = DockerEngine::find().await?;
        docker::require_image(&engine, &image, spec.pull, user).await.map(|()| engine)
    });
    let endpoint = engine.await?.endpoint;
    let members = (0..spec.topology().parts().len()).map(|member| format!("{name}-member-{member}")).collect();
    let host = Host::Docker { endpoint, image, holder: format!("{name}-holder"), members };
    start_on(host, name, spec, life, home, user).await
}

async fn start_on(
    host: Host,
    set_name: String,
    spec: &ClusterSpec,
    life: Lifetime,
    home: &Home,
    user: &User,
) -> Result<Deployment> {
    let began = Instant::now();
    let topology = spec.topology();
    let servers = spec.topology().parts().len();
    let mut ports = free_ports(if spec.needs.links { 2 * servers } else { servers })?;
    // A throwaway until it is healthy, so that a start that is cut short is swept away.
    let cluster = Cluster {
        topology,
        relay_ports: ports.split_off(servers),
        ports,
        cache_bytes: spec.cache.unwrap_or(ClusterSpec::LEAST_CACHE).0,
        image: spec.image.clone(),
        version: String::new(),
        life: Lifetime::Throwaway,
        set_name,
        host,
    };
    let claim = home.claim_new(&cluster.set_name, &Record::Own(cluster.clone().into()), user).await?;
    user.say(format!("starting {}", cluster.words()));
    let members = cluster.members(&claim.folder).await?;
    if let Err(problem) = async {
        members.create().await?;
        start_members(&*members).await
    }
    .await
    {
        return destroy(&*members, &claim).await.and(Err(problem));
    }
    let mut deployment = attach(cluster.clone(), members, claim).await?;
    let ready = user.unless_interrupted(bring_up(&mut deployment)).await;
    let cluster = Cluster { version: deployment.version.clone(), life, ..cluster };
    if let Err(problem) = ready.and_then(|()| deployment.claim.save_record(&Record::Own(cluster.clone().into()))) {
        return deployment.release().await.and(Err(problem));
    }
    if let Some((own, _)) = &mut deployment.own {
        *own = cluster;
    }
    user.say(format!("MongoDB {} is ready after {:.1} s", deployment.version, began.elapsed().as_secs_f64()));
    Ok(deployment)
}
