// Which test is running, which tests are wanted, and whose turn it is.

const { AsyncResource } = require("node:async_hooks");
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");
const { isMainThread } = require("node:worker_threads");
const { leaveCall } = require("./calls.cjs");
const { afterEachStop } = require("./clock.cjs");
const { folder, settings } = require("./protocol.cjs");
const { onEmitter, wrap } = require("./wrap.cjs");

/** @typedef {import("./protocol.cjs").Test} Test */

const HAS_THE_TURN = "LAB_HOOK_HAS_THE_TURN";
const JEST_STATE = Symbol.for("$$jest-matchers-object");

/** @type {WeakRef<any>[]} */
let sandboxes = [];
/** @type {any} */
let mochaRunner;
/** @type {any} */
let nodeTest;

/** @returns {Test | undefined} */
function ofVitest() {
  const worker = /** @type {any} */ (globalThis).__vitest_worker__ ?? inASandbox("__vitest_worker__");
  if (!worker) return;
  const names = [];
  for (let task = worker.current; task && task !== task.file; task = task.suite) names.unshift(task.name);
  return { file: worker.filepath, name: names.join(" > ") };
}

/** @returns {Test | undefined} */
function ofJest() {
  const state = inASandbox(JEST_STATE)?.state;
  return state && { file: state.testPath, name: state.currentTestName };
}

/** @returns {Test | undefined} */
function ofMocha() {
  const runnable = mochaRunner?.currentRunnable;
  const test = runnable?.type === "hook" ? (runnable.ctx?.currentTest ?? runnable) : runnable;
  return test && { file: test.file, name: test.fullTitle() };
}

/** @returns {Test | undefined} */
function ofNodeTest() {
  const names = [];
  for (let test = nodeTest; test?.parent; test = test.parent) names.unshift(test.name);
  return nodeTest && { file: process.argv[1], name: names.join(" > ") };
}

/** @param {string | symbol} name of a global */
function inASandbox(name) {
  return sandboxes.map((sandbox) => sandbox.deref()?.[name]).findLast(Boolean);
}

/** @returns {Test} */
function currentTest() {
  const { file, name } = ofVitest() ?? ofJest() ?? ofMocha() ?? ofNodeTest() ?? {};
  return { file: file ? path.relative(settings.project, file) : "", name: name ?? "" };
}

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

  wrap(vm, "createContext", (create, _, args) => {
    const sandbox = create(...args);
    // An app may make many of its own, and Jest sets up the newest before the app loads.
    sandboxes = sandboxes.filter((each) => each.deref()?.[JEST_STATE] ?? each.deref()?.__vitest_worker__).slice(-1);
    sandboxes.push(new WeakRef(sandbox));
    return sandbox;
  });
  onEmitter("Runner", (runner) => {
    mochaRunner = runner;
    runner.on("test", leaveCall).on("hook", leaveCall);
  });
  // Mocha also compares the time that a test took.
  afterEachStop((length) => {
    const runnable = mochaRunner?.currentRunnable;
    if (runnable?._timeout) runnable._timeout += length;
  });
  wrap(AsyncResource.prototype, "runInAsyncScope", (run, resource, args) => {
    if (resource.constructor.name === "Test") nodeTest = resource;
    return run(...args);
  });
}

module.exports = { currentTest, watchRunners };
