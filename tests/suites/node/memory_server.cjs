// Each file that loads this has a server of its own, which it expects to be empty.

const assert = require("node:assert");
const { after, before } = require("node:test");
const { MongoMemoryReplSet, MongoMemoryServer } = require("mongodb-memory-server-core");
const { Wallet, mongoose } = require("./wallets.cjs");

let server;

before(async () => {
  server = await (process.env.OWN_REPLICA_SET ? MongoMemoryReplSet : MongoMemoryServer).create();
  await mongoose.connect(server.getUri());
  assert.equal(await Wallet.countDocuments(), 0);
  await Wallet.create({ owner: "ann", balance: 100 });
});

after(async () => {
  await mongoose.disconnect();
  await server.stop();
});
