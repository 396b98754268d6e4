import * as wallets from "./hot-wallets.js";

export const about = "One long transaction and one index build abort every new transaction on a busy collection.";
export const codes = [24];
export const params = { ...wallets.params, wallets: 1000, hold: 1500 };
export { keys, request, setup, transaction } from "./hot-wallets.js";

export const load = ({ hold }) => ({
  ...wallets.load,
  strategy: ["core", "cb"],
  requests: undefined,
  duration: hold + 5000,
});

let isIndexBuilt = false;

export function meanwhile(lab, { hold }) {
  const balances = () => lab.db.wallets.find().sort({ _id: 1 }).toArray();
  const report = lab.session("long report");
  const probe = lab.session("new transaction");
  sleep(1000);

  report.startTransaction();
  report.db.wallets.findOne();
  const index = lab.background("index build", () => lab.db.wallets.createIndex({ owner: 1 }));
  check("the index waits for a transaction that has only read", index.blocked());
  probe.startTransaction();
  expectError(
    "every new transaction waits behind the index, and times out",
    { code: 24, label: "TransientTransactionError" },
    () => probe.db.wallets.findOne(),
  );
  probe.abortTransaction();

  // The transactions that were already open still commit.
  sleep(hold / 2);
  const before = balances();
  sleep(hold / 2);
  check(
    "no transfer commits while it lasts",
    balances().every((wallet, id) => wallet.balance === before[id].balance),
  );

  report.commitTransaction();
  index.join();
  isIndexBuilt = true;
}

export function verify(db, params, history) {
  wallets.verify(db, params, history);
  if (!isIndexBuilt) skip("the load ended before the index was built; make it longer with --duration");
  const failed = [...history.failed].length;
  if (history.strategy === "core") check("without retries, requests fail", failed > 0);
  if (history.strategy === "cb") check("with them, requests only wait", failed, 0);
}
