export const about = "A write that is meant to make two transactions conflict takes no lock if it changes nothing.";
export const params = { guard: ["set", "inc"] };

export function setup(db) {
  db.couples.insertOne({ _id: "smith", locked: true, version: 0 });
  db.wallets.insertMany([
    { _id: "ann", balance: 50 },
    { _id: "bob", balance: 50 },
  ]);
}

const guards = { set: { $set: { locked: true } }, inc: { $inc: { version: 1 } } };
const total = (db) => [...db.wallets.find()].reduce((sum, wallet) => sum + wallet.balance, 0);

// Either may spend what the two have together.
function spend(session, owner, guard) {
  return session.withTransaction(({ db }) => {
    db.couples.updateOne({ _id: "smith" }, guards[guard]);
    if (total(db) < 100) return "refused";
    db.wallets.updateOne({ _id: owner }, { $inc: { balance: -100 } });
    return "paid";
  });
}

export const actors = {
  ann: (session, { guard }) => spend(session, "ann", guard),
  bob: (session, { guard }) => spend(session, "bob", guard),
};

export function verify(db, { guard }) {
  if (guard === "set") {
    expectViolation("serializable");
    expectViolation("the couple is not overdrawn");
  }
  check("the couple is not overdrawn", total(db), 0);
}
