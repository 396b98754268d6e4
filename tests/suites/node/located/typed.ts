// The comment on a line names the command that it sends.

import mongoose from "mongoose";

// No compiler keeps these lines.
interface Account {
  owner: string;
  balance: number;
}

const schema = new mongoose.Schema<Account>({ owner: String, balance: Number });
const Wallet = mongoose.model("Wallet", schema); // wallets.create
const Entry = mongoose.model("Entry", new mongoose.Schema({ amount: Number })); // entries.create

async function find(owner: string) {
  return Wallet.findOne({ owner }); // wallets.findOne
}

export async function pay() {
  await Wallet.create({ owner: "ann", balance: 9 }); // wallets.insertOne
  const wallet: any = await find("ann");
  wallet.balance -= 1;
  await wallet.save(); // wallets.updateOne
  await Wallet.findOne({ balance: 8 }) // wallets.findOne
    .sort("owner")
    .lean();
  await Promise.all([
    Entry.countDocuments(), // entries.countDocuments
    Wallet.aggregate([{ $match: {} }]), // wallets.aggregate
  ]);
  await Entry.updateOne({}, { amount: 1 }, { upsert: true }); // entries.updateOne
  const inOne = async (session: any) => {
    await Entry.create([{ amount: 2 }], { session }); // entries.insertOne
    await Wallet.updateOne({}, { $inc: { balance: -2 } }, { session }); // wallets.updateOne
  };
  await mongoose.connection.transaction(inOne); // commit
  await Entry.collection.deleteMany({ amount: 1 }); // entries.deleteMany
}

export async function connect() {
  await mongoose.connect(String(process.env.MONGODB_URI));
  await Promise.all([Wallet.init(), Entry.init()]);
}

export const disconnect = () => mongoose.disconnect();
