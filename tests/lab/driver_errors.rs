//! `lab explain`, on the errors that the current drivers for Node, Java and Go print.
//!
//! Each driver's program sends the commands that it is given, and then provokes errors through the driver's own calls.

use serde_json::{Value, json};

use crate::drivers::on_node_java_and_go;
use crate::support::Lab;
use crate::support::servers::try_command;

const DATABASE: &str = "provoked_errors";
/// These need a failover, shards or a full cache, so a fail point gives them. Its message does not tell them apart.
const FROM_A_FAIL_POINT: [i32; 13] = [20, 24, 91, 189, 246, 262, 272, 290, 388, 10107, 11600, 11601, 11602];
/// What the programs provoke by themselves, as the title of an explanation ends. The server may see a timeout first.
const OF_THEIR_OWN: [&str; 7] =
    ["(64)", "(11000)", "(11000)", "network error", "session error", "timeout error or (50)", "pool error"];

#[derive(Default)]
struct Commands {
    lines: Vec<Value>,
    /// How the title of each explanation ends, and whether the error's message alone tells that.
    errors: Vec<(String, bool)>,
}

impl Commands {
    fn send(&mut self, session: u8, database: &str, command: Value) -> &mut Self {
        self.lines.push(json!({ "session": session, "database": database, "command": command }));
        self
    }

    /// By hand, since a driver would refuse most of these mistakes.
    fn in_transaction(&mut self, (session, number): (u8, u8), mut command: Value) -> &mut Self {
        command["txnNumber"] = json!({ "$numberLong": number.to_string() });
        command["autocommit"] = json!(false);
        self.send(session, if command.get("commitTransaction").is_some() { "admin" } else { DATABASE }, command)
    }

    fn begin(&mut self, transaction: (u8, u8), mut command: Value) -> &mut Self {
        command["startTransaction"] = json!(true);
        self.in_transaction(transaction, command)
    }

    fn fail_next(&mut self, command: &str, mut data: Value) -> &mut Self {
        data["failCommands"] = json!([command]);
        data["appName"] = json!("provoking");
        self.send(0, "admin", json!({ "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": data }))
    }

    fn gives(&mut self, code: i32) {
        self.errors.push((format!("({code})"), !FROM_A_FAIL_POINT.contains(&code)));
    }
}

fn commands() -> Commands {
    let read = || json!({ "find": "c" });
    let write = || json!({ "update": "c", "updates": [{ "q": {}, "u": { "$inc": { "n": 1 } } }] });
    let ending_in = |stage: &str| json!({ "aggregate": "c", "pipeline": [{ stage: "d" }], "cursor": {} });
    let mut all = Commands::default();
    all.send(0, DATABASE, json!({ "insert": "c", "documents": [{ "_id": 1 }] }));
    // Node's driver puts its own number in a commit, which is still 0.
    all.begin((0, 0), write()).in_transaction((0, 0), json!({ "commitTransaction": 1 }));
    all.in_transaction((0, 0), read()).gives(256);
    all.begin((0, 2), write()).begin((1, 1), write()).gives(112);
    all.in_transaction((1, 1), read()).gives(251);
    all.in_transaction((1, 2), read()).gives(251);
    all.begin((0, 1), read()).gives(225);
    all.begin((0, 2), read()).gives(117);
    all.begin((0, 3), json!({ "aggregate": "c", "pipeline": [{ "$indexStats": {} }], "cursor": {} })).gives(263);
    all.begin((0, 4), json!({ "count": "c" })).gives(263);
    all.begin((0, 5), ending_in("$out")).gives(263);
    all.begin((0, 6), ending_in("$merge")).gives(263);
    all.begin((0, 7), json!({ "find": "c", "readConcern": { "level": "linearizable" } })).gives(72);
    all.begin((0, 8), json!({ "insert": "system.js", "documents": [{}] })).gives(50791);
    let slow = json!({ "find": "c", "filter": { "$where": "sleep(1000) || true" }, "maxTimeMS": 10 });
    all.send(1, DATABASE, slow).gives(50);
    for code in FROM_A_FAIL_POINT {
        all.fail_next("find", json!({ "errorCode": code })).send(1, DATABASE, read()).gives(code);
    }
    all.fail_next("find", json!({ "closeConnection": true })).send(1, DATABASE, read());
    all.errors.push(("network error".to_owned(), true));
    let timed_out =
        json!({ "code": 64, "codeName": "WriteConcernFailed", "errmsg": "waiting for replication timed out" });
    all.fail_next("insert", json!({ "writeConcernError": timed_out }));
    all.errors.extend(OF_THEIR_OWN.map(|title| (title.to_owned(), true)));
    all
}

#[test]
fn each_error_is_known_from_its_message_and_from_all_that_is_printed_of_it() {
    let programs = on_node_java_and_go("errors");
    let Commands { lines, errors } = commands();
    let lab = Lab::with_processes();
    let uri = lab.run("up --members 1").exits(0).out.trim().to_owned();
    lab.write("commands", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    let mut misread = Vec::new();
    for program in programs {
        let done = lab.shell(&format!("{program} '{}?w=1'", uri.split('?').next().unwrap())).exits(0);
        assert_eq!(done.out.lines().count(), errors.len(), "{program}: {}", done.out);
        for (line, (title, is_in_its_message)) in done.out.lines().zip(&errors) {
            let printed: Value = serde_json::from_str(line).unwrap();
            for form in ["whole"].into_iter().chain(is_in_its_message.then_some("short")) {
                let text = printed[form].as_str().unwrap();
                let said = lab.write("error.txt", text).run("explain error.txt");
                if !said.out.lines().next().is_some_and(|first| title.split(" or ").any(|it| first.ends_with(it))) {
                    misread.push(format!(
                        "{text}\nis {title}, and not {}{}",
                        said.out.lines().next().unwrap_or(""),
                        said.err
                    ));
                }
            }
        }
        try_command(&uri, "admin", bson::doc! { "killAllSessions": [] }).ok();
        try_command(&uri, DATABASE, bson::doc! { "dropDatabase": 1 }).unwrap();
    }
    assert!(misread.is_empty(), "{}", misread.join("\n\n"));
}
