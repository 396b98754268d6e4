// Pays in a transaction. Its connection string is in the file `address` if there is one.
import { existsSync, readFileSync } from "node:fs";
import { MongoClient } from "mongodb";

const client = new MongoClient(existsSync("address") ? readFileSync("address", "utf8") : process.env.MONGODB_URI);
const payments = client.db("shop").collection("payments");
await client.withSession((session) => session.withTransaction(() => payments.insertOne({ _id: 42 }, { session })));
await client.close();
