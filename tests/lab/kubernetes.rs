//! `lab run --workers`, on a real Kubernetes node.
//!
//! The node has a network of its own, so the one test starts itself again beside it.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::need;
use crate::support::outside::NAMESPACES;
use crate::support::servers::mongod;
use crate::support::{
    LAB, Lab, Running, column, hot_wallets_with, image, number, output_of, repository, succeeds, tools, turns, until,
};

fn kubectl(line: &str) -> String {
    output_of(Command::new("kubectl").args(line.split(' ')))
}

fn until_no_job_is_left() {
    until("the Job is gone", || kubectl("get jobs,pods -A -o name").is_empty());
}

#[test]
fn workers_on_a_real_node() {
    if let (Ok(image), Ok(mongod)) = (std::env::var("WORKER_IMAGE"), std::env::var("NODE_MONGOD")) {
        let lab = Lab::bare().with("LAB_MONGOD", mongod).with("LAB_BACKEND", "process");
        let uri = lab.run("up --members 1").exits(0).out.trim().to_owned();
        let lab = lab.with("LAB_URI", format!("{uri}&appName=hush")).with("LAB_HOME", "another-home");
        lab.write("pod.yaml", "hostNetwork: true\nresources: { requests: { cpu: 1m } }\n");
        let workers = format!("--worker-image {image} --pod-spec pod.yaml --workers");
        every_kind_of_load_adds_up(&lab, &workers);
        a_worker_that_dies_makes_its_trial_inconclusive(&lab, &workers);
        the_job_goes_however_lab_does(&lab, &workers);
        return what_keeps_workers_from_running_is_named(&lab, &image);
    }
    need!(image::name(), image::DOCKER);
    let has_tools = ["kubelet", "etcd", "containerd"].iter().all(|tool| which::which(tool).is_ok());
    need!(
        (has_tools && succeeds(Command::new("unshare").args(["--net", "true"]))).then_some(()),
        "root, and the tools that tests/with-kubernetes names"
    );
    turns::take(turns::Weight::Heavy);
    let mut beside = Command::new(repository("tests/beside-a-node"));
    beside.env("NODE_MONGOD", mongod()).arg(LAB).arg(std::env::current_exe().unwrap());
    Running::start(beside.args(["--exact", "kubernetes::workers_on_a_real_node", "--nocapture"]))
        .wait()
        .exits(0)
        .says("1 passed");
}

fn every_kind_of_load_adds_up(lab: &Lab, workers: &str) {
    let load = "run hot-wallets --strategy cb,queue:instances=3 --clients 7 --requests 20 --seed 1";
    lab.run(&format!("{load} --label here")).exits(0);
    lab.run(&format!("{load} --label there {workers} 3"))
        .exits(0)
        .says("in 3 workers")
        .says("✓ exactly once")
        .says("✓ attempts match");
    for row in lab.table("summary.csv") {
        assert_eq!(
            ["committed", "server_committed", "latency_samples", "workers"].map(|it| number(&row, it)),
            [140.0, 140.0, 140.0, 3.0]
        );
    }
    lab.run("compare here there").exits(0).says("workers").says("commits/s");
    lab.run(&format!("run flash-sale --rate 10..40 --duration 1s --clients 4 --threads 2 {workers} 2"))
        .exits(0)
        .says("browse");
    until_no_job_is_left();
}

fn loading(lab: &Lab, flags: &str) -> Running {
    hot_wallets_with(
        lab,
        "let isFirst = true;\nexport function request(...all) { if (isFirst) print('loading'); isFirst = false; return wallets.request(...all); }",
    );
    lab.start(&format!("run s.js --strategy cb --rate 20 {flags}")).until_it_says("loading")
}

fn a_worker_that_dies_makes_its_trial_inconclusive(lab: &Lab, workers: &str) {
    let running = loading(lab, &format!("--duration 4s --repeat 2 {workers} 2"));
    let processes = output_of(Command::new("ps").args(["-axww", "-o", "pid=,args="]));
    let pod = kubectl("get pods -o name").lines().next().unwrap().to_owned();
    assert!(
        ![&processes, &kubectl("get jobs,pods -o yaml"), &kubectl(&format!("logs {pod}"))]
            .iter()
            .any(|text| text.contains("hush"))
    );
    let worker = processes
        .lines()
        .map(str::trim)
        .find(|line| line.contains(" lab worker") && line.ends_with("--work") && !line.contains("kubectl"));
    output_of(Command::new("kill").args(["-9", worker.unwrap().split(' ').next().unwrap()]));
    running.wait().exits(4).says("ended before its clients did");
    assert_eq!(column(&lab.table("summary.csv"), "verdict"), ["inconclusive", "held"]);
}

fn the_job_goes_however_lab_does(lab: &Lab, workers: &str) {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        loading(lab, &format!("--duration 1h {workers} 2")).signal(signal);
        until_no_job_is_left();
    }
    // With its helpers killed too, it is left to the workers.
    let running = loading(lab, &format!("--duration 1h {workers} 2"));
    let pid = running.pid().to_string();
    output_of(Command::new("kill").args(["-STOP", &pid]));
    output_of(Command::new("pkill").args(["-9", "-P", &pid]));
    running.signal(Signal::SIGKILL);
    until_no_job_is_left();
}

fn what_keeps_workers_from_running_is_named(lab: &Lab, image: &str) {
    let start = |flags: &str| lab.start(&format!("run hot-wallets --strategy cb --workers 1 {flags}"));
    lab.write("huge.json", r#"{"hostNetwork": true, "resources": {"requests": {"cpu": "900"}}}"#);
    let own = format!("--worker-image {image} --pod-spec");
    let cases = [
        (start(&format!("{own} huge.json")), 3, "cannot be placed: 0/1 nodes are available: 1 Insufficient cpu"),
        (start("--worker-image 127.0.0.1:1/none --pod-spec pod.yaml"), 3, "cannot be pulled"),
        (
            start(&format!("--worker-image {} --pod-spec pod.yaml", std::env::var("OTHER_IMAGE").unwrap())),
            4,
            "is lab 0.0.1, and this is",
        ),
        (start(&format!("{own} pod.yaml --namespace none")), 3, r#"namespaces "none" not found"#),
    ];
    cases.into_iter().for_each(|(running, exit, cause)| drop(running.wait().exits(exit).says(cause)));
    until_no_job_is_left();
}

/// The control plane has no node, so this needs no Docker.
#[test]
fn in_a_pod_lab_waits_for_an_autoscaler_and_deletes_its_job_or_says_that_it_cannot() {
    let lab = need!(Lab::with_namespaces(), NAMESPACES);
    tools::kubernetes();
    let session = r#"
        admin() { kubectl --kubeconfig "$ADMIN" "$@"; }
        trap '"$LAB" down' EXIT
        uri=$("$LAB" up --members 1)
        load=(env LAB_HOME=another-home "$LAB" run hot-wallets --strategy cb --workers 1 --worker-image any --uri "$uri")

        SECONDS=0
        "${load[@]}"
        echo "exit code $? after $SECONDS s, and $(admin get jobs -o name | wc -l) Jobs are left"

        admin wait --for delete pods --all
        admin patch role lab --type json --patch '[{"op": "remove", "path": "/rules/1/verbs/1"}]'
        "${load[@]}" &
        until admin get pods -o name | grep -q lab-; do kill -0 $! && sleep 0.2 || exit; done
        kill -TERM $! && wait $!"#;
    let script = repository("tests/in-a-pod");
    let done = Running::start(lab.program(script).env("LAB", LAB).args(["bash", "-c", session])).wait();
    let done = done.says("a worker's pod cannot be placed").says("exit code 3 after").says("and 0 Jobs are left");
    let seconds: u32 = done.out.split_once("exit code 3 after ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!(seconds > 30, "an autoscaler had no time: {done}");
    assert_eq!(done.err.matches("kubectl cannot delete the Job").count(), 1, "{done}");
    done.says("is forbidden").says("run `kubectl delete job lab-");
}

#[test]
fn what_workers_cannot_do_is_refused_at_once() {
    let lab = Lab::offline();
    let workers = "--workers 2 --worker-image any";
    lab.run(&format!("run hot-wallets {workers}")).exits(2).says("needs --uri");
    let lab = lab.with("LAB_URI", "mongodb://127.0.0.1:1");
    lab.run(&format!("run hot-wallets --strategy queue {workers}")).exits(2).says("queue:instances=2");
    lab.write("pod.yaml", "- a list")
        .run(&format!("run hot-wallets {workers} --pod-spec pod.yaml"))
        .exits(2)
        .says("a pod's spec");
}
