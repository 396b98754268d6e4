import { add, balance, NO_SUCH_TRANSACTION, START, UNKNOWN } from "./lib/bank.js";

export const about = "A primary is cut off, and for ten seconds there are two: which writes and reads are fooled?";
export const codes = [50, 64];
export const cluster = { members: 3, links: true };
export { setup } from "./lib/bank.js";

export function script(lab) {
  const [old, next] = [lab.member("primary"), lab.member("secondary")];
  const read = (level) => old.db.wallets.findOne({ _id: "bob" }, null, { readConcern: { level }, maxTimeMS: 500 });
  const careful = lab.session("w: majority");
  careful.startTransaction({ writeConcern: { w: "majority", wtimeout: 500 } });
  add(careful.db, "cat", 100);

  const cut = lab.partition(old);
  expectError("a majority commit is not acknowledged", { code: 64, label: UNKNOWN }, () => careful.commitTransaction());
  next.stepUp();
  check("there are two primaries", [old.isPrimary(), next.isPrimary()], [true, true]);

  check("the old one acknowledges w: 1", add(old.db, "ann", 100, { writeConcern: { w: 1 } }).modifiedCount, 1);
  add(next.db, "bob", 100, { writeConcern: { w: "majority" } });
  check("its majority read misses a majority write", read("majority").balance, START);
  expectError("its linearizable read gives no answer, and so no stale one", { code: 50 }, () => read("linearizable"));

  cut.undo();
  check("the acknowledged w: 1 write is gone", balance(old.db, "ann"), START);
  check("the majority write is not", balance(old.db, "bob"), START + 100);
  expectError("the commit, sent again, learns that it must start over", NO_SUCH_TRANSACTION, () =>
    careful.commitTransaction(),
  );
}
