//! The Docker back end, and the Compose cluster.

use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::sys::signal::Signal;

use crate::faults::{HAVOC, interrupt_with_members_paused};
use crate::need;
use crate::support::image::{self, DOCKER, docker};
use crate::support::servers::{condition, mongod};
use crate::support::{Background, Lab, column, free_port, output_of, repository, script, succeeds, until};

/// One at a time, since they count what the engine has, and any of them would find a Compose cluster.
pub fn alone_in_docker() -> Option<(Lab, MutexGuard<'static, ()>)> {
    static ENGINE: Mutex<()> = Mutex::new(());
    Some((image::lab()?, ENGINE.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn inventory() -> [String; 3] {
    [
        "ps -aq --filter label=contention-lab.cluster",
        "network ls -q --filter label=contention-lab.cluster",
        "volume ls -q",
    ]
    .map(docker)
}

#[test]
fn loads_faults_and_logs_work_in_containers_and_nothing_stays() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let before = inventory();
    let uri = lab.run("up").exits(0).out.trim().to_owned();
    let ports = docker("ps --filter label=contention-lab.cluster --format {{.Ports}}");
    assert!(ports.contains("127.0.0.1:") && !ports.contains("0.0.0.0"), "{ports}");
    let healthy = condition(&uri);
    lab.run("run unknown-commit lifetime-expiry --set lifetime=1").exits(0).says("3 members in Docker");
    lab.script(HAVOC, "").exits(0);
    assert_eq!(condition(&uri), healthy);
    lab.run("run hot-wallets --requests 30").exits(0);
    let summary = lab.table("summary.csv");
    assert_eq!(column(&summary, "attempts"), column(&summary, "server_started"));
    lab.run("down").exits(0);
    assert_eq!(inventory(), before);
}

#[test]
fn paused_containers_go_after_ctrl_c_and_after_kill_9() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let before = inventory();
    interrupt_with_members_paused(&lab);
    assert_eq!(inventory(), before);
    lab.write("s.js", script("lab.pause('all'); print('paused'); sleep(1e5);"));
    lab.start("run s.js").until_it_says("paused\n").signal(Signal::SIGKILL);
    lab.run("status").exits(0);
    assert_eq!(inventory(), before);
}

#[test]
fn auto_uses_processes_when_the_members_cannot_start_in_docker() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let folder = mongod().parent().unwrap().display();
    let before = inventory();
    let broken = format!("{}-broken", image::name().unwrap());
    lab.write(
        "image/Dockerfile",
        format!("FROM {}\nENTRYPOINT [\"sh\", \"-c\", \"echo no good; exit 7\"]", image::name().unwrap()),
    );
    output_of(lab.program("docker").args(["build", "--quiet", "--tag", &broken, "image"]));
    let lab = lab.with("LAB_IMAGE", &broken).with("PATH", folder.to_string());
    let forced = lab.run("run compensation");
    let auto = lab.run("run compensation --backend auto");
    docker(&format!("rmi {broken}"));
    forced.exits(3).says("exit code 7");
    auto.exits(0).says("not using Docker: the member").says("no good").says("as local processes");
    assert_eq!(inventory(), before);
}

/// Takes the Compose cluster down with the test.
struct Compose<'a>(&'a Lab, &'static str);

impl Compose<'_> {
    fn run(&self, line: &str) -> crate::support::Done {
        self.0.shell(&format!(
            "{} -p lab-test-{} -f '{}' {line}",
            self.1,
            std::process::id(),
            repository("docker-compose.yml").display()
        ))
    }
}

impl Drop for Compose<'_> {
    fn drop(&mut self) {
        self.run("down -v -t 0");
    }
}

#[test]
fn the_compose_cluster_is_found_initiated_paused_and_left_to_compose() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let tool = ["docker compose", "docker-compose"]
        .into_iter()
        .find(|tool| lab.shell(&format!("{tool} version")).code == Some(0));
    let compose = Compose(&lab, need!(tool, "Docker Compose"));
    compose.run("up -d").exits(0);
    lab.run("run unknown-commit").exits(0).says("3 members in Docker Compose");
    lab.run("up").exits(0).says("127.0.0.1:27117");
    lab.run("down").exits(0).says("docker compose down");
    lab.run("status").exits(0).says("primary");
}

#[test]
fn a_missing_image_is_pulled_only_if_that_is_allowed() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let registry = need!(which::which("docker-registry").ok(), "docker-registry");
    let address = format!("127.0.0.1:{}", free_port());
    lab.write(
        "registry.yml",
        format!(
            "version: 0.1\nstorage: {{ filesystem: {{ rootdirectory: registry }} }}\nhttp: {{ addr: '{address}' }}\n"
        ),
    );
    let _registry = Background(
        lab.program(registry)
            .args(["serve", "registry.yml"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    until("the registry listens", || std::net::TcpStream::connect(&address).is_ok());
    let name = format!("{address}/mongo:8.0");
    for line in [format!("tag {} {name}", image::name().unwrap()), format!("push {name}"), format!("rmi {name}")] {
        docker(&line);
    }
    lab.run(&format!("run compensation --image {name}")).exits(3).says("is missing, and --pull is never");
    lab.run(&format!("run compensation --image {address}/other --pull missing")).exits(3).says("cannot be pulled");
    let done = lab.run(&format!("run compensation --image {name} --pull missing"));
    assert!(succeeds(Command::new("docker").args(["rmi", &name])), "{done}");
    done.exits(0).says("pulling");
}

#[test]
fn an_engine_behind_a_context_is_found() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let endpoint = docker("context inspect --format {{.Endpoints.docker.Host}}");
    let socket = need!(endpoint.strip_prefix("unix://"), "an engine on a socket");
    let link = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(socket, link.path().join("colima.sock")).unwrap();
    let lab = lab.with("DOCKER_CONFIG", "config").with("DOCKER_HOST", "");
    let host = format!("host=unix://{}/colima.sock", link.path().display());
    output_of(lab.program("docker").args(["context", "create", "colima", "--docker", &host]));
    output_of(lab.program("docker").args(["context", "use", "colima"]));
    lab.run("doctor").exits(0).says("colima.sock");
}
