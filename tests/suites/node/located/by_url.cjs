const { test } = require("node:test");

test("it pays at a URL", () => fetch(`${process.env.BASE_URL}/pay`, { method: "POST" }));
