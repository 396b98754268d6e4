import express from "express";
import { db } from "./db.js";

const app = express().use(express.json());
const walletOf = (request) => db.orm.wallets.where({ _id: request.params.id });

app.post("/wallets", async (request, response) => {
  response.status(201).json(await db.orm.wallets.create({ owner: request.body.owner, balance: 0 }));
});

app.get("/wallets/:id", async (request, response) => {
  response.json(await walletOf(request).first());
});

app.post("/wallets/:id/top-ups", async (request, response) => {
  const wallet = await walletOf(request).first();
  const balance = wallet.balance + request.body.amount;
  response.json(await walletOf(request).update({ balance })); // BUG: of two at once, one is lost.
});

app.post("/wallets/:id/payouts", async (request, response) => {
  const { amount } = request.body;
  await db.orm.payouts.create({ walletId: request.params.id, amount }); // BUG: a failure now leaves half a payout.
  response.json(await walletOf(request).update((wallet) => [wallet.balance.inc(-amount)]));
});

app.listen(process.env.PORT ?? 3000);
