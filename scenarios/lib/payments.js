// Payments between hot wallets, each written to a ledger.

import * as wallets from "../hot-wallets.js";

export const params = { ...wallets.params, wallets: 1000, lostReplies: 16 };
export const load = { ...wallets.load, requests: 100 };
export { keys } from "../hot-wallets.js";

export function setup(db, params) {
  wallets.setup(db, params);
  db.createCollection("ledger");
}

export const request = (random, params) => ({ order: random.uuid(), ...wallets.request(random, params) });

export function transaction(db, payment) {
  wallets.transaction(db, payment);
  db.ledger.insertOne({ order: payment.order, amount: payment.amount });
}

const CHARGED_ONCE = "no order is charged twice";

/** `isUnsafe`: this trial exists to show the double charge. */
export function checkLedger(db, { wallets, balance }, isUnsafe) {
  const [{ total }] = db.wallets.aggregate([{ $group: { _id: null, total: { $sum: "$balance" } } }]);
  check("the total is conserved, which proves nothing", total, wallets * balance);

  const repeated = db.ledger.aggregate([{ $sortByCount: "$order" }, { $match: { count: { $gt: 1 } } }]);
  check(CHARGED_ONCE, repeated.toArray().length, 0);
  if (isUnsafe) {
    expectViolation(CHARGED_ONCE);
    expectViolation("exactly once");
  }
}
