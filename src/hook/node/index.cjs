// lab's hook for Node. It only watches until the process sends a request to a server of its own.
// It changes Node's own modules alone, since Jest gives each test file a fresh copy of any other.

const { settings } = require("./protocol.cjs");

require("./clock.cjs").watchTimers();
require("./runners.cjs").watchRunners();
require("./calls.cjs").markCommands();
require("./turn.cjs").holdTestsWrites();
require("./servers.cjs").watchServers();
require("./fastify.cjs").watchFastify();
require("./own_mongod.cjs").watchOwnMongod();
if (settings.may_pause) {
  require("./stubs.cjs").watchStubs();
  require("./pause.cjs").watchDeaths();
}
