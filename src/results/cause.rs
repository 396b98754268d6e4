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
        EffectMissed = "effect-missed",
        NoKey = "no-key",
        NoKeyNoTransaction = "no-key-no-transaction",
        KeyStoredApart = "key-stored-apart",
        StatementErrorSwallowed = "statement-error-swallowed",
        CommitErrorSwallowed = "commit-error-swallowed",
        WriteErrorSwallowed = "write-error-swallowed",
        StateKeptAcrossRetries = "state-kept-across-retries",
        UnknownTakenForFailure = "unknown-taken-for-failure",
        NoRetry = "no-retry",
        NeverEnds = "never-ends",
        NotComparable = "not-comparable",
        NotRepeatable = "not-repeatable",
        ReadErrorSwallowed = "read-error-swallowed",
        ReadFromSecondary = "read-from-secondary",
        BelowMajority = "below-majority",
        WritesApart = "writes-apart",
        DuplicateKeySwallowed = "duplicate-key-swallowed",
        DuplicateKeyUncaught = "duplicate-key-uncaught",
        DeletedMeanwhile = "deleted-meanwhile",
        NoUniqueIndex = "no-unique-index",
        LimitByCount = "limit-by-count",
        WrittenBackWhole = "written-back-whole",
        StaleValue = "stale-value",
        ConditionNotInFilter = "condition-not-in-filter",
        ReadOutsideTransaction = "read-outside-transaction",
        CounterBesideItems = "counter-beside-items",
        ParentDeleted = "parent-deleted",
        UpsertAfterDelete = "upsert-after-delete",
        WriteSkew = "write-skew",
        LeaseNotFenced = "lease-not-fenced",
        Deadlock = "deadlock",
    }
}

/// "`evidence`: the remedy." `evidence` says where the trace shows the cause.
pub fn remedy(cause: Option<Cause>, evidence: &str) -> Option<String> {
    cause.map(
        |cause| if evidence.is_empty() { advice(cause).to_owned() } else { format!("{evidence}: {}", advice(cause)) },
    )
}

fn advice(cause: Cause) -> &'static str {
    use Cause::*;
    match cause {
        CommitRunAgain => {
            "the commit had landed. On UnknownTransactionCommitResult send only the commit again, as the driver's \
             transaction helper does, or store a key that is the same on every try in the same transaction."
        }
        WriteOutsideTransaction => {
            "a retry repeated a write that is outside the transaction. Pass the session to every call in it."
        }
        InsertRepeated => {
            "the insert had happened. Give it a key that is the same on every try, such as its _id, and take a \
             duplicate key for success."
        }
        UpdateRepeated => {
            "the write had happened. Make it record a key that is the same on every try, and skip a document that has \
             it, as with the filter {applied: {$ne: key}} and $push: {applied: key}. Or use a transaction that stores the key."
        }
        EffectRepeated => {
            "a retry repeated something that MongoDB cannot undo. Move it out of the transaction's callback, record it \
             in an outbox, and give the other side a key by which it can drop a repeat."
        }
        EffectMissed => {
            "the work was recorded, and its effect never followed. Keep it in an outbox until the other side has confirmed it."
        }
        NoKey => {
            "a caller who gets no answer, or an error, will call again. Take a key from the caller, store it in the same \
             transaction as the work, and do nothing if it is there."
        }
        NoKeyNoTransaction => {
            "a caller who gets no answer, or an error, will call again. Take a key from the caller, make it part of the \
             write itself, as an _id or in the filter, and do nothing if it is there."
        }
        KeyStoredApart => {
            "the first call stopped half-way, and the second took the work for done. Store the key and do the work in \
             one transaction."
        }
        StatementErrorSwallowed => {
            "a failed statement kills its transaction. Let the error out, and run the whole transaction again."
        }
        CommitErrorSwallowed => {
            "it reported success without an acknowledged commit. Retry by the error's label, as the driver's \
             transaction helper does, or report the failure."
        }
        WriteErrorSwallowed => {
            "it reported success although a write failed. Send the write again, or report the failure."
        }
        StateKeptAcrossRetries => {
            "the retry did not do what the first try did. Compute everything inside the callback from what it reads, \
             and change no variable from outside it."
        }
        UnknownTakenForFailure => {
            "the write had landed, and the program took its error for a failure. Send the commit again, or read the \
             data back, before you record an outcome."
        }
        NoRetry => {
            "correct code hides this fault. Run the transaction through the driver's helper, which retries by the error's label."
        }
        NeverEnds => {
            "bound the retries, and abort a transaction before you wait on what it wrote. If it is only slow, or the \
             driver's own timeout is longer, raise --timeout."
        }
        NotComparable => {
            "if the difference is harmless, such as a log of tries, leave it out with --ignore or --ignore-field; or judge it with --verify."
        }
        NotRepeatable => "make the program send the same commands on every run.",
        ReadErrorSwallowed => "a read that failed was taken for an answer. Read again, or report the failure.",
        ReadFromSecondary => {
            "a secondary may not have the call's own writes yet. Read from the primary, or write and read in one causally \
             consistent session."
        }
        BelowMajority => "a failover can undo such a write after it was acknowledged. Write with w: \"majority\".",
        WritesApart => "the call stopped between writes that belong together. Put them in one transaction.",
        DuplicateKeySwallowed => {
            "error 11000 was swallowed. Try again with the next number, or draw it from a counter; or else report the failure."
        }
        DuplicateKeyUncaught => "error 11000 was not caught. Answer as you do when the lookup finds the document.",
        DeletedMeanwhile => "the document was deleted after it had been found. Answer as you do when it is not found.",
        NoUniqueIndex => {
            "each saw no document, and each inserted its own. If there may be only one, put a unique index on those fields, \
             and take a duplicate key as you take finding the document."
        }
        LimitByCount => {
            "each counted the documents, and each added one. Keep the count in one document. In the insert's transaction, \
             raise it with an update that has the limit in its filter, and go on only if that matched."
        }
        WrittenBackWhole => "a whole document was written back. $set only the fields that changed.",
        StaleValue => {
            "the value was stale when it was written. Make it one atomic update, as with $inc or $push; or put the value \
             that was read in the filter, and start again if nothing matches."
        }
        ConditionNotInFilter => {
            "what was read no longer held. Make it one atomic update with the condition in its filter, and go on only if \
             that matched."
        }
        ReadOutsideTransaction => "the read is outside the transaction. Make it inside, with the session.",
        CounterBesideItems => {
            "a counter is kept beside its items. Change both in one transaction, and the counter with $inc, by the number \
             of items that really changed."
        }
        ParentDeleted => {
            "the child has no parent. Make each of the two a transaction, and have the one that adds the child also change \
             the parent, as with $inc on a version, so that they conflict."
        }
        UpsertAfterDelete => {
            "the upsert brought a deleted document back. Leave out upsert, and fail if nothing matches."
        }
        WriteSkew => {
            "transactions conflict only if both change the same document. Have each also change one shared document, as \
             with $inc on a version; an update that changes nothing takes no lock."
        }
        LeaseNotFenced => {
            "its lease had run out, and another had taken it. Put the lease's owner in the filter of the write that ends the \
             work, in the same transaction as the work, and do nothing if that does not match."
        }
        Deadlock => {
            "take locks in one order, give a wait a limit, and pass the session to every call in a transaction."
        }
    }
}
