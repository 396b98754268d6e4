import { add, balance, Crash, crashes, START } from "./lib/bank.js";

export const about = "An outbox relay sends events again after a restart, and out of order: what must the consumer do?";
export { setup } from "./lib/bank.js";

const AMOUNTS = [10, 20, 30, 40];
const BATCH = 2;

/** Sends a batch, and only then saves its position. A crash in between sends the batch again. */
function relay(db, name, deliver, { crash = false } = {}) {
  for (;;) {
    const after = db.relays.findOne({ _id: name })?.position ?? 0;
    const batch = db.outbox
      .find({ _id: { $gt: after } })
      .sort({ _id: 1 })
      .limit(BATCH)
      .toArray();
    if (batch.length === 0) return;
    batch.forEach(deliver);
    if (crash) throw new Crash();
    db.relays.updateOne({ _id: name }, { $set: { position: batch.at(-1)._id } }, { upsert: true });
  }
}

export function script(lab) {
  const producer = lab.session("producer");
  const consumer = lab.session("consumer");
  const { db } = consumer;

  // The change and its event commit together.
  for (const [index, amount] of AMOUNTS.entries()) {
    producer.withTransaction(() => {
      add(producer.db, "ann", amount);
      producer.db.outbox.insertOne({ _id: index + 1, wallet: "ann", amount, balance: balance(producer.db, "ann") });
    });
  }
  const truth = balance(lab.db, "ann");

  function relayWithRestart(name, deliver) {
    crashes(() => relay(lab.db, name, deliver, { crash: true }));
    relay(lab.db, name, deliver);
  }
  /** The event's own id, not one that the relay made for this send, stored with its effect. */
  const once = (name, apply) => (event) =>
    consumer.withTransaction(() => {
      const seen = db.inbox.updateOne(
        { _id: { name, event: event._id } },
        { $setOnInsert: { at: new Date() } },
        { upsert: true },
      );
      if (seen.upsertedCount === 1) apply(event);
    });

  relayWithRestart("naive", (event) => add(db, "bob", event.amount));
  check("a restarted relay sends its last batch again", balance(lab.db, "bob"), truth + 10 + 20);

  relayWithRestart(
    "careful",
    once("careful", (event) => add(db, "cat", event.amount)),
  );
  check("a consumer that deduplicates on the event's id applies each once", balance(lab.db, "cat"), truth);

  const late = lab.db.outbox.find().sort({ _id: -1 }).toArray();
  late.forEach(once("mirror", (event) => db.wallets.updateOne({ _id: "dan" }, { $set: { balance: event.balance } })));
  check("idempotent is not commutative: out of order, the oldest event wins", balance(lab.db, "dan"), START + 10);

  for (const event of [...late, ...late]) {
    const isOlder = { _id: "dan", version: { $not: { $gte: event._id } } };
    db.wallets.updateOne(isOlder, { $set: { balance: event.balance, version: event._id } });
  }
  check("an order for each key, here a version, mends it", balance(lab.db, "dan"), truth);
}
