// What the suites of this folder test. A top-up has a lost update, and asks `outside` whose wallet it is.

const express = require("express");
const mongoose = require(process.env.MONGOOSE ?? "mongoose");

const Wallet = mongoose.model("Wallet", new mongoose.Schema({ owner: String, balance: Number }));

const outside = {
  async userOf() {
    throw new Error("there is no identity provider here");
  },
};

async function topUp({ amount }) {
  const wallet = await Wallet.findOne({ owner: await outside.userOf() });
  wallet.balance += amount;
  await wallet.save();
  return { balance: wallet.balance };
}

async function fill() {
  await Wallet.deleteMany();
  await Wallet.create({ owner: "ann", balance: 100 });
}

const app = express().use(express.json());
app.post("/top-ups", async (request, response) => response.json(await topUp(request.body)));

module.exports = { Wallet, app, fill, mongoose, outside, topUp };
