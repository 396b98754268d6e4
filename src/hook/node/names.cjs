// For tests that call a URL: says which test sends each HTTP request.

const { appendFileSync } = require("node:fs");
const net = require("node:net");
const { requestLineIn } = require("./messages.cjs");
const { currentTest, watchTests } = require("./tests.cjs");
const { wrap } = require("./wrap.cjs");

/** @param {string} file */
function nameRequests(file) {
  watchTests();
  wrap(net.Socket.prototype, "write", (write, _, args) => {
    const line = requestLineIn(args[0]);
    try {
      if (line) appendFileSync(file, `${JSON.stringify({ line, test: currentTest() })}\n`);
    } catch {
      // The request goes without the name of its test.
    }
    return write(...args);
  });
}

module.exports = { nameRequests };
