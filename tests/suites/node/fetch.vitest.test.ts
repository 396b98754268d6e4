import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { app, fill, mongoose, outside } from "./wallets.cjs";

beforeAll(() => mongoose.connect(process.env.MONGODB_URI as string).then(fill));
afterAll(() => mongoose.disconnect());

test("fetch tops up", { timeout: 2000 }, async () => {
  const userOf = vi.spyOn(outside, "userOf").mockResolvedValueOnce("ann");
  const server = app.listen(0);
  await once(server, "listening");
  const url = `http://localhost:${(server.address() as AddressInfo).port}`;
  const send = (path: string) =>
    fetch(url + path, { method: "POST", headers: { "content-type": "application/json" }, body: '{"amount": 5}' });
  expect(await (await send("/top-ups")).json()).toEqual({ balance: 105 });
  expect(userOf).toHaveBeenCalledOnce();
  server.close();
});
