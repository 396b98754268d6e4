import { add, balance, MAJORITY, START, transfer, UNKNOWN } from "./lib/bank.js";

export const about =
  "The coordinator of a commit dies after the prepare: who waits, who reads the old value, and how does it end?";
export { cluster, setup } from "./lib/shards.js";

export function script(lab) {
  const [payer, other] = [lab.session("payer"), lab.session("other")];
  const read = (level) => lab.db.wallets.findOne({ _id: "dan" }, null, { readConcern: { level } });

  // The first shard that a transaction touches coordinates its commit.
  const coordinator = lab.shards[0].member("primary");
  const beforeDecision = lab.failPoint(coordinator, "hangBeforeWritingDecision");
  payer.startTransaction(MAJORITY);
  transfer(payer.db, "ann", "dan", 100);
  const commit = lab.background("the commit", () => payer.commitTransaction());
  beforeDecision.reached();
  const dead = lab.kill(coordinator);

  check(
    "plain and majority reads see the old value",
    [read("local").balance, read("majority").balance],
    [START, START],
  );
  const snapshot = lab.background("a snapshot read", () => read("snapshot"));
  check("a snapshot read waits for the decision", snapshot.blocked());
  other.startTransaction(MAJORITY);
  const write = lab.background("a write", () => add(other.db, "dan", 1));
  check("so does a write, even in a transaction: it gets no WriteConflict", write.blocked());

  dead.undo();
  // Running the transfer again could pay twice. Only the commit is safe to repeat.
  for (let send = () => commit.join(); ; send = () => payer.commitTransaction()) {
    try {
      send();
      break;
    } catch (error) {
      if (!error.hasErrorLabel(UNKNOWN)) throw error;
    }
  }
  snapshot.join();
  try {
    write.join();
  } catch (error) {
    // It conflicts after all if the transfer's commit is later than its own snapshot.
    if (error.code !== 112) throw error;
  }
  other.abortTransaction();
  check(
    "the transfer is committed, once",
    [balance(lab.db, "ann"), balance(lab.db, "dan")],
    [START - 100, START + 100],
  );
}
