import { add, balance, CONFLICT, START } from "./lib/bank.js";
import * as bank from "./lib/bank.js";

export const about = "An idempotency key protects only while it is kept: a late duplicate, and two copies at once.";
export const codes = [112];

const DAY = 24 * 3600 * 1000;

export function setup(db) {
  bank.setup(db);
  db.keys.createIndex({ expires: 1 }, { expireAfterSeconds: 0 });
}

function charge(db, key, wallet, retention) {
  if (db.keys.findOne({ _id: key })) return;
  db.keys.insertOne({ _id: key, expires: new Date(Date.now() + retention) });
  add(db, wallet, -100);
}

export function script(lab) {
  const caller = lab.session("caller");
  const send = (...payment) => caller.withTransaction(() => charge(caller.db, ...payment));
  // The server looks for expired documents once a minute by default.
  lab.setParameter("ttlMonitorSleepSecs", 1);

  send("order 1", "ann", DAY);
  send("order 1", "ann", DAY);
  check("a duplicate is ignored while its key is kept", balance(lab.db, "ann"), START - 100);

  send("order 2", "bob", 500);
  until("the key expires", () => !lab.db.keys.findOne({ _id: "order 2" }), 90_000);
  send("order 2", "bob", 500);
  check("one that arrives after its key has expired is applied again", balance(lab.db, "bob"), START - 200);

  send("order 1", "ann", DAY);
  check("a key kept longer than any caller retries still protects", balance(lab.db, "ann"), START - 100);

  const twin = lab.session("its twin");
  caller.startTransaction();
  twin.startTransaction();
  charge(caller.db, "order 3", "cat", DAY);
  expectError("two copies at once both miss the key, and the second conflicts on it", CONFLICT, () =>
    charge(twin.db, "order 3", "cat", DAY),
  );
  twin.abortTransaction();
  caller.commitTransaction();
  twin.withTransaction(() => charge(twin.db, "order 3", "cat", DAY));
  check("its retry finds the key, so they are applied once", balance(lab.db, "cat"), START - 100);
}
