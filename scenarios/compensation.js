import { add, balance, Crash, crashes, START } from "./lib/bank.js";
import * as bank from "./lib/bank.js";

export const about = "A saga's refund step is interrupted and repeated: does the customer get the money back twice?";

const PRICE = 100;

// Two customers have paid for orders that could not be shipped.
export function setup(db) {
  bank.setup(db);
  for (const customer of ["ann", "bob"]) {
    add(db, customer, -PRICE);
    db.orders.insertOne({ _id: customer, state: "refund due" });
  }
}

/** The coordinator calls the step, and then records that it has. It cannot do both at once. */
function compensate(db, order, refund, { crash = false } = {}) {
  if (db.orders.findOne({ _id: order }).state !== "refund due") return;
  refund(order);
  if (crash) throw new Crash();
  db.orders.updateOne({ _id: order }, { $set: { state: "refunded" } });
}

export function script(lab) {
  const coordinator = lab.session("coordinator");
  const payments = lab.session("payment service");
  function interruptAndRepeat(order, refund) {
    crashes(() => compensate(coordinator.db, order, refund, { crash: true }));
    compensate(coordinator.db, order, refund);
  }

  interruptAndRepeat("ann", (order) => payments.withTransaction(() => add(payments.db, order, PRICE)));
  check("a refund that is repeated pays twice, transaction or not", balance(lab.db, "ann"), START + PRICE);

  interruptAndRepeat("bob", (order) =>
    payments.withTransaction(() => {
      const record = payments.db.refunds.updateOne(
        { _id: order },
        { $setOnInsert: { amount: PRICE } },
        { upsert: true },
      );
      if (record.upsertedCount === 1) add(payments.db, order, PRICE);
    }),
  );
  check("one that records its order in the same transaction pays once", balance(lab.db, "bob"), START);
  check("the coordinator cannot tell the two apart", lab.db.orders.distinct("state"), ["refunded"]);
}
