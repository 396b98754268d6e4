//! Deployments that `lab` did not start.

use std::process::Stdio;

use bson::doc;

use crate::support::servers::{admin, condition, databases, mongod, try_command};
use crate::support::{Background, Lab, column, free_port, hot_wallets_with, until};

const PASSWORD: &str = "s3cr3t-p4ss";
const SMALL: &str = "run hot-wallets --strategy cb --requests 10";

/// Starts `mongod` or `mongos`, and gives its address.
fn serve(lab: &Lab, program: &str, name: &str, arguments: &str) -> (Background, String) {
    let port = free_port();
    let mut command = lab.program(mongod().with_file_name(program));
    command
        .args(["--bind_ip", "127.0.0.1", "--nounixsocket", "--port", &port.to_string()])
        .args(arguments.split_whitespace());
    if program == "mongod" {
        std::fs::create_dir(lab.path(name)).unwrap();
        command.args(["--dbpath", name, "--wiredTigerCacheSizeGB", "0.25"]);
    }
    let mut server =
        Background(command.env("GLIBC_TUNABLES", "glibc.pthread.rseq=1").stdout(Stdio::null()).spawn().unwrap());
    until("it listens", || {
        assert!(server.0.try_wait().unwrap().is_none(), "{program} {arguments} ended");
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    (server, format!("127.0.0.1:{port}"))
}

fn initiate(address: &str, name: &str, options: &str) {
    let uri = format!("mongodb://{address}/?directConnection=true{options}");
    admin(&uri, doc! { "replSetInitiate": { "_id": name, "members": [{ "_id": 0, "host": address }] } });
    until("it is primary", || admin(&uri, doc! { "hello": 1 }).get_bool("isWritablePrimary").unwrap());
}

#[test]
fn nothing_reaches_beyond_labs_own_databases_without_leave() {
    let kept = Lab::on_cluster();
    let lab = Lab::offline().with("LAB_URI", kept.uri());
    let before = condition(kept.uri());
    lab.run(SMALL).exits(0).says("✓ exactly once").says("a replica set of 3");
    for body in [
        "lab.setParameter('ttlMonitorSleepSecs', 1)",
        "lab.failCommand({ failCommands: ['find'], errorCode: 2 }, { times: 1 })",
        "lab.stepDown()",
        "lab.db.getSiblingDB('other').c.insertOne({})",
        "lab.db.adminCommand({ ping: 1 })",
        "lab.db.runCommand({ killAllSessions: [] })",
        "lab.db.c.aggregate([{ $out: { db: 'other', coll: 'c' } }])",
    ] {
        lab.script(&format!("check('a', true); try {{ {body}; }} catch {{}}"), "").exits(4).says("--allow-faults");
    }
    lab.run("run unknown-commit --allow-faults").exits(4).says("cannot pause the members");
    lab.run("run step-down ddl-lock-timeout lost-reply --allow-faults").exits(0);
    assert_eq!(condition(kept.uri()), before);
    lab.assert_nothing_is_left();
}

#[test]
fn options_of_other_drivers_get_a_warning_and_a_read_concern_hides_nothing() {
    let kept = Lab::on_cluster();
    let others = "compressors=zstd&timeoutMS=9&socketTimeoutMS=9&uuidRepresentation=standard";
    let lab = Lab::offline().with("LAB_URI", format!("{}&{others}&readConcernLevel=majority", kept.uri()));
    let before = condition(kept.uri());
    let body = "lab.db.c.insertOne({ _id: 1 }); const s = lab.session('s'); s.startTransaction(); s.db.c.deleteOne({});
        check('it waits', lab.background('b', () => lab.db.c.deleteOne({})).blocked());";
    lab.script(body, "").exits(0).says("the option `timeoutMS`").says("the option `compressors`");
    assert_eq!(condition(kept.uri()), before);
}

#[test]
fn a_standalone_server_is_told_that_transactions_need_a_replica_set() {
    let lab = Lab::with_processes();
    let (_server, address) = serve(&lab, "mongod", "alone", "");
    lab.run(&format!("{SMALL} --uri mongodb://{address}")).exits(3).says("transactions need a replica set");
}

#[test]
fn scram_and_tls_work_with_few_privileges_and_no_password_is_shown() {
    let lab = Lab::with_processes();
    crate::support::tools::node();
    let new = "openssl req -x509 -newkey rsa:2048 -nodes -days 2";
    lab.shell(&format!(
        "set -e; {new} -subj /CN=authority -keyout ca.key -out ca.pem
        {new} -subj /CN=server -keyout server.key -out server.crt -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        cat server.key server.crt > server.pem; echo membersonly > key; chmod 600 key"
    ))
    .exits(0);
    let tls = "--tlsMode requireTLS --tlsCertificateKeyFile server.pem --tlsCAFile ca.pem --tlsAllowConnectionsWithoutCertificates";
    let (_server, address) = serve(&lab, "mongod", "secure", &format!("--replSet secure --keyFile key {tls}"));
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::copy(lab.path("ca.pem"), &authority).unwrap();
    let options = format!("&tls=true&tlsCAFile={}", authority.path().display());
    initiate(&address, "secure", &options);
    let uri = |login: &str| format!("mongodb://{login}{address}/?replicaSet=secure{options}");
    let [root, writer] = ["root", "writer"].map(|user| uri(&format!("{user}:{PASSWORD}@")));
    admin(&uri(""), doc! { "createUser": "root", "pwd": PASSWORD, "roles": ["root"] });
    admin(&root, doc! { "createUser": "writer", "pwd": PASSWORD, "roles": ["readWriteAnyDatabase"] });
    try_command(&root, "shop", doc! { "insert": "orders", "documents": [{}] }).unwrap();
    let run = |line: &str, uri: &str| lab.run(&format!("{line} --uri '{uri}'")).never_says("s3cr3t");

    run(SMALL, &root).exits(0).says("✓ attempts match").says("✓ exactly once");
    run(SMALL, &writer).exits(0).says("may not run serverStatus").says("`exactly once` was not checked");
    let row = &lab.table("summary.csv")[0];
    assert_eq!([&row["committed"], &row["server_started"], &row["duplicated"], &row["lost"]], ["40", "", "", ""]);
    run("run lifetime-expiry --allow-faults", &writer).exits(4).says("does not allow setParameter");
    run("run double-charge", &root).exits(4).says("cannot read a TLS connection");
    run("run step-down --allow-faults", &root).exits(4).says("needs 3 members, and this deployment has 1");
    run("doctor", &writer).exits(0);
    run(SMALL, &uri("root:s3cr3t-wrong@")).exits(3).says("uthentication");
    run(SMALL, &uri("")).exits(3).says("requires authentication");
    run(SMALL, &uri("root:s3cr3t/@x@")).exits(2).says("percent-encoded");
    assert_eq!(lab.shell("grep -rl s3cr3t results home").out, "");
    assert_eq!(databases(&root), ["admin", "config", "local", "shop"]);
}

#[test]
fn a_load_runs_through_mongos_and_what_it_cannot_audit_is_inconclusive() {
    let lab = Lab::with_processes();

    let (_config, config) = serve(&lab, "mongod", "config", "--configsvr --replSet config");
    let (_shard, shard) = serve(&lab, "mongod", "shard", "--shardsvr --replSet shard");
    initiate(&config, "config", "");
    initiate(&shard, "shard", "");
    let (_router, router) = serve(&lab, "mongos", "", &format!("--configdb config/{config}"));
    let uri = format!("mongodb://{router}");
    admin(&uri, doc! { "addShard": format!("shard/{shard}") });

    lab.run(&format!("{SMALL} --uri {uri}")).exits(0).says("a sharded cluster");
    let summary = lab.table("summary.csv");
    assert_eq!([column(&summary, "committed"), column(&summary, "duplicated")], [["40"], [""]]);
    lab.run(&format!("run write-skew --uri {uri}")).exits(0);
    hot_wallets_with(
        &lab,
        "export const proxy = true; export const meanwhile = (lab) => lab.loseReplies('commitTransaction', { times: 1 });",
    );
    lab.run(&format!("run s.js --strategy cb --requests 5 --uri {uri}"))
        .exits(4)
        .says("`exactly once` was not checked");
    assert_eq!(databases(&uri), ["admin", "config"]);
}

#[test]
fn an_srv_string_is_checked_before_any_lookup() {
    let lab = Lab::offline();
    lab.run(&format!("{SMALL} --uri mongodb+srv://ann:{PASSWORD}@a.b.invalid:27017"))
        .exits(2)
        .says("port")
        .never_says(PASSWORD);
}
