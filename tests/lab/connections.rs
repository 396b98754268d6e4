//! Where each connection of the user's processes goes.

use std::fs::File;
use std::os::unix::net::UnixListener;

use nix::sys::signal::Signal;
use shell_words::quote;

use crate::need;
use crate::support::outside::{LINUX, NAMESPACES, Server, connecting};
use crate::support::programs::{CALLER, harm_case, on_python, serve};
use crate::support::{Lab, until};

const NOTHING: [&str; 0] = [];

fn lines_of(lab: &Lab, file: &str) -> Vec<String> {
    std::fs::read_to_string(lab.path(file)).unwrap_or_default().lines().map(String::from).collect()
}

/// The arguments that run `command` once, with its output in the file `told`. It uses no database, so the run ends there.
fn once(flags: &str, command: &str) -> String {
    format!("app --members 1 {flags} -- sh -c {}", quote(&format!("exec {command} > told")))
}

#[test]
fn a_service_that_takes_a_host_and_a_port_runs_on_labs_cluster() {
    let theirs = Server::start();
    let lab = need!(Lab::with_filter(), LINUX).with("DB_PORT", theirs.port.to_string());
    let notice = format!("lab's own cluster answers in place of MongoDB at 127.0.0.1:{}", theirs.port);
    let done = lab.run(&harm_case("own_settings", "")).exits(1).says("n is 1. One after");
    assert_eq!(done.err.matches(&notice).count(), 1, "{done}");

    let lab = lab.with("DB_USER", "ann").with("DB_PASS", "ZZ-of-ann");
    lab.run(&harm_case("own_settings", "")).exits(4).says("--mongo-login NAME:PASSWORD");
    let done = lab.run(&harm_case("own_settings", "--mongo-login ann:ZZ-of-ann --allow localhost"));
    done.exits(1).says("n is 1. One after").never_says("ZZ");
    assert!(theirs.received().iter().all(String::is_empty));
}

#[test]
fn a_setup_that_reloads_dot_env_deletes_on_labs_cluster() {
    let theirs = Server::start();
    let lab = need!(Lab::with_filter(), LINUX);
    crate::support::python();
    let uri = format!("mongodb://ann:ZZ-of-ann@127.0.0.1:{}/live?replicaSet=theirs&authSource=admin", theirs.port);
    lab.write(".env", format!("MONGODB_URI={uri}\n"));
    let setup = "import dotenv, os, pymongo\n\
        dotenv.load_dotenv(override=True)\n\
        orders = pymongo.MongoClient(os.environ['MONGODB_URI']).get_default_database().orders\n\
        orders.delete_many({})\n\
        orders.insert_one({'_id': 'from the setup'})";
    let program = "import os, pymongo\n\
        orders = pymongo.MongoClient(os.environ['MONGODB_URI']).live.orders\n\
        assert orders.update_one({'_id': 'from the setup'}, {'$set': {'paid': True}}).matched_count";
    lab.write("setup.py", setup).write("program.py", program);
    lab.run("race --members 1 --setup 'python3 setup.py' -- python3 program.py").exits(0).never_says("ZZ");
    assert_eq!(theirs.received(), NOTHING);
}

#[test]
fn connection_strings_in_other_files_lead_to_labs_cluster() {
    let servers = [Server::start(), Server::start()];
    let lab = need!(Lab::with_filter(), LINUX);
    lab.write(".env.local", format!("AUDIT_URI=mongodb://ann:secret@localhost:{}/audit\n", servers[0].port));
    let uri = format!("mongodb://127.0.0.1:{}/shop?replicaSet=theirs", servers[1].port);
    lab.write("config/settings.json", serde_json::json!({ "uri": uri }).to_string());
    lab.run(&harm_case("two_more_databases", "")).exits(1).says("n is 1. One after");
    assert_eq!(servers.map(|server| server.received()), [NOTHING; 2]);
}

#[test]
fn a_provider_on_this_machine_is_called_only_if_it_is_allowed() {
    let theirs = Server::start();
    let address = format!("127.0.0.1:{}", theirs.port);
    let lab = need!(Lab::with_filter(), LINUX).with("PROVIDER_URL", format!("http://{address}/charge"));
    let run = |lab: &Lab, flags: &str| lab.run(&harm_case("calls_a_provider", flags));
    crate::support::python();
    run(&lab, "").exits(4).says(&format!("--allow {address}")).says("POST /orders: it did not get through");
    run(&lab, "--skip-route 'POST /orders' --faults lost-write")
        .exits(0)
        .says("warning: lab refused to connect")
        .says("when a call succeeds that lab has refused");

    let lab = lab.with("PROVIDER_URL", "http://pay.test/charge").with("http_proxy", format!("http://{address}"));
    let lab = lab.with("no_proxy", "127.0.0.1");
    run(&lab, "").exits(4).says(&format!("--allow {address}")).says("through a proxy, to pay.test");
    assert_eq!(theirs.received(), NOTHING);

    run(&lab, "--allow localhost").exits(0).says(&format!("the state of {address}"));
    assert!(theirs.received().iter().any(|request| request.starts_with("POST http://pay.test/charge")));
}

#[test]
fn a_provider_on_another_machine_is_not_called() {
    let lab = need!(Lab::with_namespaces(), NAMESPACES).with("PROVIDER_URL", "http://pay.test/charge");
    let line = format!("\"$LAB\" {}", harm_case("calls_a_provider", ""));
    lab.beside_a_machine(&line).exits(4).says("--allow pay.test:80");
    assert_eq!(lines_of(&lab, "far"), NOTHING);
}

#[test]
fn each_kind_of_connection_to_another_machine_goes_where_it_should() {
    let lab = need!(Lab::with_namespaces(), NAMESPACES);
    lab.write(".env.local", "A=mongodb://localhost:4000\nCACHE=redis://cache.test:5000\n");
    lab.write("config/db.yaml", "uri: mongodb://db.test:4001\n");
    let program = connecting("on_another_machine");
    let done = lab.beside_a_machine(&format!("\"$LAB\" {}", once("--allow pay.test,db.test", &program)));
    let expected = [
        "27017 here: True",
        "a known port here: True",
        "MongoDB there: True",
        "TLS at MongoDB's port: ECONNRESET",
        "TLS at a known host: ECONNRESET",
        "allowed: far",
        "allowed and closed: ECONNREFUSED",
        "refused: ECONNRESET",
        "refused TLS: ECONNRESET",
    ];
    assert_eq!(lines_of(&lab, "told"), expected, "{done}");
    done.says("--allow cache.test:5000 --allow api.cache.test:443")
        .says("Allow no MongoDB server")
        .says("MongoDB at pay.test:27018, behind TLS")
        .says("MongoDB at db.test:5000, behind TLS");
    // An allowed server is contacted in case it speaks first, and gets no byte that is meant for MongoDB.
    let mut far = lines_of(&lab, "far");
    far.retain(|line| !line.ends_with("b''") || line.starts_with("10.79.0.4"));
    assert_eq!(far, ["10.79.0.2 6000 b'PING'"]);
}

/// A container forbids the call with which `lab` takes a program's own socket.
#[test]
fn each_kind_of_connection_on_this_machine_goes_where_it_should_also_as_in_a_container() {
    let lab = need!(Lab::with_filter(), LINUX);
    let [refused, allowed, greets] = [Server::start(), Server::start(), Server::greeting("220 hello")];
    let _sockets = ["mongodb-27017.sock", "cache.sock"].map(|name| UnixListener::bind(lab.path(name)).unwrap());
    std::os::unix::fs::symlink("mongodb-27017.sock", lab.path("link.sock")).unwrap();
    let program = connecting(&format!("on_this_machine {} {} {}", refused.port, allowed.port, greets.port));
    let arguments = once(&format!("--allow localhost:{} --allow 127.0.0.1:{}", allowed.port, greets.port), &program);
    let expected = [
        "own: own",
        "own, from a loop: own",
        "own, twice: EISCONN",
        "own, as MongoDB: True",
        "closed: ECONNREFUSED",
        "datagram: arrived",
        "refused: ECONNRESET",
        "refused, in silence: ECONNRESET",
        "refused, over IPv6: ECONNRESET",
        "refused, with fast open: ENOTSUP",
        "ring: ENOSYS",
        "allowed: HTTP/1.1 200 OK",
        "allowed, as slow MongoDB: True",
        "greeting: 220 hello",
        "MongoDB's socket: ECONNREFUSED",
        "a link to it: ECONNREFUSED",
        "another socket: connected",
    ];
    for start in [String::new(), connecting("forbid pidfd_getfd")] {
        let done = lab.shell(&format!("{start} \"$LAB\" {arguments}"));
        assert_eq!(lines_of(&lab, "told"), expected, "{done}");
        done.says(&format!("add --allow 127.0.0.1:{}", refused.port)).says("mongodb-27017.sock, a Unix socket");
    }
    assert_eq!(refused.received(), NOTHING);
    assert_eq!(allowed.received().concat(), "PING\r\nPING\r\n");
}

#[test]
fn nothing_gets_through_when_lab_has_been_killed() {
    let theirs = Server::start();
    let lab = need!(Lab::with_filter(), LINUX);
    let program = connecting(&format!("after_lab {}", theirs.port));
    let running = lab.start(&once("--allow localhost", &program));
    until("the program waits", || lines_of(&lab, "keeper").len() == 1);
    // The keeper ends the program when its input closes. This stretches the moment before it does.
    let _input = File::options().write(true).open(format!("/proc/{}/fd/0", lines_of(&lab, "keeper")[0])).unwrap();
    running.signal(Signal::SIGKILL);
    lab.write("go", "");
    until("the program has tried again", || lines_of(&lab, "told").len() == 2);
    assert_eq!(lines_of(&lab, "told"), ["before: HTTP/1.1 200 OK", "after: ENOSYS"]);
    assert_eq!(theirs.received(), ["PING\r\n"]);
}

#[test]
fn where_lab_cannot_see_connections_nothing_runs_unless_all_are_allowed() {
    let lab = need!(Lab::with_filter(), LINUX);
    let start = connecting("forbid seccomp");
    let run = |flags: &str| lab.shell(&format!("{start} \"$LAB\" {}", once(flags, "echo it ran")));
    run("").exits(3).says("it refuses a seccomp filter").says("--allow all");
    assert_eq!(lines_of(&lab, "told"), NOTHING);
    run("--allow all").says("your processes can reach any database or server");
    assert_eq!(lines_of(&lab, "told"), ["it ran"]);
}

#[test]
fn a_process_that_hides_its_memory_from_a_user_who_is_not_root_gets_nowhere() {
    let theirs = Server::start();
    let lab = need!(Lab::with_namespaces(), NAMESPACES);
    let program = connecting(&format!("hidden {}", theirs.port));
    let done = lab.shell(&format!("unshare --map-user 1000 --map-group 1000 \"$LAB\" {}", once("", &program)));
    done.exits(3).says("Linux does not let lab see where python3 connects");
    assert_eq!(theirs.received(), NOTHING);
}

#[test]
fn a_verify_or_a_suite_that_fails_after_a_refusal_is_inconclusive() {
    let theirs = Server::start();
    let lab = need!(Lab::with_filter(), LINUX);
    let asks = format!("curl -fsS 127.0.0.1:{}", theirs.port);
    let advice = format!("--allow 127.0.0.1:{}", theirs.port);
    lab.run(&format!("race --members 1 --verify '{asks}' -- {}", on_python("docs/examples/charge_fixed.py")))
        .exits(4)
        .says("--verify exited")
        .says(&advice);
    let serve = serve("docs/examples/shop_fixed.py", "");
    let line = format!("api --members 1 --faults write-conflict {serve} -- sh -c '{CALLER} && {asks}'");
    lab.run(&line).exits(4).says("the suite failed").says(&advice);
    assert_eq!(theirs.received(), NOTHING);
}
