// The wallets of bank.js on two shards: ann and bob on the first, cat and dan on the second.

import * as bank from "./bank.js";

export const cluster = { shards: 2 };

export function setup(db) {
  db.wallets.shard({ _id: 1 }, [{ _id: "cat" }]);
  bank.setup(db);
}
