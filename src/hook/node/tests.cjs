// Which test is running.

const { AsyncResource } = require("node:async_hooks");
const path = require("node:path");
const vm = require("node:vm");
const { settings } = require("./protocol.cjs");
const { onEmitter, wrap } = require("./wrap.cjs");

/** @typedef {import("./protocol.cjs").Test} Test */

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

function watchTests() {
  wrap(vm, "createContext", (create, _, args) => {
    const sandbox = create(...args);
    // An app may make many of its own, and Jest sets up the newest before the app loads.
    sandboxes = sandboxes.filter((each) => each.deref()?.[JEST_STATE] ?? each.deref()?.__vitest_worker__).slice(-1);
    sandboxes.push(new WeakRef(sandbox));
    return sandbox;
  });
  onEmitter("Runner", (runner) => {
    mochaRunner = runner;
  });
  wrap(AsyncResource.prototype, "runInAsyncScope", (run, resource, args) => {
    if (resource.constructor.name === "Test") nodeTest = resource;
    return run(...args);
  });
}

module.exports = { currentTest, mochasRunnable: () => mochaRunner?.currentRunnable, watchTests };
