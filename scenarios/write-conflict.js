import { add, balance, CONFLICT, NO_SUCH_TRANSACTION, START } from "./lib/bank.js";

export const about = "Two writers meet on one document: who fails, who waits, and what must be retried?";
export const codes = [112, 251];
export { setup } from "./lib/bank.js";

export function script(lab) {
  const first = lab.session("first");
  const second = lab.session("second");

  first.startTransaction();
  second.startTransaction();
  add(first.db, "ann", 1);
  expectError("the second transaction to write a document fails at once", CONFLICT, () => add(second.db, "ann", 10));
  first.commitTransaction();
  expectError("retrying only the statement fails: the transaction is dead", NO_SUCH_TRANSACTION, () =>
    add(second.db, "ann", 10),
  );
  second.abortTransaction();
  second.withTransaction(() => add(second.db, "ann", 10));
  check("retrying the whole transaction applies both writes", balance(lab.db, "ann"), START + 11);

  first.startTransaction();
  balance(first.db, "bob");
  add(lab.db, "bob", 1);
  expectError("a document that changed since the snapshot cannot be written", CONFLICT, () => add(first.db, "bob", 10));
  first.abortTransaction();
  check("only the outside write is there", balance(lab.db, "bob"), START + 1);

  first.startTransaction();
  add(first.db, "cat", 1);
  const outside = lab.background("outside write", () => add(lab.db, "cat", 10));
  check("a write outside a transaction does not fail: it waits", outside.blocked());
  sleep(500);
  check("it waits for as long as the transaction stays open", outside.blocked());
  first.commitTransaction();
  outside.join();
  check("then it goes through, on top of the commit", balance(lab.db, "cat"), START + 11);
}
