import request from "supertest";
import { afterAll, beforeAll, test } from "vitest";
import { appOf } from "./app.cjs";
import { connect, disconnect, pay } from "./typed.ts";

beforeAll(connect);
afterAll(disconnect);
test("it pays", () => request(appOf(pay)).post("/pay").expect(200));
