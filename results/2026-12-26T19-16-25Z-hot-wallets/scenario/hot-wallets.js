export const about = "Many clients move money between a few wallets: what does each retry strategy cost?";
export const codes = [112];
export const params = { wallets: 5, balance: 10_000_000, skew: 0 };

export const load = {
  strategy: ["core", "loop", "cb"],
  clients: 4,
  requests: 300,
  writeConcern: { w: "majority" },
};

export function setup(db, { wallets, balance }) {
  // With --shards, up to six ranges of wallets are dealt to the shards.
  const splits = new Set([1, 2, 3, 4, 5].map((sixths) => Math.ceil((sixths * wallets) / 6)));
  db.wallets.shard({ _id: 1 }, Array.from(splits, (_id) => ({ _id })));
  db.wallets.insertMany(Array.from({ length: wallets }, (_, _id) => ({ _id, balance })));
}

export function request(random, { wallets, skew }) {
  const [from, to] = random.distinct(2, wallets, skew);
  return { from, to, amount: random.int(1, 1000) };
}

export const keys = ({ from, to }) => [from, to];

export function transaction(db, { from, to, amount }) {
  const debit = db.wallets.updateOne({ _id: from, balance: { $gte: amount } }, { $inc: { balance: -amount } });
  if (debit.matchedCount === 0) reject("insufficient funds");
  db.wallets.updateOne({ _id: to }, { $inc: { balance: amount } });
}

export function verify(db, { wallets, balance }, history) {
  const actual = db.wallets.find().sort({ _id: 1 }).toArray().map((wallet) => wallet.balance);
  check("the total is conserved", actual.reduce((sum, each) => sum + each), wallets * balance);

  // A transfer applied twice conserves the total too, so replay what the clients were told.
  const least = Array(wallets).fill(balance);
  for (const { from, to, amount } of history.committed) {
    least[from] -= amount;
    least[to] += amount;
  }
  const most = [...least];
  for (const { from, to, amount } of history.unknown) {
    least[from] -= amount;
    most[to] += amount;
  }
  const unexplained = [...actual.keys()].filter((id) => actual[id] < least[id] || actual[id] > most[id]);
  check("the transfers explain every balance", unexplained, []);
}
