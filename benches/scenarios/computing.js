export const about = "Requests that compute and are rejected without calling the server, but for each client's first.";
export const params = { wallets: 1 };
export const load = { strategy: ["loop"] };
export const request = (random) => ({ start: random.int(1, 1000) });

let hasCommitted = false;

export function transaction(db, { start }) {
  let sum = start;
  for (let step = 0; step < 20_000; step++) sum = (sum * 31 + step) % 1_000_003;
  if (hasCommitted) reject("computed");
  db.sums.insertOne({ sum });
  hasCommitted = true;
}

export const setup = (db) => db.createCollection("sums");
