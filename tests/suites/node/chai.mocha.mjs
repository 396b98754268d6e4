import { use } from "chai";
import chaiHttp, { request } from "chai-http";
import nock from "nock";
import sinon from "sinon";
import { Wallet, app, fill, mongoose, outside } from "./wallets.cjs";

const { expect } = use(chaiHttp);

app.post("/rates", async (_, response) => {
  const { rate } = await (await fetch("http://rates.test/today")).json();
  const wallet = await Wallet.findOne();
  await Wallet.updateOne({}, { balance: wallet.balance * rate });
  response.json({});
});

describe("wallets", function () {
  this.timeout(1500);
  before(() => mongoose.connect(process.env.MONGODB_URI));
  beforeEach(() => mongoose.connection.dropDatabase().then(fill));
  after(() => mongoose.disconnect());

  it("may end a test from within a request", (done) => {
    app.get("/ends", (_, response) => {
      response.json({});
      done();
    });
    request
      .execute(app)
      .get("/ends")
      .end(() => {});
  });

  it("get their answer while the work that follows it goes on", async () => {
    let hasAnswer = false;
    const followed = new Promise((resolve) => {
      app.post("/accepts", async (_, response) => {
        response.json({});
        for (let round = 0; round < 200 && !hasAnswer; round++) await Wallet.findOne();
        resolve(hasAnswer);
      });
    });
    await request.execute(app).post("/accepts");
    hasAnswer = true;
    expect(await followed).to.equal(true);
  });

  it("are topped up (with a stub that works once)", async () => {
    const userOf = sinon.stub(outside, "userOf").throws();
    userOf.onFirstCall().resolves("ann");
    expect((await request.execute(app).post("/top-ups").send({ amount: 5 })).body).to.deep.equal({ balance: 105 });
    expect(userOf.callCount).to.equal(1);
  });

  it("follow a rate that can be asked for once", async () => {
    const rates = nock("http://rates.test").get("/today").reply(200, { rate: 2 });
    expect(await request.execute(app).post("/rates")).to.have.status(200);
    rates.done();
  });
});
