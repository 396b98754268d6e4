// Tells lab when the tests start a MongoDB of their own, as mongodb-memory-server does.

const { Channel } = require("./protocol.cjs");
const { wrap } = require("./wrap.cjs");

function watchOwnMongod() {
  wrap(require("node:child_process").ChildProcess.prototype, "spawn", (spawn, child, [options]) => {
    const result = spawn(options);
    /** @type {string[]} */
    const words = options.args ?? [];
    if (!words.includes("--dbpath")) return result;
    // The tests learn from its output that it is ready, and expect it to be empty by then.
    child.stdout?.pause();
    const channel = new Channel();
    channel.report("own-mongod", { is_replica_set: words.includes("--replSet") }).then(() => {
      channel.close();
      child.stdout?.resume();
    });
    return result;
  });
}

module.exports = { watchOwnMongod };
