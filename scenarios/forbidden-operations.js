export const about = "Which operations may a transaction contain, and which does the server refuse?";
export const codes = [72, 263, 50791];

export function setup(db) {
  db.wallets.insertOne({ _id: "ann" });
  db.createCollection("capped", { capped: true, size: 4096 });
}

/** @type {[what: string, code: number, operation: (db: Db) => unknown, options?: TransactionOptions][]} */
const REFUSED = [
  ["createIndex on an existing collection", 263, (db) => db.wallets.createIndex({ balance: 1 })],
  ["the count command", 263, (db) => db.runCommand({ count: "wallets" })],
  ["listCollections", 263, (db) => db.getCollectionNames()],
  ["listIndexes", 263, (db) => db.runCommand({ listIndexes: "wallets" })],
  ["explain", 263, (db) => db.runCommand({ explain: { find: "wallets" } })],
  ["createUser", 263, (db) => db.runCommand({ createUser: "nobody", pwd: "unused", roles: [] })],
  ["a write to a capped collection", 263, (db) => db.capped.insertOne({})],
  ["a read of the local database", 263, (db) => db.getSiblingDB("local").startup_log.findOne()],
  ["a write to system.js", 50791, (db) => db.getCollection("system.js").insertOne({ _id: "f" })],
  [
    "create under snapshot read concern",
    72,
    (db) => db.createCollection("snap"),
    { readConcern: { level: "snapshot" } },
  ],
];

export function script(lab) {
  const session = lab.session("tries");
  const { db } = session;

  for (const [what, code, operation, options] of REFUSED) {
    session.startTransaction(options);
    expectError(`${what} is refused`, { code, label: null }, () => operation(db));
    session.abortTransaction();
  }

  session.startTransaction();
  check("countDocuments is allowed: use it in place of count", db.wallets.countDocuments(), 1);
  check("create is allowed", db.createCollection("explicit").ok, 1);
  check("so is an index on the collection just created", db.explicit.createIndex({ key: 1 }), "key_1");
  check("so is an insert that creates its collection", db.implicit.insertOne({ _id: 1 }).insertedId, 1);
  session.abortTransaction();
  check("the new collections vanish on abort", lab.db.getCollectionNames(), ["capped", "wallets"]);
}
