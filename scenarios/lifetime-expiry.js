import { add, balance, NO_SUCH_TRANSACTION, START } from "./lib/bank.js";

export const about =
  "A transaction outlives transactionLifetimeLimitSeconds: what does the client see, and does a retry help?";
export const codes = [251, 290];
export const params = { lifetime: 5 };
export { setup } from "./lib/bank.js";

const EXPIRED = { id: 20707 };
const many = { $range: [0, 100_000] };
const ENDLESS_QUERY = [
  { $set: { a: many } },
  { $unwind: "$a" },
  { $set: { b: many } },
  { $unwind: "$b" },
  { $count: "n" },
];

export function script(lab, { lifetime }) {
  const session = lab.session("slow");
  function idleUntilExpiry() {
    const before = lab.serverLog(EXPIRED).length;
    return until("the server logs the expiry", () => lab.serverLog(EXPIRED)[before], 30_000 + 2000 * lifetime);
  }

  lab.setParameter("transactionLifetimeLimitSeconds", lifetime);
  session.startTransaction();
  add(session.db, "ann", -100);
  observe("the server's log line", idleUntilExpiry().msg);
  expectError("the client learns of it only at its next call", NO_SUCH_TRANSACTION, () => session.commitTransaction());
  check("the change is gone", balance(lab.db, "ann"), START);
  check("the document is free again", lab.background("outside write", () => add(lab.db, "ann", 1)).blocked(), false);

  // The label invites a retry, but the body is as slow as before. A shorter limit keeps this part quick.
  lab.setParameter("transactionLifetimeLimitSeconds", 1);
  session.startTransaction();
  add(session.db, "bob", -100);
  idleUntilExpiry();
  expectError("retrying a slow body only repeats the failure", NO_SUCH_TRANSACTION, () => session.commitTransaction());

  session.startTransaction();
  expectError("an operation caught in flight gets 290, and no label", { code: 290, label: null }, () =>
    session.db.wallets.aggregate(ENDLESS_QUERY).toArray(),
  );
  session.abortTransaction();

  sleep(2000); // The slow part, such as a call to a payment provider, belongs before the transaction.
  session.withTransaction(() => add(session.db, "bob", -100));
  check("with the slow work outside it, the transaction commits", balance(lab.db, "bob"), START - 100);
}
