// Finds the requests that a test sends to a server of its own process, with whatever client.

const net = require("node:net");
const { isInARequest } = require("./calls.cjs");
const { requestLineIn } = require("./messages.cjs");
const { isForTrials } = require("./pause.cjs");
const { takeTurn } = require("./turn.cjs");
const { wrap } = require("./wrap.cjs");

/** The sockets of the tests' clients, each with the requests that have not arrived yet. @type {Map<net.Socket, string[]>} */
const clients = new Map();

/**
 * @param {net.Socket} socket
 * @param {unknown} data
 */
function noteRequest(socket, data) {
  const line = requestLineIn(data);
  if (!line) return;
  // What an app asks of a stub's server is part of its own work.
  if (isInARequest()) {
    clients.delete(socket);
    return;
  }
  if (!clients.has(socket)) socket.once("close", () => clients.delete(socket));
  clients.set(socket, [...(clients.get(socket) ?? []), line]);
}

/** The two ends of a connection do not know each other's ports, since lab stands between them. @param {string} line */
function takeSent(line) {
  const lines = [...clients.values()].find((each) => each.includes(line));
  return lines?.splice(lines.indexOf(line), 1);
}

function watchServers() {
  wrap(net.Socket.prototype, "write", (write, socket, args) => {
    noteRequest(socket, args[0]);
    return write(...args);
  });
  // An answer shows that its request has arrived somewhere.
  wrap(net.Socket.prototype, "push", (push, socket, args) => {
    if (clients.has(socket)) clients.set(socket, []);
    return push(...args);
  });
  wrap(net.Server.prototype, "emit", (emit, server, args) => {
    const [event, request, response] = args;
    const isOfATrial = () => isForTrials(server) || isInARequest();
    if (event !== "request" || isOfATrial() || !takeSent(`${request.method} ${request.url}`)) return emit(...args);
    takeTurn(
      request,
      response,
      (...trial) => server.emit("request", ...trial),
      () => emit(...args),
    );
    return true;
  });
}

module.exports = { watchServers };
