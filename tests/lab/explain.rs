//! `lab explain`, on the logs that the built-in scenarios leave.

use std::fs;

use serde_json::{Value, json};

use crate::support::programs::on_python;
use crate::support::{Lab, entries, repository, script};

#[test]
fn a_code_a_name_and_a_message_get_one_answer() {
    let lab = Lab::offline();
    let answer = lab.run("explain 251").exits(0).says("1. A statement failed").says("lab run lifetime-expiry").out;
    for text in ["NoSuchTransaction", "'MongoServerError: Transaction with { txnNumber: 3 } has been aborted.'"] {
        assert_eq!(lab.run(&format!("explain {text}")).exits(0).out, answer);
    }
    lab.shell(r#"echo "{'code': 91, 'errorLabels': ['UnknownTransactionCommitResult']}" | "$LAB" explain -"#)
        .exits(0)
        .says("ShutdownInProgress (91)")
        .says("Run again: only the commit");
    lab.run("explain WriteConflic").exits(2).says("did you mean `WriteConflict`");
    assert_eq!(lab.run("list --code nosuchtransaction").exits(0).out, lab.run("list --code 251").out);
}

#[test]
fn a_real_error_is_known_from_pymongos_text_and_from_the_servers_message_alone() {
    let program = on_python("tests/programs/errors.py");
    let lab = Lab::on_cluster();
    let mut codes = Vec::new();
    let mut own = ["network", "session", "timeout", "pool"].into_iter();
    for line in lab.shell(&format!("{program} '{}'", lab.uri())).exits(0).out.lines() {
        let (code, printed, message): (Option<i32>, String, String) = serde_json::from_str(line).unwrap();
        let title = code.map_or_else(|| format!("A {} error", own.next().unwrap()), |code| format!("({code})"));
        // PyMongo says no more of a socket's timeout than "timed out".
        for text in [printed, message].into_iter().take(if title.contains("timeout") { 1 } else { 2 }) {
            let done = lab.write("error.txt", &text).run("explain error.txt").exits(0);
            assert!(done.out.lines().next().unwrap().ends_with(&title), "{text}\n{done}");
        }
        codes.extend(code);
    }
    assert_eq!(codes, [11000, 112, 251, 251, 225, 117, 256, 263, 72, 50, 263, 72]);
    assert_eq!(own.next(), None);
}

#[test]
fn the_log_of_each_scenario_names_its_cause_and_no_other() {
    let lab = Lab::with_processes();
    lab.run("up").exits(0);
    let folder = entries(lab.home.join("clusters")).find(|it| it.is_dir()).unwrap();
    let logs = || (0..3).map(|member| fs::read(folder.join(format!("member-{member}.log"))).unwrap());
    let explained = |line: &str| {
        let before: Vec<usize> = logs().map(|log| log.len()).collect();
        lab.run(&format!("run {line}")).exits(0);
        let added: Vec<u8> = logs().zip(before).flat_map(|(log, before)| log[before..].to_vec()).collect();
        lab.write("mongod.log", added).run("explain mongod.log").exits(0).says("At the default level")
    };
    for (line, cause) in [
        ("lifetime-expiry --set lifetime=1", "✗ 3 transactions ran past the lifetime limit"),
        ("ddl-lock-timeout", "✗ an index build or other DDL waited for a lock once"),
        ("step-down", "✗ the primary changed at least 2 times"),
    ] {
        let done = explained(line).says(cause);
        assert_eq!(done.out.matches('✗').count(), 1, "{done}");
    }
    let body = "
        lab.db.runCommand({ profile: 0, slowms: -1 });
        lab.db.c.insertMany([{ _id: 1 }, { _id: 2, u: 2 }]);
        lab.db.c.createIndex({ u: 1 }, { unique: true });
        const s = lab.session('s');
        for (const fail of [() => s.db.c.insertOne({ _id: 1 }), () => s.db.c.updateOne({ _id: 1 }, { $set: { u: 2 } })]) {
          s.startTransaction();
          expectError('a duplicate', { code: 11000 }, fail);
          expectError('then 251', { code: 251 }, () => s.commitTransaction());
        }";
    lab.write("s.js", script(body));

    explained("s.js")
        .says("1 transaction met DuplicateKey (11000)\n    This is the first error behind a later 251")
        .says("1 transaction had an insert refused\n    This is the first error behind a later 251")
        .says(".c ");
}

#[test]
fn a_log_that_is_cut_prefixed_or_mixed_with_other_lines_gives_the_same_causes() {
    let lab = Lab::offline();
    let log = fs::read_to_string(repository("tests/fixtures/logs/lifetime-expiry.log")).unwrap();
    let findings = |text: String| {
        let done = lab.write("a.log", text).run("explain a.log").exits(0);
        done.out[done.out.find('✗').unwrap()..].to_owned()
    };
    let prefixed: String =
        log.lines().map(|line| format!("mongo-1  | {line}\r\napp-1  | GET /pay {{\"t\": 1}}\r\n")).collect();
    let long = "x".repeat(3 << 20);
    assert_eq!(findings(format!("\u{feff}{}\n{long}\n{prefixed}{}", &log[20..90], &log[..200])), findings(log));
    lab.write("a.log", [0x1f, 0x8b, 0, 0xff]).run("explain a.log").exits(2).says("cannot read a.log");
}

#[test]
fn a_log_is_found_inside_whatever_wraps_it() {
    let lab = Lab::offline();
    let log = fs::read_to_string(repository("tests/fixtures/logs/lifetime-expiry.log")).unwrap();
    let plain = lab.write("plain.log", &log).run("explain plain.log").exits(0).out;
    let (lines, records): (Vec<&str>, Vec<Value>) =
        log.lines().map(|line| (line, serde_json::from_str::<Value>(line).unwrap())).unzip();
    let as_docker = |piece: &[char]| format!("{}\n", json!({ "log": String::from_iter(piece), "stream": "stdout" }));
    let in_pieces =
        |line: &&str| format!("{line}\n").chars().collect::<Vec<_>>().chunks(300).map(as_docker).collect::<String>();
    let quoted: String =
        lines.iter().map(|line| format!("    '{}\\n',\n", line.replace('\\', r"\\").replace('\'', r"\'"))).collect();
    for wrapped in [
        lines.iter().map(in_pieces).collect(),
        lines.iter().map(|line| format!("{}\n", json!({ "MESSAGE": line }))).collect(),
        json!({ "totalLinesWritten": 3, "log": lines, "ok": 1 }).to_string(),
        format!("{:#}", json!({ "log": lines, "ok": 1 })),
        format!("{{\n  log: [\n{quoted}  ],\n  ok: 1\n}}"),
        records.iter().map(|record| format!("{record:#}\n")).collect(),
        json!({ "padding": "x".repeat(3 << 20), "records": records }).to_string(),
        format!("{:#}", json!(records)),
    ] {
        let out = lab.write("a.log", &wrapped).run("explain a.log").exits(0).out;
        let without_what_is_left_out =
            |text: &str| text.lines().filter(|line| !line.starts_with("Left out")).collect::<Vec<_>>().join("\n");
        assert_eq!(without_what_is_left_out(&out), without_what_is_left_out(&plain), "{}", &wrapped[..200]);
    }
    assert_eq!(
        lab.shell(r#"head -5 plain.log | gzip > 1.gz; tail -n +6 plain.log > 2; "$LAB" explain 1.gz 2"#).exits(0).out,
        plain
    );

    let utf16: Vec<u8> = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    lab.write("a.log", utf16).run("explain a.log").exits(2).says("UTF-16");
    lab.write("a.log", "2026-01-05 09:30:00 started\n2026-01-05 09:30:01 error 189\n");
    lab.run("explain a.log").exits(2).says("a.log has no record of a mongod log");
    lab.run("explain plain.log missing.log").exits(2).says("cannot read missing.log");
}

#[test]
fn advice_assumes_a_transaction_only_if_the_message_shows_one() {
    let lab = Lab::offline();
    lab.run("explain 'write: broken pipe'")
        .exits(0)
        .says("A write may have landed")
        .says("If it was in a transaction")
        .says("lab app");
    lab.run("explain 11000").exits(0).says("1. Two requests").says("lab race");
    lab.run("explain 'commitTransaction: waiting for replication timed out'")
        .exits(0)
        .says("Run again: only the commit");
}
