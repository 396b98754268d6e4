import { add, balance, MAJORITY, START, TRANSIENT } from "./lib/bank.js";

export const about =
  "A range of documents moves to another shard in mid-transaction: what fails, and which retry survives it?";
export const codes = [272];
export { cluster } from "./lib/shards.js";

// Each wallet is a range of its own: ann and cat on the first shard, bob and dan on the second.
export function setup(db) {
  db.wallets.shard({ _id: 1 }, [{ _id: "bob" }, { _id: "cat" }, { _id: "dan" }]);
  db.wallets.insertMany(["ann", "bob", "cat", "dan"].map((_id) => ({ _id, balance: START })));
  db.createCollection("transfers");
}

export function script(lab) {
  const session = lab.session("client");
  const { db } = session;
  const move = (_id, to) => lab.db.adminCommand({ moveChunk: `${db.getName()}.wallets`, find: { _id }, to: to.name });
  const balances = () => [balance(lab.db, "ann"), balance(lab.db, "bob")];

  session.startTransaction(MAJORITY);
  db.transfers.insertOne({ amount: 100 });
  move("ann", lab.shards[1]);
  expectError(
    "a document that has moved since the transaction began is out of reach",
    { code: 272, label: TRANSIENT },
    () => add(db, "ann", -100),
  );
  session.abortTransaction();
  check("nothing of the transfer is left", [lab.db.transfers.countDocuments(), ...balances()], [0, START, START]);

  let attempts = 0;
  session.withTransaction(() => {
    db.transfers.insertOne({ amount: 100 });
    if (++attempts === 1) move("bob", lab.shards[0]);
    add(db, "bob", 100);
    add(db, "ann", -100);
  }, MAJORITY);
  check("withTransaction runs the whole body again", attempts > 1);
  check("and the money moves once", [lab.db.transfers.countDocuments(), ...balances()], [1, START - 100, START + 100]);
}
