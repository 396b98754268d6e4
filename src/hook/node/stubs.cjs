// Lets each request of a trial find the stubs as the test left them, and leaves them so for the test.
// No library offers a way to do that, so this goes by their private fields.

const { currentTrial } = require("./calls.cjs");
const { onEmitter, wrap } = require("./wrap.cjs");

/** The objects in which Vitest and Sinon keep the state of a stub. @type {Set<WeakRef<object>>} */
const states = new Set();
/** nock's. @type {Set<WeakRef<any>>} */
const scopes = new Set();

/** @param {Set<WeakRef<any>>} references */
function living(references) {
  for (const reference of references) if (!reference.deref()) references.delete(reference);
  return [...references].map((reference) => reference.deref());
}

/** In a trial, the request's own copy of `state`. @param {Record<string, any>} state */
function own(state) {
  const copies = currentTrial()?.copies;
  if (!copies) return state;
  if (!copies.has(state)) {
    const fields = Object.entries(state).map(([name, value]) => [name, Array.isArray(value) ? value.slice() : value]);
    copies.set(state, Object.fromEntries(fields));
  }
  return copies.get(state);
}

/** Gives each request its own values of the fields of `object`. @param {object} object */
function isolate(object) {
  const fields = Object.entries(Object.getOwnPropertyDescriptors(object)).filter(
    ([, field]) => field.writable && field.configurable && typeof field.value !== "function",
  );
  const state = Object.fromEntries(fields.map(([name, field]) => [name, field.value]));
  for (const [name] of fields) {
    Object.defineProperty(object, name, {
      get: () => own(state)[name],
      set: (value) => {
        own(state)[name] = value;
      },
    });
  }
  return () => Object.defineProperties(object, Object.fromEntries(fields));
}

function isolateJest() {
  const modules = Object.entries(require.cache).filter(([file]) => file.includes("/jest-mock/"));
  const mockers = modules.flatMap(([, module]) => module?.exports.ModuleMocker?.prototype ?? []);
  return mockers.flatMap((mocker) =>
    ["_ensureMockConfig", "_ensureMockState"].map((name) => wrap(mocker, name, (get, _, args) => own(get(...args)))),
  );
}

/** It is used up for one request alone. @param {any} interceptor */
function isolateNock(interceptor) {
  const state = { left: interceptor.scope.shouldPersist() ? Number.POSITIVE_INFINITY : interceptor.counter };
  return [
    wrap(interceptor, "match", (match, _, args) => own(state).left > 0 && match(...args)),
    wrap(interceptor, "markConsumed", () => own(state).left--),
  ];
}

/** @returns {(() => void)[]} what undoes it */
function isolateStubs() {
  const interceptors = living(scopes).flatMap((scope) => scope.interceptors ?? []);
  return [...isolateJest(), ...living(states).map(isolate), ...interceptors.flatMap(isolateNock)];
}

/** node:test hides the state of a mock. So this follows what each is told, and answers for it in a trial. */
function watchNodeTest() {
  const { mock } = require("node:test");
  /** @type {WeakMap<object, { usual: Function, once: Map<number, Function> }>} */
  const plans = new WeakMap();

  /**
   * @param {any} real
   * @param {any[]} args the original, the implementation and the options, of which any may be absent
   */
  function standIn(real, args) {
    const [original = () => {}, usual = original] = args.filter((it) => typeof it === "function");
    const times = args.find((it) => it?.times)?.times ?? Number.POSITIVE_INFINITY;
    const plan = { usual, once: new Map() };
    const state = { calls: 0 };
    plans.set(real.mock, plan);
    function next() {
      if (!currentTrial()) return real;
      const number = real.mock.callCount() + own(state).calls++;
      return plan.once.get(number) ?? (number < times ? plan.usual : original);
    }
    return new Proxy(real, { apply: (_, self, passed) => Reflect.apply(next(), self, passed) });
  }

  const context = Object.getPrototypeOf(mock.fn().mock);
  wrap(context, "mockImplementation", (set, self, [usual]) => {
    Object.assign(plans.get(self) ?? {}, { usual });
    return set(usual);
  });
  wrap(context, "mockImplementationOnce", (set, self, [once, number]) => {
    plans.get(self)?.once.set(number ?? self.callCount(), once);
    return set(once, number);
  });
  const tracker = Object.getPrototypeOf(mock);
  wrap(tracker, "fn", (make, _, args) => standIn(make(...args), args));
  wrap(tracker, "method", (make, _, [object, name, ...rest]) => {
    if (rest.some((it) => it?.getter || it?.setter)) return make(object, name, ...rest);
    const original = object?.[name];
    object[name] = standIn(make(object, name, ...rest), [original, ...rest]);
    return object[name];
  });
}

/** These libraries list their stubs nowhere, so they are noted as they are made. */
function watchStubs() {
  if (process.env.NODE_TEST_CONTEXT) watchNodeTest();
  onEmitter("Scope", (scope) => scopes.add(new WeakRef(scope)));
  wrap(Object, "defineProperty", (define, _, args) => {
    const [object, name, field] = args;
    if (name === "isSinonProxy") states.add(new WeakRef(object));
    if (name === "mock" && object._isMockFunction && field.value) states.add(new WeakRef(field.value));
    return define(...args);
  });
  if (!process.env.VITEST) return;
  wrap(WeakMap.prototype, "set", (set, _, [mock, config]) => {
    if (typeof mock === "function" && Object.hasOwn(config ?? {}, "onceMockImplementations")) {
      states.add(new WeakRef(config));
    }
    return set(mock, config);
  });
}

module.exports = { isolateStubs, watchStubs };
