export const about = "A transaction larger than the 16 MiB document limit: how does it reach the oplog?";
export const params = { documents: 40 };

const MIB = 1024 * 1024;
const padding = "x".repeat(512_000);

export function setup(db) {
  db.createCollection("files");
}

export function script(lab, { documents }) {
  const small = lab.session("small");
  small.withTransaction(() => small.db.files.insertMany([{ _id: "a" }, { _id: "b" }, { _id: "c" }]));
  const [entry, ...others] = small.oplog();
  check("three documents are one oplog entry", [entry.o.applyOps.length, others.length], [3, 0]);
  check("the entry names its session and transaction", "lsid" in entry && "txnNumber" in entry);

  const large = lab.session("large");
  large.withTransaction(() => {
    for (let _id = 0; _id < documents; _id++) large.db.files.insertOne({ _id, padding });
  });
  const entries = large.oplog();
  check("20 MB commit as two entries", entries.length, 2);
  check(
    "each is under 16 MiB",
    entries.every((each) => bsonsize(each) < 16 * MIB),
  );
  check(
    "only the last one commits",
    entries.map((each) => each.o.partialTxn ?? false),
    [true, false],
  );
  check("they are still one transaction", new Set(entries.map((each) => each.txnNumber)).size, 1);
  check("every document is there", lab.db.files.countDocuments({ padding: { $exists: true } }), documents);
  observe(
    "operations in each entry",
    entries.map((each) => each.o.applyOps.length),
  );
  observe(
    "MiB in each entry",
    entries.map((each) => Number((bsonsize(each) / MIB).toFixed(2))),
  );
}
