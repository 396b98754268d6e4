export const about = "Two transactions upsert the same customer: only a unique index keeps it one document.";
export const codes = [112, 11000];
export const params = { index: ["plain", "unique"] };

export function setup(db, { index }) {
  db.customers.createIndex({ email: 1 }, { unique: index === "unique" });
}

// Neither sees the other's insert, and each makes a document with an _id of its own.
function visit(session) {
  session.withTransaction(() => {
    session.db.customers.updateOne({ email: "ann@example.com" }, { $inc: { visits: 1 } }, { upsert: true });
  });
}

export const actors = { phone: visit, laptop: visit };

export function verify(db, { index }) {
  if (index !== "unique") {
    expectViolation("serializable");
    expectViolation("there is one customer");
  }
  check("there is one customer", db.customers.countDocuments(), 1);
}
