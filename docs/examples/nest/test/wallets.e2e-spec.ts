import type { INestApplication } from "@nestjs/common";
import { Test } from "@nestjs/testing";
import request from "supertest";
import { AppModule } from "../src/app.module";

describe("wallets", () => {
  let app: INestApplication;
  let wallet: string;
  const api = () => request(app.getHttpServer());

  beforeEach(async () => {
    const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
    app = await module.createNestApplication().init();
    const opened = await api().post("/wallets").send({ owner: "ann" }).expect(201);
    wallet = `/wallets/${opened.body._id}`;
  });

  afterEach(() => app.close());

  it("takes a top-up", async () => {
    const { body } = await api().post(`${wallet}/top-ups`).send({ amount: 100 }).expect(201);
    expect(body.balance).toBe(100);
  });

  it("pays out", async () => {
    await api().post(`${wallet}/top-ups`).send({ amount: 100 }).expect(201);
    await api().post(`${wallet}/payouts`).send({ amount: 30 }).expect(201);
    const { body } = await api().get(wallet).expect(200);
    expect(body.balance).toBe(70);
  });
});
