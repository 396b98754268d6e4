// Keeps a test's timeouts from running while it waits for lab.

const timers = require("node:timers");
const { isInARequest } = require("./calls.cjs");
const { wrap } = require("./wrap.cjs");

const { setTimeout, clearTimeout } = timers;
const now = performance.now.bind(performance);

/** How many requests wait. */
let waiting = 0;
let since = 0;
let earlier = 0;
/** @type {((stoppedFor: number) => void)[]} */
const listeners = [];

/** The milliseconds that tests have waited. */
function total() {
  return earlier + (waiting ? now() - since : 0);
}

/**
 * @template T
 * @param {() => Promise<T>} wait
 */
async function stopped(wait) {
  if (waiting++ === 0) since = now();
  try {
    return await wait();
  } finally {
    if (--waiting === 0) {
      const length = now() - since;
      earlier += length;
      for (const listener of listeners) listener(length);
    }
  }
}

/**
 * A timer makes up for the time that tests have waited since it was set. One that a request has set runs on, and so
 * does one that is set during a wait.
 * @type {Parameters<typeof wrap>[2]}
 */
function setPostponed(set, _, [callback, ...rest]) {
  if (typeof callback !== "function" || waiting || isInARequest()) return set(callback, ...rest);
  let madeUp = total();
  /** @type {number | undefined} */
  let delay;
  /** @this {any} @param {any[]} args */
  function postponed(...args) {
    const owed = total() - madeUp;
    delay ??= this._idleTimeout;
    if (owed < 1) {
      this._idleTimeout = delay;
      return callback.apply(this, args);
    }
    madeUp += owed;
    // It must stay the same timer, for whoever clears or refreshes it.
    this._idleTimeout = Math.ceil(owed);
    this.refresh();
  }
  return set(postponed, ...rest);
}

function watchTimers() {
  wrap(globalThis, "setTimeout", setPostponed);
  // node:test takes its timers from the module as it loads. So does the driver, whose timers must run on.
  if (process.env.NODE_TEST_CONTEXT) {
    const undo = wrap(timers, "setTimeout", setPostponed);
    require("node:test");
    undo();
  }
  // Vitest also compares times, which it reads through a bound function.
  if (process.env.VITEST) {
    Object.defineProperty(performance.now, "bind", { value: () => () => now() - total() });
  }
}

/** @param {(stoppedFor: number) => void} listener */
function afterEachStop(listener) {
  listeners.push(listener);
}

module.exports = { afterEachStop, clearTimeout, setTimeout, stopped, watchTimers };
