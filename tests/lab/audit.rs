//! The audit of the oplog.

use crate::support::{Lab, hot_wallets_with, number};

#[test]
fn a_commit_lost_by_a_rollback_is_found() {
    let lab = Lab::on_cluster();
    let exports = "
        export const load = { strategy: ['loop'], clients: 1, rate: 20, duration: 5000, writeConcern: { w: 1 } };
        export function meanwhile(lab) {
            const secondaries = lab.kill('secondaries');
            const before = lab.db.log.countDocuments();
            until('more commits are acknowledged', () => lab.db.log.countDocuments() > before + 2);
            lab.kill('primary');
            secondaries.undo();
        }
        export function transaction(db, request) { db.log.insertOne(request); }
        export const verify = (db, params, { committed, unknown }) =>
            observe('missing', [...committed].length - db.log.countDocuments());";
    hot_wallets_with(&lab, exports);
    lab.run("run s.js").exits(1).says("✗ exactly once").says("was acknowledged and is gone");
    let row = &lab.table("summary.csv")[0];
    assert!(number(row, "lost") >= 2.0);
    assert_eq!(row["lost"], lab.observed("missing"));
}

#[test]
fn unknown_requests_that_really_committed_are_counted() {
    let lab = Lab::on_cluster();
    let exports = "export const proxy = true; export const meanwhile = (lab) => lab.loseReplies('commitTransaction', { times: 4 });";
    hot_wallets_with(&lab, exports);
    lab.run("run s.js --strategy core --clients 1 --requests 5").exits(0);
    assert_eq!(
        [&lab.table("summary.csv")[0]["unknown"], &lab.observed("unknown requests that really committed")],
        ["2", "2"]
    );
}

#[test]
fn a_commit_that_changed_nothing_is_not_lost_and_a_large_one_is_not_a_duplicate() {
    let lab = Lab::on_cluster();
    let exports = "let calls = 0;
        export function transaction(db) {
            db.wallets.findOneAndUpdate({ _id: 0 }, { $inc: { balance: 0 } });
            if (++calls === 1) for (const _id of [1, 2]) db.large.insertOne({ _id, pad: 'x'.repeat(9e6) });
        }
        export const verify = (db) => check('both are there', db.large.countDocuments(), 2);";
    hot_wallets_with(&lab, exports);
    lab.run("run s.js --strategy cb --clients 1 --requests 3").exits(0).says("no request was duplicated");
    assert_eq!(lab.table("summary.csv")[0]["duplicated"], "0");
}
