import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { mongoose } from "./wallets.cjs";

it("keeps wiping the database, which would spoil any trial beside it", async () => {
  appendFileSync("wiped", "x");
  const connection = await mongoose.createConnection(process.env.MONGODB_URI).asPromise();
  for (let round = 0; round < 10; round++) await Promise.all([connection.dropDatabase(), setTimeout(50)]);
  await connection.close();
}).timeout(30_000);
