import { add, balance, MAJORITY, START, TRANSIENT } from "./lib/bank.js";

export const about = "The primary steps down in mid-transaction: what is lost, and which retry survives it?";
export const codes = [251, 10107];
export const cluster = { members: 3 };
export { setup } from "./lib/bank.js";

export function script(lab) {
  const session = lab.session("client");
  const { db } = session;

  session.startTransaction(MAJORITY);
  add(db, "ann", -100);
  lab.stepDown();
  // 10107 comes from the old primary, if the driver has not yet heard of the new one.
  expectError("the new primary has never heard of the transaction", { code: [251, 10107], label: TRANSIENT }, () =>
    add(db, "bob", 100),
  );
  session.abortTransaction();
  check("no half of the transfer is left", [balance(lab.db, "ann"), balance(lab.db, "bob")], [START, START]);

  let attempts = 0;
  session.withTransaction(() => {
    add(db, "cat", -100);
    if (++attempts === 1) lab.stepDown();
    add(db, "dan", 100);
  }, MAJORITY);
  check("withTransaction runs the whole body again", attempts > 1);
  check("and the money moves once", [balance(lab.db, "cat"), balance(lab.db, "dan")], [START - 100, START + 100]);
}
