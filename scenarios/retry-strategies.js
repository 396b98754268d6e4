// `loop` retries at once, into the transaction that it has just lost to. `cb` first sleeps for a
// random and growing time. `backoff` is `loop` with that sleep and nothing else, so if it matches `cb`,
// the sleep is the whole difference. `queue` avoids the conflicts, but only within one process.
//
// To tell the differences from noise: lab run retry-strategies --repeat 7

import * as wallets from "./hot-wallets.js";

export const about =
  "Why does the driver's helper need fewer attempts than the manual's loop, and can anything beat it?";
export const codes = [112];
export const load = { ...wallets.load, strategy: ["loop", "cb", "backoff", "queue"], clients: 8, requests: 75 };
export { keys, params, request, setup, transaction } from "./hot-wallets.js";

export function verify(db, params, history) {
  wallets.verify(db, params, history);
  check("every request commits in the end", [...history.failed, ...history.unknown].length, 0);
}
