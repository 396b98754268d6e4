import { defineContract, field, model } from "@prisma/orm-mongo/contract-builder";
import mongo from "@prisma/orm-mongo/runtime";

const Wallet = model("Wallet", {
  collection: "wallets",
  fields: { _id: field.objectId(), owner: field.string(), balance: field.int32() },
});
const Payout = model("Payout", {
  collection: "payouts",
  fields: { _id: field.objectId(), walletId: field.objectId(), amount: field.int32() },
});

export const db = mongo({ contract: defineContract({ models: { Wallet, Payout } }), url: process.env.DATABASE_URL });
