//! The mistakes behind findings, and what to do about each.

use serde::{Deserialize, Serialize};

use super::words::words;

words! {
    Cause {
        CommitRunAgain = "commit-run-again",
        WriteOutsideTransaction = "write-outside-transaction",
        InsertRepeated = "insert-repeated",
        UpdateRepeated = "update-repeated",
        EffectRepeated = "effect-repeated",
        EffectWithoutKey = "effect-without-key",
        EffectMissed = "effect-missed",
        NoKey = "no-key",
        NoKeyNoTransaction = "no-key-no-transaction",
        KeyStoredApart = "key-stored-apart",
        StatementErrorSwallowed = "statement-error-swallowed",
        CommitErrorSwallowed = "commit-error-swallowed",
        WriteErrorSwallowed = "write-error-swallowed",
        StateKeptAcrossRetries = "state-kept-across-retries",
        UnknownTakenForFailure = "unknown-taken-for-failure",
        ErrorTakenForRefusal = "error-taken-for-refusal",
        RetryRefused = "retry-refused",
        NoRetry = "no-retry",
        NeverEnds = "never-ends",
        NotComparable = "not-comparable",
        NotRepeatable = "not-repeatable",
        ReadErrorSwallowed = "read-error-swallowed",
        FailsOpen = "fails-open",
        ReadFromSecondary = "read-from-secondary",
        BelowMajority = "below-majority",
        WritesApart = "writes-apart",
        FileBesideWrite = "file-beside-write",
        DuplicateKeySwallowed = "duplicate-key-swallowed",
        DuplicateKeyUncaught = "duplicate-key-uncaught",
        DeletedMeanwhile = "deleted-meanwhile",
        ConflictUncaught = "conflict-uncaught",
        NoUniqueIndex = "no-unique-index",
        LimitByCount = "limit-by-count",
        CheckBeforeInsert = "check-before-insert",
        LastTwoRemoved = "last-two-removed",
        WrittenBackWhole = "written-back-whole",
        StaleValue = "stale-value",
        StaleSave = "stale-save",
        ConditionNotInFilter = "condition-not-in-filter",
        ReadOutsideTransaction = "read-outside-transaction",
        CounterBesideItems = "counter-beside-items",
        ParentDeleted = "parent-deleted",
        UpsertAfterDelete = "upsert-after-delete",
        SaveAfterDelete = "save-after-delete",
        NotAtomic = "not-atomic",
        WriteSkew = "write-skew",
        LeaseNotFenced = "lease-not-fenced",
        Deadlock = "deadlock",
    }
}

/// `evidence` says where the trace shows the cause: "wallets.balance, at wallets.updateOne(…)".
pub fn remedy(cause: Cause, evidence: &str) -> String {
    let subject = evidence.split_once(", at ").map_or(evidence, |(subject, _)| subject);
    // The earliest runs saved no evidence.
    advice(cause).replacen("{}", if subject.is_empty() { "the data" } else { subject }, 1)
}

/// For where no line of source stands above it.
pub fn remedy_with_its_command(cause: Cause, evidence: &str) -> String {
    let command = evidence.split_once(", at ").map(|(_, command)| format!("at {command}: "));
    command.unwrap_or_default() + &remedy(cause, evidence)
}

/// `{}` stands for the fields and their collection.
fn advice(cause: Cause) -> &'static str {
    use Cause::*;
    match cause {
        CommitRunAgain => {
            "The commit of the write to {} had landed. On UnknownTransactionCommitResult send only the commit again, as \
             the driver's transaction helper does, or store a key that is the same on every try in the same transaction."
        }
        WriteOutsideTransaction => {
            "A retry repeated this write to {}, which is outside the transaction. Pass the session to every call in \
             it."
        }
        InsertRepeated => {
            "The insert into {} had happened. Give it a key that is the same on every try, such as its _id, and take \
             a duplicate of that key for success."
        }
        UpdateRepeated => {
            "The write to {} had happened before it was sent again. Do not send it again yourself. Make it in a \
             transaction, and leave the retries to the driver's withTransaction."
        }
        EffectRepeated => {
            "A retry repeated something that MongoDB cannot undo. Move it out of the transaction's callback, record \
             it in an outbox, and give the other side a key by which it can drop a repeat."
        }
        EffectWithoutKey => {
            "Each new try repeats something that MongoDB cannot undo. Give the other side a key that is the same on \
             every try, by which it can drop a repeat."
        }
        EffectMissed => {
            "The work was recorded, and its effect never followed. Keep it in an outbox until the other side has \
             confirmed it."
        }
        NoKey => {
            "A caller who gets no answer, or an error, will call again, which repeats the write to {}. Take a key \
             from the caller, store it in the same transaction as the work, and do nothing if it is there."
        }
        NoKeyNoTransaction => {
            "A caller who gets no answer, or an error, will call again, which repeats the write to {}. Take a key \
             from the caller, make it part of the write itself, as an _id or in the filter, and do nothing if it is \
             there."
        }
        KeyStoredApart => {
            "The first call stopped before its write to {}, and the second took the work for done. Store the key and \
             do the work in one transaction."
        }
        StatementErrorSwallowed => {
            "The write to {} failed, which kills its transaction. Let the error out, and run the whole transaction \
             again."
        }
        CommitErrorSwallowed => {
            "It reported success, although the commit of its write to {} was not acknowledged. Retry by the error's \
             label, as the driver's transaction helper does, or report the failure."
        }
        WriteErrorSwallowed => {
            "It reported success although the write to {} failed. Send the write again, or report the failure."
        }
        StateKeptAcrossRetries => {
            "The retry did not do what the first try did. Compute everything inside the callback from what it reads, \
             and change no variable from outside it."
        }
        UnknownTakenForFailure => {
            "A write had landed, and the program took its error for a failure. Send the commit again, or read the \
             data back, before you record an outcome in {}."
        }
        ErrorTakenForRefusal => {
            "The write to {} had landed, and its error was answered with a 4xx, which says that nothing was done. \
             Answer an error of the database with a 5xx."
        }
        RetryRefused => {
            "The retry met what its own first try had written to {}. Store a key that is the same on every try with \
             the write, and take finding that key for success."
        }
        NoRetry => {
            "Correct code hides this fault. Run the transaction through the driver's helper, which retries by the \
             error's label."
        }
        NeverEnds => {
            "Bound the retries, and abort a transaction before you wait on what it wrote. If it is only slow, or the \
             driver's own timeout is longer, raise --timeout."
        }
        NotComparable => {
            "If the difference is harmless, such as a log of tries, leave it out with --ignore or --ignore-field; or \
             judge it with --verify."
        }
        NotRepeatable => "Make the program send the same commands on every run.",
        ReadErrorSwallowed => "A read of {} that failed was taken for an answer. Read again, or report the failure.",
        FailsOpen => "A check of {} that could not be made let the request through. Refuse it when that read fails.",
        ReadFromSecondary => {
            "A secondary may not have the call's own writes to {} yet. Read from the primary, or write and read in \
             one causally consistent session."
        }
        BelowMajority => "A failover can undo this write to {} after it was acknowledged. Write with w: \"majority\".",
        WritesApart => {
            "The call can stop between writes that belong together: {}. Put them in one withTransaction, and pass \
             its session to each."
        }
        FileBesideWrite => {
            "GridFS refuses transactions. Upload first, and store the file's id last. After an error, delete the file \
             unless its id turns out to be stored."
        }
        DuplicateKeySwallowed => {
            "Error 11000 in {} was swallowed. Report the failure. If the key is a number that the call has counted, \
             it may try again with the next one."
        }
        DuplicateKeyUncaught => {
            "Error 11000 in {} was not caught. Answer as you do when the lookup finds the document."
        }
        DeletedMeanwhile => {
            "The document in {} was deleted after it had been found. If this command matches nothing, stop, and \
             answer as you do when it is not found."
        }
        ConflictUncaught => {
            "Another request changed {} first, and the error from that was not caught. Start again from the read, as \
             the driver's transaction helper does, or answer 409."
        }
        NoUniqueIndex => {
            "Each saw no such document, and each stored its own. Put a unique index on {}, a partial one if the rule \
             is only for some values, and take a duplicate key as you take finding the document."
        }
        LimitByCount => {
            "Each counted the documents by {}, and each added one. Keep the count in one document. In the insert's \
             transaction, raise it with an update that has the limit in its filter, and go on only if that matched."
        }
        CheckBeforeInsert => {
            "Each checked {} before the other had added to it. Both must write one document, in a transaction: first \
             $inc a version in the document that they are about, and then check and insert. A transaction without \
             that write does not help."
        }
        LastTwoRemoved => {
            "Each saw in {} that another document would remain, and each removed one. Both must write one document, \
             in a transaction: first $inc a version in the document that the two belong to, and then check and \
             remove."
        }
        WrittenBackWhole => {
            "This writes back {} as it was read, although another request has changed it. $set only the fields that \
             changed."
        }
        StaleValue => {
            "This writes {} from what was read earlier. Use $inc, $push or $addToSet, and take the new value from \
             findOneAndUpdate. Or put the old value in the filter, and start again if nothing matches."
        }
        StaleSave => {
            "This save writes {} from what was read earlier. In its place, send a findOneAndUpdate of only what \
             changes, with $inc, $push or $addToSet where the new value depends on the old, and use the document \
             that it returns."
        }
        ConditionNotInFilter => {
            "What was read of {} no longer held at this write. Put the condition in the write's filter, and go on \
             only if that matched."
        }
        ReadOutsideTransaction => "This read of {} is outside the transaction. Make it inside, with the session.",
        CounterBesideItems => {
            "The counter {} is kept beside its items. Change both in one transaction, and the counter with $inc, by \
             the number of items that really changed."
        }
        ParentDeleted => {
            "The parent that {} refers to was deleted meanwhile. Make each of the two a transaction, and have the \
             one that adds the child also change the parent, as with $inc on a version, so that they conflict."
        }
        UpsertAfterDelete => {
            "The upsert brought a deleted document back into {}. Leave out upsert, and fail if nothing matches."
        }
        SaveAfterDelete => {
            "This save inserts the document into {} again if it has been deleted. In its place, send an update by \
             _id, and fail if nothing matches."
        }
        NotAtomic => {
            "Both write one document in {}, and one came between the other's commands. Put each request's reads and \
             writes in one withTransaction, and pass its session to each."
        }
        WriteSkew => {
            "Each read what the other then changed, such as {}. Both must write one document, in a transaction, as \
             with $inc on a version. Transactions conflict only then, and an update that changes nothing takes no \
             lock."
        }
        LeaseNotFenced => {
            "Its lease, {}, had run out, and another had taken it. Put the lease's owner in the filter of the write \
             that ends the work, in the same transaction as the work, and do nothing if that does not match."
        }
        Deadlock => {
            "Take locks in one order, give a wait a limit, and pass the session to every call in a transaction."
        }
    }
}
