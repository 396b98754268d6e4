const request = require("supertest");
const { appOf } = require("./app.cjs");
const { connect, disconnect, pay } = require("./pay.cjs");

beforeAll(connect);
afterAll(disconnect);
test("it pays", () => request(appOf(pay)).post("/pay").expect(200));
