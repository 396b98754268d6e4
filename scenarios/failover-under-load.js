import * as wallets from "./hot-wallets.js";

export const about =
  "Hot wallets while the primary is killed: how long do commits stop, and what does each strategy lose?";
export const codes = [112, 251];
export const cluster = { members: 3 };
export { keys, load, params, request } from "./hot-wallets.js";

export function setup(db, params) {
  wallets.setup(db, params);
  db.createCollection("transfers");
}

export function transaction(db, transfer) {
  wallets.transaction(db, transfer);
  // By the server's clock: the client's would say when the attempt began to wait for a primary.
  db.transfers.updateOne({ _id: ObjectId() }, { $currentDate: { at: true } }, { upsert: true });
}

let isKilled = false;

export function meanwhile(lab) {
  until("the transfers are under way", () => lab.db.transfers.countDocuments() >= 50);
  lab.kill("primary");
  isKilled = true;
}

export function verify(db, params, history) {
  wallets.verify(db, params, history);
  if (!isKilled) skip("the load ended before the primary was killed; make it longer with --requests");

  const times = db.transfers
    .find()
    .sort({ at: 1 })
    .toArray()
    .map(({ at }) => at.getTime());
  const longestGap = times.reduce((longest, time, index) => Math.max(longest, time - (times[index - 1] ?? time)), 0);
  observe("ms without a commit", longestGap);
  // The others wait electionTimeoutMillis, 10 s, from the last that they heard of the primary.
  check("commits stop until the others elect a primary, and then go on", longestGap > 5000);

  const lost = [...history.failed].length + [...history.unknown].length;
  observe("requests failed or unknown", lost);
  if (["loop", "cb"].includes(history.strategy)) check("a strategy that follows the labels loses no request", lost, 0);
}
