// Knows which request the running code works for, and marks each MongoDB command with it.

const { AsyncLocalStorage } = require("node:async_hooks");
const net = require("node:net");
const { OP_MSG, OP_QUERY, kindOf } = require("./messages.cjs");
const { settings } = require("./protocol.cjs");
const { wrap } = require("./wrap.cjs");

/** Before this version, the driver may send a command from the context of another request. */
const FIRST_DRIVER_THAT_TIES = [6, 4];

/** @type {AsyncLocalStorage<Call | undefined>} */
const context = new AsyncLocalStorage();
/** @type {Call | undefined} */
let latest;
let hasOldDriver = false;

/** One sending of a request. */
class Call {
  /** Its own copies of the state of the stubs. @type {WeakMap<object, any>} */
  copies = new WeakMap();
  isOver = false;

  /**
   * @param {number} actor the test's own request is 0
   * @param {boolean} isTrial
   */
  constructor(actor, isTrial) {
    this.actor = actor;
    this.isTrial = isTrial;
  }

  /**
   * @param {import("node:events")[]} emitters its request and its response
   * @param {() => void} handle
   */
  begin(emitters, handle) {
    latest = this;
    for (const emitter of emitters) {
      const emit = emitter.emit;
      emitter.emit = (...args) => context.run(this, () => emit.apply(emitter, args));
    }
    context.run(this, handle);
  }

  end() {
    this.isOver = true;
    if (latest === this) latest = undefined;
  }
}

function currentCall() {
  return hasOldDriver ? latest : context.getStore();
}

/** A stub may call back into its test, which then goes on in the context of a request that is over. */
function isInARequest() {
  return currentCall()?.isOver === false;
}

/** What follows is a test's own work, whoever has called it. */
function leaveCall() {
  if (context.getStore()) context.enterWith(undefined);
}

/** Of a trial. Where a library has lost the context, it is taken to be the latest. */
function currentTrial() {
  return [currentCall(), latest].find((call) => call?.isTrial);
}

/** @param {Buffer} message */
function noteDriver(message) {
  const version = /nodejs[^\0]*\0.version\0.{4}(\d+)\.(\d+)/s.exec(message.toString("latin1"));
  if (!version) return;
  const [major, minor] = FIRST_DRIVER_THAT_TIES;
  hasOldDriver ||= (Number(version[1]) - major || Number(version[2]) - minor) < 0;
}

function markCommands() {
  wrap(net.Socket.prototype, "write", (write, socket, [data, ...rest]) => {
    const kind = kindOf(data);
    if ((kind === OP_MSG || kind === OP_QUERY) && !socket.bytesWritten) noteDriver(data);
    const call = currentCall();
    if (!call || kind !== OP_MSG) return write(data, ...rest);
    const marked = Buffer.from(data);
    marked.writeUInt32LE(settings.marks[call.actor], 8);
    return write(marked, ...rest);
  });
}

module.exports = {
  Call,
  currentTrial,
  isInARequest,
  leaveCall,
  markCommands,
  tiesCommands: () => !hasOldDriver,
};
