//! What `lab explain` says.

use itertools::Itertools;

use super::{Block, Mark, Marked, Table};
use crate::explain::{Cause, Findings, Group, KnownError, Recognised};
use crate::text::{counted, thousands};

const MOST_ROWS: usize = 10;
const LIMITS: &str = "At the default level, a log has only what took over 100 ms, expiries and elections. A write conflict \
    (112), a lock timeout (24) and a duplicate key take a few milliseconds, so most are not in it, and its counts are \
    lower bounds. To log every operation for a while: db.setProfilingLevel(0, { slowms: -1 })";

fn title(error: &KnownError) -> String {
    match (error.code, error.key) {
        (Some(code), _) => format!("{} ({code})", error.names[0]),
        (None, key) => format!("A {key} error"),
    }
}

fn scenarios(names: &[&str]) -> Option<String> {
    (!names.is_empty()).then(|| format!("see it: lab run {}", names.join(" ")))
}

pub fn explained_error(Recognised { error, code, label, shows_a_transaction }: &Recognised) -> Vec<Block> {
    let unknown = code.map(|code| format!("lab does not know the error {code}, but its label says what to do."));
    let heading = error.map(title).or(label.map(|label| label.name.to_owned())).unwrap_or_default();
    let meaning = error.map(|error| format!("{}.", error.meaning)).or(unknown);
    let run_again = match (label, error) {
        (Some(label), _) => {
            Some(format!("It has {}. {}. Run again: {}.", label.name, label.meaning, lowered(label.run_again)))
        }
        (None, Some(error)) if let Some(outside) = error.outside_a_transaction.filter(|_| !shows_a_transaction) => {
            Some(format!("{outside}. If it was in a transaction, run again: {}.", lowered(error.run_again)))
        }
        (None, error) => error.map(|error| format!("Run again: {}.", lowered(error.run_again))),
    };
    let causes = error.iter().flat_map(|error| &error.causes).zip(1..).map(|(it, number)| {
        let details = [format!("remedy: {}", lowered(it.remedy))]
            .into_iter()
            .chain(scenarios(&it.scenarios))
            .chain(it.command.map(|it| format!("see what your own code does: {it}")))
            .collect();
        Marked { details, ..Mark::Note.on(format!("{number}. {}", it.cause)) }
    });
    let mut blocks = vec![Block::Title(heading), Block::Text(meaning.into_iter().chain(run_again).collect())];
    blocks.extend(error.map(|_| Block::Heading("Causes, the likeliest first".to_owned())));
    blocks.push(Block::Marks(causes.collect()));
    blocks
}

fn lowered(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_lowercase).chain(text.chars().skip(1)).collect()
}

pub fn explained_log(log: &Findings) -> Vec<Block> {
    let time =
        |ms| jiff::Timestamp::from_millisecond(ms).map(|it| it.strftime("%F %T").to_string()).unwrap_or_default();
    let span =
        log.span.map(|(first, last)| format!(", from {} to {} UTC", time(first), time(last))).unwrap_or_default();
    let transactions: u64 = log.groups.values().map(|group| group.transactions).sum();
    let mut lines = vec![format!(
        "The log mentions {} in {}{span}.",
        counted(transactions, "transaction"),
        counted(log.entries, "line")
    )];
    let unread = counted(log.unread_lines, "line");
    if log.unread_lines > 0 {
        lines.push(format!("Left out: {unread}, cut short or not from a server's log."));
    }
    let mut blocks = vec![Block::Text(lines)];
    for (cause, groups) in &log.groups.iter().chunk_by(|((cause, ..), _)| cause) {
        let groups =
            groups.sorted_by_key(|(_, group)| std::cmp::Reverse(group.transactions + group.incidents)).collect_vec();
        let sum = |count: fn(&Group) -> u64| groups.iter().map(|(_, group)| count(group)).sum::<u64>();
        blocks.push(Block::Marks(vec![finding(
            cause,
            sum(|it| it.transactions),
            sum(|it| it.incidents),
            sum(|it| it.later_251),
        )]));
        let named = groups
            .iter()
            .filter(|((_, application, on), it)| it.transactions > 0 || !application.is_empty() || !on.is_empty());
        let rows = named.clone().take(MOST_ROWS).map(|((_, application, collection), group)| {
            let known = |name: &String| if name.is_empty() { "(not logged)".to_owned() } else { name.clone() };
            let count = |count| if count > 0 { thousands(count) } else { String::new() };
            let longest = count(group.longest_ms.unsigned_abs());
            vec![known(application), known(collection), count(group.transactions), count(group.incidents), longest]
        });
        blocks.push(Block::Table(
            Table::new(["application", "collection", "transactions", "waits", "longest ms"], rows).tidy(),
        ));
        let more = named.count().saturating_sub(MOST_ROWS);
        if more > 0 {
            blocks.push(Block::line(format!("and {more} smaller groups")));
        }
    }
    blocks.push(Block::line(LIMITS));
    blocks
}

fn finding(cause: &Cause, transactions: u64, incidents: u64, later_251: u64) -> Marked {
    let these = counted(transactions, "transaction");
    let times = if incidents == 1 { "once".to_owned() } else { counted(incidents, "time") };
    let around = |what: &str| if transactions > 0 { format!("; {these} {what}") } else { String::new() };
    let (mark, text, advice, names): (_, _, _, &[&str]) = match cause {
        Cause::Lifetime => (
            Mark::Bad,
            format!("{these} ran past the lifetime limit"),
            "The server aborts such a one. The client gets 251 at its next call, or 290 in one that is running. Move slow work out of the transaction.".into(),
            &["lifetime-expiry"],
        ),
        Cause::WaitingDdl => (
            Mark::Bad,
            format!("an index build or other DDL waited for a lock {times}{}", around("ended meanwhile")),
            "While it waits behind an open transaction, new ones on that collection get LockTimeout (24).".into(),
            &["ddl-lock-timeout"],
        ),
        Cause::PrimaryChange => (
            Mark::Bad,
            format!("the primary changed at least {times}{}", around("failed soon after, most likely for that reason")),
            "Every open transaction is lost, and gets 251 or 10107. Run the whole transaction again.".into(),
            &["step-down"],
        ),
        Cause::Error(code, name) => {
            (Mark::Bad, format!("{these} met {name} ({code})"), format!("more: lab explain {code}"), &[])
        }
        Cause::RefusedInsert => (
            Mark::Bad,
            format!("{these} had an insert refused"),
            "The log leaves out its code. That is usually a duplicate key: lab explain 11000".to_owned(),
            &["swallowed-error"],
        ),
        Cause::WaitingWrite => (
            Mark::Bad,
            format!("a write outside any transaction waited for a document {times}"),
            "An open transaction held it, or it is very hot. If the transaction then expired, the write may lack its session.".into(),
            &["forgotten-session"],
        ),
        Cause::FirstErrorUnlogged => (
            Mark::Doubt,
            format!("{these} met 251, and the error before that is not in this log"),
            "That is usually a quick one which the code caught. More: lab explain 251".into(),
            &["swallowed-error"],
        ),
        Cause::Aborted => (Mark::Doubt, format!("{these} ended in an abort, and the log does not say why"), String::new(), &[]),
        Cause::Slow => (Mark::Note, format!("{these} with no error in the log"), String::new(), &[]),
    };
    let behind = (later_251 > 0 && *cause != Cause::FirstErrorUnlogged)
        .then(|| format!("This is the first error behind a later 251 in {}.", counted(later_251, "transaction")));
    let details = behind.into_iter().chain(Some(advice).filter(|it: &String| !it.is_empty())).chain(scenarios(names));
    Marked { details: details.collect(), ..mark.on(text) }
}
