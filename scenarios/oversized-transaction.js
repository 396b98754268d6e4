import { MAJORITY } from "./lib/bank.js";

export const about =
  "A transaction that does not fit in the storage engine's cache: how far does it get, and what does fit?";
export const codes = [388];
// The size of the data, as a share of the cache that --cache sets.
export const params = { share: 0.75 };

const padding = "x".repeat(512_000);
const BATCH = 10;

export function setup(db) {
  db.createCollection("files");
}

export function script(lab, { share }) {
  const cache = lab.db.adminCommand({ serverStatus: 1 }).wiredTiger?.cache["maximum bytes configured"];
  if (!cache) skip("this server does not say how large its cache is");
  const total = Math.ceil((share * cache) / padding.length);
  const session = lab.session("import");

  let reached = 0;
  let refusals = 0;
  function insertAll() {
    try {
      for (reached = 0; reached < total; reached++) session.db.files.insertOne({ _id: reached, padding });
    } catch (error) {
      if (error.code === 388) refusals++;
      throw error;
    }
  }
  expectError("it fails with TransactionTooLargeForCache, and no label", { code: 388, label: null }, () =>
    session.withTransaction(insertAll),
  );
  observe("documents that fitted", reached);
  observe("their share of the cache, in percent", Math.round((100 * reached * padding.length) / cache));
  check("withTransaction does not retry it", refusals, 1);
  check("nothing of it is left", lab.db.files.countDocuments(), 0);

  // Each batch is atomic and the whole is not, so a batch must be safe to repeat.
  for (let first = 0; first < total; first += BATCH) {
    const ids = Array.from({ length: Math.min(BATCH, total - first) }, (_, offset) => first + offset);
    session.withTransaction(() => {
      for (const _id of ids) session.db.files.replaceOne({ _id }, { padding }, { upsert: true });
    }, MAJORITY);
  }
  check("the same data goes in as batches", lab.db.files.countDocuments(), total);
}
