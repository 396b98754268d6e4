import { add, balance, NO_SUCH_TRANSACTION, START, transfer } from "./lib/bank.js";

export const about = "One call in a transaction forgets its session: the write escapes an abort, or waits on itself.";
export const codes = [251];
export { setup } from "./lib/bank.js";

export function script(lab) {
  const session = lab.session("transaction");
  const forgetful = lab.db;

  session.startTransaction();
  add(session.db, "ann", -100);
  add(forgetful, "bob", 100);
  session.abortTransaction();
  check(
    "the write without the session escapes the abort",
    [balance(lab.db, "ann"), balance(lab.db, "bob")],
    [START, START + 100],
  );

  // With the default of 60 s, this looks like a hang.
  const short = lab.setParameter("transactionLifetimeLimitSeconds", 3);
  session.startTransaction();
  add(session.db, "cat", -100);
  const fee = lab.background("forgotten write", () => add(forgetful, "cat", -1));
  check("on the same document, it waits for its own transaction", fee.blocked());
  fee.join();
  expectError("until the lifetime ends, and takes the transaction", NO_SUCH_TRANSACTION, () =>
    session.commitTransaction(),
  );
  check("only the forgotten write is left", balance(lab.db, "cat"), START - 1);
  short.undo();

  session.startTransaction();
  transfer(session.db, "dan", "ann", 100);
  session.abortTransaction();
  check(
    "with the session on every call, an abort undoes it all",
    [balance(lab.db, "dan"), balance(lab.db, "ann")],
    [START, START],
  );
}
