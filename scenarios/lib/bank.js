// What the scripted scenarios share: four wallets, and the errors that keep coming up.

export const START = 1000;
export const TRANSIENT = "TransientTransactionError";
export const UNKNOWN = "UnknownTransactionCommitResult";
export const CONFLICT = Object.freeze({ code: 112, label: TRANSIENT });
export const NO_SUCH_TRANSACTION = Object.freeze({ code: 251, label: TRANSIENT });
export const MAJORITY = { writeConcern: { w: "majority" } };

export function setup(db) {
  db.wallets.insertMany(["ann", "bob", "cat", "dan"].map((_id) => ({ _id, balance: START })));
}

export const balance = (db, _id) => db.wallets.findOne({ _id }).balance;

export const add = (db, _id, amount, options) => db.wallets.updateOne({ _id }, { $inc: { balance: amount } }, options);

export function transfer(db, from, to, amount) {
  add(db, from, -amount);
  add(db, to, amount);
}

/** Stands for the process dying at this point. */
export class Crash extends Error {}

/** Runs `action`, and says whether it ended in a `Crash`. */
export function crashes(action) {
  try {
    action();
    return false;
  } catch (error) {
    if (error instanceof Crash) return true;
    throw error;
  }
}
