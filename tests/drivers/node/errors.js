// Provokes errors: those of the commands in the file `commands`, and then the driver's own.
import { readFileSync } from "node:fs";
import { inspect } from "node:util";
import { BSON, MongoClient } from "mongodb";

const clients = [];

function connect(options) {
  clients.push(new MongoClient(process.argv[2], { appName: "provoking", ...options }));
  return clients.at(-1).db("provoked_errors").collection("c");
}

function show(provoked) {
  return provoked.catch((error) => console.log(JSON.stringify({ short: String(error), whole: inspect(error) })));
}

const collection = connect({ retryWrites: false });
const sessions = [0, 1].map(() => clients[0].startSession({ causalConsistency: false }));
for (const line of readFileSync("commands", "utf8").trim().split("\n")) {
  const { session, database, command } = BSON.EJSON.parse(line, { relaxed: false });
  await show(clients[0].db(database).command(command, { session: sessions[session.value] }));
}

const slow = { $where: "sleep(300) || true" };
await show(collection.insertOne({ _id: 2 }));
await show(collection.insertOne({ _id: 1 }));
await show(collection.insertMany([{ _id: 1 }]));
await show(connect({ replicaSet: "another", serverSelectionTimeoutMS: 1 }).findOne());
await sessions[0].endSession();
await show(collection.findOne({}, { session: sessions[0] }));
await show(connect({ socketTimeoutMS: 100, retryReads: false }).findOne(slow));
const narrow = connect({ maxPoolSize: 1, waitQueueTimeoutMS: 200, retryReads: false });
await narrow.findOne();
await Promise.all([narrow.findOne(slow), show(narrow.findOne(slow))]);
await Promise.all(clients.map((client) => client.close()));
