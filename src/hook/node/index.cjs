// lab's hook for Node. It only watches until it is asked for something.
// It finds all that it needs through Node's own modules, since Jest gives each test file a fresh copy of any other.

// A program may start any Node, and an old one cannot even parse the other files.
if (Number.parseInt(process.versions.node, 10) >= 20) {
  const { settings } = require("./protocol.cjs");

  if (settings.names) require("./names.cjs").nameRequests(settings.names);
  if (settings.watches_tests) {
    require("./tests.cjs").watchTests();
    require("./clock.cjs").watchTimers();
    require("./runners.cjs").watchRunners();
    require("./calls.cjs").markCommands();
    require("./turn.cjs").holdTestsWrites();
    require("./servers.cjs").watchServers();
    require("./fastify.cjs").watchFastify();
    require("./yoga.cjs").watchYoga();
    require("./own_mongod.cjs").watchOwnMongod();
  }
  if (settings.may_pause) {
    require("./stubs.cjs").watchStubs();
    require("./pause.cjs").watchDeaths();
  }
  require("./locations.cjs").locateCommands();
}
