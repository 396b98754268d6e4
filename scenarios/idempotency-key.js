// The replies are lost at the start of each trial, so p50 shows what the key store costs a payment.

import * as payments from "./lib/payments.js";

export const about =
  "A caller that reruns on any error: no key, a fresh key on each send, or a stable key in the same transaction?";
export const params = { ...payments.params, key: ["none", "fresh", "stable"] };
export const proxy = true;
export const load = { ...payments.load, strategy: ["rerun"] };
export { meanwhile } from "./double-charge.js";
export { keys, request } from "./lib/payments.js";

export function setup(db, params) {
  if (!["none", "fresh", "stable"].includes(params.key)) throw new Error("key must be none, fresh or stable");
  payments.setup(db, params);
  db.createCollection("keys");
}

export function transaction(db, payment, { key }) {
  if (key !== "none") {
    // A fresh key is made where the retry is, so the second send does not look like the first.
    const _id = key === "stable" ? UUID(payment.order) : UUID();
    const { upsertedCount } = db.keys.updateOne({ _id }, { $setOnInsert: { at: new Date() } }, { upsert: true });
    if (upsertedCount === 0) return;
  }
  payments.transaction(db, payment);
}

export function verify(db, params, { strategy }) {
  payments.checkLedger(db, params, strategy === "rerun" && params.key !== "stable");
  const key = db.keys.findOne();
  if (key) observe("bytes for each key, before its index entry and compression", bsonsize(key));
}
