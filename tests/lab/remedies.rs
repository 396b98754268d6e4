//! Each remedy is given for its flaw, and the program holds once it follows it: `tests/programs/remedies.py`.

use shell_words::quote;

use crate::support::programs::on_python;
use crate::support::{Lab, column};

/// `line` is the command with its flags, and `words` are some of its remedy's.
fn follows(cause: &str, line: &str, words: &str) {
    let lab = Lab::for_programs();
    let program = on_python("tests/programs/remedies.py");
    let run = |way: &str| {
        let (command, flags) = line.split_once(' ').unwrap_or((line, ""));
        let [setup, serve] = ["setup".to_owned(), format!("serve {cause}")]
            .map(|name| quote(&format!("{program} {name} {way}")).into_owned());
        // A race makes many calls, and curl starts far sooner than Python.
        let flags = if command == "race" { format!("{flags} --serve {serve}") } else { flags.to_owned() };
        let caller = match command == "race" {
            true => "curl -fsS -X POST 127.0.0.1:{port}".to_owned(),
            false => format!("{program} {cause} {way}"),
        };
        lab.run(&format!("{command} --members 1 --setup {setup} {flags} -- {caller}"))
    };
    let done = run("flawed").exits(1);
    let remedies = lab.table("findings.csv").into_iter().map(|row| row["remedy"].clone()).collect::<Vec<_>>();
    assert!(remedies.iter().any(|remedy| remedy.contains(words)), "{done}");
    let rows = lab.table(if line.starts_with("app") { "app.csv" } else { "race.csv" });
    let mut causes = column(&rows, "cause");
    causes.retain(|cause| !cause.is_empty());
    causes.dedup();
    assert_eq!(causes, [cause], "{done}");
    run("fixed").exits(0);
}

macro_rules! remedies {
    ($($cause:ident: $line:literal, $words:literal;)*) => {$(
        #[test]
        fn $cause() {
            follows(&stringify!($cause).replace('_', "-"), $line, $words);
        }
    )*};
}

remedies! {
    commit_run_again: "app --faults commit-timeout", "wallets.balance";
    write_outside_transaction: "app --faults aborted-commit", "wallets.balance";
    insert_repeated: "app --faults lost-write-reply", "orders";
    update_repeated: "app --faults lost-write-reply,lost-commit-reply", "wallets.balance";
    effect_repeated: "app --faults write-conflict --effects 'cat mail.log'", "A retry repeated";
    effect_missed: "app --faults crash --effects 'cat mail.log'", "The work was recorded";
    no_key: "app --faults resend", "wallets.balance";
    no_key_no_transaction: "app --faults resend", "wallets.balance";
    key_stored_apart: "app --faults crash", "wallets.balance";
    statement_error_swallowed: "app --faults write-conflict", "wallets.balance";
    commit_error_swallowed: "app --faults aborted-commit", "wallets.balance";
    write_error_swallowed: "app --faults lost-write", "wallets.balance";
    state_kept_across_retries: "app --faults write-conflict", "The retry did not do";
    unknown_taken_for_failure: "app --faults commit-timeout", "orders.status";
    no_retry: "app --tests --faults write-conflict", "Correct code hides this fault";
    never_ends: "app --faults write-conflict --timeout 5s", "Bound the retries";
    read_error_swallowed: "app --faults failed-read", "wallets";
    read_from_secondary: "app --faults stale-read,commit-timeout", "wallets";
    below_majority: "app --faults rollback,lost-write", "orders";
    writes_apart: "app --faults lost-write,lost-commit", "orders.insertOne and wallets.updateOne";
    duplicate_key_swallowed: "race", "orders";
    duplicate_key_uncaught: "race", "orders";
    deleted_meanwhile: "race", "posts";
    no_unique_index: "race", "users.name";
    limit_by_count: "race --switches 1", "guests.room";
    written_back_whole: "race", "wallets.b";
    stale_value: "race", "wallets.balance";
    condition_not_in_filter: "race", "seats.left";
    read_outside_transaction: "race", "wallets.balance";
    counter_beside_items: "race --switches 1", "posts.likes";
    parent_deleted: "race --switches 1", "comments.post";
    upsert_after_delete: "race", "posts";
    write_skew: "race --switches 1", "wallets.balance";
    lease_not_fenced: "race --switches 1 --faults stall", "owner and until in seats";
    deadlock: "race --switches 1 --timeout 5s", "Take locks in one order";
}
