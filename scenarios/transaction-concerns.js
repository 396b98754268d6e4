import { add, balance, MAJORITY, START, UNKNOWN } from "./lib/bank.js";

export const about =
  "Read concern, write concern and read preference belong to the transaction, not to its statements.";
export const codes = [64, 72];
export { setup } from "./lib/bank.js";

export function script(lab) {
  const session = lab.session("client");
  const { db } = session;

  session.startTransaction();
  expectError("the driver refuses a statement's own write concern", { kind: "client" }, () =>
    add(db, "ann", 1, MAJORITY),
  );
  expectError("and its own read concern", { kind: "client" }, () =>
    db.wallets.findOne({}, null, { readConcern: { level: "majority" } }),
  );
  expectError("sent raw, the server refuses it", { code: 72, label: null }, () =>
    db.runCommand({ insert: "wallets", documents: [{ _id: "eve" }], ...MAJORITY }),
  );
  session.abortTransaction();

  session.startTransaction({ readPreference: "secondary" });
  expectError("a transaction cannot read from a secondary", { kind: "client" }, () => balance(db, "ann"));
  session.abortTransaction();

  const paused = lab.pause("secondaries");
  session.startTransaction({ readPreference: "primary", writeConcern: { w: "majority", wtimeout: 500 } });
  check("a statement does not wait for the write concern", add(db, "ann", 1).modifiedCount, 1);
  expectError("only the commit does", { code: 64, label: UNKNOWN }, () => session.commitTransaction());
  paused.undo();
  session.commitTransaction();
  check("set on the transaction, the concerns work", balance(lab.db, "ann"), START + 1);
}
