// The hook's side of src/hook/protocol.rs.

const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");

/**
 * @typedef {{ file: string, name: string }} Test
 * @typedef {{ do: "go" | "serve" | "end-calls" } | { do: "check", actor: number }} Order
 */

const folder = path.dirname(__dirname);

/**
 * @type {{
 *   project: string, watches_tests: boolean, may_pause: boolean, tests: Test[] | null, largest_body: number,
 *   names: string | null, marks: number[], writes: string[], locator: { present: string, locations: string, drivers: string },
 * }}
 */
const settings = JSON.parse(fs.readFileSync(path.join(folder, "settings.json"), "utf8"));

// A test may stub any of these.
const { Socket } = net;
const { connect } = Socket.prototype;

/** The connection to lab over which one request is dealt with. */
class Channel {
  #socket = new Socket();
  #orders;

  constructor() {
    connect.call(this.#socket, /** @type {any} */ (path.join(folder, "socket")));
    this.#orders = this.#socket.setEncoding("utf8")[Symbol.asyncIterator]();
  }

  /**
   * Tells lab something, and gives its next order.
   * @param {string} kind
   * @returns {Promise<Order>}
   */
  async report(kind, fields = {}) {
    this.#socket.write(`${JSON.stringify({ is: kind, ...fields })}\n`);
    let line = "";
    while (!line.endsWith("\n")) {
      const { done, value } = await this.#orders.next();
      if (done) throw new Error("lab has gone");
      line += value;
    }
    return JSON.parse(line);
  }

  close() {
    this.#socket.destroy();
  }
}

/** The bytes of a body, unless there are too many. */
class Body {
  /** @type {Buffer[]} */
  #chunks = [];
  #length = 0;

  /**
   * @param {unknown} chunk
   * @param {unknown} [encoding]
   */
  add(chunk, encoding) {
    if (this.isTooLarge || !(typeof chunk === "string" || ArrayBuffer.isView(chunk))) return;
    const bytes = Buffer.from(
      /** @type {any} */ (chunk),
      typeof encoding === "string" ? /** @type {any} */ (encoding) : undefined,
    );
    this.#chunks.push(bytes);
    this.#length += bytes.length;
  }

  get isTooLarge() {
    return this.#length > settings.largest_body;
  }

  toJSON() {
    return this.isTooLarge ? null : Buffer.concat(this.#chunks).toString("base64");
  }
}

module.exports = { Body, Channel, folder, settings };
