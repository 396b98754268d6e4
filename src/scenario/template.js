export const about = "Two sessions withdraw from one account at once: does only one get the money?";
export const params = { amount: 70 };

/** @type {Scenario<typeof params, unknown>["setup"]} */
export const setup = (db) => {
  db.accounts.insertOne({ _id: "shared", balance: 100 });
};

/** @type {Scenario<typeof params, unknown>["script"]} */
export const script = (lab, { amount }) => {
  /** @param {Session} session */
  const withdraw = (session) =>
    session.db.accounts.updateOne({ _id: "shared", balance: { $gte: amount } }, { $inc: { balance: -amount } });

  const first = lab.session("first");
  const second = lab.session("second");
  first.startTransaction();
  second.startTransaction();
  withdraw(first);
  expectError("the second withdrawal conflicts", { code: 112, label: "TransientTransactionError" }, () =>
    withdraw(second),
  );
  second.abortTransaction();
  first.commitTransaction();

  check("the money left once", lab.db.accounts.findOne({ _id: "shared" })?.balance, 100 - amount);
};
