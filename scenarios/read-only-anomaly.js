export const about = "A report that only reads sees a state that no order of a withdrawal and a deposit explains.";
export const params = { guard: [false, true] };

export function setup(db) {
  db.accounts.insertMany([
    { _id: "checking", balance: 0 },
    { _id: "savings", balance: 0 },
  ]);
}

const balance = (db, _id) => db.accounts.findOne({ _id }).balance;

// An overdraft of both accounts together costs 1.
function withdraw(db, guard) {
  const total = balance(db, "checking") + balance(db, "savings");
  // It relies on the savings, so it writes them too, and conflicts with a deposit.
  if (guard) db.accounts.updateOne({ _id: "savings" }, { $inc: { version: 1 } });
  db.accounts.updateOne({ _id: "checking" }, { $inc: { balance: total < 10 ? -11 : -10 } });
}

function deposit(db) {
  db.accounts.updateOne({ _id: "savings" }, { $set: { balance: balance(db, "savings") + 20 } });
}

// If it shows the deposit and no withdrawal, the withdrawal came last, and should have cost nothing.
const report = (db) => db.accounts.find({}, { balance: 1 }).sort({ _id: 1 }).toArray();

export const actors = {
  withdrawal: (session, { guard }) => session.withTransaction(() => withdraw(session.db, guard)),
  report: (session) => session.withTransaction(() => report(session.db)),
  deposit: (session) => session.withTransaction(() => deposit(session.db)),
};

export function verify(db, { guard }) {
  check("the deposit is kept", balance(db, "savings"), 20);
  if (!guard) expectViolation("serializable");
}
