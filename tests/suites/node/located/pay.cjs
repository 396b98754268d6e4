// The comment on a line names the command that it sends.

const mongoose = require(process.env.MONGOOSE ?? "mongoose");

const schema = new mongoose.Schema({ owner: String, balance: Number });
schema.pre("save", async function (next) {
  await new Promise((go) => setTimeout(go, 1));
  // Mongoose 9 has none.
  if (typeof next === "function") next();
});
const Wallet = mongoose.model("Wallet", schema); // wallets.create
const Entry = mongoose.model("Entry", new mongoose.Schema({ amount: Number })); // entries.create

async function find(owner) {
  return Wallet.findOne({ owner }); // wallets.findOne
}

async function pay() {
  await Wallet.create({ owner: "ann", balance: 9 }); // wallets.insertOne
  const wallet = await find("ann");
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
  const inOne = async (session) => {
    await Entry.create([{ amount: 2 }], { session }); // entries.insertOne
    await Wallet.updateOne({}, { $inc: { balance: -2 } }, { session }); // wallets.updateOne
  };
  await mongoose.connection.transaction(inOne); // commit
  await Entry.collection.deleteMany({ amount: 1 }); // entries.deleteMany
}

async function connect() {
  await mongoose.connect(String(process.env.MONGODB_URI));
  await Promise.all([Wallet.init(), Entry.init()]);
}

const disconnect = () => mongoose.disconnect();

module.exports = { connect, disconnect, pay };
