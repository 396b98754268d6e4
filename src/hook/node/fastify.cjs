// Finds the requests of Fastify's `inject`, which use no socket.

const { AsyncResource } = require("node:async_hooks");
const diagnostics = require("node:diagnostics_channel");
const { isInARequest } = require("./calls.cjs");
const { release, takeTurn } = require("./turn.cjs");
const { wrap } = require("./wrap.cjs");

/** The test gets its answer once lab has seen all that the request does. @type {Parameters<typeof wrap>[2]} */
function injectAndWait(inject, _, [options, callback]) {
  if (isInARequest()) return inject(options, callback);
  if (callback) {
    const tell = AsyncResource.bind(callback);
    return inject(options, (/** @type {any[]} */ ...result) => Promise.resolve(release()).then(() => tell(...result)));
  }
  const chain = inject(options);
  wrap(chain, "then", (then, _, handlers) =>
    then()
      .finally(release)
      .then(...handlers),
  );
  return chain;
}

/** @param {any} fastify */
function watch(fastify) {
  wrap(fastify, "inject", injectAndWait);
  fastify.addHook(
    "onRequest",
    (/** @type {any} */ { raw }, /** @type {any} */ reply, /** @type {() => void} */ done) => {
      if (!raw._lightMyRequest || isInARequest()) return done();
      takeTurn(raw, reply.raw, fastify.routing, done);
      // Its body comes only when it is asked for.
      raw.read(0);
    },
  );
}

// A channel that nobody holds is collected, with its subscribers.
const channel = diagnostics.channel("fastify.initialization");

function watchFastify() {
  channel.subscribe((/** @type {any} */ { fastify }) => watch(fastify));
}

module.exports = { watchFastify };
