// The part of lab.d.ts that every client has. `call` hands a request to Rust and returns its answer, and
// `send` does that for a database call. A thousand clients each compile this file, so whatever most
// loads do without is in another, which `part` loads on first use.

export default function core(call, send, methods) {
  const AT = Symbol("at");
  const FAILURE = Symbol("failure");
  const SESSION = Symbol("session");
  const parts = {};
  const part = (name) => {
    parts[name] ??= call("part", name)(tools);
    return parts[name];
  };
  // Names that the language itself asks any object for.
  const isProbe = (name) =>
    typeof name === "symbol" || name === "then" || name === "toJSON" || name in Object.prototype;

  /** Makes a name that `members` lacks an error, or only one that is nearly a member's. */
  function strict(owner, what, members, onlyIfNear = false) {
    const get = (_, name) =>
      isProbe(name) ? Object.prototype[name] : call("unknown", owner, what, name, Object.keys(members), onlyIfNear);
    if (!onlyIfNear) members[Symbol.toStringTag] = owner;
    return Object.setPrototypeOf(members, new Proxy({}, { get }));
  }

  const bound = (members, at) => Object.create(members, { [AT]: { value: at } });
  const settle = (value) => (value instanceof Promise ? part("shell").settle(value) : value);

  /** Runs a callback to its end, even an async one, so that a forgotten `await` around it changes nothing. */
  function run(owner, action, argument) {
    if (typeof action !== "function") call("mistake", `${owner} needs a function, as in () => …`);
    return settle(action(argument));
  }

  class MongoError extends Error {
    constructor(id, { message, errorLabels, ...fields }) {
      super(message);
      this.errorLabels = errorLabels;
      Object.assign(this, { name: "MongoError", [FAILURE]: id }, fields);
    }

    hasErrorLabel(label) {
      return this.errorLabels.includes(label);
    }
  }

  // `background` puts its own functions here while its action runs.
  const wire = { send, call };

  /** `at` is the session, the database and the collection. Anything in `more` is passed on. */
  function operate(at, method, args, more) {
    const options = args[method.optionsAt];
    if (options === undefined) return wire.send(at[0], at[1], at[2], method.index, args, more);
    if (options === null || typeof options !== "object" || !("session" in options))
      return wire.send(at[0], at[1], at[2], method.index, args, more);
    const { session, ...others } = options;
    const rest = args.with(method.optionsAt, others);
    return wire.send(sessionOf(session) ?? at[0], at[1], at[2], method.index, rest, more);
  }

  const sessionOf = (session) =>
    session == null ? undefined : (session[SESSION] ?? call("mistake", "the option `session` must be a session"));

  const collection = {};
  const dbMethods = {};
  for (const [name, method] of Object.entries(methods)) {
    if (method.owner === "database") dbMethods[name] = method;
    if (method.owner !== "collection") continue;
    collection[name] =
      name === "find" || name === "aggregate"
        ? function (...args) {
            return part("cursor")[name](this[AT], args);
          }
        : function (...args) {
            return operate(this[AT], method, args);
          };
  }
  collection.load = function (path) {
    if (this[AT][1] !== null) call("mistake", "`load` fills only a collection of the trial's own database");
    return call("import", this[AT][2], call("dataFile", path));
  };
  strict("a collection", "method", collection);

  function database(session, name) {
    const at = (each) => [session, name, String(each)];
    const db = {
      getName: () => name ?? call("databaseName"),
      getMongo: () => part("session").mongo,
      getCollection: (each) => bound(collection, at(each)),
      getSiblingDB: (other) => database(session, other === call("databaseName") ? null : String(other)),
      // It is the collection of that name too.
      collection: Object.setPrototypeOf(
        (each) => bound(part("shell").nodeCollection, at(each)),
        bound(collection, at("collection")),
      ),
      [Symbol.toStringTag]: "a database",
    };
    for (const key in dbMethods) db[key] = (...args) => operate(at(""), dbMethods[key], args);
    const get = (_, key) =>
      isProbe(key) ? Object.prototype[key] : Object.defineProperty(db, key, { value: db.getCollection(key) })[key];
    return Object.setPrototypeOf(db, new Proxy({}, { get }));
  }

  const random = strict("random", "method", {
    int: call.bind(null, "int"),
    float: call.bind(null, "float"),
    distinct: call.bind(null, "distinct"),
    uuid: call.bind(null, "uuid"),
    pick: (choices) =>
      choices?.length
        ? choices[call("int", 0, choices.length - 1)]
        : call("mistake", "pick needs an array with something in it"),
  });
  Math.random = random.float;

  for (const name of ["check", "observe", "expectViolation", "reject", "skip", "sleep", "print", "bsonsize"]) {
    globalThis[name] = call.bind(null, name);
  }
  const later = {
    shell: "expectError until console assert printjson EJSON",
    values:
      "ISODate ObjectId UUID NumberInt NumberLong NumberDecimal Double Decimal128 Long Int32 Timestamp BinData MinKey MaxKey",
  };
  for (const file in later) {
    for (const name of later[file].split(" ")) {
      const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true })[name];
      Object.defineProperty(globalThis, name, {
        get: () => set(part(file)[name]),
        set,
        enumerable: true,
        configurable: true,
      });
    }
  }

  const shared = { db: database(null, null), params: undefined };
  const failureOf = (error) => error?.[FAILURE];
  // What has the functions for the latest request: the module, or one type of its mix.
  let type;
  const tools = {
    AT,
    SESSION,
    call,
    part,
    strict,
    bound,
    settle,
    run,
    wire,
    operate,
    sessionOf,
    methods,
    collection,
    database,
    shared,
    failureOf,
  };

  return {
    failureOf,
    failure: (id, fields) => new MongoError(id, fields),
    updated: (matchedCount, modifiedCount) => ({
      acknowledged: true,
      insertedId: null,
      matchedCount,
      modifiedCount,
      upsertedCount: 0,
    }),
    wrap: (type, text, flags) => part("values").wrap(type, text, flags),
    unwrap: (value) => part("values").unwrap(value),

    // The ways in, each of which gets the scenario's module.
    params(_, values) {
      shared.params = Object.freeze(strict("this scenario", "parameter", values, true));
    },
    request(module, name) {
      type = name === undefined ? module : module.mix[name];
      return type.request ? settle(type.request(random, shared.params)) : {};
    },
    keys: (_, request) => (type.keys ? settle(type.keys(request)) : []),
    transaction: (_, request) => void settle(type.transaction(shared.db, request, shared.params)),
    other: (module, argument, name) => part("lab")[name](module, argument),
  };
}
