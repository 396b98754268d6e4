//! `lab doctor` and a run give the same message for the same problem.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use crate::docker::alone_in_docker;
use crate::need;
use crate::support::image::DOCKER;
use crate::support::servers::mongod;
use crate::support::{LAB, Lab, Running};

#[track_caller]
fn both_say(lab: &Lab, text: &str) {
    lab.run("doctor").exits(3).says(text);
    lab.run("run compensation").exits(3).says(text);
    lab.assert_nothing_is_left();
}

/// A `mongod` that is this shell script.
fn with_mongod(script: &str) -> Lab {
    let lab = Lab::bare();
    lab.write("mongod", format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(lab.path("mongod"), std::fs::Permissions::from_mode(0o755)).unwrap();
    lab.with("LAB_MONGOD", "./mongod")
}

#[test]
fn a_remote_engine_is_refused_without_being_contacted() {
    both_say(
        &Lab::bare().with("LAB_BACKEND", "docker").with("DOCKER_HOST", "ssh://build.invalid"),
        "its ports are not on this host",
    );
}

#[test]
fn a_socket_without_permission_is_told_from_a_missing_one() {
    let open = tempfile::tempdir().unwrap();
    let socket = open.path().join("docker.sock");
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();

    std::fs::set_permissions(&socket, std::fs::Permissions::from_mode(0o000)).unwrap();
    std::fs::set_permissions(&open, std::fs::Permissions::from_mode(0o777)).unwrap();
    let lab = Lab::bare().with("DOCKER_HOST", format!("unix://{}", socket.display())).with("LAB_HOME", open.path());
    std::fs::copy(LAB, open.path().join("lab")).unwrap();
    let mut command = lab.program(open.path().join("lab"));
    // Permissions do not bind root.
    if std::fs::File::open(&socket).is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied) {
        command.uid(65534);
    }
    Running::start(command.current_dir(&open).args(["doctor", "--backend", "docker"]))
        .wait()
        .exits(3)
        .says("no permission");
}

#[test]
fn a_missing_image_and_a_taken_compose_port_are_named() {
    let (lab, _engine) = need!(alone_in_docker(), DOCKER);
    let _taken = std::net::TcpListener::bind("127.0.0.1:27118");
    let lab = lab.with("LAB_IMAGE", "contention-lab-test:missing");
    both_say(&lab, "the image contention-lab-test:missing is missing");
    lab.run("doctor").says("port 27118, which docker-compose.yml needs, is in use");
}

#[test]
fn a_mongod_that_meets_an_illegal_instruction_means_no_avx() {
    both_say(&with_mongod("kill -ILL $$"), "no AVX");
}

#[test]
fn a_member_whose_port_is_taken_says_so() {
    let mongod = mongod();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    // The real server, sent to a port that somebody else got first.
    let mongod = shell_words::quote(mongod.to_str().unwrap());
    let port = taken.local_addr().unwrap().port();
    let lab = with_mongod(&format!(
        r#"for word; do shift; [ "$last" = --port ] && word={port}; last=$word; set -- "$@" "$word"; done
        exec {mongod} "$@""#
    ));
    lab.run("run compensation").exits(3).says("Address already in use").says("is in use: end the program");
    lab.assert_nothing_is_left();
}

#[test]
fn too_few_file_descriptors_are_found_before_a_cluster_starts() {
    let lab = Lab::offline();
    lab.shell(r#"ulimit -n 200; "$LAB" doctor"#).says("too few file descriptors");
    lab.shell(r#"ulimit -n 200; "$LAB" run hot-wallets --clients 500"#).exits(3).says("ulimit -n 756");
}

#[test]
fn too_little_disk_is_found_before_anything_is_written() {
    let lab = Lab::with_processes();
    let on_small_disk = |size: &str, line: &str| {
        lab.shell(&format!(r#"mkdir -p small; unshare -rm sh -c 'mount -t tmpfs -o size={size} none small && {line}'"#))
    };
    need!((on_small_disk("1m", "true").code == Some(0)).then_some(()), crate::support::outside::NAMESPACES);
    on_small_disk("64m", r#"LAB_HOME=small "$LAB" doctor"#).exits(3).says("too little disk space");
    on_small_disk("64m", r#"LAB_HOME=small "$LAB" run compensation"#)
        .exits(3)
        .says("too little disk space")
        .says("LAB_HOME");
    on_small_disk("64k", r#""$LAB" run compensation --results small"#)
        .exits(3)
        .says("too little disk space")
        .never_says("starting");
}
