// Serves lab's trials over HTTP while a test is paused, with a port for each of the two actors.

const { once } = require("node:events");
const { Call, currentTrial } = require("./calls.cjs");
const { currentTest } = require("./tests.cjs");
const { isolateStubs } = require("./stubs.cjs");
const { wrap } = require("./wrap.cjs");

/** Stands for one copy of the service. */
class Copy {
  hasDied = false;
  /** @type {InstanceType<typeof Call> | undefined} */
  call;

  /**
   * @param {number} actor
   * @param {import("./turn.cjs").App} app
   */
  constructor(actor, app) {
    this.server = require("node:http").createServer((request, response) => {
      this.call = new Call(actor, true);
      this.call.begin([request, response], () => app(request, response));
    });
  }

  async listen() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return /** @type {import("node:net").AddressInfo} */ (this.server.address()).port;
  }

  takeDeath() {
    const { hasDied } = this;
    this.hasDied = false;
    return hasDied;
  }
}

/** Empty unless a test is paused. @type {Copy[]} */
let copies = [];

/** What `process.exit` throws in a trial, so that the code after it does not run. */
class Exit extends Error {}

/** @param {unknown} server */
function isForTrials(server) {
  return copies.some((copy) => copy.server === server);
}

function die() {
  const copy = copies[currentTrial()?.actor ?? 0];
  copy.hasDied = true;
  copy.server.closeAllConnections();
}

/** @type {Parameters<typeof wrap>[2]} */
function exitUnlessPaused(exit, _, args) {
  if (!copies.length) return exit(...args);
  die();
  throw new Exit("the app has called process.exit");
}

/** Jest keeps the `exit` that it finds as it starts. */
function watchDeaths() {
  wrap(process, "exit", exitUnlessPaused);
}

/** @type {Parameters<typeof wrap>[2]} */
function emitUnlessEscaped(emit, _, args) {
  const [event, error] = args;
  if (event !== "uncaughtException" && event !== "unhandledRejection") return emit(...args);
  if (!(error instanceof Exit)) {
    process.stderr.write(`${error?.stack ?? error}\n`);
    die();
  }
  return true;
}

/**
 * Returns when lab lets the test go on.
 * @param {import("./turn.cjs").App} app
 * @param {import("./protocol.cjs").Channel} channel
 */
async function serve(app, channel) {
  const test = JSON.stringify(currentTest());
  copies = [new Copy(0, app), new Copy(1, app)];
  const undo = [wrap(process, "emit", emitUnlessEscaped), wrap(process, "exit", exitUnlessPaused), ...isolateStubs()];
  let order = await channel.report("serving", { ports: await Promise.all(copies.map((copy) => copy.listen())) });
  while (order.do !== "go") {
    if (order.do === "check" && JSON.stringify(currentTest()) !== test) {
      order = await channel.report("moved-on");
    } else if (order.do === "check") {
      order = await channel.report("checked", { has_died: copies[order.actor].takeDeath() });
    } else {
      for (const copy of copies) copy.server.closeAllConnections();
      order = await channel.report("calls-ended");
    }
  }
  for (const copy of copies.splice(0)) {
    copy.call?.end();
    copy.server.close().closeAllConnections();
  }
  for (const each of undo.reverse()) each();
}

module.exports = { isForTrials, serve, watchDeaths };
