export const about = "Two payments from one wallet: which ways of writing the balance lose one of them?";
export const params = { write: ["read-then-write", "inc", "version", "transaction"] };

export function setup(db) {
  db.wallets.insertOne({ _id: "ann", balance: 1000, version: 0 });
}

function readThenWrite(db, amount) {
  const { balance } = db.wallets.findOne({ _id: "ann" });
  db.wallets.updateOne({ _id: "ann" }, { $set: { balance: balance - amount } });
}

// The write matches only if nobody has written since the read.
function checkVersion(db, amount) {
  const { balance, version } = db.wallets.findOne({ _id: "ann" });
  const change = { $set: { balance: balance - amount, version: version + 1 } };
  if (db.wallets.updateOne({ _id: "ann", version }, change).matchedCount === 0) checkVersion(db, amount);
}

const ways = {
  "read-then-write": (session, amount) => readThenWrite(session.db, amount),
  inc: (session, amount) => void session.db.wallets.updateOne({ _id: "ann" }, { $inc: { balance: -amount } }),
  version: (session, amount) => checkVersion(session.db, amount),
  // Both write the same document, so the second meets a conflict and runs again.
  transaction: (session, amount) => session.withTransaction(() => readThenWrite(session.db, amount)),
};

export const actors = {
  rent: (session, { write }) => ways[write](session, 700),
  food: (session, { write }) => ways[write](session, 100),
};

export function verify(db, { write }) {
  if (write === "read-then-write") {
    expectViolation("serializable");
    expectViolation("both payments are taken");
  }
  check("both payments are taken", db.wallets.findOne().balance, 200);
}
