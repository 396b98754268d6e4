import { add, balance, START, TRANSIENT } from "./lib/bank.js";

export const about = "An index build waits behind one open transaction: why do new transactions fail with LockTimeout?";
export const codes = [24];
export const params = { hold: 1000 };
export { setup } from "./lib/bank.js";

export function script(lab, { hold }) {
  const old = lab.session("open transaction");
  const young = lab.session("new transaction");

  old.startTransaction();
  add(old.db, "ann", 1);
  const began = Date.now();
  const index = lab.background("index build", () => lab.db.wallets.createIndex({ balance: 1 }));
  check("createIndex waits for the open transaction", index.blocked());

  young.startTransaction();
  expectError("a new transaction is refused, even on another document", { code: 24, label: TRANSIENT }, () =>
    add(young.db, "bob", 1),
  );
  young.abortTransaction();

  lab.setParameter("maxTransactionLockRequestTimeoutMillis", 60_000 + hold);
  young.startTransaction();
  const write = lab.background("write", () => add(young.db, "bob", 1));
  check("a higher lock timeout only turns the refusal into a wait", write.blocked());

  sleep(hold);
  old.commitTransaction();
  observe("ms that the index waited", Date.now() - began);
  try {
    write.join();
  } catch (error) {
    // The index has changed the collection under it.
    if (!error.hasErrorLabel(TRANSIENT)) throw error;
  }
  young.abortTransaction();
  check("ending the open transaction lets the index through", index.join(), "balance_1");

  young.withTransaction(() => add(young.db, "bob", 1));
  check("and new transactions commit again", [balance(lab.db, "ann"), balance(lab.db, "bob")], [START + 1, START + 1]);
}
