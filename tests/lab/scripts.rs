//! The scenario API, as a script meets it.

use std::collections::BTreeSet;

use crate::support::{Lab, column, hot_wallets_with, repository};

#[test]
fn a_wrong_expectation_shows_its_line_and_both_values() {
    let lab = Lab::on_cluster();
    let done =
        lab.edit("unknown-commit", r#""majority"), START)"#, r#""majority"), START + 1)"#).run("run unknown-commit");
    done.exits(1).says("at unknown-commit.js:28: check(").says("expected: 10000001").says("actual:   10000000");
    assert_eq!(lab.meta()["verdict"], "violated");
}

#[test]
fn every_method_gives_mongoshs_results() {
    let lab = Lab::on_cluster();
    let body = r#"
        const { c } = lab.db;
        check("insertMany", c.insertMany([{ _id: 1, n: 1, a: [1, 5] }, { _id: 2, n: 2 }, { _id: 3, n: 2 }]).insertedIds, { 0: 1, 1: 2, 2: 3 });
        check("insertOne", c.findOne({ _id: c.insertOne({ n: 9 }).insertedId }).n, 9);
        check("updateMany", c.updateMany({ n: 2 }, [{ $set: { m: "$n" } }]).modifiedCount, 2);
        check("upsert", c.updateOne({ _id: 4 }, { $set: { n: 4 } }, { upsert: true }).upsertedCount, 1);
        c.updateOne({ _id: 1 }, { $set: { "a.$[x]": 0 } }, { arrayFilters: [{ x: { $gt: 2 } }] });
        check("arrayFilters and projection", c.findOne({ _id: 1 }, { _id: 0, a: 1 }), { a: [1, 0] });
        check("replaceOne", c.replaceOne({ _id: 4 }, { s: "É" }).matchedCount, 1);
        check("collation", c.countDocuments({ s: "e" }, { collation: { locale: "fr", strength: 1 } }), 1);
        check("cursor", [...c.find({ n: { $lt: 9 } }, { _id: 1 }).sort({ _id: -1 }).skip(1).limit(1)], [{ _id: 2 }]);
        check("aggregate", c.aggregate([{ $sortByCount: "$n" }]).limit(1).toArray(), [{ _id: 2, count: 2 }]);
        c.aggregate([{ $out: "copy" }]);
        check("$out runs unread", lab.db.getCollectionNames(), ["c", "copy"]);
        check("before", c.findOneAndUpdate({ _id: 1 }, { $inc: { n: 1 } }).n, 1);
        check("after", c.findOneAndReplace({ _id: 1 }, { n: 7 }, { returnDocument: "after" }).n, 7);
        check("findOneAndDelete", [c.findOneAndDelete({ _id: 1 }).n, c.findOne({ _id: 1 })], [7, null]);
        check("distinct", c.distinct("n", { n: { $lt: 9 } }), [2]);
        check("createIndex", c.createIndex({ s: 1, n: -1 }, { unique: true, partialFilterExpression: { s: "x" } }), "s_1_n_-1");
        check("delete", [c.deleteOne({ n: 2 }).deletedCount, c.deleteMany({}).deletedCount, c.drop()], [1, 3, true]);
        expectError("a raw write error", { code: 11000 }, () => lab.db.runCommand({ insert: "copy", documents: [{ _id: 1 }] }));
        lab.db.many.insertMany(Array.from({ length: 500 }, (_, _id) => ({ _id })));
        check("several batches", lab.db.many.find().toArray().length, 500);
    "#;
    lab.script(body, "").exits(0);
    assert_eq!(lab.table("checks.csv").len(), 18);
}

#[test]
fn values_keep_their_types_on_the_way_there_and_back() {
    let lab = Lab::on_cluster();
    let body = r#"
        const doc = { _id: ObjectId(), int: 1, big: 2 ** 31, half: 0.5, double: new Double(1), long: NumberLong(5), bigint: 7n,
            huge: NumberLong("9007199254740993"), money: NumberDecimal("0.10"), id: UUID(), at: ISODate("2026-01-02T03:04:05"), re: /a/i };
        lab.db.c.insertOne({ ...doc, gone: undefined });
        check("the same", lab.db.c.findOne(), { ...doc, gone: null });
        const types = Object.fromEntries(Object.keys(doc).map((key) => [key, { $type: `$${key}` }]));
        observe("types", Object.values(lab.db.c.aggregate([{ $project: types }]).toArray()[0]).join(" "));
        const { long, huge, at } = lab.db.c.findOne();
        observe("read", [typeof long, String(huge), at.toISOString(), bsonsize({})]);
    "#;
    lab.script(body, "").exits(0);
    assert_eq!(
        lab.observed("types"),
        r#""objectId int double double double long long long decimal binData date regex""#
    );
    assert_eq!(lab.observed("read"), r#"["number","9007199254740993","2026-01-02T03:04:05.000Z",5]"#);
}

#[test]
fn a_script_that_shows_nothing_is_inconclusive_and_says_why() {
    let lab = Lab::on_cluster();
    let stuck =
        "const s = lab.session('s'); lab.db.c.insertOne({ _id: 1 }); s.startTransaction(); s.db.c.deleteOne({});";
    for (body, why) in [
        ("observe('only', 1);", "checked nothing"),
        ("check('a', true); try { skip('too old'); } catch {}", "skipped: too old (s.js:3)"),
        ("check('a', true); until('pigs fly', () => false, 100);", "in vain until: pigs fly"),
        (
            "check('a', lab.background('b', () => lab.db.runCommand({ nonsense: 1 })).blocked(), false);",
            "nothing joined it",
        ),
        ("check('a', true); sleep(1e8);", "would not end within"),
        (
            "check('a', true); lab.failCommand({ failCommands: ['distinct'], errorCode: 2 }, { times: 1 });",
            "never fired",
        ),
        (&format!("{stuck} check('a', true); lab.db.c.deleteMany({{}});"), "no reply within 2s to c.deleteMany({})"),
    ] {
        lab.script(body, "--timeout 2s").exits(4).says(why);
    }
    assert_eq!(column(&lab.table("steps.csv"), "outcome").last(), Some(&"unfinished"));
}

#[test]
fn an_unexpected_error_is_a_violation_and_251_points_to_its_cause() {
    let lab = Lab::on_cluster();
    let body = "lab.db.c.insertOne({ _id: 1 }); const s = lab.session('s'); s.startTransaction();
        try { s.db.c.insertOne({ _id: 1 }); } catch {}
        s.commitTransaction();";
    lab.script(body, "").exits(1).says("error 11000 at").says("(s.js:4) killed this transaction").says("at s.js:5");
    let summary = &lab.table("summary.csv")[0];
    assert_eq!([&summary["attempts"], &summary["server_started"], &summary["requests"]], ["1", "1", ""]);
}

#[test]
fn a_mistake_cannot_be_caught_or_hidden_in_a_promise() {
    let lab = Lab::on_cluster();
    // Behind a reply, so that the rehearsal cannot find them first.
    for (body, cause) in [
        ("try { lab.db.c.findOne({}, null, { sotr: {} }); } catch {}", "did you mean `sort`"),
        ("(async () => { throw new Error('hidden'); })();", "nothing handled it: Error: hidden"),
        ("check('forgot', (async () => false)());", "a promise is not data"),
        ("(async () => { await 0; lab.db.c.insertOne({}); })();", "returned before this call was made"),
        ("until('never', () => new Promise(() => {}));", "nothing will ever settle"),
        ("const s = lab.session('s'); s.endSession(); s.db.c.findOne();", "this session has ended"),
        ("check('sets', new Set([1]), new Set([2]));", "a Set is not data"),
        ("check('cursors', lab.db.a.find(), lab.db.b.find());", "a cursor is not data"),
        ("check('typo', 1, params.nothing);", "`expected` is undefined"),
        ("lab.background('b', () => lab.db.c.findOne().x);", "must not use the value"),
        (
            "const s = lab.session('s'); lab.background('b', () => s.withTransaction(() => s.db.c.drop()));",
            "is several",
        ),
        ("lab.setParameter('ttlMonitorSleepSec', 1);", "did you mean `ttlMonitorSleepSecs`"),
    ] {
        lab.script(&format!("check('a', true); if (lab.db.c.countDocuments() === 0) {{ {body} }}"), "")
            .exits(2)
            .complains(cause)
            .says("s.js:3");
        assert_eq!(lab.meta()["verdict"], "error");
    }
}

/// The members of an interface in `lab.d.ts`.
fn declared(types: &str, start: &str) -> BTreeSet<String> {
    let body = types.split_once(start).unwrap().1.split_once("\n}").unwrap().0;
    let names = body.lines().skip(1).filter_map(|line| line.strip_prefix("  ")?.split(['(', '<', ':', '?']).next());
    names.filter(|name| name.chars().all(char::is_alphanumeric) && !name.is_empty()).map(str::to_owned).collect()
}

#[test]
fn lab_d_ts_declares_exactly_what_the_engine_binds() {
    let lab = Lab::on_cluster();
    let exports = r#"
        const members = (name, object) => { const names = []; for (const key in object) names.push(key); observe(name, names); };
        let drawn;
        export function request(random, params) { drawn = Object.keys(random); return wallets.request(random, params); }
        export function transaction(db, request) { observe("interface Random", drawn); wallets.transaction(db, request); sleep(1000); }
        export function meanwhile(lab) {
            members("interface Lab ", lab);
            members("interface Session", lab.session("s"));
            members("type Db", lab.db);
            members("interface Mongo ", lab.db.getMongo());
            members("interface Collection", lab.db.c);
            members("interface Cursor", lab.db.c.find());
            members("interface Pending", lab.background("b", () => lab.db.c.findOne()));
            members("interface Member", lab.member("primary"));
            members("interface Fault", lab.setParameter("ttlMonitorSleepSecs", 60));
        }
        export function verify(db, params, history) {
            wallets.verify(db, params, history);
            members("interface LoadHistory", history);
            observe("globals", Object.keys(globalThis).filter((name) => name !== "performance"));
        }"#;
    hot_wallets_with(&lab, exports);
    lab.run("run s.js --strategy cb --clients 1 --requests 2").exits(0);
    let types = std::fs::read_to_string(repository("scenarios/lab.d.ts")).unwrap();
    let bound = |name: &str| serde_json::from_str::<BTreeSet<String>>(&lab.observed(name)).unwrap();
    for name in
        ["Random", "Lab ", "Session", "Mongo ", "Collection", "Cursor", "Pending", "Member", "Fault", "LoadHistory"]
    {
        assert_eq!(bound(&format!("interface {name}")), declared(&types, &format!("interface {name}")), "{name}");
    }
    assert_eq!(bound("type Db"), declared(&types, "type Db"));
    let functions = types.lines().filter_map(|line| line.strip_prefix("declare ")?.split([' ', '(', '<', ':']).nth(1));
    assert_eq!(bound("globals"), functions.map(str::to_owned).collect());

    let refusal = lab.write("s.js", "export const nothing = 1;").run("check s.js").exits(2);
    let exports =
        refusal.err.split_once("Its exports are ").unwrap().1.split_once('.').unwrap().0.replace(" and ", ", ");
    assert_eq!(exports.split(", ").map(str::to_owned).collect::<BTreeSet<_>>(), declared(&types, "interface Scenario"));
}

#[test]
fn a_new_scenario_runs_as_it_is_written_and_is_never_overwritten() {
    let lab = Lab::on_cluster();
    lab.run("new mine").exits(0).says("lab.d.ts");
    lab.run("run mine").exits(0);
    lab.write("scenarios/mine.js", "edited").run("new mine --from write-skew").exits(2).says("already exists");
    assert_eq!(std::fs::read_to_string(lab.path("scenarios/mine.js")).unwrap(), "edited");
    lab.run("new skew --from write-skew").exits(0).says("bank.js");
    lab.run("run skew").exits(0);
    assert!(lab.latest("scenario/lib/bank.js").exists());
    lab.run("list --code 112").exits(0).says("skew ").says("left out").never_says("rollback");
}
