// Takes one request of a test past lab.

const net = require("node:net");
const { Call, isInARequest, tiesCommands } = require("./calls.cjs");
const clock = require("./clock.cjs");
const { commandIn } = require("./messages.cjs");
const { serve } = require("./pause.cjs");
const { Body, Channel, settings } = require("./protocol.cjs");
const { currentTest } = require("./tests.cjs");
const { wrap } = require("./wrap.cjs");

/**
 * @typedef {import("node:http").IncomingMessage} Request
 * @typedef {import("node:http").ServerResponse} Response
 * @typedef {(request: Request, response: Response) => void} App
 */

/** A caller may wait for an answer before it sends more. */
const PATIENCE_FOR_A_BODY = 1000;
// Fake timers replace it.
const { nextTick } = process;

/** The answers that lab is still looking at. @type {Set<Promise<void>>} */
const closing = new Set();

/** Keeps a test's own writes from passing for those of the request that it has just had its answer from. */
function holdTestsWrites() {
  wrap(net.Socket.prototype, "write", (write, _, args) => {
    if (!closing.size || isInARequest() || !settings.writes.includes(commandIn(args[0]) ?? "")) return write(...args);
    clock.stopped(() => Promise.all(closing)).then(() => write(...args));
    return true;
  });
}

/**
 * The body stays in the stream, for the app.
 * @param {Request} request
 * @returns {Promise<Body | null>}
 */
function bodyOf(request) {
  return new Promise((resolve) => {
    const body = new Body();
    const { push } = request;
    const timer = clock.setTimeout(() => end(null), PATIENCE_FOR_A_BODY);
    /** @param {Body | null} result */
    function end(result) {
      clock.clearTimeout(timer);
      request.push = push;
      resolve(result);
    }
    request.push = (chunk, encoding) => {
      body.add(chunk, encoding);
      if (chunk === null || body.isTooLarge) end(body);
      else timer.refresh();
      push.call(request, chunk, encoding);
      return true;
    };
  });
}

/** @param {Response} response */
function headersOf(response) {
  // Only this has the headers that were given to `writeHead`.
  const head = String(/** @type {any} */ (response)._header ?? "");
  return [...head.matchAll(/\r\n([^:]+): ([^\r]*)/g)].map(([, name, value]) => [name, value]);
}

/**
 * Calls `tell` as the app ends its answer, or as the caller hangs up.
 * @param {Response} response
 * @param {(answer: object | null) => void} tell
 */
function onAnswer(response, tell) {
  const body = new Body();
  const { write, end } = /** @type {any} */ (response);
  let hasEnded = false;
  /** @param {boolean} isWhole */
  const answer = (isWhole) => ({ status: response.statusCode, headers: headersOf(response), body, is_whole: isWhole });
  Object.assign(response, {
    /** @param {any[]} args */
    write(...args) {
      if (!hasEnded) body.add(args[0], args[1]);
      return write.apply(response, args);
    },
    /** @param {any[]} args */
    end(...args) {
      if (hasEnded) return end.apply(response, args);
      hasEnded = true;
      try {
        const result = end.apply(response, args);
        body.add(args[0], args[1]);
        tell(answer(true));
        return result;
      } catch (error) {
        hasEnded = false;
        throw error;
      }
    },
  });
  response.once("close", () => {
    if (hasEnded) return;
    hasEnded = true;
    tell(response.headersSent ? answer(false) : null);
  });
}

/**
 * @param {Request} request
 * @param {Response} response
 * @param {App} app serves lab's trials, if it asks for any
 * @param {() => void} handle has the app serve this request
 */
async function takeTurn(request, response, app, handle) {
  const test = currentTest();
  const sender = { process: process.pid, servings: ["in-place"], ties_commands: tiesCommands() };
  const raw = request.rawHeaders;
  const headers = raw.flatMap((name, at) => (at % 2 === 0 && raw[at + 1] !== undefined ? [[name, raw[at + 1]]] : []));
  const message = { method: request.method, target: request.url, headers, body: await bodyOf(request) };
  const channel = new Channel();
  await clock.stopped(async () => {
    const order = await channel.report("request", { test, sender, request: message });
    if (order.do === "serve") await serve(app, channel);
  });

  const call = new Call(0, false);
  onAnswer(response, (answer) => {
    // With an old driver, whatever follows would pass for the request's.
    if (!tiesCommands()) call.end();
    const closed = channel.report("answer", { response: answer }).then(() => {
      channel.close();
      call.end();
      closing.delete(closed);
    });
    closing.add(closed);
  });
  // Outside the promise, so that what the app throws is as uncaught as ever.
  nextTick(() => call.begin([request, response], handle));
}

module.exports = { holdTestsWrites, takeTurn };
