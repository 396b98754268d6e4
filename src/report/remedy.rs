//! What to do about each cause of a finding.

use itertools::Itertools;

use crate::results::Cause::{self, *};
use crate::results::{RaceOutcome, RaceStep, StepKind};

pub fn of_race(outcome: RaceOutcome, steps: &[RaceStep]) -> Option<&'static str> {
    let is_write = |step: &&RaceStep| matches!(step.kind, StepKind::Insert | StepKind::Update | StepKind::Delete);
    let (writes, mut reads) =
        (steps.iter().filter(is_write).collect_vec(), steps.iter().filter(|step| step.kind == StepKind::Read));
    let inserts =
        writes.iter().filter(|step| step.kind == StepKind::Insert).unique_by(|step| (&step.actor, &step.collection));
    let was_looked_for = |name: &&String| {
        steps
            .iter()
            .any(|step| step.collection == **name && (step.kind == StepKind::Read || step.command.contains('$')))
    };
    let both_inserted = inserts.map(|step| &step.collection).duplicates().any(|name| was_looked_for(&name));
    let in_transactions = writes.iter().all(|step| step.in_transaction);
    let reads_what_it_writes = |write: &&RaceStep| {
        steps
            .iter()
            .any(|it| it.kind == StepKind::Read && (&it.actor, &it.collection) == (&write.actor, &write.collection))
    };
    Some(match outcome {
        RaceOutcome::Serial | RaceOutcome::GaveUp => return None,
        RaceOutcome::Diverged => "make each actor send the same commands whenever it gets the same replies.",
        RaceOutcome::Hung => {
            "take locks in one order, give a wait a limit, and pass the session to every call in a transaction."
        }
        RaceOutcome::Race if both_inserted && in_transactions => {
            "each saw no document, and each inserted its own. Put a unique index on the key that they looked for; or, for \
             a limit, have every transaction also change one shared document, so that they conflict."
        }
        RaceOutcome::Race if both_inserted => {
            "each saw no document, and each inserted its own. Put a unique index on the key that they looked for; or, for \
             a limit, take from a counter with one atomic update whose filter has the limit."
        }
        RaceOutcome::Race if in_transactions && reads.any(|step| !step.in_transaction) => {
            "a read is outside the transaction. Make it inside, with the session."
        }
        RaceOutcome::Race if in_transactions => {
            "transactions conflict only if both change the same document. Have each also change one shared document, \
             as with $inc on a version; an update that changes nothing takes no lock."
        }
        RaceOutcome::Race
            if writes.iter().map(|step| &step.actor).all_unique() && writes.iter().any(reads_what_it_writes) =>
        {
            "the value was stale when it was written. Make it one atomic update, with $inc or $push, and with the \
             condition in its filter."
        }
        RaceOutcome::Race => "another actor came between steps that belong together. Put them in one transaction.",
    })
}

pub fn of_app(cause: Cause) -> &'static str {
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
    }
}
