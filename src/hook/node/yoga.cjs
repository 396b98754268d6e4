// Sends the requests of GraphQL Yoga's `fetch`, which use no socket, through a server of the test's own process.

const { once } = require("node:events");
const Module = require("node:module");
const { isInARequest } = require("./calls.cjs");
const { wrap } = require("./wrap.cjs");

const PACKAGE = "graphql-yoga";
/** What tells the options of a request from the context of the server. */
const OPTIONS = ["method", "headers", "body", "signal", "credentials", "redirect"];
const ENTRY = /\/node_modules\/graphql-yoga\/esm\/index\.js$/;

/**
 * @param {any} yoga
 * @param {any[]} args those of `yoga.fetch`: a request, or a URL with its options, and then the server's context
 */
async function overHttp(yoga, [input, ...rest]) {
  const http = require("node:http");
  const { Request, Response } = yoga.fetchAPI;
  const hasOptions = OPTIONS.some((name) => name in (rest[0] ?? {}));
  const request = input.url ? input : new Request(input, hasOptions ? rest.shift() : undefined);
  const server = http.createServer((...both) => yoga(...both, ...rest));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { host, pathname, search } = new URL(request.url, "http://localhost");
  const sending = http.request({
    host: "127.0.0.1",
    port: /** @type {import("node:net").AddressInfo} */ (server.address()).port,
    agent: false,
    signal: request.signal,
    method: request.method,
    path: pathname + search,
    headers: { host, ...Object.fromEntries(request.headers) },
  });
  sending.once("close", () => server.close());
  const [answer] = await once(sending.end(Buffer.from(await request.arrayBuffer())), "response");
  /** @type {Record<string, string[]>} */
  const distinct = answer.headersDistinct;
  const headers = Object.entries(distinct).flatMap(([name, values]) => values.map((value) => [name, value]));
  const body = [204, 205, 304].includes(answer.statusCode) ? null : require("node:stream").Readable.toWeb(answer);
  return new Response(body, { status: answer.statusCode, statusText: answer.statusMessage, headers });
}

/** @param {(...options: any[]) => any} createYoga */
function watched(createYoga) {
  return (/** @type {any[]} */ ...options) => {
    const yoga = createYoga(...options);
    const fetch = (/** @type {any[]} */ ...args) => (isInARequest() ? yoga.fetch(...args) : overHttp(yoga, args));
    return new Proxy(yoga, { get: (_, name) => (name === "fetch" ? fetch : yoga[name]) });
  };
}

/** A module that has all of the package at `url`, and another `createYoga`. @param {string} url */
function standIn(url) {
  const source = `
    export * from ${JSON.stringify(url)};
    import * as yoga from ${JSON.stringify(url)};
    export const createYoga = globalThis[Symbol.for("lab.yoga")](yoga.createYoga);`;
  return `data:text/javascript,${encodeURIComponent(source)}`;
}

/** Other projects keep Node's own way of loading modules. */
function isInstalled() {
  const folders = Module.createRequire(`${process.cwd()}/`).resolve.paths(PACKAGE) ?? [];
  return folders.some((folder) => require("node:fs").existsSync(`${folder}/${PACKAGE}`));
}

function watchYoga() {
  if (!isInstalled()) return;
  wrap(Module.prototype, "require", (load, _, [name]) => {
    const exports = load(name);
    return name === PACKAGE ? { ...exports, createYoga: watched(exports.createYoga) } : exports;
  });
  Object.assign(globalThis, { [Symbol.for("lab.yoga")]: watched });
  // Node has this from version 22.15 on.
  Module.registerHooks?.({
    resolve(name, context, next) {
      const resolved = next(name, context);
      const isOfAUser = ENTRY.test(resolved.url) && !context.parentURL?.startsWith("data:");
      return isOfAUser ? { url: standIn(resolved.url), format: "module" } : resolved;
    },
  });
}

module.exports = { watchYoga };
