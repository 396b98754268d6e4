//! The current drivers for Python, Node, Java and Go, with the programs of `tests/drivers`.

use std::path::PathBuf;

use shell_words::quote;

use crate::need;
use crate::support::outside::Server;
use crate::support::programs::on_pymongo;
use crate::support::{Lab, column};

const DRIVERS: &str = "Linux with user namespaces, PyMongo, and in LAB_TEST_DRIVERS what tests/drivers/install builds";

fn programs() -> Option<[String; 4]> {
    let folder = PathBuf::from(std::env::var_os("LAB_TEST_DRIVERS")?);
    let path = |name: &str| quote(folder.join(name).to_str().unwrap()).into_owned();
    Some([
        on_pymongo("tests/drivers/pay.py")?,
        format!("{} {}", path("node/node"), path("node/pay.js")),
        format!("java -XX:TieredStopAtLevel=1 -cp {}:{} Pay", path("java"), path("java/lib/*")),
        path("go/pay"),
    ])
}

/// With a cluster of this size, each program pays in a transaction that meets a fault: first at `MONGODB_URI`, and then
/// at an address of its own, with a login and the name of a replica set. `lab` runs as a user who is not root.
fn each_driver_pays(members: usize) {
    let theirs = Server::start();
    let lab = need!(Lab::with_namespaces(), DRIVERS).with("LAB_EMPTY_THE_RUNNING_CLUSTER", "1");
    let programs = need!(programs(), DRIVERS);
    lab.run(&format!("up --members {members}")).exits(0);
    let pay = |program: &str| {
        let flags = format!("--members {members} --faults write-conflict --mongo-login ann:ZZ-of-ann");
        let done = lab.shell(&format!("unshare --map-user 1000 --map-group 1000 \"$LAB\" app {flags} -- {program}"));
        let done = done.exits(0).says("insert shop.payments");
        assert_eq!(column(&lab.table("app.csv"), "outcome"), ["safe"], "{done}");
        done
    };
    for program in &programs {
        pay(program).never_says("in place of");
    }
    lab.write("address", format!("mongodb://ann:ZZ-of-ann@localhost:{}/shop?replicaSet=theirs", theirs.port));
    for program in &programs {
        pay(program).says("lab's own cluster answers in place of MongoDB");
    }
    assert_eq!(theirs.received(), [""; 0]);
}

#[test]
fn each_driver_pays_on_one_member_wherever_it_is_pointed() {
    each_driver_pays(1);
}

#[test]
fn each_driver_pays_on_three_members_wherever_it_is_pointed() {
    each_driver_pays(3);
}
