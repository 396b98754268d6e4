import { balance, MAJORITY, START, transfer } from "./lib/bank.js";

export const about = "A commit is acknowledged with w: 1, and then the primary dies: is the money still there?";
export const cluster = { members: 3 };
export { setup } from "./lib/bank.js";

export function script(lab) {
  const careful = lab.session("w: majority");
  const hasty = lab.session("w: 1");
  const balances = (...ids) => ids.map((_id) => balance(lab.db, _id));

  careful.withTransaction(() => transfer(careful.db, "ann", "bob", 100), MAJORITY);

  // Killed, not paused: a paused member would still find the commit in its socket when it woke.
  const secondaries = lab.kill("secondaries");
  hasty.withTransaction(() => transfer(hasty.db, "cat", "dan", 100), { writeConcern: { w: 1 } });
  check("the w: 1 commit is acknowledged, and can be read", balances("cat", "dan"), [START - 100, START + 100]);

  const primary = lab.kill("primary");
  secondaries.undo();
  until(
    "the others elect a primary",
    () => {
      try {
        return lab.db.wallets.findOne();
      } catch (error) {
        if (error.kind !== "network") throw error;
      }
    },
    90_000,
  );
  check("after the failover it is gone", balances("cat", "dan"), [START, START]);
  check("the majority commit is not", balances("ann", "bob"), [START - 100, START + 100]);

  primary.undo();
  check("the old primary's return does not bring it back", balances("cat", "dan"), [START, START]);
}
