import { balance, MAJORITY, START, transfer } from "./lib/bank.js";

export const about = "A transaction reads two shards while a transfer commits: does it see all of it, or half?";
export { cluster, setup } from "./lib/shards.js";

export function script(lab) {
  const payer = lab.session("payer");

  // Unless its read concern says otherwise, a transaction takes its snapshot of a shard when it first gets there.
  function total(readConcern) {
    const auditor = lab.session(readConcern);
    auditor.startTransaction({ readConcern });
    const first = balance(auditor.db, "ann");
    payer.withTransaction(() => transfer(payer.db, "ann", "dan", 100), MAJORITY);
    const second = balance(auditor.db, "dan");
    auditor.commitTransaction();
    return first + second;
  }

  check("with read concern local, it sees money that does not exist", total("local"), 2 * START + 100);
  check("with majority too", total("majority"), 2 * START + 100);
  check("with snapshot, the total is right", total("snapshot"), 2 * START);
}
