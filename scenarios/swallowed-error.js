import { add, balance, Crash, crashes, NO_SUCH_TRANSACTION, START } from "./lib/bank.js";
import * as bank from "./lib/bank.js";

export const about =
  "The code catches a duplicate key and carries on: why does the commit fail, and the retry never end?";
export const codes = [251, 11000];

export function setup(db) {
  bank.setup(db);
  db.customers.insertOne({ _id: "ann" });
}

export function script(lab) {
  const session = lab.session("client");
  const { db } = session;
  const register = () => db.customers.insertOne({ _id: "ann" });

  session.startTransaction();
  add(db, "ann", 10);
  expectError("a duplicate key has no label", { code: 11000, label: null }, register);
  expectError("but it has killed the transaction, and the commit says to retry", NO_SUCH_TRANSACTION, () =>
    session.commitTransaction(),
  );

  let attempts = 0;
  function swallowing() {
    if (++attempts > 3) throw new Crash("left alone, the helper would go on for 120 s");
    add(db, "ann", 10);
    try {
      register();
    } catch (error) {
      if (error.code !== 11000) throw error;
    }
  }
  check(
    "so with the error swallowed, withTransaction runs on",
    crashes(() => session.withTransaction(swallowing)),
  );
  check("and nothing commits", balance(lab.db, "ann"), START);

  session.withTransaction(() => {
    add(db, "ann", 10);
    db.customers.updateOne({ _id: "ann" }, { $setOnInsert: { since: new Date() } }, { upsert: true });
  });
  check("an upsert raises no error to swallow, and commits", balance(lab.db, "ann"), START + 10);
}
