import Fastify from "fastify";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { fill, mongoose, outside, topUp } from "./wallets.cjs";

const app = Fastify();
app.post("/injected", (request) => topUp(request.body));
app.post("/after-it", () => topUp({ amount: 1 }));

beforeAll(() => mongoose.connect(process.env.MONGODB_URI as string).then(fill));
afterAll(() => mongoose.disconnect());

test("inject tops up", { timeout: 2000 }, async () => {
  const userOf = vi.spyOn(outside, "userOf").mockResolvedValueOnce("ann").mockResolvedValueOnce("ann");
  expect((await app.inject({ method: "POST", url: "/injected", payload: { amount: 5 } })).json()).toEqual({
    balance: 105,
  });
  expect(userOf).toHaveBeenCalledOnce();
});

test("a later test is reached, since the first has not timed out", async ({ task }) => {
  expect(task.file.tasks[0].result?.state).toBe("pass");
  expect((await app.inject().post("/after-it")).statusCode).toBe(200);
});
