// One hot counter, which several cases use.
export const about = "One hot counter.";
export const params = { stock: 1e9, tag: "a" };
export const load = { strategy: ["cb"], clients: 8, requests: 20 };
export const setup = (db) => db.counters.insertOne({ _id: 0, sold: 0 });
export const request = () => ({});

export function transaction(db, _, { stock }) {
  const sale = db.counters.updateOne({ _id: 0, sold: { $lt: stock } }, { $inc: { sold: 1 } });
  if (!sale.matchedCount) reject("sold out");
}
