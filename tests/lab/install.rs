//! A machine that has only Rust.

use nix::sys::signal::Signal;

use crate::support::servers::mongod;
use crate::support::{Lab, column, free_port, script, until};

fn with_only_rust() -> Lab {
    let lab = Lab::bare();
    let socket = format!("unix://{}", lab.path("no.sock").display());
    lab.with("DOCKER_HOST", socket).with("PATH", "/no/programs")
}

fn without_a_network(lab: Lab) -> Lab {
    lab.with("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port())).with("NO_PROXY", "")
}

#[test]
fn after_an_install_is_killed_two_first_runs_share_the_next_and_no_cluster() {
    mongod();
    let lab = with_only_rust().with("LAB_MONGO", "8.3");
    let body = "check('version', lab.version.slice(0, 2), [8, 3]); print(lab.db.runCommand({ hello: 1 }).setName);";
    let killed = lab.write("s.js", script(body)).start("run s.js");
    until("packages arrive", || lab.home.join("servers/downloads/packages").exists());
    killed.signal(Signal::SIGKILL);

    let [first, second] = [(); 2].map(|()| lab.start("run s.js")).map(|running| running.wait().exits(0).err);
    let set_name = |said: &str| said.lines().find(|line| line.starts_with("lab-")).unwrap().to_owned();
    assert_ne!(set_name(&first), set_name(&second));
    assert_eq!((first + &second).matches("installing MongoDB").count(), 1);
    assert!(column(&lab.table("server.csv"), "counter").contains(&"write_tickets_available"));
    assert!(!lab.home.join("servers/downloads").exists());
    lab.assert_nothing_is_left();
}

#[test]
fn with_no_network_the_cause_and_the_other_ways_are_given() {
    let lab = without_a_network(with_only_rust());
    let done = lab.run("run compensation").exits(3).says("no Docker engine answers").says("Connection refused");
    done.says("cannot install MongoDB 8.0").says("--mongod PATH").says("--uri");
    lab.run("doctor").says("will try to install");
    lab.assert_nothing_is_left();
}

#[test]
fn a_server_that_a_conda_client_installed_is_used_whatever_the_users_tunables() {
    let prefix = mongod().parent().unwrap();
    let lab = without_a_network(with_only_rust()).with("GLIBC_TUNABLES", "glibc.pthread.rseq=0");
    lab.write("home/servers/8.0/lab-install-complete", "");
    std::os::unix::fs::symlink(prefix, lab.home.join("servers/8.0/bin")).unwrap();
    lab.run("run compensation").exits(0).never_says("installing");
}
