const request = require("supertest");
const { Wallet, app, fill, mongoose } = require("./wallets.cjs");

app.post("/payouts", async (_, response) => {
  await Wallet.create({ owner: "bank", balance: 30 });
  await Wallet.updateOne({ owner: "ann" }, { $inc: { balance: -30 } });
  response.json({});
});

beforeAll(() => mongoose.connect(process.env.MONGODB_URI, { useUnifiedTopology: true }).then(fill));
afterAll(() => mongoose.disconnect());

test("pays out, with the options of both the user and the script", async () => {
  expect(process.env.NODE_OPTIONS).toMatch(/--no-deprecation.*--no-warnings/);
  await request(app).post("/payouts").expect(200);
});
