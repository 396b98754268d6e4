// Which tests are wanted, and whose turn it is.

const fs = require("node:fs");
const path = require("node:path");
const { isMainThread } = require("node:worker_threads");
const { leaveCall } = require("./calls.cjs");
const { afterEachStop } = require("./clock.cjs");
const { folder, settings } = require("./protocol.cjs");
const { mochasRunnable } = require("./tests.cjs");
const { onEmitter } = require("./wrap.cjs");

const HAS_THE_TURN = "LAB_HOOK_HAS_THE_TURN";

/** @param {number} pid */
function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Waits until each runner that came earlier has ended. The processes that this one starts share its turn. */
function waitForTheTurn() {
  for (let number = 0; process.env[HAS_THE_TURN] !== folder; number++) {
    const ticket = path.join(folder, `turn-${number}`);
    try {
      fs.symlinkSync(String(process.pid), ticket);
      process.env[HAS_THE_TURN] = folder;
    } catch {
      while (isAlive(Number(fs.readlinkSync(ticket)))) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    }
  }
}

/** @param {string[]} flags */
function addFlags(...flags) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...flags);
}

/** @param {string[]} names of a flag that has a value */
function removeFlag(...names) {
  for (let at = process.argv.length - 1; at > 1; at--) {
    const word = process.argv[at];
    const hasIt = (/** @type {string} */ name) => word.startsWith(name.length === 2 ? name : `${name}=`);
    if (names.includes(word)) process.argv.splice(at, 2);
    else if (names.some(hasIt)) process.argv.splice(at, 1);
  }
}

/** @param {string[]} names of the runner's flag for a pattern of tests */
function select(...names) {
  if (!settings.tests) return;
  const escaped = settings.tests.map(({ name }) => name.replace(/[^\w\s>]/g, (sign) => `\\u${hex(sign)}`));
  removeFlag(...names);
  addFlags(`${names[0]}=(${escaped.join("|").replaceAll(" > ", " (> )?")})$`);
}

/** @param {string} sign */
function hex(sign) {
  return sign.charCodeAt(0).toString(16).padStart(4, "0");
}

/**
 * Has each runner take its files one after another. Its workers would have been ended by force, so now it is.
 * @type {Record<string, () => void>}
 */
const PREPARE = {
  jest() {
    removeFlag("--maxWorkers", "--max-workers", "-w");
    addFlags("--runInBand", "--forceExit");
    select("--testNamePattern", "-t");
  },
  mocha() {
    addFlags("--no-parallel", "--exit");
    select("--grep", "-g");
  },
  vitest() {
    for (const name of ["MAX_WORKERS", "MAX_FORKS", "MIN_FORKS", "MAX_THREADS", "MIN_THREADS"]) {
      process.env[`VITEST_${name}`] = "1";
    }
    select("--testNamePattern", "-t");
  },
};

/** node:test has a process for each file. */
function prepareNodeTest() {
  const file = path.relative(settings.project, process.argv[1] ?? "");
  if (settings.tests?.every((test) => test.file !== file)) process.exit(0);
  waitForTheTurn();
}

function watchRunners() {
  const program = path.parse(process.argv[1] ?? "").name.replace(/^_/, "");
  if (isMainThread && Object.hasOwn(PREPARE, program)) {
    waitForTheTurn();
    PREPARE[program]();
  } else if (process.env.NODE_TEST_CONTEXT && process.env[HAS_THE_TURN] !== folder) {
    prepareNodeTest();
  }

  onEmitter("Runner", (runner) => runner.on("test", leaveCall).on("hook", leaveCall));
  // Mocha also compares the time that a test took.
  afterEachStop((length) => {
    const runnable = mochasRunnable();
    if (runnable?._timeout) runnable._timeout += length;
  });
}

module.exports = { watchRunners };
