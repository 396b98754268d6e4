export const about =
  "A flash sale of one product, with browsing, buying and paying: which design of its stock holds up?";
export const codes = [112];
export const params = { design: ["hot-counter", "buckets", "one-update"], stock: 1_000_000, buckets: 16 };
// One conditional update needs no transaction, and the server retries its conflicts by itself.
export const load = ({ design }) => ({
  strategy: [design === "one-update" ? "plain" : "cb"],
  clients: 16,
  requests: 60,
  writeConcern: { w: "majority" },
});

// The stock is one document, or is dealt out to several, which conflict that much less often.
const counters = ({ design, buckets }) => (design === "buckets" ? buckets : 1);

export function setup(db, params) {
  const share = (_, _id) => ({ _id, left: Math.floor((params.stock + _id) / counters(params)), paid: 0 });
  db.stock.insertMany(Array.from({ length: counters(params) }, share));
  db.createCollection("orders");
}

const request = (random, params) => ({ order: random.uuid(), counter: random.int(0, counters(params) - 1) });

function record(db, { order, counter }, design, filter, change) {
  if (db.stock.updateOne({ _id: counter, ...filter }, { $inc: change }).matchedCount === 0) reject("sold out");
  if (design !== "one-update") db.orders.insertOne({ _id: order, ...change });
}

export const mix = {
  browse: { weight: 6, request, transaction: (db, { counter }) => db.stock.findOne({ _id: counter }) },
  buy: {
    weight: 2,
    request,
    keys: ({ counter }) => [counter],
    transaction: (db, it, { design }) => record(db, it, design, { left: { $gt: 0 } }, { left: -1 }),
  },
  pay: {
    weight: 2,
    request,
    keys: ({ counter }) => [counter],
    transaction: (db, it, { design }) => record(db, it, design, {}, { paid: 1 }),
  },
};

export function verify(db, { stock }, history) {
  const [totals] = db.stock.aggregate([{ $group: { _id: null, left: { $sum: "$left" }, paid: { $sum: "$paid" } } }]);
  function isExplained(count, { committed, unknown }) {
    const least = [...committed].length;
    return count >= least && count <= least + [...unknown].length;
  }
  check("every purchase took one item", isExplained(stock - totals.left, history.of("buy")));
  check("every payment is counted once", isExplained(totals.paid, history.of("pay")));
  check("nothing is oversold", db.stock.countDocuments({ left: { $lt: 0 } }), 0);
}
