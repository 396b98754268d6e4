export const about = "Write skew between two transactions of four steps, searched to the end.";
export const serializable = false;

export function setup(db) {
  db.wallets.insertMany([0, 1].map((_id) => ({ _id, balance: 50 })));
}

const spend = (_id) => (session) =>
  session.withTransaction(({ db }) => {
    const total = db.wallets.findOne({ _id: 0 }).balance + db.wallets.findOne({ _id: 1 }).balance;
    db.wallets.updateOne({ _id }, { $inc: { balance: total < 100 ? -1 : -100 } });
  });

export const actors = { ann: spend(0), bob: spend(1) };

export function verify(db) {
  check("both have paid", db.wallets.countDocuments({ balance: { $lt: 50 } }), 2);
}
