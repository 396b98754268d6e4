// A transaction holds its first document from its first write until its commit. Each round trip in
// between makes that longer, so the same load conflicts more, and waiting in a queue costs more too.

import * as wallets from "./hot-wallets.js";

export const about = "Hot wallets at 0, 2 and 20 ms from the cluster: what does distance do to each strategy?";
export const codes = [112];
export const load = { ...wallets.load, strategy: ["loop", "cb", "queue"], requests: 25, rtt: [0, 2, 20] };
export { keys, params, request, setup } from "./hot-wallets.js";

export function transaction(db, transfer) {
  const began = Date.now();
  wallets.transaction(db, transfer);
  observe("ms from the first write until the commit is sent", Date.now() - began);
}

export function verify(db, params, history) {
  wallets.verify(db, params, history);
  check("a strategy that retries or queues loses no transfer, however far away", [...history.failed].length, 0);
}
