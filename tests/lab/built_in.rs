//! The built-in scenarios hold, and each fails when its cause is taken away.

use crate::support::servers::condition;
use crate::support::{Lab, Row, column, number, rows};

#[test]
fn every_built_in_scenario_holds_and_leaves_the_cluster_as_it_was() {
    let lab = Lab::on_cluster();
    let before = condition(lab.uri());
    let done = lab.start("run --all").wait_for_parts(|| lab.runs().len()).exits(0);
    assert_eq!(condition(lab.uri()), before);
    let verdicts = done.out.rsplit_once("verdict\n").unwrap().1;
    assert_eq!(verdicts.lines().filter(|line| line.ends_with("held")).count(), lab.run("list").out.lines().count() - 1);

    let table = |scenario: &str, file| -> Vec<Row> {
        let run = lab.runs().into_iter().find(|run| run.to_str().unwrap().ends_with(scenario)).unwrap();
        rows(&std::fs::read_to_string(run.join(file)).unwrap())
    };
    let hot = table("hot-wallets", "summary.csv");
    assert_eq!(column(&hot, "strategy"), ["core", "loop", "cb"]);
    assert_eq!(column(&hot, "attempts"), column(&hot, "server_started"));
    assert_eq!(column(&hot, "committed")[1..], ["1200", "1200"]);
    assert!(number(&hot[0], "failed") > 240.0, "{hot:?}");
    assert!(table("hot-wallets", "errors.csv").iter().all(|error| error["code"] == "112"));

    for scenario in ["chunk-migration", "ddl-lock-timeout", "forbidden-operations", "lifetime-expiry", "unknown-commit"]
    {
        let errors: Vec<Row> = table(scenario, "errors.csv").into_iter().filter(|it| !it["code"].is_empty()).collect();
        assert!(!errors.is_empty(), "{scenario}");
        for error in errors {
            let code = format!("({})\n", error["code"]);
            lab.write("error.txt", &error["message"]).run("explain error.txt").exits(0).says(&code);
        }
    }

    let [manual, helper, backoff, queue] = table("retry-strategies", "summary.csv").try_into().unwrap();
    assert_eq!(queue["attempts"], queue["requests"]);
    let attempts = |row| number(row, "attempts");
    assert!((attempts(&backoff) / attempts(&helper) - 1.0).abs() < 0.3 && attempts(&helper) < attempts(&manual));

    let charges = table("double-charge", "summary.csv");
    let ledger: Vec<Row> = table("double-charge", "checks.csv")
        .into_iter()
        .filter(|it| it["name"] == "no order is charged twice")
        .collect();
    assert_eq!(column(&charges, "duplicated"), column(&ledger, "actual"));
    assert!(number(&charges[0], "duplicated") > 0.0 && column(&charges, "duplicated")[1..] == ["0", "0"]);
    assert!(number(&charges[2], "commit_retries") > 0.0, "the helper's commit retries are counted too");
}

macro_rules! without_its_cause {
    ($($test:ident: $name:literal $flags:literal, $from:literal => $to:literal, $check:literal;)*) => {$(
        #[test]
        fn $test() {
            let lab = Lab::on_cluster();
            let done = lab.edit($name, $from, $to).run(concat!("run ", $name, " ", $flags));
            assert!(matches!(done.code, Some(1 | 4)), "{done}");
            done.says($check);
        }
    )*};
}

without_its_cause! {
    writers_of_two_documents_do_not_conflict: "write-conflict" "", r#"add(first.db, "ann", 1)"# => r#"add(first.db, "dan", 1)"#,
        "✗ the second transaction to write a document fails at once";
    a_prompt_transaction_does_not_expire: "lifetime-expiry" "", r#"observe("the server's log line", idleUntilExpiry().msg);"# => "",
        "✗ the client learns of it only at its next call";
    an_index_elsewhere_refuses_nobody: "ddl-lock-timeout" "", "lab.db.wallets.createIndex" => "lab.db.other.createIndex",
        "✗ a new transaction is refused";
    a_smaller_transaction_is_one_entry: "oplog-split" "--set documents=10", "" => "", "✗ 20 MB commit as two entries";
    a_smaller_transaction_fits: "oversized-transaction" "--set share=0.02", "" => "", "✗ it fails with TransactionTooLargeForCache";
    outside_a_transaction_nothing_is_forbidden: "forbidden-operations" "", "() => operation(db)" => "() => what.includes('User') || operation(lab.db)",
        "✗ listCollections is refused";
    a_statement_without_a_concern_is_sent: "transaction-concerns" "", r#"add(db, "ann", 1, MAJORITY)"# => r#"add(db, "ann", 1)"#,
        "✗ the driver refuses a statement's own write concern";
    without_a_duplicate_nothing_is_swallowed: "swallowed-error" "", r#"() => db.customers.insertOne({ _id: "ann" })"# => "() => db.customers.insertOne({})", "✗ so with the error swallowed";
    with_its_session_no_write_escapes: "forgotten-session" "", r#"add(forgetful, "bob""# => r#"add(session.db, "bob""#,
        "✗ the write without the session escapes the abort";
    one_after_the_other_there_is_no_skew: "write-skew" "", r#"withdraw(second.db, skewed, "bob")"# => r#"(first.commitTransaction(), withdraw(second.db, skewed, "bob"))"#,
        "✗ both commit, and the couple is overdrawn";
    without_a_step_down_the_transaction_lives: "step-down" "", "  lab.stepDown();\n" => "", "✗ the new primary has never heard";
    a_replicated_commit_is_not_rolled_back: "rollback" "", r#"const secondaries = lab.kill("secondaries");"# => "const secondaries = lab.setParameter('ttlMonitorSleepSecs', 60);",
        "✗ after the failover it is gone";
    killing_a_secondary_stops_no_commit: "failover-under-load" "--strategy cb --requests 60", r#"kill("primary")"# => r#"kill("secondary")"#,
        "✗ commits stop until";
    an_index_elsewhere_aborts_nothing: "ddl-under-load" "--strategy core --duration 4s", "lab.db.wallets.createIndex" => "lab.db.other.createIndex",
        "✗ no transfer commits while it lasts";
    with_the_secondaries_up_no_commit_times_out: "unknown-commit" "", r#"lab.pause("secondaries")"# => "{ undo() {} }", "✗ ann: the commit times out";
    the_driver_hides_one_lost_reply: "lost-reply" "", "{ times: 2 }" => "{ times: 1 }", "✗ a lost reply is the same error";
    with_every_reply_rerun_charges_once: "double-charge" "--strategy rerun --requests 10 --clients 1 --set lostReplies=1", "" => "",
        "exists to show `exactly once` failing, but it did not fail";
    a_key_that_changes_protects_nothing: "idempotency-key" "--set key=stable --requests 10", "UUID(payment.order)" => "UUID()", "✗ exactly once";
    a_key_that_is_kept_protects: "key-retention" "", r#"() => !lab.db.keys.findOne({ _id: "order 2" })"# => r#"() => lab.db.keys.updateOne({ _id: "order 2" }, { $unset: { expires: 1 } }, { upsert: true })"#,
        "✗ one that arrives after its key has expired";
    a_relay_that_never_crashes_repeats_nothing: "outbox" "", "{ crash: true }" => "{}", "✗ a restarted relay sends its last batch again";
    an_uninterrupted_refund_pays_once: "compensation" "", "{ crash: true }" => "{}", "✗ a refund that is repeated pays twice";
    with_no_crash_before_the_checkpoint_nothing_is_paid_twice: "checkpoint" "", "      mayCrash();\n" => "", "✗ a checkpoint after the step pays twice";
    a_transfer_that_forgets_its_credit_is_caught: "hot-wallets" "--strategy cb --requests 10", "{ balance: amount }" => "{ balance: 0 }", "✗ the total is conserved";
    an_atomic_update_loses_nothing: "lost-update" "--set write=read-then-write",
        "{ $set: { balance: balance - amount } }" => "{ $inc: { balance: -amount } }",
        "exists to show `serializable` failing, but it did not fail";
    a_guard_that_changes_nothing_lets_the_last_seat_go_twice: "last-seat" "--set booking=guarded",
        "{ version: 1 }" => "{ version: 0 }", "✗ one ticket is sold";
    upserts_of_one_id_make_one_customer: "racing-upserts" "--set index=plain",
        "{ email: \"ann@" => "{ _id: \"ann@", "exists to show `serializable` failing, but it did not fail";
    without_the_report_there_is_no_anomaly: "read-only-anomaly" "--set guard=false",
        "() => report(session.db)" => "() => void report(session.db)",
        "exists to show `serializable` failing, but it did not fail";
    a_guard_that_changes_its_document_takes_the_lock: "idle-guard" "--set guard=set",
        "{ $set: { locked: true } }" => "{ $set: { locked: UUID() } }",
        "exists to show `serializable` failing, but it did not fail";
    far_away_a_strategy_that_never_retries_loses_transfers: "round-trips" "--strategy core --rtt 20ms --requests 10",
        "" => "", "✗ a strategy that retries or queues";
    without_a_cut_there_is_one_primary: "split-brain" "",
        "lab.partition(old)" => "{ undo() {} }", "✗ there are two primaries";
    with_a_majority_a_partition_loses_nothing: "partition-under-load" "--set w=1 --strategy cb",
        r#"w === "1" ? 1 : w"# => r#""majority""#, "exists to show `exactly once` failing, but it did not fail";
    on_one_shard_no_read_sees_half: "cross-shard-read" "",
        "export { cluster, setup } from \"./lib/shards.js\";" => "export { setup } from \"./lib/bank.js\";",
        "✗ with read concern local";
    before_the_prepare_nobody_waits: "two-phase-commit" "",
        "hangBeforeWritingDecision" => "hangBeforeWritingParticipantList", "✗ a snapshot read waits for the decision";
    on_one_shard_no_commit_takes_two_phases: "shard-key-choice" "--set key=kind --requests 10",
        r#"kind: "savings", customer: 0"# => r#"kind: "z", customer: 0"#, "✗ across two shards";
    a_document_that_stays_is_within_reach: "chunk-migration" "",
        r#"move("ann", lab.shards[1]);"# => "", "✗ a document that has moved";
    without_retries_requests_are_lost: "retry-strategies" "--strategy core --requests 20", "" => "", "✗ every request commits in the end";
}
