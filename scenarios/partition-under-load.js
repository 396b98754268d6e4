// The old primary goes on taking transactions until the clients hear of the new one. It acknowledges
// those with w: 1, and rolls them back when the cut heals. A majority commit waits, and is retried.

import * as wallets from "./hot-wallets.js";

export const about = "The primary is cut off during a load: what is each strategy told, and what does the oplog keep?";
export const codes = [189, 251, 10107, 11602];
export const cluster = { members: 3, links: true };
export const params = { ...wallets.params, wallets: 100, w: ["1", "majority"] };
export { keys, request } from "./hot-wallets.js";

export const load = ({ w }) => ({
  strategy: ["core", "cb"],
  clients: 4,
  duration: 4000,
  writeConcern: { w: w === "1" ? 1 : w },
});

export function setup(db, params) {
  wallets.setup(db, params);
  db.createCollection("transfers");
}

export function transaction(db, transfer) {
  wallets.transaction(db, transfer);
  db.transfers.insertOne({});
}

export function meanwhile(lab, { w }) {
  const [old, next] = [lab.member("primary"), lab.member("secondary")];
  const count = (member) => member.db.transfers.countDocuments();
  until("the transfers are under way", () => count(next) >= 10);
  const cut = lab.partition(old);
  // How long the others take to notice. Left alone, they would wait ten seconds.
  sleep(500);
  if (w === "1") until("the old primary has commits that the others lack", () => count(old) > count(next) + 10);
  next.stepUp();
  cut.undo();
}

export function verify(db, { w }, history) {
  const [acknowledged, unknown] = [[...history.committed].length, [...history.unknown].length];
  const kept = db.transfers.countDocuments();
  observe("acknowledged, unknown and kept", [acknowledged, unknown, kept]);
  if (w === "1") {
    check("with w: 1, acknowledged transfers are gone", kept < acknowledged + unknown);
    expectViolation("exactly once");
  } else {
    check("with a majority, every acknowledged transfer is kept", kept >= acknowledged);
  }
}
