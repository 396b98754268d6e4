// Waiting for promises, and the globals that mongosh and Node have.

export default function shell({ AT, call, strict, run, collection, failureOf }) {
  function settle(promise) {
    let ended;
    promise.then(
      (value) => (ended = { value }),
      (error) => (ended = { error }),
    );
    while (!ended) call("runJob");
    const { value, error } = ended;
    if ("error" in ended) throw error;
    return value;
  }

  // The Node driver's collection differs from mongosh's in a few arguments and results.
  const withUpsertedId = (name) =>
    function (...args) {
      const { insertedId, ...result } = collection[name].apply(this, args);
      return { ...result, upsertedId: insertedId ?? null };
    };
  const nodeCollection = strict("a collection", "method", {
    ...collection,
    find(filter, options) {
      return collection.find.call(this, filter, undefined, options);
    },
    findOne(filter, options) {
      return collection.findOne.call(this, filter, undefined, options);
    },
    insertMany(documents, ...rest) {
      return { ...collection.insertMany.call(this, documents, ...rest), insertedCount: documents.length };
    },
    updateOne: withUpsertedId("updateOne"),
    updateMany: withUpsertedId("updateMany"),
    replaceOne: withUpsertedId("replaceOne"),
  });

  function log(first, ...rest) {
    const fill = (mark) => (mark === "%%" ? "%" : rest.length ? call("show", rest.shift()) : mark);
    const text = typeof first === "string" && rest.length ? first.replace(/%[sdifjoO%]/g, fill) : first;
    call("print", text ?? (first === null ? null : ""), ...rest);
  }
  const console = strict("console", "method", {
    log,
    info: log,
    warn: log,
    error: log,
    debug: log,
    dir: (value) => log(value),
    table: (value) => log(value),
  });

  /** One that is not caught violates the trial, and one that holds counts as a check. */
  function demand(holds, message, otherwise) {
    if (holds) return call("assert");
    if (message instanceof Error) throw message;
    throw Object.assign(new Error(message ?? otherwise()), { name: "AssertionError", code: "ERR_ASSERTION" });
  }
  const relation = (words, holds) => (actual, expected, message) => {
    // A promise is refused here, as it is by `check`.
    const [a, b] = [actual, expected].map((value) => call("show", value));
    demand(holds(actual, expected), message, () => `expected ${a} ${words} ${b}`);
  };
  const same = (a, b) => call("equal", a, b);
  const ok = (value, message) => {
    if (value instanceof Promise) call("show", value);
    demand(value, message, () => `expected a truthy value, not ${value}`);
  };
  function throws(action, expected, message) {
    let error;
    try {
      run("assert.throws", action instanceof Promise ? () => action : action);
    } catch (thrown) {
      error = thrown ?? new Error(String(thrown));
    }
    if (typeof expected === "string") [expected, message] = [undefined, expected];
    demand(error, message, () => "expected an error, and there was none");
    const fits = (actual, wanted) => (wanted instanceof RegExp ? wanted.test(String(actual)) : same(actual, wanted));
    let matches = expected === undefined;
    if (expected instanceof RegExp) matches = fits(error, expected);
    else if (expected === Error || expected?.prototype instanceof Error) matches = error instanceof expected;
    else if (typeof expected === "function") matches = expected(error) === true;
    else if (expected) matches = Object.entries(expected).every(([key, wanted]) => fits(error[key], wanted));
    demand(matches, message, () => `expected another error than ${error}`);
  }
  const assertions = strict("assert", "method", {
    ok,
    // biome-ignore lint/suspicious/noDoubleEquals: that is what it means in Node.
    equal: relation("to equal", (a, b) => a == b),
    // biome-ignore lint/suspicious/noDoubleEquals: as above.
    notEqual: relation("not to equal", (a, b) => a != b),
    strictEqual: relation("to be", Object.is),
    notStrictEqual: relation("not to be", (a, b) => !Object.is(a, b)),
    deepEqual: relation("to equal", same),
    deepStrictEqual: relation("to equal", same),
    notDeepStrictEqual: relation("not to equal", (a, b) => !same(a, b)),
    throws,
    rejects: throws,
    fail: (message) => demand(false, message, () => "failed"),
  });

  const serialize = (value, options) => JSON.parse(call("toEjson", value, options?.relaxed ?? true));
  const isOptions = (it) => it !== null && typeof it === "object" && !Array.isArray(it);
  const EJSON = strict("EJSON", "method", {
    serialize,
    deserialize: (value) => call("fromEjson", JSON.stringify(value)),
    parse: (text) => call("fromEjson", text),
    stringify(value, ...rest) {
      const [replacer, space] = rest.map((each) => (isOptions(each) ? undefined : each));
      return JSON.stringify(serialize(value, rest.find(isOptions)), replacer, space);
    },
  });

  return {
    settle,
    nodeCollection,
    console,
    assert: Object.setPrototypeOf((value, message) => ok(value, message), assertions),
    printjson: (value) => call("print", value),
    EJSON,
    expectError(name, expected, action) {
      try {
        run("expectError", action);
      } catch (error) {
        if (failureOf(error) === undefined) throw error;
        call("expectError", name, expected, failureOf(error));
        return error;
      }
      call("expectError", name, expected);
    },
    until(name, condition, timeout) {
      call("until", name, timeout);
      try {
        for (;;) {
          const value = run("until", condition);
          if (value?.[AT]?.maps) call("mistake", "the condition of `until` gave a cursor, which is always truthy");
          if (value) return value;
          call("notYet");
        }
      } finally {
        call("untilEnded");
      }
    },
  };
}
