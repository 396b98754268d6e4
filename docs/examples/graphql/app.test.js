import { afterAll, expect, test } from "vitest";
import { yoga } from "./app.js";
import { client } from "./schema.js";

async function execute(query, variables) {
  const response = await yoga.fetch("http://yoga/graphql", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ query, variables }),
  });
  const { data, errors } = await response.json();
  expect(errors).toBeUndefined();
  return data;
}

afterAll(() => client.close());

test("money comes in, and is paid out", async () => {
  const { open } = await execute(`mutation { open(owner: "ann") { id } }`);
  await execute("mutation ($id: ID!) { topUp(id: $id, amount: 100) { balance } }", open);
  await execute("mutation ($id: ID!) { payOut(id: $id, amount: 30) { balance } }", open);
  const { wallet } = await execute("query ($id: ID!) { wallet(id: $id) { balance } }", open);
  expect(wallet.balance).toBe(70);
});
