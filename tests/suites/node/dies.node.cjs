require("./memory_server.cjs");
const { test } = require("node:test");
const request = require("supertest");
const { Wallet, app } = require("./wallets.cjs");

/** Of two at once, one gets a duplicate key. */
async function claim(_id) {
  if (!(await Wallet.collection.findOne({ _id }))) await Wallet.collection.insertOne({ _id });
}

app.post("/rejects", (_, response) => {
  claim("a").then(() => response.json({}));
});

app.post("/exits", async (_, response) => {
  await claim("b").catch(() => process.exit(1));
  response.json({});
});

test("claims", { timeout: 2000 }, async () => {
  await request(app).post("/rejects").expect(200);
  await request(app).post("/exits").expect(200);
});
