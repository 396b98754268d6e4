//! Mistakes in scenarios and flags are found without a cluster, and come with their place.

use crate::support::{Lab, hot_wallets_with, script};

#[test]
fn a_mistake_in_a_script_gets_its_cause_its_line_and_its_source() {
    let lab = Lab::offline();
    for (body, cause) in [
        ("let x = ;", "SyntaxError"),
        ("chek('a', true);", "did you mean `check`?"),
        ("setTimeout(() => {}, 1);", "write sleep(ms)"),
        ("lab.db.dropDatabase();", "a database has no method `dropDatabase`"),
        ("lab.db.c.insert({});", "write insertOne or insertMany"),
        ("lab.db.c.find().count();", "write countDocuments"),
        ("client.startSession();", "write db.getMongo()"),
        ("mongoose.model('a');", "`lab app`"),
        ("lab.db.c.bulkWrite([{ updateOne: { filter: {}, update: { a: 1 } } }]);", "must use operators"),
        ("lab.db.c.bulkWrite([{ insertone: {} }]);", "did you mean `insertOne`?"),
        ("fetch('http://127.0.0.1/');", "reaches the database and nothing else"),
        ("lab.db.c.findOne(); lab.db.c.updateone({}, {});", "did you mean `updateOne`?"),
        ("lab.db.c.updateOne({}, { $set: {} }, { upsrt: true });", "did you mean `upsert`?"),
        ("lab.session('s').startTransaction({ writeConcern: { wtimout: 1 } });", "did you mean `wtimeout`?"),
        ("lab.pause('secondarys');", "did you mean"),
        ("lab.puase('all');", "did you mean `pause`?"),
        ("lab.loseReplies('insert', { times: 1 });", "export const proxy = true"),
        ("expectError('a', { lable: null }, () => {});", "did you mean `label`?"),
        ("reject('no');", "only in `transaction`"),
        ("const f = () => f() + 1; f();", "endless recursion"),
        ("const a = []; for (;;) a.push('x'.repeat(1e6) + a.length, new Array(1e5).fill(0));", "out of memory"),
        ("const a = {}; a.a = a; lab.db.c.insertOne(a);", "cyclic"),
        ("let a = {}; for (let i = 0; i < 500; i++) a = { a }; lab.db.c.insertOne(a);", "more than 100 levels"),
        ("lab.db.c.insertOne({ a: new Array(2 ** 32 - 1) });", "512.0 MiB"),
        ("return new Promise(() => {});", "nothing will ever settle"),
    ] {
        lab.script(body, "").exits(2).complains(cause).says("at: s.js:3").says(body);
    }
    assert!(!lab.path("results").exists());
}

#[test]
fn an_endless_loop_is_stopped_even_if_it_catches_everything() {
    Lab::offline()
        .script("for (;;) { try { for (;;); } catch {} }", "")
        .exits(2)
        .says("endless loop")
        .says("at: s.js:");
}

#[test]
fn a_mistake_in_the_exports_is_never_ignored() {
    let lab = Lab::offline();
    for (exports, cause) in [
        ("export function verfy() {}", "did you mean `verify`?"),
        ("export function* verify() {}", "must not be a generator"),
        ("export function transaction() { throw new Error('no funds'); }", "call reject(reason)"),
        ("export function transaction(db) { db.getMongo().startSession(); }", "already inside a transaction"),
        ("import mongoose from 'mongoose';", "`lab app`"),
        ("export const load = { client: 4 };", "did you mean `clients`?"),
        ("export const load = { clients: 0 };", "from 1 to 5,000"),
        ("export const load = { strategy: ['lop'] };", "did you mean `loop`?"),
        ("export const params = { wallets: [5, 'many'] };", "must be a number, a string or a boolean"),
        ("export const setup = (db, { walets }) => {};", "did you mean `wallets`?"),
        ("export const keys = () => 5;", "array of strings and numbers"),
        ("export const request = (random) => random.distinct(3, 2);", "cannot draw 3"),
        ("export const verify = (db, params, history) => history.committed.length;", "streamed"),
        ("import './missing.js';", "cannot read missing.js"),
        ("import fs from 'node:fs';", "only other .js files"),
        ("import { nothing } from './hot-wallets.js';", "Could not find export 'nothing'"),
        ("import './s.js';", "cycle: s.js → s.js"),
    ] {
        hot_wallets_with(&lab, exports);
        lab.run("check s.js").exits(2).complains(cause).says("at: s.js:3");
    }
    lab.write("a.js", "import './b.js';")
        .write("b.js", "\nimport './a.js';")
        .run("check a.js")
        .exits(2)
        .says("b.js → a.js → b.js")
        .says("at: b.js:2");
    lab.write("s.js", "").run("check s.js").exits(2).says("does not export `about`");
}

#[test]
fn a_mistake_in_the_flags_is_named() {
    let lab = Lab::offline();
    for (flags, cause) in [
        ("hot-walets", "did you mean `hot-wallets`?"),
        (
            "hot-wallets --set walets=1",
            "hot-wallets has no parameter `walets`\n help: did you mean `wallets`? Its parameters are wallets, balance and skew.",
        ),
        ("hot-wallets --set wallets=many", "must be a number"),
        ("hot-wallets --set wallets=5,1", "cannot draw 2"),
        ("hot-wallets --strategy backoff:jiter=none", "did you mean `jitter`?"),
        ("hot-wallets --strategy cb:cap=1s", "has no settings"),
        ("hot-wallets --clients 5001", "from 1 to 5,000"),
        ("hot-wallets --rate NaN", "--rate must be"),
        ("hot-wallets --duration 10", "500ms, 10s"),
        ("hot-wallets --duration 1s --warmup 1s", "shorter than the duration"),
        ("hot-wallets --repeat 4000000000", "the limit is 10,000"),
        ("hot-wallets --require 'p99<1'", "Its measured columns are"),
        ("hot-wallets --cache 1MiB", "256MiB"),
        ("hot-wallets --mongo latest", "8.0.23"),
        ("hot-wallets --mongo 7.0,8.0", "is one server"),
        ("write-skew --clients 2", "is for a load"),
    ] {
        lab.run(&format!("run {flags}")).exits(2).says(cause);
    }
}

#[test]
fn a_file_as_an_editor_saves_it_gives_the_same_result_as_a_clean_one() {
    let lab = Lab::offline();
    let source = format!("import {{ é }} from '../a b/é (1).js';\n{}", script("print(é);\n  chek(`ü`);"));
    let said = |source: String| {
        lab.write("a b/é (1).js", "\u{feff}export const é = 1;\r\n").write("my scenarios/ü.js", source);
        lab.run("check 'my scenarios/ü.js'").exits(2).says("at: my scenarios/ü.js:5").err
    };
    assert_eq!(said(format!("\u{feff}{}", source.replace('\n', "\r\n"))), said(source));
    lab.write("s.js", b"\xff\xfee\0x\0").run("check s.js").exits(2).says("UTF-8");
    lab.write("s.js", " ".repeat(5 << 20)).run("check s.js").exits(2).says("4.0 MiB");
}

#[test]
fn help_version_and_completions_are_there_and_colour_only_where_wanted() {
    let lab = Lab::offline().with("LAB_URI", "mongodb://ann:secret@127.0.0.1");
    lab.run("--version").exits(0).says(env!("CARGO_PKG_VERSION"));
    lab.run("run --help").exits(0).says("Examples:").never_says("secret");
    lab.run("completions bash").exits(0).says("--fail-if-worse");
    lab.run("show a mongodb://ann:hush@127.0.0.1").exits(2).never_says("hush");
    lab.shell(r#"CLICOLOR_FORCE=1 "$LAB" check outbox"#).says("\x1b[32m");
    lab.shell(r#"CLICOLOR_FORCE=1 NO_COLOR=1 "$LAB" check outbox"#).says("✓").never_says("\x1b");
}
