/**
 * Puts `around` in the place of a method. It gets a function that calls the method, then `this` and the arguments.
 * @param {any} owner
 * @param {string} name
 * @param {(original: (...args: any[]) => any, self: any, args: any[]) => any} around
 * @returns {() => void} what undoes it
 */
function wrap(owner, name, around) {
  const own = Object.getOwnPropertyDescriptor(owner, name);
  // One that is inherited may be replaced later.
  const method = own ? owner[name] : undefined;
  /** @this {any} @param {any[]} args */
  function wrapper(...args) {
    const original = method ?? Object.getPrototypeOf(owner)[name];
    return around((...passed) => original.apply(this, passed), this, args);
  }
  // Such as the form of `setTimeout` that `promisify` gives.
  for (const key of Object.getOwnPropertySymbols(owner[name])) {
    Object.defineProperty(wrapper, key, Object.getOwnPropertyDescriptor(owner[name], key) ?? {});
  }
  Object.defineProperty(owner, name, {
    value: wrapper,
    writable: true,
    configurable: true,
    enumerable: own?.enumerable,
  });
  return () => (own ? Object.defineProperty(owner, name, own) : delete owner[name]);
}

/**
 * Tells of each event emitter of a class with this name, as it is made.
 * @param {string} name
 * @param {(emitter: any) => void} tell
 */
function onEmitter(name, tell) {
  wrap(require("node:events"), "init", (init, emitter, args) => {
    init(...args);
    if (emitter.constructor?.name === name) tell(emitter);
  });
}

module.exports = { onEmitter, wrap };
