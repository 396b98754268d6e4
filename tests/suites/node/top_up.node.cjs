require("./memory_server.cjs");
const { test } = require("node:test");
const request = require("supertest");
const { app, outside } = require("./wallets.cjs");

test("tops up", { timeout: 2000 }, async (t) => {
  t.mock.method(outside, "userOf").mock.mockImplementationOnce(async () => "ann");
  await request(app).post("/top-ups").send({ amount: 5 }).expect(200, { balance: 105 });
});
