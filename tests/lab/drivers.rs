//! The current drivers for Python, Node, Java and Go, with the programs of `tests/drivers`.

use std::path::Path;

use shell_words::quote;

use crate::need;
use crate::support::outside::{NAMESPACES, Server};
use crate::support::programs::{judge, on_python};
use crate::support::{Lab, column, tools};

/// The command for one of the programs, which is named as in `pay`, on each driver but Python's.
pub fn on_node_java_and_go(name: &str) -> [String; 3] {
    tools::java();
    tools::go();
    let modules = tools::node_modules("tests/drivers/node");
    let node = tools::built("tests/drivers/node", &format!("ln -s {} .", quote(modules.to_str().unwrap())));
    let compile =
        "mvn dependency:copy-dependencies -DoutputDirectory=lib && javac -Xlint:all -Werror -cp 'lib/*' *.java";
    let java = tools::built("tests/drivers/java", compile);
    let go = tools::built("tests/drivers/go", "go vet ./... && go build -o bin/ ./...");
    let path = |folder: &Path, name: &str| quote(folder.join(name).to_str().unwrap()).into_owned();
    let class = name[..1].to_uppercase() + &name[1..];
    [
        format!("node {}", path(&node, &format!("{name}.js"))),
        format!("java -XX:TieredStopAtLevel=1 -cp {}:{} {class}", path(&java, ""), path(&java, "lib/*")),
        path(&go, &format!("bin/{name}")),
    ]
}

/// With a cluster of this size, each program pays in a transaction that meets a fault: first at `MONGODB_URI`, and then
/// at an address of its own, with a login and the name of a replica set. `lab` runs as a user who is not root.
fn each_driver_pays(members: usize) {
    let mut programs = vec![on_python("tests/drivers/pay.py")];
    programs.extend(on_node_java_and_go("pay"));
    let theirs = Server::start();
    let lab = need!(Lab::with_namespaces(), NAMESPACES).with("LAB_EMPTY_THE_RUNNING_CLUSTER", "1");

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

#[test]
fn a_read_fails_until_a_deadline_that_gos_driver_does_not_tell() {
    let [.., program] = on_node_java_and_go("list");
    let lab = Lab::for_programs();
    judge(&lab, &format!("--faults failed-read -- {program}"), 0, "gave-up").never_says("lab let it through");
}
