//! `lab doctor`. It asks the questions that a run asks, so it gives the same messages.

use std::net::{Ipv4Addr, TcpListener};

use bytesize::ByteSize;

use super::{Exit, Invocation, console};
use crate::cluster::docker::{self, COMPOSE_PORTS, DockerEngine};
use crate::cluster::install::{self, Source};
use crate::cluster::{self, Backend, ClusterSpec, Home, Pull};
use crate::machine;
use crate::problem::{Problem, Result};
use crate::report::{Block, Mark, Marked};

/// What a run with a few hundred clients takes.
const FILES: u64 = 1024;

#[derive(Default)]
struct Findings(Vec<Marked>);

impl Findings {
    /// `mark` is for a problem. Says whether there was none.
    fn add(&mut self, mark: Mark, finding: Result<String>) -> bool {
        let is_fine = finding.is_ok();
        self.0.push(match finding {
            Ok(text) => Mark::Good.on(text),
            Err(Problem { message, help, .. }) => {
                let details = help.iter().flat_map(|help| help.lines()).map(str::to_owned).collect();
                Marked { details, ..mark.on(message) }
            }
        });
        is_fine
    }

    fn note_kernel(&mut self, whose: &str, kernel: &str) {
        let (variable, value) = machine::KERNEL_REMEDY;
        let text = format!("on {whose} Linux {kernel}, MongoDB 8 needs {variable}={value}, which lab sets");
        if machine::kernel_crashes_mongod(kernel) {
            self.0.push(Mark::Note.on(text));
        }
    }
}

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let home = Home::find()?;
    let specs = invocation.common.specs()?;
    let mut findings = Findings::default();
    let results = &invocation.common.results;
    let mut can_run = findings.add(
        Mark::Bad,
        writable(results).map(|free| format!("runs can be saved in {}: {free} free", results.display())),
    );
    findings.add(Mark::Doubt, machine::require_files(FILES).map(|limit| format!("{limit} file descriptors")));
    if cfg!(target_os = "linux") {
        let can_see = "lab can decide where your processes connect, for lab api, lab app and lab race";
        findings.add(Mark::Doubt, crate::processes::network::require_filter().map(|()| can_see.to_owned()));
    }
    for spec in &specs {
        can_run &= match spec.uri {
            Some(_) => findings.add(Mark::Bad, deployment(spec, &home, invocation).await),
            None => own_cluster(spec, &home, &mut findings).await,
        };
    }
    let verdict = if can_run { "lab can run here." } else { "lab cannot run here until the above is mended." };
    console::blocks(&[Block::Marks(findings.0), Block::line(verdict)])?;
    Ok(if can_run { Exit::Held } else { Exit::Error })
}

/// Creates nothing.
fn writable(folder: &std::path::Path) -> Result<ByteSize> {
    let existing = folder.ancestors().find(|each| each.exists()).unwrap_or(".".as_ref());
    crate::results::RunWriter::check(existing)
}

async fn deployment(spec: &ClusterSpec, home: &Home, invocation: &Invocation) -> Result<String> {
    let deployment = cluster::acquire(spec, home, &invocation.user).await?;
    deployment.release().await.map(|()| format!("MongoDB {} answers: {}", deployment.version, deployment.words))
}

async fn own_cluster(spec: &ClusterSpec, home: &Home, findings: &mut Findings) -> bool {
    let has_avx = findings.add(Mark::Bad, machine::require_avx().map(|()| "the processor can run mongod".to_owned()));
    // One way to get a server is enough, so the lack of one is only a doubt where there is another.
    let mark = if spec.backend == Backend::Auto && spec.mongod.is_none() { Mark::Doubt } else { Mark::Bad };
    let in_docker = spec.allows_docker() && containers(spec, mark, findings).await;
    let as_processes =
        (spec.backend != Backend::Docker || spec.mongod.is_some()) && processes(spec, home, mark, findings);
    has_avx && (in_docker || as_processes)
}

async fn containers(spec: &ClusterSpec, mark: Mark, findings: &mut Findings) -> bool {
    let engine = match DockerEngine::find().await {
        Ok(engine) => engine,
        Err(problem) => return findings.add(mark, Err(problem)),
    };
    findings.add(mark, Ok(format!("Docker {} answers at {}", engine.version, engine.endpoint)));
    findings.note_kernel("the engine's", &engine.kernel);
    if let Ok(None) = docker::find_compose(&engine).await {
        for port in COMPOSE_PORTS.into_iter().filter(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_err()) {
            let problem = Problem::trouble(format!("port {port}, which docker-compose.yml needs, is in use"));
            findings.add(
                Mark::Doubt,
                Err(problem.help("end the program that has it, or use `lab up`, which takes free ports")),
            );
        }
    }
    let image = spec.image();
    match docker::has_image(&engine, &image).await {
        Ok(false) if spec.pull == Pull::Missing => {
            findings.0.push(Mark::Note.on(format!("the image {image} is missing; the first run will try to pull it")));
            true
        }
        Ok(false) => findings.add(mark, Err(docker::not_pulled(&image))),
        found => findings.add(mark, found.map(|_| format!("the image {image} is there"))),
    }
}

fn processes(spec: &ClusterSpec, home: &Home, mark: Mark, findings: &mut Findings) -> bool {
    let source = match install::source(spec, home) {
        Ok(Source::Missing) => {
            let version = spec.version();
            let text = format!("mongod {version} is missing; the first run will try to install it from conda-forge");
            findings.0.push(Mark::Note.on(text));
            true
        }
        Ok(Source::Ready { mongod, version }) => {
            let mongos =
                cluster::mongos_beside(&mongod).map(|mongos| format!("for shards, there is {}", mongos.display()));
            let is_needed = spec.topology().shards > 0;
            findings.add(mark, Ok(format!("mongod {version} is at {}", mongod.display())));
            findings.add(if is_needed { mark } else { Mark::Note }, mongos) || !is_needed
        }
        Err(problem) => findings.add(mark, Err(problem)),
    };
    if cfg!(target_os = "linux") {
        findings.note_kernel("this machine's", &machine::kernel());
    }
    let disk = home
        .folder("clusters")
        .and_then(|folder| machine::require_disk(&folder, spec.topology().data_size(), "LAB_HOME"));
    source
        & findings
            .add(mark, disk.map(|free| format!("the members' data fits in {}: {free} free", home.path().display())))
}
