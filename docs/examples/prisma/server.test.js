import assert from "node:assert/strict";
import { test } from "node:test";

async function call(method, path, body) {
  const response = await fetch(`${process.env.BASE_URL ?? "http://localhost:3000"}${path}`, {
    method,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  assert.ok(response.ok);
  return response.json();
}

test("money comes in, and is paid out", async () => {
  const { _id } = await call("POST", "/wallets", { owner: "ann" });
  await call("POST", `/wallets/${_id}/top-ups`, { amount: 100 });
  await call("POST", `/wallets/${_id}/payouts`, { amount: 30 });
  assert.equal((await call("GET", `/wallets/${_id}`)).balance, 70);
});
