//! Race scenarios, and `lab race`.

use crate::support::programs::{CALLER, case, case_command, on_rust, serve};
use crate::support::{Done, Lab, column, output_of, python};

/// `actors` are the members of the export. The collection `c` starts with `{ _id: 1, n: 0 }` and `{ _id: 2, n: 0 }`.
fn race(lab: &Lab, actors: &str, flags: &str) -> Done {
    let setup = "export const setup = (db) => db.c.insertMany([{ _id: 1, n: 0 }, { _id: 2, n: 0 }]);";
    let add = "const add = (db, _id, n) => void db.c.updateOne({ _id }, { $inc: { n } });";
    let source = format!("export const about = 'a race';\n{setup}\n{add}\nexport const actors = {{ {actors} }};");
    lab.write("s.js", source).run(&format!("run s.js {flags}"))
}

fn outcomes(lab: &Lab) -> Vec<String> {
    let mut outcomes: Vec<_> = lab.table("race.csv").into_iter().map(|row| row["outcome"].clone()).collect();
    outcomes.sort();
    outcomes.dedup();
    outcomes
}

#[test]
fn a_finding_tells_the_simplest_schedule_and_its_command_repeats_it() {
    let lab = Lab::on_cluster();
    let done = lab.run("run last-seat --set booking=count").exits(0);
    let done = done.says("no order of ann and bob").says("→ seats: 1").says("Keep the count in one document");
    let found = lab.table("race.csv").pop().unwrap();
    assert_eq!([&found["schedule"], &found["switches"], &found["outcome"]], ["1,1,2,2,2,1", "1", "race"]);
    let repeat = done.out.lines().find_map(|line| line.strip_prefix("repeat it: lab ")).unwrap();
    lab.run(repeat).exits(0).says("No other order was tried");
    assert_eq!(lab.table("race.csv"), [found]);
}

#[test]
fn a_race_that_needs_two_switches_is_missed_under_one_which_says_how_far_it_looked() {
    let lab = Lab::on_cluster();
    let actors = "
        reader: ({ db }) => { const first = db.c.findOne({ _id: 1 }).n; return db.c.findOne({ _id: 1 }).n > first; },
        writer: ({ db }) => { add(db, 1, 1); add(db, 1, -1); }";
    race(&lab, actors, "--switches 1").exits(0).says("up to 1 switch; not all with more were tried");
    assert_eq!(lab.table("summary.csv")[0]["switches_covered"], "1");
    race(&lab, actors, "").exits(1).says("--schedule 1,2,1,2");
    race(&lab, actors, "--max-schedules 2").exits(4).says("raise --max-schedules");
}

#[test]
fn a_search_that_does_not_finish_gives_no_tick() {
    let lab = Lab::on_cluster();
    let actors = |if_changed| {
        format!(
            "reader: ({{ db }}) => {{ if (db.c.findOne({{ _id: 1 }}).n < db.c.findOne({{ _id: 1 }}).n) {if_changed}; }},
            writer: ({{ db }}) => {{ add(db, 1, 1); add(db, 1, -1); }}"
        )
    };
    let with_verify =
        |if_changed| actors(if_changed) + "}; export const { verify } = { verify: () => check('sound', 1, 1)";
    race(&lab, &with_verify("{}"), "").exits(0).says("✓ serializable").says("✓ sound");
    for (if_changed, flags, exit) in
        [("throw new Error('x')", "", 2), ("{}", "--max-schedules 2", 4), ("return 1", "", 1)]
    {
        race(&lab, &with_verify(if_changed), flags).exits(exit).never_says("✓");
        assert!(lab.observed("sound").contains("the search did not finish"));
    }
}

#[test]
fn a_write_that_waits_for_a_transaction_is_no_deadlock() {
    let lab = Lab::on_cluster();
    let actors = "a: (s) => s.withTransaction(() => add(s.db, 1, 1)), b: ({ db }) => add(db, 1, 10)";
    race(&lab, actors, "").exits(0).says("every order of the steps");
    assert!(column(&lab.table("race.csv"), "schedule").contains(&"1,2,1"));
}

#[test]
fn a_deadlock_is_hung_and_says_who_waits_for_whom() {
    let lab = Lab::on_cluster();
    let both = |first, second| {
        format!(
            "(s) => s.withTransaction(() => {{ add(s.db, {first}, 1); add(s.db.getMongo().getDB(s.db.getName()), {second}, 1); }})"
        )
    };
    race(&lab, &format!("a: {}, b: {}", both(1, 2), both(2, 1)), "--timeout 2s")
        .exits(1)
        .says("a waits for b")
        .says("b waits for a");
    assert_eq!(lab.table("race.csv").pop().unwrap()["outcome"], "hung");
}

#[test]
fn a_spin_lock_ends_and_protects() {
    let lab = Lab::on_cluster();
    let locked = "({ db }) => {
        while (!db.c.findOneAndUpdate({ _id: 2, n: 0 }, { $set: { n: 1 } }));
        db.c.updateOne({ _id: 1 }, { $set: { n: db.c.findOne({ _id: 1 }).n + 1 } });
        db.c.updateOne({ _id: 2 }, { $set: { n: 0 } });
    }";
    race(&lab, &format!("a: {locked}, b: {locked}"), "").exits(0).says("every order of the steps");
    assert_eq!(outcomes(&lab), ["serial"]);
}

#[test]
fn a_spin_lock_by_test_and_set_ends_and_protects() {
    let lab = Lab::on_cluster();
    let locked = "({ db }) => {
        while (db.c.findOneAndUpdate({ _id: 2 }, { $set: { n: 1 } }).n);
        db.c.updateOne({ _id: 1 }, { $set: { n: db.c.findOne({ _id: 1 }).n + 1 } });
        db.c.updateOne({ _id: 2 }, { $set: { n: 0 } });
    }";
    race(&lab, &format!("a: {locked}, b: {locked}"), "--switches 2").exits(0);
    assert_eq!(outcomes(&lab), ["serial"]);
}

#[test]
fn several_lookups_that_find_nothing_are_no_loop() {
    let lab = Lab::on_cluster();
    for id in ["(n) => n", "(n) => ObjectId(String(n).repeat(24))"] {
        let actors = format!(
            "a: ({{ db }}) => {{
                const isFree = [1, 2, 3, 4, 5, 6, 7].map({id}).every((seat) => !db.c.findOne({{ seat }}));
                if (isFree) add(db, 1, 1);
            }},
            b: ({{ db }}) => db.c.updateOne({{ _id: 1, n: 0 }}, {{ $set: {{ seat: ({id})(7) }} }}).modifiedCount"
        );
        race(&lab, &actors, "").exits(1).says("--schedule 1,1,1,1,1,1,1,2,1");
    }
}

#[test]
fn a_retry_loop_that_gives_up_in_silence_is_caught() {
    let lab = Lab::on_cluster();
    let retrying = |then| {
        let actor = format!(
            "(s) => {{
                let last;
                for (let attempt = 0; attempt < 5; attempt++) {{
                    s.startTransaction();
                    try {{ add(s.db, 1, 1); s.commitTransaction(); return; }} catch (error) {{ last = error; }}
                    s.abortTransaction();
                }}
                {then}
            }}"
        );
        race(&lab, &format!("a: {actor}, b: {actor}"), "")
    };
    retrying("").exits(1).says("n is 1, not 2");
    retrying("throw last;").exits(0).says("every order of the steps");
    assert_eq!(outcomes(&lab), ["gave-up", "serial"]);
}

#[test]
fn an_actor_that_fails_and_leaves_nothing_gave_up_and_is_shown() {
    let lab = Lab::on_cluster();
    let once = "(s) => { s.startTransaction(); add(s.db, 1, 1); s.commitTransaction(); }";
    race(&lab, &format!("a: {once}, b: {once}"), "").exits(0).says("a caller gets an error").says("112");
    assert_eq!(outcomes(&lab), ["gave-up", "serial"]);
}

#[test]
fn what_varies_by_itself_is_no_race_and_hides_none() {
    let lab = Lab::on_cluster();
    let stamp = "db.log.insertOne({ at: new Date(), token: UUID() }).insertedId";
    let atomic = format!("({{ db }}) => {{ add(db, 1, 1); return {stamp}; }}");
    race(&lab, &format!("a: {atomic}, b: {atomic}"), "").exits(0).says("varies by itself");
    let stale = format!(
        "({{ db }}) => {{ db.c.updateOne({{ _id: 1 }}, {{ $set: {{ n: db.c.findOne().n + 1 }} }}); return {stamp}; }}"
    );
    race(&lab, &format!("a: {stale}, b: {stale}"), "").exits(1).says("n is 1, not 2");
}

#[test]
fn a_race_that_shows_nothing_is_inconclusive() {
    let lab = Lab::on_cluster();
    race(&lab, "a: ({ db }) => db.c.findOne(), b: ({ db }) => db.c.findOne()", "").exits(4).says("nothing to race");
    let writers = "a: ({ db }) => add(db, 1, 1), b: ({ db }) => add(db, 1, 1)";
    race(&lab, writers, "--schedule 1,1,2").exits(4).says("had no command to send at step 2");
    assert_eq!(outcomes(&lab), ["diverged"]);
    race(&lab, writers, "--schedule 1,3").exits(2).says("there are 2");
    race(&lab, "a: () => {}", "").exits(2).says("2 to 4 actors");
}

#[track_caller]
fn programs(line: &str, exit: i32) -> (Done, Lab) {
    let lab = Lab::for_programs();
    let done = lab.run(&format!("race --members 1 {line}")).exits(exit);
    lab.assert_nothing_is_left();
    (done, lab)
}

#[test]
fn a_program_that_reads_and_then_writes_is_caught_and_its_command_repeats_it() {
    let (done, lab) = programs(&case("read_then_write", ""), 1);
    let done = done.says("balance is 900. One after the other, it is 800.").says("Use $inc");
    let repeat = done.out.lines().find_map(|line| line.strip_prefix("  repeat it: add ")).unwrap();
    lab.run(&format!("race --members 1 {}", case("read_then_write", repeat))).exits(1).says("Ran 1 schedule");
}

#[test]
fn a_program_that_checks_and_then_inserts_is_caught() {
    programs(&case("check_then_insert", ""), 1).0.says("unique index");
}

#[test]
fn a_program_with_one_transaction_holds() {
    programs(&case("no_key", ""), 0).0.says("✓ serializable");
}

#[test]
fn different_actors_race_and_their_output_can_count() {
    let setup = case_command("setup");
    let [writer, reader] = ["debit_and_refund", "print_balance"].map(case_command);
    let line = format!("--setup {setup} --actor {writer} --actor {reader}");
    programs(&line, 0);
    programs(&format!("{line} --compare-output"), 1).0.says("printed 900");
}

#[test]
fn a_program_on_the_rust_driver_is_caught_and_holds_with_its_key_as_the_id() {
    programs(&format!("-- {}", on_rust("unindexed-key")), 1).0.says("unique index");
    programs(&format!("-- {}", on_rust("stable-key")), 0);
}

#[test]
fn a_service_needs_its_unique_index() {
    let line = |flaw| format!("{} -- {CALLER}", serve("tests/programs/service.py", flaw));
    programs(&line("no-index"), 1).0.says("payments has a document too many");
    programs(&line("only-index"), 0).0.says("✓ serializable");
}

fn coupon_service(way: &str) -> String {
    format!("{} -- {CALLER}", serve("tests/programs/coupon_service.py", way))
}

#[test]
fn a_transaction_that_outlives_its_call_is_still_raced() {
    programs(&coupon_service("replies-early"), 1).0.says("uses has a document too many");
}

#[test]
fn a_call_that_begins_like_background_work_is_inconclusive() {
    programs(&coupon_service("polls-alike"), 4).0.says("was never held");
}

#[test]
fn a_transaction_that_was_left_open_does_not_hold_up_the_next_run() {
    let lab = Lab::for_programs();
    let python = python();
    let leaves_one = "import os, sys, pymongo
client = pymongo.MongoClient(sys.argv[1])
client.admin.command('setParameter', transactionLifetimeLimitSeconds=86_400)
client.app.left.insert_one({})
session = client.start_session()
session.start_transaction()
client.app.left.insert_one({}, session=session)
os._exit(0)";
    output_of(lab.program(python).args(["-c", leaves_one, lab.uri()]));
    lab.run("race --members 1 -- true").exits(4).says("another database");
}
