// Reads what a driver or an HTTP client writes to a socket.

const OP_MSG = 2013;
const OP_QUERY = 2004;
const HEADER_WITH_FLAGS = 20;
/** Where a command begins in its message. */
const NAME_OFFSET = 26;

/** Of a whole request of MongoDB's protocol. @param {unknown} data */
function kindOf(data) {
  const hasAHeader = Buffer.isBuffer(data) && data.length > NAME_OFFSET && data.readUInt32LE(0) === data.length;
  return hasAHeader && data.readUInt32LE(8) === 0 ? data.readUInt32LE(12) : undefined;
}

/** @param {any} data @returns {string | undefined} its name */
function commandIn(data) {
  return kindOf(data) === OP_MSG ? data.toString("latin1", NAME_OFFSET, data.indexOf(0, NAME_OFFSET)) : undefined;
}

/** Version 3 of the driver writes a message in pieces. @param {unknown} data */
function isAHeaderAlone(data) {
  return Buffer.isBuffer(data) && data.length === HEADER_WITH_FLAGS && data.readUInt32LE(12) === OP_MSG;
}

/** The method and the target, if this begins an HTTP request. @param {unknown} data */
function requestLineIn(data) {
  const head = Buffer.isBuffer(data) ? data.toString("latin1", 0, 16_384) : data;
  return typeof head === "string" ? /^([A-Z-]+ \S+) HTTP\/1\.[01]\r\n/.exec(head)?.[1] : undefined;
}

module.exports = { OP_MSG, OP_QUERY, commandIn, isAHeaderAlone, kindOf, requestLineIn };
