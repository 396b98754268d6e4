import { add, balance, CONFLICT, START } from "./lib/bank.js";

export const about =
  "Two transactions each check a rule, both commit, and the rule is broken: snapshots do not prevent it.";
export const codes = [112];
export { setup } from "./lib/bank.js";

// The rule: a couple's wallets may go below zero one by one, but not together.
const AMOUNT = 1.5 * START;
const SNAPSHOT = { readConcern: { level: "snapshot" }, writeConcern: { w: "majority" } };
const total = (db, couple) => balance(db, couple[0]) + balance(db, couple[1]);

function withdraw(db, couple, from, { shared = "" } = {}) {
  if (total(db, couple) < AMOUNT) return false;
  // A read takes no lock. Writing a document that the other must write too makes them meet.
  if (shared) db.wallets.updateOne({ _id: shared }, { $inc: { version: 1 } });
  add(db, from, -AMOUNT);
  return true;
}

export function script(lab) {
  const first = lab.session("first");
  const second = lab.session("second");

  const skewed = ["ann", "bob"];
  first.startTransaction(SNAPSHOT);
  second.startTransaction(SNAPSHOT);
  check(
    "each finds enough money",
    [withdraw(first.db, skewed, "ann"), withdraw(second.db, skewed, "bob")],
    [true, true],
  );
  first.commitTransaction();
  second.commitTransaction();
  check("both commit, and the couple is overdrawn", total(lab.db, skewed), 2 * START - 2 * AMOUNT);

  const guarded = ["cat", "dan"];
  const guard = { shared: "cat" };
  first.startTransaction(SNAPSHOT);
  second.startTransaction(SNAPSHOT);
  withdraw(first.db, guarded, "cat", guard);
  expectError("writing a shared document makes the second conflict", CONFLICT, () =>
    withdraw(second.db, guarded, "dan", guard),
  );
  second.abortTransaction();
  first.commitTransaction();
  check(
    "its retry sees the first, and refuses",
    second.withTransaction(() => withdraw(second.db, guarded, "dan", guard), SNAPSHOT),
    false,
  );
  check("the rule holds", total(lab.db, guarded), 2 * START - AMOUNT);
}
