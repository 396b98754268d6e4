// Gives each MongoDB command the line of the user's code that it comes from, while lab asks for that.
//
// A driver writes to its socket long after the user's call has returned. So each promise and timer inherits the
// location of the code that made it.

const { createHook, executionAsyncResource } = require("node:async_hooks");
const EventEmitter = require("node:events");
const { appendFileSync, constants, existsSync, writeFileSync } = require("node:fs");
const net = require("node:net");
const { frames } = require("./frames.cjs");
const { commandIn, isAHeaderAlone } = require("./messages.cjs");
const { settings } = require("./protocol.cjs");
const { onEmitter, wrap } = require("./wrap.cjs");

/**
 * A line of the user's. `call` is the nearest around it that calls a driver, unless it does so itself.
 * @typedef {{ file: string, line: number, is_near: boolean, call?: Location }} Location
 */

/** These outlive the work that made them. */
const LASTING = /^(TCP|PIPE|TLS|HTTP)/;
/** A hook of a Mongoose schema calls this to go on with the call that it is part of. */
const RUNS_HOOKS = "/node_modules/kareem/";

/** It must not make the file anew when lab has just removed it. @type {any} */
const APPEND = constants.O_APPEND | constants.O_WRONLY;

const { locator } = settings;
const drivers = new RegExp(locator.drivers);
let usesMongoDB = false;
/** By promise or timer. There is none unless lab asks. @type {WeakMap<object, Location> | undefined} */
let inherited;
/** Of the query that is being sent. @type {Location | undefined} */
let ofTheQuery;
/** An old driver may send all commands that wait in the context of the first. @type {WeakSet<object>} */
const hasSent = new WeakSet();

/** What goes wrong here must not reach the program. @template T @param {() => T} work */
function quietly(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** @param {string} innermost the package that the running code is called for, if the hook stands in its place */
function here(innermost = "") {
  let location = inherited?.get(executionAsyncResource());
  const all = quietly(frames) ?? [];
  for (let at = all.length - 1; at >= 0; at--) {
    const { file, line, isUsers } = all[at];
    if (!isUsers) continue;
    const callee = at === 0 ? innermost : all[at - 1].isUsers ? "" : all[at - 1].file;
    const call = location?.is_near ? location.call : location;
    if (callee.includes(RUNS_HOOKS) && call) location = call;
    else location = { file, line, is_near: !drivers.test(callee.split("/node_modules/").at(-1) ?? ""), call };
  }
  return ofTheQuery ?? location;
}

const inheritance = createHook({
  init(_id, type, _trigger, resource) {
    const location = LASTING.test(type) ? undefined : here();
    if (location) inherited?.set(resource, location);
  },
});

/** Begins or ends, as lab wants it now. */
function refresh() {
  const isAsked = usesMongoDB && existsSync(locator.locations);
  inherited = isAsked ? (inherited ?? new WeakMap()) : undefined;
  if (isAsked) inheritance.enable();
  else inheritance.disable();
}

function noteADriver() {
  if (usesMongoDB) return;
  usesMongoDB = true;
  quietly(() => writeFileSync(locator.present, ""));
  refresh();
}

/** A query of Mongoose is sent when it is awaited, which may be far from the line that made it. @param {any} query */
function keepItsLocation(query) {
  const location = inherited && here("mongoose");
  if (!location) return query;
  wrap(query, "exec", (exec, _, args) => {
    const outer = ofTheQuery;
    ofTheQuery = location;
    try {
      return exec(...args);
    } finally {
      ofTheQuery = outer;
    }
  });
  return query;
}

/** @param {any} model */
function watchModel(model) {
  noteADriver();
  model.Query = new Proxy(model.Query, { construct: (...args) => keepItsLocation(Reflect.construct(...args)) });
  wrap(model, "aggregate", (aggregate, _, args) => keepItsLocation(aggregate(...args)));
}

/** @param {Buffer} message or its header @param {string} command empty if it is not known */
function report(message, command) {
  noteADriver();
  refresh();
  const location = inherited && here();
  if (!location || hasSent.has(executionAsyncResource())) return;
  hasSent.add(executionAsyncResource());
  const sent = { number: message.readInt32LE(4), command, actor: process.env.LAB_ACTOR };
  const line = `${JSON.stringify({ ...sent, ...location, call: undefined })}\n`;
  quietly(() => appendFileSync(locator.locations, line, { flag: APPEND }));
}

function locateCommands() {
  wrap(net.Socket.prototype, "write", (write, _, args) => {
    const command = commandIn(args[0]);
    if (command || isAHeaderAlone(args[0])) report(args[0], command ?? "");
    return write(...args);
  });
  // Each request of a trial comes over a new connection.
  wrap(net.Server.prototype, "emit", (emit, _, args) => {
    if (args[0] === "connection") refresh();
    return emit(...args);
  });
  onEmitter("MongoClient", noteADriver);
  // A schema says so when a model has been made of it.
  const { emit } = EventEmitter.prototype;
  /** @param {[string | symbol, ...any[]]} args */
  EventEmitter.prototype.emit = function (...args) {
    if (args[0] === "init" && args[1]?.modelName && args[1].Query) watchModel(args[1]);
    return emit.apply(this, args);
  };
}

module.exports = { locateCommands };
