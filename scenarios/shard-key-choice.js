// A customer moves money between their own two accounts. Sharded by customer, both are on one shard.
// Sharded by the kind of account, every transfer spans two, and its commit takes two phases.

export const about = "The same transfers within one shard and across two: what does the second phase cost?";
export const cluster = { shards: 2 };
export const params = { key: ["kind", "customer"], customers: 200 };
export const load = { strategy: ["cb"], clients: 2, requests: 150, writeConcern: { w: "majority" } };

const KINDS = ["checking", "savings"];

export function setup(db, { key, customers }) {
  if (key === "kind") db.accounts.shard({ kind: 1, customer: 1 }, [{ kind: "savings", customer: 0 }]);
  else db.accounts.shard({ customer: 1, kind: 1 }, [{ customer: Math.ceil(customers / 2), kind: "" }]);
  const accounts = (_, customer) => KINDS.map((kind) => ({ customer, kind, balance: 0 }));
  db.accounts.insertMany(Array.from({ length: customers }, accounts).flat());
  const before = twoPhaseCommits(db);
  db.counters.insertOne({ before });
}

const twoPhaseCommits = (db) => db.adminCommand({ serverStatus: 1 }).transactions.commitTypes.twoPhaseCommit.successful;

export const request = (random, { customers }) => ({ customer: random.int(0, customers - 1) });

export function transaction(db, { customer }) {
  db.accounts.updateOne({ customer, kind: "checking" }, { $inc: { balance: -1 } });
  db.accounts.updateOne({ customer, kind: "savings" }, { $inc: { balance: 1 } });
}

export function verify(db, { key }, history) {
  const commits = twoPhaseCommits(db) - db.counters.findOne().before;
  if (key === "kind") check("across two shards, every commit takes two phases", commits, [...history.committed].length);
  else check("within one shard, none does", commits, 0);
}
