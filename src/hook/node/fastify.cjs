// Finds the requests of Fastify's `inject`, which use no socket.

const diagnostics = require("node:diagnostics_channel");
const { isInARequest } = require("./calls.cjs");
const { takeTurn } = require("./turn.cjs");

/** @param {any} fastify */
function watch(fastify) {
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
